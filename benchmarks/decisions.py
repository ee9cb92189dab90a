"""Verdicts, groups and remedies, against known answers and beside their peers.

Usage: python benchmarks/decisions.py [PART…], from: verdicts, groups, no_group, remedies, alerts, real_groups,
real_remedies. Default: all. The last two need SHIFTAUDIT_DATA.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import sys
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import decision_cases as cases
import decision_peers as peers
import real
from accuracy import map_in_processes, print_table
from shiftaudit import explain, find_groups, remedy
from shiftaudit.simulation.wards import Ward, odds


def build_options(graph):
    return {"graph": graph, "label": "died", "score": "risk"}


def run_by_case(function, names, seeds):
    jobs = [(name, seed) for name in names for seed in range(seeds)]
    return (
        pd.DataFrame(map_in_processes(function, jobs), [name for name, _ in jobs])
        .astype(float)
        .groupby(level=0, sort=False)
        .mean()
    )


def with_mean(table):
    return pd.concat([table, table.mean().to_frame("overall").T])


def evaluate_verdict(job):
    case = cases.VERDICTS[job[0]]
    return {"right": explain(*case.tables(job[1]), **build_options(case.graph)).verdict in case.verdicts}


def run_verdicts_benchmark():
    print("The share of right verdicts, over 20 seeds")
    print_table(with_mean(run_by_case(evaluate_verdict, cases.VERDICTS, 20)))


def find_with_each_method(source, target, graph, **settings):
    """Each method's groups, as functions of a table; and ours as they are."""
    ours = find_groups(source, target, **build_options(graph), **settings).groups
    encode = peers.build_encoder(source, real.list_inputs(graph, "died"))
    theirs = {name: find(encode, source, target) for name, find in peers.FINDERS.items()}
    return {"shiftaudit": [group.contains for group in ours], **theirs}, ours


def compute_match(found, truth, table):
    """The overlap over the union of the first group found and the true one."""
    inside, true = np.asarray(found[0](table) if found else False), np.asarray(truth(table))
    return (inside & true).sum() / (inside | true).sum()


def evaluate_group(job):
    case = cases.GROUPS[job[0]]
    (found, ours), (future, risks) = find_with_each_method(*case.tables(job[1]), case.graph), case.future()
    figures = {name: compute_match(groups, case.group, future) for name, groups in found.items()}
    if ours:
        figures["all of ours"] = compute_match(
            [lambda t: np.any([g.contains(t) for g in ours], axis=0)], case.group, future
        )
        inside, ratio = ours[0].contains(future), ours[0].metrics["observed_expected"][1]
        figures["O/E covered"] = ratio.low <= risks[inside].sum() / future["risk"][inside].sum() <= ratio.high
    return {"all of ours": 0} | figures


def run_groups_benchmark():
    print("The match of the first group found with the true one, over 40 seeds")
    print_table(with_mean(run_by_case(evaluate_group, cases.GROUPS, 40)))


def evaluate_no_group(job):
    case = cases.NO_GROUP[job[0]]
    found, ours = find_with_each_method(*case.tables(job[1]), case.graph)
    return {name: bool(groups) for name, groups in found.items()} | {"p < 0.001": any(g.p_value < 1e-3 for g in ours)}


def run_no_group_benchmark():
    print("The share of 200 audits that report a group where there is none")
    print_table(with_mean(run_by_case(evaluate_no_group, cases.NO_GROUP, 200)))


def fit_updates(source, target, graph, **settings):
    ours = remedy(source, target, **build_options(graph), **settings)
    encode = peers.build_encoder(source, real.list_inputs(graph, "died"))
    return {"shiftaudit": ours.apply} | {name: fit(encode, source, target) for name, fit in peers.UPDATES.items()}, ours


def evaluate_remedy(job):
    case = cases.REMEDIES[job[0]]
    (scorers, ours), (future, risks) = fit_updates(*case.tables(job[1]), case.graph), case.future()
    lost = {name: 1000 * np.mean((score(future) - risks) ** 2) for name, score in scorers.items()}
    row, gain = ours.to_frame().loc[ours.best], (lost["nothing"] - lost["shiftaudit"]) / 1000
    recommends = ours.best != "none"
    return lost | {"recommends": recommends, "covered": recommends and row["low"] <= gain <= row["high"]}


def run_remedies_benchmark():
    print("The Brier score still lost against the true risks, in thousandths, over 30 seeds")
    table = run_by_case(evaluate_remedy, cases.REMEDIES, 30)
    coverage = table.pop("covered").sum() / table["recommends"].sum()
    table.loc["geometric mean"] = np.exp(np.log(table.drop(columns="recommends")).mean())
    print_table(table)
    print(f"The recommended remedy's interval covers its true gain in {coverage:.1%}")


ALERTED = {
    "alerts cut the odds to 0.4": odds(0.4, lambda t: t["risk"] >= 0.2),
    "alerts cut the odds to 0.6": odds(0.6, lambda t: t["risk"] >= 0.2),
    "the odds fell to 0.6 for everyone": odds(0.6),
    "flatter": cases.FLATTER,
}


def evaluate_alert_effect(job):
    case = cases.Case(ALERTED[job[0]], 4000, Ward())
    fix = remedy(*case.tables(job[1]), threshold=0.2, **build_options(case.graph))
    return {"says so": "only above the threshold" in fix.advice, "recommends an update": fix.best != "none"}


def run_alerts_benchmark():
    print("Where outcomes fell, over 30 seeds of 4,000 patients")
    print_table(run_by_case(evaluate_alert_effect, ALERTED, 30))


REAL_GROUPS = {
    "stroke": lambda t: (t["SEX"] == "F") & (t["AGE"] < 70),
    "icu": lambda t: (t["Gender"] == 1) & (t["HR_median"] > 90),
    "readmission": lambda t: (t["race"] == "AfricanAmerican") & (t["time_in_hospital"] > 4),
}


@cache
def load_scored_rows(name):
    """Rows that the model has not seen, with their label as `died`, and each row's patient."""
    table, graph, label = real.LOADERS[name]()
    table = table.reset_index(drop=True).assign(patient=lambda t: t.get("patient_nbr", t.index))
    is_training = table["patient"].isin(table["patient"].drop_duplicates().sample(frac=0.25, random_state=0))
    return with_died(real.with_scores(table[~is_training], table[is_training], graph, label), graph, label)


def with_died(table, graph, label):
    graph = {name: node | {"columns": ["died"]} if label in node["columns"] else node for name, node in graph.items()}
    return table.rename(columns={label: "died"}), graph


def evaluate_real_split(job):
    """A random half of the patients is the target. In a planted group, outcomes are added until the odds triple."""
    (name, is_planted), seed = job
    (table, graph), rng = load_scored_rows(name), np.random.default_rng(seed)
    patients = rng.permutation(table["patient"].unique())[:16_000]
    source, target = (table[table["patient"].isin(half)] for half in np.array_split(patients, 2))
    truth = REAL_GROUPS[name]
    if is_planted:
        added = (expit(logit(target["risk"]) + np.log(3)) - target["risk"]) / (1 - target["risk"])
        target = target.assign(died=np.where(truth(target) & (rng.random(len(target)) < added), 1, target["died"]))
    found = find_with_each_method(source, target, graph, patient="patient")[0]
    return {method: compute_match(one, truth, table) if is_planted else bool(one) for method, one in found.items()}


def run_real_groups_benchmark():
    for is_planted, seeds, heading in ((False, 200, "A group where there is none"), (True, 20, "Match, where planted")):
        print(f"{heading}, over {seeds} random splits of real patients")
        jobs = [((name, is_planted), seed) for name in REAL_GROUPS for seed in range(seeds)]
        found = pd.DataFrame(map_in_processes(evaluate_real_split, jobs), [name for (name, _), _ in jobs])
        print_table(found.astype(float).groupby(level=0).mean())


@cache
def build_transfer_case(place):
    """A model from the UK's stroke patients in another country, or from early stays on late ones."""
    if place == "readmission":
        stays, graph, label = real.load_readmission()
        training, source, target = (
            stays[len(stays) * index // 3 : len(stays) * (index + 1) // 3] for index in range(3)
        )
    else:
        trial, graph, label = real.load_stroke()
        home, target = trial.query("COUNTRY == 'UK'"), trial.query("COUNTRY == @place")
        training = home.sample(frac=0.5, random_state=0)
        source = home.drop(training.index)
    table, graph = with_died(real.with_scores(pd.concat([source, target]), training, graph, label), graph, label)
    table = table.reset_index(drop=True).assign(patient=lambda t: t.get("patient_nbr", t.index))
    return table[: len(source)], table[len(source) :], graph


def evaluate_real_remedy(job):
    source, target, graph = build_transfer_case(job[0])
    is_fitted = target["patient"].isin(target["patient"].drop_duplicates().sample(frac=0.5, random_state=job[1]))
    scorers, ours = fit_updates(source, target[is_fitted], graph, patient="patient")
    later = target[~is_fitted]
    brier = {name: 1000 * np.mean((score(later) - later["died"]) ** 2) for name, score in scorers.items()}
    return {"fitted on": is_fitted.sum()} | {
        name: brier["nothing"] - lost for name, lost in brier.items() if name != "nothing"
    }


def run_real_remedies_benchmark():
    print("The Brier score won back on the other half of the target's patients, in thousandths, over 10 splits")
    places = ["ITAL", "SWIT", "POLA", "NETH", "SWED", "AUSL", "ARGE", "NORW", "readmission"]
    print_table(with_mean(run_by_case(evaluate_real_remedy, places, 10)))


PARTS = {
    "verdicts": run_verdicts_benchmark,
    "groups": run_groups_benchmark,
    "no_group": run_no_group_benchmark,
    "remedies": run_remedies_benchmark,
    "alerts": run_alerts_benchmark,
    "real_groups": run_real_groups_benchmark,
    "real_remedies": run_real_remedies_benchmark,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or [name for name in PARTS if real.DATA.is_dir() or not name.startswith("real")]:
        PARTS[part]()
