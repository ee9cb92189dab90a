"""Stays with awkward columns, and models of every supported kind that were trained on them."""

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from shiftaudit.simulation.hospital import patients

CODES = {
    "race": ["a", "?", "NA", "None", "A"],
    "drg": ["871", "470", "65"],
    "dx": ["0389", "389", "V45"],
    "ward": [3, 1, 2],
}
INPUTS = ["ward", "heart rate", "race", "bun", "drg", "age", "flag", "dx"]
CATEGORICAL = {name: pd.CategoricalDtype(values) for name, values in CODES.items()}


def draw_stays(rows, seed, lacking=0):
    """Without each code's first `lacking` values."""
    rng, table = (
        np.random.default_rng(seed),
        patients(rows, seed).rename(columns={"heart_rate": "heart rate", "female": "flag"}),
    )
    log_odds = logit(table["risk"])
    for name, values in CODES.items():
        which = rng.integers(lacking, len(values), size=rows)
        table[name], log_odds = np.array(values)[which], log_odds + 0.7 * (which % 2) - 0.3
    table["bun"] = table["bun"].where(rng.random(rows) > 0.2, -999)
    return table[sorted(INPUTS)].assign(died=1 * (rng.random(rows) < expit(log_odds + (table["bun"] < 0))))


def _build_classifier(unfitted, categorical=False):
    def fit(training):
        def frame(rows):
            return rows[INPUTS].astype(CATEGORICAL if categorical else {})

        model = clone(unfitted).fit(frame(training), training["died"])
        return model, lambda rows: model.predict_proba(frame(rows))[:, 1]

    return fit


def _build_linear(encoder):
    columns = make_column_transformer((encoder, list(CODES)), remainder=StandardScaler())
    return make_pipeline(columns, LogisticRegression())


def _fit_lightgbm_booster(training):
    data = lightgbm.Dataset(training[INPUTS].astype(CATEGORICAL), training["died"])
    booster = lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, data, 15)
    return booster, lambda rows: booster.predict(rows[INPUTS].astype(CATEGORICAL))


def _fit_xgboost_booster(training):
    def matrix(rows):
        return xgboost.DMatrix(rows[INPUTS].astype(CATEGORICAL), rows["died"], enable_categorical=True)

    booster = xgboost.train({"objective": "binary:logistic", "max_depth": 3}, matrix(training), 15)
    return booster, lambda rows: booster.predict(matrix(rows))


def _build_trees():
    return lightgbm.LGBMClassifier(n_estimators=15, verbose=-1, n_jobs=1)


def _fit_ordered_categories(training):
    kinds = CATEGORICAL | {"drg": pd.CategoricalDtype(CODES["drg"], ordered=True)}
    model = _build_trees().fit(training[INPUTS].astype(kinds), training["died"])
    return model, lambda rows: model.predict_proba(rows[INPUTS].astype(kinds))[:, 1]


_passed_on = make_column_transformer((StandardScaler(), ["age"]), remainder="passthrough").set_output(
    transform="pandas"
)

# Each fits a model, and gives it with the function by which its user would score a frame.
MODELS = {
    "one-hot": _build_classifier(_build_linear(OneHotEncoder(handle_unknown="ignore"))),
    "calibrated": _build_classifier(CalibratedClassifierCV(_build_linear(OrdinalEncoder()), cv=2)),
    "imputed": _build_classifier(
        make_pipeline(
            make_column_transformer(
                (make_pipeline(SimpleImputer(missing_values="?", strategy="most_frequent"), OneHotEncoder()), [2, 4]),
                ("passthrough", ["bun"]),
            ),
            LogisticRegression(max_iter=500),
        )
    ),
    "histogram": _build_classifier(HistGradientBoostingClassifier(max_iter=15), categorical=True),
    "XGBClassifier": _build_classifier(
        xgboost.XGBClassifier(n_estimators=15, enable_categorical=True, missing=-999), True
    ),
    "XGBoost's Booster": _fit_xgboost_booster,
    "LGBMClassifier": _build_classifier(_build_trees(), categorical=True),
    "LightGBM's Booster": _fit_lightgbm_booster,
    "a search over XGBoost": _build_classifier(
        GridSearchCV(xgboost.XGBClassifier(n_estimators=5, enable_categorical=True), {"max_depth": [2]}, cv=2), True
    ),
    "a vote": _build_classifier(
        VotingClassifier(
            [
                ("a", _build_trees()),
                ("b", _build_linear(make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()))),
            ],
            voting="soft",
        ),
        True,
    ),
    "LightGBM, ordered": _fit_ordered_categories,
    "LightGBM in a pipeline": _build_classifier(make_pipeline(_passed_on, _build_trees()), categorical=True),
}
