"""Accuracy, coverage and false alarms, against known answers.

Usage: python benchmarks/accuracy.py [PART…], from: truth, codes, peers, quiet, alarms. Default: all.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import datetime
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import peers as peer
import real
from cases import CASES, CODED_CASES
from shiftaudit import attribute
from shiftaudit.attribution.shares import estimate_change
from shiftaudit.audit.analyses.early_warning import analyse_newest_rows
from shiftaudit.audit.analyses.groups import judge_subgroup
from shiftaudit.audit.estimation import judge_metrics, search_subgroups
from shiftaudit.audit.state import AuditState
from shiftaudit.audit.table_audit import build_window
from shiftaudit.audit.verdict import FALSE_ALARMS, NIGHTS, Limits, compute_nightly_level, judge_metric
from shiftaudit.audit.window import AuditRunContext, Window
from shiftaudit.calibration.expected_performance import split_changes
from shiftaudit.config.sections import Analysis
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.data.score_scale import ScoreScale
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.data.scoring import Scores
from shiftaudit.data.table_inputs import TableInputs
from shiftaudit.data.tables.table import Table
from shiftaudit.data.typed_cohort import build_cohort
from shiftaudit.simulation import hospital
from shiftaudit.stats.graph import Graph
from shiftaudit.stats.metrics import METRICS

SEEDS = 60
PEER_CASES = ["gaussian", "spurious", "icu-three-causes", "icu-small-target", "stay-mse", "random-5"]


def map_in_processes(function, items):
    with ProcessPoolExecutor() as executor:
        return list(executor.map(function, items))


def print_table(table):
    print(table.to_string(float_format="{:.3g}".format), end="\n\n", flush=True)


def compute_error(answers, truth):
    """The root mean square distance from the true vector of shares."""
    return np.sqrt((pd.DataFrame(answers).sub(truth, axis=1).fillna(pd.DataFrame(answers)) ** 2).sum(axis=1).mean())


def measure_attribution(case, seed):
    tables, started = case.tables(seed), time.thread_time()
    result = attribute(*tables, graph=case.world.graph, label=case.world.label, score="risk", metric=case.metric)
    return result, time.thread_time() - started


def score_case(name, seeds=range(1000, 1000 + SEEDS)):
    case = (CASES | CODED_CASES)[name]
    true, results = case.truth(), [measure_attribution(case, seed)[0] for seed in seeds]
    frames = [result.to_frame() for result in results]
    missed = compute_error([frame["attribution"] for frame in frames], true)
    covered = np.mean([true.between(frame["low"][true.index], frame["high"][true.index]) for frame in frames], axis=0)
    return {
        "error/noise": missed / np.sqrt(np.mean([(result.change - true.sum()) ** 2 for result in results])),
        "width/error": np.sqrt(np.mean([(((frame["high"] - frame["low"]) / 3.92) ** 2).sum() for frame in frames]))
        / missed,
        "coverage": covered.mean(),
        "worst node": covered.min(),
        "false cause": np.mean([bool(set(frame.query("cause").index) - set(case.shifts)) for frame in frames]),
        "causes found": np.mean([set(case.shifts) <= set(frame.query("cause").index) for frame in frames]),
    }


def run_truth_benchmark():
    table = pd.DataFrame(map_in_processes(score_case, CASES), CASES)
    table.loc["overall"] = pd.concat([np.exp(np.log(table.iloc[:, :2]).mean()), table.iloc[:, 2:].mean()])
    print_table(table)


def run_codes_benchmark():
    print_table(pd.DataFrame(map_in_processes(partial(score_case, seeds=range(1000, 1200)), CODED_CASES), CODED_CASES))


def run_beside_peer(rival, case, seeds):
    """The peer's answers, and our CPU time while it worked: a shared machine's speed changes by the minute."""
    pairs, seconds = [case.tables(seed) for seed in seeds], []
    with ThreadPoolExecutor() as thread:
        asked = thread.submit(peer.run_peer, rival, pairs, case.world, case.metric)
        while not asked.done():
            seconds += [measure_attribution(case, seed)[1] for seed in seeds]
    return asked.result(), np.median(seconds)


def compare_with_peers(name, seeds=range(2000, 2005)):
    case, true = CASES[name], CASES[name].truth()
    missed, row = (
        compute_error([measure_attribution(case, seed)[0].to_frame()["attribution"] for seed in seeds], true),
        {},
    )
    for rival in ("paper_code", "dowhy"):
        answers, seconds = run_beside_peer(rival, case, seeds)
        row[f"{rival} error"] = compute_error([answer["shares"] for answer in answers], true) / missed
        row[f"{rival} time"] = np.median([answer["seconds"] for answer in answers]) / seconds
    return row


def run_peers_benchmark():
    print("Each peer's error and CPU time, as multiples of ours on the same tables")
    peer.install_attribution_peers()
    table = pd.DataFrame(map(compare_with_peers, PEER_CASES), PEER_CASES)
    table.loc["overall"] = np.exp(np.log(table).mean())
    print_table(table)


@cache
def load_population(name):
    """Scored rows that the model has not seen."""
    table, graph, label = real.LOADERS[name]()
    table = table.query("COUNTRY == 'UK'") if name == "stroke" else table
    training = table.sample(frac=0.4, random_state=0)
    return real.with_scores(table.drop(training.index), training, graph, label), graph, label


def audit_unshifted(job):
    name, seed = job
    if name == "simulated":
        source, target, graph, label = (
            hospital.patients(3000, 2 * seed),
            hospital.patients(1000, 2 * seed + 1),
            hospital.GRAPH,
            "died",
        )
    else:
        table, graph, label = load_population(name)
        target = table.sample(frac=0.3, random_state=seed)
        source = table.drop(target.index)
    frame = attribute(source, target, graph=graph, label=label, score="risk", seed=seed).to_frame()
    return {
        "data": name,
        "a cause": frame["cause"].any(),
        "a shift": frame["shifted"].any(),
        "interval misses 0": (frame["low"] * frame["high"] > 0).mean(),
    }


def run_quiet_benchmark():
    print("Shares of 500 audits with no shift")
    names = ["simulated", *(["stroke", "icu", "heart"] if real.DATA.is_dir() else [])]
    print_table(
        pd.DataFrame(map_in_processes(audit_unshifted, [(name, seed) for name in names for seed in range(500)]))
        .groupby("data")
        .mean()
    )


def evaluate_nights(setting, nights=2500):
    """The share of nights on which any metric is `act`, with default tolerances and with none."""
    *sizes, prevalence = setting
    metrics = [METRICS[name] for name in ("brier", "auroc", "observed_expected", "sensitivity", "ppv", "alert_rate")]
    rules = [Limits(t, {}) for t in ({}, {metric.name: 1e-12 for metric in metrics})]
    rng, graph = np.random.default_rng(sizes), Graph.from_spec({"outcome": {"columns": ["y"]}})
    risks, acts = expit(logit(hospital.patients(200_000, 0)["risk"].to_numpy()) + np.log(prevalence / 0.13)), []
    for _ in range(nights):
        risk = rng.choice(risks, sum(sizes))
        samples = PooledSamples(pd.DataFrame({"y": 1.0 * (rng.random(len(risk)) < risk)}), sizes[0])
        dataset = EvaluationDataset.from_scores(samples, graph, risk, "y", ScoreScale(1.5 * prevalence))
        splits = split_changes(dataset, metrics)
        seen = [(metric, estimate_change(dataset, metric), splits[metric.name]) for metric in metrics]
        acts.append(
            [
                any(
                    judge_metric(*pair, samples.sizes, rule, compute_nightly_level(False) / len(metrics)).verdict
                    == "act"
                    for pair in seen
                )
                for rule in rules
            ]
        )
    return dict(zip(["default tolerances", "no tolerance"], np.mean(acts, axis=0), strict=True))


def run_early_warning(seed):
    settings = Analysis(model={"score": "risk"}, label="died", graph=hospital.GRAPH, time="at", threshold=0.25)
    source = hospital.patients(1500, 2 * seed).assign(
        at=pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(1500) // 75, "D")
    )
    target, as_of = hospital.patients(75, 2 * seed + 1).assign(at=pd.Timestamp("2026-03-01")), datetime(2026, 3, 2, 2)
    prepared = build_cohort({"source": Table(source), "target": Table(target)}, settings, as_of)
    scores = np.r_[source["risk"], target["risk"]]
    context = Window(ScoredCohort.from_scores(prepared, scores), Scores(scores), AuditRunContext(as_of))
    return any(
        finding.verdict == "act"
        for finding in analyse_newest_rows(AuditState(context, daily_inputs=set(), estimates=None)).findings
    )


def run_group_search(seed):
    tables = hospital.patients(3000, 2 * seed), hospital.patients(2000, 2 * seed + 1)
    settings = {"model": {"score": "risk"}, "threshold": 0.25, "subgroups": ["ethnicity", "female"]}
    sides = dict(zip(("source", "target"), map(Table, tables), strict=True))
    window = build_window(TableInputs.from_tables(sides, Analysis(label="died", graph=hospital.GRAPH, **settings)))
    found = search_subgroups(window, judge_metrics(window, window.dataset, compute_nightly_level(False)))[1].new
    verdicts = {judge_subgroup(group, compute_nightly_level(False)) for group in found}
    return {"act": "act" in verdicts, "watch": "watch" in verdicts, "a group": bool(found)}


def run_alarms_benchmark():
    print(f"Shares of 2,500 nights with no shift that are `act`; the budget is {FALSE_ALARMS / NIGHTS:.5f} in all")
    settings = [(5000, 5000, 0.12), (5000, 200, 0.12), (8000, 800, 0.03), (400, 400, 0.12)]
    print_table(
        pd.DataFrame(
            map_in_processes(evaluate_nights, settings),
            pd.MultiIndex.from_tuples(settings, names=["source", "target", "prevalence"]),
        )
    )
    print(
        "Groups, 2,000 rows against 3,000:",
        pd.DataFrame(map_in_processes(run_group_search, range(2500))).mean().to_dict(),
    )
    print("Early warning, 75 rows against 1,500:", np.mean(map_in_processes(run_early_warning, range(2500))))


PARTS = {
    "truth": run_truth_benchmark,
    "codes": run_codes_benchmark,
    "peers": run_peers_benchmark,
    "quiet": run_quiet_benchmark,
    "alarms": run_alarms_benchmark,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
