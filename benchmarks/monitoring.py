"""Alarms, onsets and recoveries, against known answers and beside Steiner's CUSUM.

Usage: python benchmarks/monitoring.py [PART…], from: quiet, harm, recovery, awkward, network, verdict, real.
Default: all. The last needs SHIFTAUDIT_DATA.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import sys
import time
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import decision_cases as cases
import real
from accuracy import map_in_processes, print_table
from decisions import load_scored_rows, run_by_case, with_mean
from shiftaudit import monitor
from shiftaudit.audit import table_audit
from shiftaudit.audit.assessment import run_analyses
from shiftaudit.audit.state import build_state
from shiftaudit.audit.timeline.window_selection import monitor_log, select_window
from shiftaudit.audit.verdict import FOR_NETWORK
from shiftaudit.audit.window import AuditRunContext
from shiftaudit.config.sections import Analysis
from shiftaudit.data.table_inputs import TableInputs
from shiftaudit.data.tables.table import Table
from shiftaudit.monitoring.pooling import Site, find_shared_episode
from shiftaudit.simulation import hospital
from shiftaudit.simulation.wards import Ward, odds
from shiftaudit.simulation.years import FIRST_DAY, Year

COLUMNS = {"time": "scored_at", "label": "died", "score": "risk"}


def to_day_index(date, default=365):
    return default if date is None else (pd.Timestamp(date) - FIRST_DAY).days


def run_steiner_cusum(log):
    """The day of the alarm of CUSUMs for doubled and halved odds, with the limit from 200 simulated years."""
    risks, day = log["risk"].to_numpy(), (log["scored_at"] - FIRST_DAY).dt.days
    years, highest = np.vstack([log["died"], np.random.default_rng(0).random((200, len(log))) < risks]), 0
    for factor in (2, 0.5):
        expected = np.bincount(day, np.log1p((factor - 1) * risks))
        total = (np.log(factor) * np.array([np.bincount(day, year) for year in years]) - expected).cumsum(axis=1)
        highest = np.maximum(highest, total - np.minimum.accumulate(np.minimum(total, 0), axis=1))
    over = np.flatnonzero(highest[0] > np.quantile(highest[1:].max(axis=1), 0.95))
    return over[0] if len(over) else 365


def evaluate_quiet_year(job):
    source, log = cases.QUIET_YEARS[job[0]].tables(job[1])
    started = time.process_time()
    alarm = monitor(source, log, **COLUMNS).alarm
    return {
        "shiftaudit": alarm is not None,
        "CPU s": time.process_time() - started,
        "Steiner": run_steiner_cusum(log) < 365,
    }


def run_quiet_benchmark():
    print("The share of 200 harmless years with an alarm")
    print_table(with_mean(run_by_case(evaluate_quiet_year, cases.QUIET_YEARS, 200)))


def contains_day(when, day):
    return to_day_index(when.low) <= day <= to_day_index(when.high)


def evaluate_harm(job):
    """A year whose alarm came before the onset counts for nothing."""
    case = cases.HARMFUL_YEARS[job[0]]
    source, log = case.tables(job[1])
    found, nights = monitor(source, log, **COLUMNS), {}
    for name, alarm in {"shiftaudit": to_day_index(found.alarm), "Steiner": run_steiner_cusum(log)}.items():
        nights[name] = alarm - case.onset + 1 if alarm >= case.onset else np.nan
    if found.alarm is None or np.isnan(nights["shiftaudit"]):
        return nights
    first = found.episodes[0]
    that_night = monitor(source, log[log["scored_at"] < case.date(to_day_index(found.alarm) + 1)], **COLUMNS).episodes[
        0
    ]
    return nights | {
        "covered": contains_day(first.onset, case.onset),
        "width": (first.onset.high - first.onset.low).days + 1,
        "covered that night": contains_day(that_night.onset, case.onset),
        "falsely recovered": first.recovery is not None,
    }


def run_harm_benchmark():
    print("Nights from the onset to the alarm, and the onset's interval, over 50 years each")
    table = with_mean(run_by_case(evaluate_harm, cases.HARMFUL_YEARS, 50))
    scales = ["shiftaudit", "Steiner", "width"]
    table.loc["overall", scales] = np.exp(np.log(table[scales].drop("overall")).mean())
    print_table(table)


PASSING = {
    "more deaths for 60 days": Year(40, odds(2), onset=100, until=160),
    "a new unit for 10 days": Year(80, Ward(feed=lambda t: t.assign(bun=6 * t["bun"])), onset=100, until=110),
    "one category for 90 days": Year(60, odds(3.5, cases.select_black_patients), onset=100, until=190),
}


def evaluate_recovery(job):
    case = PASSING[job[0]]
    found = monitor(*case.tables(job[1]), **COLUMNS)
    ended = [one for one in found.episodes if one.recovery and to_day_index(one.cleared) >= case.until]
    if not ended:
        return {"recovered": False}
    return {
        "recovered": True,
        "nights": to_day_index(ended[0].cleared) - case.until + 1,
        "covered": contains_day(ended[0].recovery, case.until),
    }


def run_recovery_benchmark():
    print("Harm that passes, over 50 years each")
    print_table(with_mean(run_by_case(evaluate_recovery, PASSING, 50)))


def with_repeats(table, rng):
    """Each stay has one to some dozens of rows, those who die the most."""
    rows = table.assign(patient=np.arange(len(table)))
    rows = rows.loc[rows.index.repeat(rng.geometric(np.where(table["died"], 0.15, 0.3)))]
    if "scored_at" in rows:
        rows["scored_at"] += rows.groupby("patient").cumcount() * pd.Timedelta(hours=8)
    return rows.reset_index(drop=True)


def evaluate_awkward_year(job):
    """Late labels are looked at on the log's last day only, since each night has other labels."""
    name, rng = job[0], np.random.default_rng(job[1])
    source, log = Year(60).tables(job[1])
    if name == "repeated patients":
        found = monitor(with_repeats(source, rng), with_repeats(log, rng), patient="patient", **COLUMNS)
    elif name == "deaths are labelled first":
        known = log["scored_at"] + pd.to_timedelta(rng.exponential(np.where(log["died"], 3, 12)), "D")
        found = monitor(source, log.assign(died=log["died"].where(known < FIRST_DAY + timedelta(365))), **COLUMNS)
    elif name == "a skewed number":
        source, log = (
            t.assign(died=rng.lognormal(1 + 3 * t["risk"], 1), risk=np.exp(1.5 + 3 * t["risk"])) for t in (source, log)
        )
        found = monitor(source, log, **COLUMNS)
    elif name == "far sicker patients, a small source":
        found = monitor(*Year(60, Ward({"mean_age": 75, "acuity": 1}), source_rows=2000).tables(job[1]), **COLUMNS)
    elif name == "nothing awkward":
        found = monitor(source, log, **COLUMNS)
    else:
        found = monitor(*Year(60, Ward(), before=odds(0.55)).tables(job[1]), **COLUMNS)
    return {"alarm": found.alarm is not None}


def run_awkward_benchmark():
    print("The share of 100 harmless years with an alarm")
    names = ["repeated patients", "deaths are labelled first", "a skewed number", "far sicker patients, a small source"]
    print_table(run_by_case(evaluate_awkward_year, ["nothing awkward", *names, "came right"], 100))


def build_window(source, log, **more):
    settings = Analysis(model={"score": "risk"}, label="died", time="scored_at", graph=hospital.GRAPH, **more)
    return table_audit.build_window(
        TableInputs.from_tables({"source": Table(source, "source"), "target": Table(log, "target")}, settings)
    )


def evaluate_network(job):
    """150 hospitals of two patients a day, each with a source of its own, seen 30 days after the onset."""
    year = Year(2, odds(job[0]), onset=90, days=120, source_rows=700)
    watches = [monitor_log(build_window(*year.tables(1000 * job[1] + site))) for site in range(150)]
    episode = find_shared_episode([Site(one.likelihood_ratios, one.result.episodes) for one in watches], FOR_NETWORK)
    alone = np.mean([one.result.open_episode is not None for one in watches])
    if episode is None:
        return {"together": False, "sites alone": alone}
    return {
        "together": True,
        "sites alone": alone,
        "nights": to_day_index(episode.alarm) - 89,
        "covered": contains_day(episode.onset, 90),
    }


def run_network_benchmark():
    print("Alarms in 10 networks of 150 small hospitals, by the factor on the odds")
    print_table(run_by_case(evaluate_network, [1, 1.5], 10))


def audit_year(seed):
    """With winters, and weekends and holidays without the mildest patients. The window is 60 days."""
    source, log = Year(60, winter={"mean_age": 68, "acuity": 0.5}).tables(seed)
    day = (log["scored_at"] - FIRST_DAY).dt.days
    log = log[~((day % 7 > 4) | (day % 45 == 0)) | (log["risk"] > 0.07)]
    whole, acts = build_window(source, log, threshold=0.25, root_causes="never"), []
    for night in range(30 + seed % 7, 365, 8):
        as_of = FIRST_DAY + timedelta(days=night, hours=2)
        so_far = replace(
            build_window(source, log[log["scored_at"] < as_of], threshold=0.25, root_causes="never"),
            occasion=AuditRunContext(as_of),
        )
        context = select_window(so_far.select_since((as_of - timedelta(days=60)).date(), "outside the window"), so_far)
        acts += [
            one.kind.name
            for one in run_analyses(build_state(context)).findings
            if one.verdict == "act" and not context.monitor.result.open_episode
        ]
    return {
        "the monitor": bool(monitor_log(whole).result.episodes),
        "nights audited": len(range(30 + seed % 7, 365, 8)),
        "other acts": len(acts),
    }


def run_verdict_benchmark():
    print("Whole audits on every eighth night of 16 harmless years: sums")
    print(pd.DataFrame(map_in_processes(audit_year, range(16))).sum().to_string())


def evaluate_real_year(job):
    """Real patients in a random order, over a year. From day 150, outcomes are added until the odds double."""
    (name, is_planted), rng = job[0], np.random.default_rng(job[1])
    table, graph = load_scored_rows(name)
    patients = rng.permutation(table["patient"].unique())[:24_000]
    source, log = (table[table["patient"].isin(part)] for part in np.split(patients, [len(patients) // 3]))
    log = log.assign(scored_at=FIRST_DAY + pd.to_timedelta(rng.uniform(0, 365, len(log)), "D"))
    if is_planted:
        added = (expit(logit(log["risk"]) + np.log(2)) - log["risk"]) / (1 - log["risk"])
        is_added = (log["scored_at"] >= FIRST_DAY + timedelta(150)) & (rng.random(len(log)) < added)
        log = log.assign(died=np.where(is_added, 1, log["died"]))
    found = monitor(source, log, graph=graph, patient="patient", **COLUMNS)
    if not is_planted:
        return {"alarm": found.alarm is not None, "a day": len(log) / 365}
    is_dated = to_day_index(found.alarm, 0) >= 150
    return (
        {"nights": to_day_index(found.alarm) - 149, "covered": contains_day(found.episodes[0].onset, 150)}
        if is_dated
        else {}
    )


def run_real_rows_benchmark():
    for is_planted, seeds in ((False, 100), (True, 40)):
        print(f"{'Doubled odds' if is_planted else 'No change'}, over {seeds} orders of real patients")
        jobs = [((name, is_planted), seed) for name in ("stroke", "icu", "readmission") for seed in range(seeds)]
        found = pd.DataFrame(map_in_processes(evaluate_real_year, jobs), [name for (name, _), _ in jobs])
        print_table(found.astype(float).groupby(level=0).mean())


PARTS = {
    "quiet": run_quiet_benchmark,
    "harm": run_harm_benchmark,
    "recovery": run_recovery_benchmark,
    "awkward": run_awkward_benchmark,
    "network": run_network_benchmark,
    "verdict": run_verdict_benchmark,
    "real": run_real_rows_benchmark,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or [name for name in PARTS if real.DATA.is_dir() or not name.startswith("real")]:
        PARTS[part]()
