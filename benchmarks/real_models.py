"""Verdicts, alarms, subgroups and remedies on real patients, under five kinds of model and four planted changes.

Usage: python benchmarks/real_models.py [PART…], from: harm, unchanged, small. Default: all. Needs SHIFTAUDIT_DATA.
A change is planted by flipping labels. The references are Steiner's CUSUM on scores that are recalibrated in the
source, and plain logistic recalibration on the target.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import sys
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import real
import shiftaudit
from accuracy import map_in_processes, print_table
from monitoring import run_steiner_cusum, to_day_index
from shiftaudit.simulation.years import FIRST_DAY

COLUMNS = {"label": "died", "score": "risk"}
SEED_COUNT, UNCHANGED_SEED_COUNT, FIRST_SEED = int(os.environ.get("SEEDS", 4)), 20, 2000
ONSET_DAY, DAY_COUNT = 120, 365
MAX_TRAINING_ROWS, MAX_SOURCE_ROWS, MAX_LOG_ROWS, SMALL_ROWS = 6_000, 5_000, 12_000, 500
SUBGROUPS = {"stroke": "RATRIAL == 'Y'", "icu": "Age >= 78", "readmission": "insulin == 'Steady'"}
CHANGES = {"lower odds": (0.4, False), "higher odds": (2.2, False), "subgroup": (3.5, True)}
MODELS = {
    "logistic": LogisticRegression(C=0.1, max_iter=500),
    "three inputs": LogisticRegression(C=0.1, max_iter=500),
    "class-weighted": LogisticRegression(C=0.1, class_weight="balanced", max_iter=500),
    "overfitted boosting": HistGradientBoostingClassifier(max_iter=60, early_stopping=False, random_state=0),
    "random forest": RandomForestClassifier(50, random_state=0),
}


def encode_inputs(inputs):
    numbers = inputs.select_dtypes("number")
    indicators = pd.get_dummies(inputs.drop(columns=numbers.columns).assign(constant="1")).join(numbers.isna())
    standardized = ((numbers - numbers.mean()) / numbers.std()).clip(-4, 4).fillna(0)
    return np.c_[standardized, indicators.loc[:, indicators.mean() >= 0.01]].astype(float)


@cache
def load_table(table_name):
    table, graph, label = real.LOADERS[table_name]()
    table = table.drop_duplicates("patient_nbr") if "patient_nbr" in table else table
    return table[real.list_inputs(graph, label)].assign(died=table[label].astype(int)).sample(frac=1, random_state=1)


@cache
def score_table(table_name, model_name):
    """Return the rows that the model was not trained on, with its `risk`."""
    table = load_table(table_name)
    inputs, training_count = table.drop(columns="died"), min(len(table) // 5, MAX_TRAINING_ROWS)
    features = encode_inputs(inputs.iloc[:, :3] if model_name == "three inputs" else inputs)
    model = MODELS[model_name].fit(features[:training_count], table["died"][:training_count])
    return table.assign(risk=model.predict_proba(features)[:, 1])[training_count:].reset_index(drop=True)


def draw_samples(table_name, model_name, seed, odds_ratio=1.0, is_subgroup_only=False):
    """Return the source, a year's log, and further patients after the change."""
    rng, table = np.random.default_rng(seed), score_table(table_name, model_name)
    order = rng.permutation(len(table))
    table, risk = (
        table.iloc[order].reset_index(drop=True),
        score_table(table_name, "logistic")["risk"].to_numpy()[order],
    )
    source_end = min(int(0.35 * len(table)), MAX_SOURCE_ROWS)
    log_end = source_end + min(len(table) // 2, MAX_LOG_ROWS)
    days = np.sort(rng.integers(DAY_COUNT, size=log_end - source_end))
    is_changed = table.index >= source_end + np.searchsorted(days, ONSET_DAY)
    is_changed &= table.eval(SUBGROUPS[table_name]) if is_subgroup_only else True
    new_risk, uniform = expit(logit(risk) + np.log(odds_ratio) * is_changed), rng.random(len(table))
    flipped = np.where(table["died"] == 1, uniform < new_risk / risk, uniform < (new_risk - risk) / (1 - risk))
    table["died"] = np.where(is_changed, flipped, table["died"])
    log = table[source_end:log_end].assign(scored_at=FIRST_DAY + pd.to_timedelta(days + 0.5, "D"))
    return table[:source_end], log, table[log_end:][:MAX_LOG_ROWS]


def recalibrate_scores(fitting_rows, rows):
    def compute_logits(table):
        return logit(table[["risk"]].clip(0.005, 0.995)).to_numpy()

    model = LogisticRegression(C=1e6).fit(compute_logits(fitting_rows), fitting_rows["died"])
    return model.predict_proba(compute_logits(rows))[:, 1]


def select_target(log):
    return log[log["scored_at"] >= FIRST_DAY + pd.Timedelta(days=ONSET_DAY)].drop(columns="scored_at")


def measure_gains(source, target, future):
    """Return the Brier score, in thousandths, that our remedy and plain recalibration win back on `future`."""
    updates = {
        "gain": shiftaudit.remedy(source, target, **COLUMNS).apply(future),
        "recalibration gain": recalibrate_scores(target, future),
    }
    before = np.mean((future["died"] - future["risk"]) ** 2)
    return {name: 1000 * (before - np.mean((future["died"] - scores) ** 2)) for name, scores in updates.items()}


def evaluate_harm(job):
    table_name, model_name, change, seed = job
    source, log, future = draw_samples(table_name, model_name, seed, *CHANGES[change])
    alarm_days = {
        "delay": to_day_index(shiftaudit.monitor(source, log, time="scored_at", **COLUMNS).alarm),
        "CUSUM delay": run_steiner_cusum(log.assign(risk=recalibrate_scores(source, log))),
    }
    result = {name: day - ONSET_DAY + 1 if day >= ONSET_DAY else np.nan for name, day in alarm_days.items()}
    target = select_target(log)
    result["act"] = shiftaudit.explain(source, target, **COLUMNS).verdict == "act"
    if change == "subgroup":
        groups, expected = shiftaudit.find_groups(source, target, **COLUMNS).groups, future.eval(SUBGROUPS[table_name])
        found = groups[0].contains(future) if groups else np.zeros(len(future), dtype=bool)
        result["match"] = max(
            (rows & expected).sum() / (rows | expected).sum() for rows in (found, ~found & found.any())
        )
    return result | measure_gains(source, target, future)


def evaluate_unchanged(job):
    source, log, _ = draw_samples(*job)
    return {"false alarm": shiftaudit.monitor(source, log, time="scored_at", **COLUMNS).alarm is not None}


def evaluate_small(job):
    table_name, model_name, change, seed = job
    source, log, future = draw_samples(table_name, model_name, seed, *CHANGES[change])
    try:
        return measure_gains(source, select_target(log)[:SMALL_ROWS], future) | {"refused": False}
    except shiftaudit.InputError:  # Ten or fewer events, which `remedy` refuses.
        return {"refused": True}


def run_cases(evaluate, **dimensions):
    """Return the mean of each case over its seeds. Each case gets seeds of its own."""
    jobs = [(*job[:-1], job[-1] + 100 * index) for index, job in enumerate(product(*dimensions.values()))]
    index = pd.MultiIndex.from_tuples(jobs, names=list(dimensions))
    results = pd.DataFrame(map_in_processes(evaluate, jobs), index=index).astype(float)
    return results.groupby(list(dimensions)[:-1], sort=False).mean()


def show_gains(cases):
    totals = cases.groupby("model", sort=False)[["gain", "recalibration gain"]].mean()
    ratios = (cases["gain"] / cases["recalibration gain"]).groupby("model", sort=False).min()
    print_table(totals.assign(ratio=totals["gain"] / totals["recalibration gain"], worst=ratios))


def run_harm():
    seeds = range(FIRST_SEED, FIRST_SEED + SEED_COUNT)
    print_table(cases := run_cases(evaluate_harm, table=SUBGROUPS, model=MODELS, change=CHANGES, seed=seeds))
    log_ratios = np.log(cases["delay"] / cases["CUSUM delay"]).groupby("model", sort=False)
    summary = cases.groupby("model", sort=False)[["act", "match"]].mean()
    print_table(summary.assign(delay_ratio=np.exp(log_ratios.mean()), worst_delay_ratio=np.exp(log_ratios.max())))
    show_gains(cases)


def run_unchanged():
    seeds = range(FIRST_SEED, FIRST_SEED + UNCHANGED_SEED_COUNT)
    cases = run_cases(evaluate_unchanged, table=SUBGROUPS, model=MODELS, seed=seeds)
    print_table(cases.groupby("model", sort=False).mean())
    print(f"{cases['false alarm'].mean():.1%} of {len(cases) * len(seeds)} unchanged years have an alarm.\n")


def run_small():
    seeds, changes = range(FIRST_SEED, FIRST_SEED + SEED_COUNT), ["lower odds", "higher odds"]
    show_gains(cases := run_cases(evaluate_small, table=SUBGROUPS, model=MODELS, change=changes, seed=seeds))
    print(f"{cases['refused'].mean():.1%} of the targets were refused for too few events.\n")


PARTS = {"harm": run_harm, "unchanged": run_unchanged, "small": run_small}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
