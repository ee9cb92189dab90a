"""A model's scores on a saved table equal those that it gives when called on the user's own frame."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

from models import MODELS, draw_stays
from shiftaudit import InputError, attribute
from shiftaudit.config.file_format import FileFormat
from shiftaudit.data.agreement import measure_agreement
from shiftaudit.data.scoring import Scorer, ScoringTask
from shiftaudit.data.tables.files import read_table
from shiftaudit.data.tables.table import Table
from shiftaudit.simulation.hospital import patients

SAVED = {
    "a.csv": lambda rows, path: rows.to_csv(path, index=False),
    "b.csv": lambda rows, path: rows.rename(columns=str.upper).to_csv(path, index=False, sep=";", decimal=","),
    "a.parquet": lambda rows, path: rows.to_parquet(path),
    "b.parquet": lambda rows, path: rows.astype({"race": "category", "ward": "category", "drg": int}).to_parquet(path),
    "a.xlsx": lambda rows, path: rows.to_excel(path, index=False),
}


@cache
def fit_model(kind):
    return MODELS[kind](draw_stays(1500, 0))


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("kind", MODELS)
def test_scores_from_a_file_are_the_models_own(kind, name, tmp_path):
    (model, own), frames, tables = fit_model(kind), [draw_stays(100, 1), draw_stays(100, 2, lacking=1)], []
    for rows in frames:
        SAVED[name](rows, tmp_path / name)
        tables.append(read_table(tmp_path / name, FileFormat(missing=("-999",))))
    np.testing.assert_allclose(
        Scorer(model).score(ScoringTask(tables)).values, np.concatenate(list(map(own, frames))), 1e-6
    )


def test_what_pandas_read_as_missing_in_training_is_missing(tmp_path):
    draw_stays(1500, 0).to_csv(tmp_path / "a.csv", index=False)
    rows = pd.read_csv(tmp_path / "a.csv", na_values="?")
    model = make_pipeline(make_column_transformer((OneHotEncoder(), ["race", "drg"])), LogisticRegression())
    own = model.fit(rows[["race", "drg"]], rows["died"]).predict_proba(rows)[:, 1]
    np.testing.assert_allclose(Scorer(model).score(ScoringTask([read_table(tmp_path / "a.csv")])).values, own)


def test_codes_that_were_read_as_numbers_and_then_made_text(tmp_path):
    rows = draw_stays(1500, 0)
    rows.assign(ward=rows["ward"].astype("Int64").mask(rows.index % 50 == 0)).to_csv(tmp_path / "a.csv", index=False)
    frame = pd.read_csv(tmp_path / "a.csv")[["ward"]].astype(str)
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression()).fit(frame, rows["died"])
    table = read_table(tmp_path / "a.csv")
    np.testing.assert_allclose(Scorer(model).score(ScoringTask([table])).values, model.predict_proba(frame)[:, 1])
    assert "knows none" in Scorer(model).score(ScoringTask([Table(frame.assign(ward="icu"))])).notes[0]


def test_which_of_a_functions_outputs_is_the_score():
    table = Table(patients(200, 0))
    risk = table.frame["risk"]

    def scores(output=None, **columns):
        return Scorer(lambda rows: pd.DataFrame(columns)).score(ScoringTask([table], ["age"], output=output)).values

    np.testing.assert_array_equal(scores(chance=risk, alert=1 * (risk > 0.2), version="b"), risk)
    np.testing.assert_array_equal(scores(lives=1 - risk, dies=risk), risk)
    np.testing.assert_array_equal(scores("risk", risk=risk, upper=1.2 * risk), risk)
    with pytest.raises(InputError, match="Set `model.output`.*risk, upper"):
        scores(risk=risk, upper=1.2 * risk)


COLUMNS = ["age", "gcs"]


@pytest.mark.parametrize("model", [LinearSVC(), LogisticRegression()])
def test_the_event_can_be_the_first_class(model):
    training, *tables = (
        t.assign(died=t["died"].map({1: "dead", 0: "living"})) for t in map(patients, [1000] * 3, range(3))
    )
    model.fit(training[COLUMNS], training["died"])
    result = attribute(*tables, label="died", model=model, event="dead", metric="auroc")
    expected = roc_auc_score(tables[1]["died"] == "dead", -model.decision_function(tables[1][COLUMNS]))
    assert result.target == pytest.approx(expected)
    assert expected > 0.65


@pytest.mark.parametrize("classes", [[1, 2, 3], [30, 4, 100], ["home", "Ward", "died"]])
@pytest.mark.parametrize("encoded", [False, True])
def test_classes_by_any_names(classes, encoded):
    def three(seed):
        rows = patients(1000, seed)
        return rows.assign(died=np.array(classes)[np.where(rows["died"], 0, 1 + (rows["age"] + rows.index % 30 > 75))])

    training, *tables = map(three, range(3))
    labels = np.unique(training["died"], return_inverse=True)[1] if encoded else training["died"]
    model = (XGBClassifier(n_estimators=5) if encoded else LogisticRegression(max_iter=500)).fit(
        training[COLUMNS], labels
    )
    own, died = model.predict_proba(tables[1][COLUMNS]), tables[1]["died"]
    options = {"label": "died", "model": model, "metric": "log_loss"}
    assert attribute(*tables, **options).target == pytest.approx(log_loss(died, own))
    one = log_loss(died == classes[0], own[:, sorted(classes).index(classes[0])])
    assert attribute(*tables, **options, event=classes[0]).target == pytest.approx(one)
    # The other two classes together are the absence of the first, which has the same loss.
    assert attribute(*tables, **options, event=classes[1:]).target == pytest.approx(one, rel=1e-5)


def test_agreement_allows_for_rounding_and_no_more():
    scores = patients(1000, 0)["risk"].to_numpy()
    assert measure_agreement(scores, scores.round(3), 500, "risk").agree
    found = measure_agreement(scores, np.r_[scores[:750], scores[750:] + 0.002].round(3), 500, "risk")
    assert (found.agree, found.source, found.target) == (False, 1, 0.5)
