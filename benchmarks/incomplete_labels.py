"""Censored, delayed, reviewed and treated labels, and no labels at all, against complete labels and usual practice.

Usage: python benchmarks/incomplete_labels.py [PART…], from: censored, reviewed, treated, delayed, unlabelled.
Default: all. Errors are those of `explain`'s published figures, in thousandths, as a geometric mean over the metrics.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import sys
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import shiftaudit
from accuracy import map_in_processes, print_table
from monitoring import to_day_index
from shiftaudit.simulation import incomplete_labels as labels
from shiftaudit.simulation.wards import Ward, odds
from shiftaudit.simulation.years import FIRST_DAY, Year

COLUMNS = {"label": "died", "score": "risk"}
SEEDS = range(3000, 3000 + int(os.environ.get("SEEDS", 20)))
METRICS = ("brier", "auroc", "observed_expected")
WARDS = {"unchanged": Ward(), "higher odds": odds(2)}
ROW_COUNT, HORIZON_DAYS, REVIEW_BUDGET, ONSET_DAY = 6000, 365, 300, 120
DROPOUT_EXPONENTS = {"the healthy leave": 0.5, "the sick leave": -0.5}
PROXIES = {"no proxy": None, "proxy": (0.8, 0.98)}
POLICIES = {
    "holdout": lambda table: 0.7 * (table["risk"] >= 0.2),
    "by score": lambda table: 0.8 * expit(1.5 * logit(table["risk"]) + 2.5),
}
CHANGES = {
    "higher odds": odds(1.8),
    "lower odds": odds(0.45),
    "young women": odds(4, lambda table: table["female"] & (table["age"] < 55)),
    "unchanged": None,
}


def compute_metrics(table, weights=None):
    weights = np.ones(len(table)) if weights is None else np.asarray(weights, dtype=float)
    died, risk = table["died"], table["risk"]
    values = (
        np.average((died - risk) ** 2, weights=weights),
        roc_auc_score(died, risk, sample_weight=weights),
        weights @ died / (weights @ risk),
    )
    return pd.Series(values, METRICS)


@cache
def compute_truth(ward_name):
    return compute_metrics(WARDS[ward_name].patients(500_000, 1))


def evaluate_audit(ward_name, source, target, reference, **settings):
    """Return each method's squared errors, and whether our intervals and verdict are right."""
    record, truth = shiftaudit.explain(source, target, **COLUMNS, **settings), compute_truth(ward_name)
    change = truth - compute_truth("unchanged")
    estimates = {"shiftaudit": pd.Series({name: record.metrics[name].target for name in METRICS}), "usual": reference}
    errors = {
        (method, name): (values[name] - truth[name]) ** 2 for method, values in estimates.items() for name in METRICS
    }
    is_covered = [record.metrics[name].low <= change[name] <= record.metrics[name].high for name in METRICS]
    is_act = {"unchanged": False, "higher odds": True}[ward_name]
    return errors | {("coverage", ""): np.mean(is_covered), ("right verdict", ""): (record.verdict == "act") == is_act}


def evaluate_censored(job):
    """Usual practice is inverse probability of censoring weights from a Cox model."""
    ward_name, dropout, seed = job
    source, complete = (
        labels.add_event_days(ward.patients(ROW_COUNT, 2 * seed + index), HORIZON_DAYS, 2 * seed + index)
        for index, ward in enumerate((Ward(), WARDS[ward_name]))
    )
    mean_days = 600 * (complete["risk"] / 0.1) ** DROPOUT_EXPONENTS[dropout]
    target = labels.censor_follow_up(complete, np.random.default_rng(seed).exponential(mean_days))
    is_censored = (target["died"] == 0) & (target["days"] < HORIZON_DAYS)
    frame = pd.DataFrame({"link": logit(target["risk"]), "days": target["days"], "censored": is_censored})
    model = CoxPHFitter().fit(frame, "days", "censored")
    hazards = model.baseline_cumulative_hazard_.iloc[:, 0].asof(target["days"].to_numpy()).fillna(0).to_numpy()
    reference = compute_metrics(target, ~is_censored * np.exp(hazards * model.predict_partial_hazard(frame)))
    return evaluate_audit(ward_name, source, target, reference, duration="days", horizon_days=HORIZON_DAYS)


def evaluate_reviewed(job):
    """Usual practice is a uniform sample of the same size."""
    ward_name, proxy_name, seed = job
    tables = [ward.patients(ROW_COUNT, 2 * seed + index) for index, ward in enumerate((Ward(), WARDS[ward_name]))]
    settings = {}
    if accuracy := PROXIES[proxy_name]:
        tables = [labels.add_proxy(table, *accuracy, 2 * seed + index) for index, table in enumerate(tables)]
        settings["proxy_label"] = "coded"
    source, complete = tables
    sample = shiftaudit.sample_for_review(source, complete, budget=REVIEW_BUDGET, **COLUMNS, **settings)
    target = complete.assign(died=sample["died"], probability=sample["label_probability"])
    reference = compute_metrics(complete.sample(REVIEW_BUDGET, random_state=seed))
    return evaluate_audit(ward_name, source, target, reference, label_probability="probability", **settings)


def evaluate_treated(job):
    """Usual practice is the untreated rows, weighted by a logistic propensity model."""
    ward_name, policy, seed = job
    source, untreated = Ward().patients(ROW_COUNT, 2 * seed), WARDS[ward_name].patients(ROW_COUNT, 2 * seed + 1)
    target = labels.apply_treatment(untreated, POLICIES[policy](untreated), 0.5, seed)
    design = np.c_[logit(target["risk"]), target["risk"] >= 0.2]
    probabilities = LogisticRegression(C=100).fit(design, target["treated"]).predict_proba(design)[:, 0]
    reference = compute_metrics(target, (1 - target["treated"]) / probabilities)
    return evaluate_audit(ward_name, source, target, reference, treatment="treated", threshold=0.2)


def evaluate_delayed(job):
    """Usual practice is to wait for mature labels."""
    change, horizon_days, seed = job
    tables = Year(40, CHANGES[change], onset=ONSET_DAY).tables(seed)
    source, log = (labels.add_event_days(table, horizon_days, 2 * seed + index) for index, table in enumerate(tables))
    exported, settings = labels.export_log(log, FIRST_DAY + pd.Timedelta(days=365)), {"time": "scored_at", **COLUMNS}
    alarm = shiftaudit.monitor(source, exported, duration="days", horizon_days=horizon_days, **settings).alarm
    if CHANGES[change] is None:
        return {"false alarm": alarm is not None}
    days = {
        "shiftaudit": to_day_index(alarm),
        "mature labels": to_day_index(shiftaudit.monitor(*tables, **settings).alarm),
    }
    waits = {"shiftaudit": 0, "mature labels": horizon_days}
    return {name: day + waits[name] - ONSET_DAY + 1 if day >= ONSET_DAY else np.nan for name, day in days.items()}


def evaluate_unlabelled(job):
    row_count, seed = job
    source, target = Ward().patients(ROW_COUNT, 2 * seed), Ward({"mean_age": 68}).patients(row_count, 2 * seed + 1)
    expected, realised = (
        shiftaudit.explain(source, target.assign(died=np.nan), **COLUMNS).expected,
        compute_metrics(target),
    )
    return {name: expected[name].low <= realised[name] <= expected[name].high for name in METRICS}


def run_cases(evaluate, *dimensions):
    """Return the mean of each case over the seeds."""
    jobs = list(product(*dimensions, SEEDS))
    results = pd.DataFrame(map_in_processes(evaluate, jobs), pd.MultiIndex.from_tuples(jobs)).astype(float)
    return results.groupby(level=list(range(len(dimensions))), sort=False).mean()


def show_errors(evaluate, dimension):
    cases = run_cases(evaluate, WARDS, dimension)
    cases.columns = pd.MultiIndex.from_tuples(cases.columns)
    errors = {method: 1000 * np.exp(np.log(cases[method]).mean(axis=1) / 2) for method in ("shiftaudit", "usual")}
    print_table(pd.DataFrame(errors | {name: cases[name] for name in ("coverage", "right verdict")}))


PARTS = {
    "censored": lambda: show_errors(evaluate_censored, DROPOUT_EXPONENTS),
    "reviewed": lambda: show_errors(evaluate_reviewed, PROXIES),
    "treated": lambda: show_errors(evaluate_treated, POLICIES),
    "delayed": lambda: print_table(run_cases(evaluate_delayed, CHANGES, (30, 90))),
    "unlabelled": lambda: print_table(run_cases(evaluate_unlabelled, (500, 6000))),
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
