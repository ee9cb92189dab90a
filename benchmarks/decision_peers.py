"""The customary ways to find a group or update a model, written from their descriptions and not their authors' code."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri
from scipy.stats import chi2
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.tree import DecisionTreeRegressor

MAX_LEVELS = 20


def build_encoder(source, inputs):
    """Standardised numbers: logs of the skewed ones, and indicators of common categories and of missing values."""
    known = source[inputs]
    skewed = [name for name in known.select_dtypes("number") if known[name].min() > 0 and known[name].skew() > 0.7]
    gaps = known.columns[known.isna().any()]
    common = {name: known[name].value_counts().index[:MAX_LEVELS] for name in known.select_dtypes(["str", object])}

    def encode_numbers(table):
        logged = {name: np.log(table[name].clip(lower=known[name].min() / 2)) for name in skewed}
        levels = {name: table[name].where(table[name].isin(kept)) for name, kept in common.items()}
        flags = table[gaps].isna().add_suffix("_missing")
        return pd.get_dummies(pd.concat([table[inputs].assign(**logged, **levels), flags], axis=1)).astype(float)

    usual = encode_numbers(source)

    def encode(table):
        aligned = encode_numbers(table).reindex(columns=usual.columns, fill_value=0)
        return ((aligned - usual.mean()) / usual.std().replace(0, 1)).fillna(0).to_numpy()

    return encode


def log_odds(table):
    return logit(table["risk"].to_numpy().clip(1e-9, 1 - 1e-9))


def fit_logistic(design, outcome, offset):
    """Coefficients and deviance."""
    beta = np.zeros(design.shape[1])
    for _ in range(25 if len(beta) else 0):
        probability = expit(offset + design @ beta)
        information = (design.T * (probability * (1 - probability))) @ design + 0.01 * np.eye(len(beta))
        step = np.linalg.solve(information, design.T @ (outcome - probability) - 0.01 * beta)
        beta += step / max(1, np.abs(step).max())
    margin = offset + design @ beta
    return beta, 2 * np.sum(np.logaddexp(0, margin) - outcome * margin)


def _fit_update(encode, target, size):
    """With the first `size` of an intercept, a slope and the inputs. Returns the scorer, its deviance and its size."""

    def design(table):
        return np.c_[np.ones(len(table)), log_odds(table), encode(table)][:, :size]

    beta, deviance = fit_logistic(design(target), target["died"].to_numpy(), log_odds(target))
    return lambda table: expit(log_odds(table) + design(table) @ beta), deviance, len(beta)


def keep_model(encode, source, target):
    return lambda table: table["risk"].to_numpy()


def fit_recalibration(encode, source, target):
    return _fit_update(encode, target, 2)[0]


def run_closed_test(encode, source, target):
    """Vergouwe et al. 2017: the simplest update that a refit does not beat at 5%."""
    *simpler, (refit, best, size) = (_fit_update(encode, target, size) for size in (0, 1, 2, None))
    return next((update for update, deviance, n in simpler if chi2.sf(deviance - best, size - n) > 0.05), refit)


def retrain_model(encode, source, target):
    model = HistGradientBoostingClassifier(max_depth=2, max_iter=300, early_stopping=True, random_state=0)
    model.fit(np.c_[encode(target), target["risk"]], target["died"])
    return lambda table: model.predict_proba(np.c_[encode(table), table["risk"]])[:, 1]


def _group_scores(sides, members):
    """How far each group's log odds moved between the samples, beyond everyone's. `members` is (rows, groups)."""
    shifts, variances = [], []
    for table, inside in zip(sides, members, strict=True):
        died = table["died"].to_numpy()
        probability = expit(log_odds(table) + fit_logistic(np.ones((len(died), 1)), died, log_odds(table))[0])
        weights = probability * (1 - probability)
        information = np.maximum(weights @ inside * (1 - weights @ inside / weights.sum()), 1e-9)
        shifts.append((died - probability) @ inside / information)
        variances.append(np.where(information > 5, 1 / information, np.inf))
    return (shifts[1] - shifts[0]) / np.sqrt(sum(variances))


def scan_each_column(encode, source, target):
    """A dashboard's breakdown: every category and the tails of every number, with Bonferroni's correction."""
    quantiles = np.quantile(encode(source), [0.1, 0.25, 0.5, 0.75, 0.9], axis=0)

    def is_above_quantile(table):
        return (encode(table)[:, None] > quantiles).reshape(len(table), -1)

    is_most = is_above_quantile(source).mean(axis=0) > 0.5
    scores = np.abs(
        _group_scores([source, target], [is_above_quantile(source) ^ is_most, is_above_quantile(target) ^ is_most])
    )
    if scores.max() <= -ndtri(0.025 / len(np.unique(scores))):
        return []
    return [lambda table: (is_above_quantile(table) ^ is_most)[:, scores.argmax()]]


def split_and_test(encode, source, target):
    """The design of Singh et al. 2025, with a small tree as the finder: find on one half, and test on the other."""
    finding, testing = target[::2], target[1::2]
    weights = (finding["risk"] * (1 - finding["risk"])).clip(lower=1e-6)
    tree = DecisionTreeRegressor(max_depth=2, min_weight_fraction_leaf=0.03, random_state=0)
    tree.fit(encode(finding), (finding["died"] - finding["risk"]) / weights, weights)
    leaves = np.unique(tree.apply(encode(finding)))

    def members(table):
        return tree.apply(encode(table))[:, None] == leaves

    found, tested = (
        _group_scores([before, after], [members(before), members(after)])
        for before, after in ((source[::2], finding), (source[1::2], testing))
    )
    best = np.abs(found).argmax()
    return [lambda table: members(table)[:, best]] if np.sign(found[best]) * tested[best] > 1.645 else []


FINDERS = {"each column": scan_each_column, "split and test": split_and_test}
UPDATES = {
    "nothing": keep_model,
    "recalibrate": fit_recalibration,
    "closed test": run_closed_test,
    "retrain": retrain_model,
}
