"""Origins against known answers and beside per-column drift tests; and drafted graphs against true ones.

Usage: python benchmarks/origins.py [PART…], from: shifted, unshifted, peers, drafts, speed. Default: all.
Real patients are included if SHIFTAUDIT_DATA is set.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import json
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import origin_cases as cases
import real
from accuracy import print_table
from decisions import run_by_case, with_mean
from peers import HERE, install_environment
from shiftaudit import attribute, draft_graph
from shiftaudit.simulation import hospital, textbook

HAS_REAL = real.DATA.is_dir()
SHIFTED = cases.SHIFTED | (cases.REAL_SHIFTED if HAS_REAL else {})
UNSHIFTED = cases.UNSHIFTED | (cases.REAL_UNSHIFTED if HAS_REAL else {})
COLUMNS = {"label": "died", "score": "risk"}
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "NML_DISABLE_USAGE_LOGGING": "1"}


def evaluate_origins(job):
    case = (SHIFTED | UNSHIFTED)[job[0]]
    return case.grade(attribute(*case.draw(job[1]), **COLUMNS).origins)


def run_shifted_benchmark():
    print("With no graph, over 30 seeds: every shift found and no other column named")
    print_table(with_mean(run_by_case(evaluate_origins, SHIFTED, 30)))


def run_unshifted_benchmark():
    print("The share of 150 audits with no shift in the inputs that name an origin")
    print_table(
        with_mean(1 - run_by_case(evaluate_origins, UNSHIFTED, 150)[["right"]]).rename(columns={"right": "named"})
    )


def compare_with_peers(job):
    """Three seeds of one case. The peers' environment starts once for them."""
    case, rows = SHIFTED[job[0]], []
    pairs = [case.draw(seed) for seed in range(3)]
    with tempfile.TemporaryDirectory() as directory:
        for seed, pair in enumerate(pairs):
            for side, table in zip(("source", "target"), pair, strict=True):
                table.drop(columns=list(COLUMNS.values())).to_csv(Path(directory, f"{seed}.{side}.csv"), index=False)
        subprocess.run(
            [install_drift_peers(), HERE / "drift_runner.py", directory], env=os.environ | NO_TELEMETRY, check=True
        )
        answers = json.loads(Path(directory, "answers.json").read_text())
    for seed, pair in enumerate(pairs):
        named = answers[str(seed)]
        named["shiftaudit"] = attribute(*pair, **COLUMNS).origins
        rows.append({f"{figure}: {name}": value for name in named for figure, value in case.grade(named[name]).items()})
    return pd.DataFrame(rows).mean().to_dict()


def install_drift_peers():
    return install_environment("drift", ["evidently==0.7.23", "nannyml==0.13.1", "causal-learn==0.1.4.8", "pandas<3"])


def run_peers_benchmark():
    print("Each peer at its defaults, on three seeds of each case: means")
    install_drift_peers()
    print_table(
        run_by_case(compare_with_peers, [name for name in SHIFTED if "readmission" not in name], 1)
        .mean()
        .sort_index()
        .to_frame("mean")
    )


DRAFTED = {
    "older, sicker and more deaths": (4000, {"mean_age": 69, "acuity": 0.5, "excess": 0.5}),
    "the same, 300 rows": (300, {"mean_age": 69, "acuity": 0.5, "excess": 0.5}),
    "more varied": (4000, {"variety": 1.8}),
    "younger, and more surgery": (4000, {"mean_age": 53, "elective": 0.8}),
    "unchanged": (1500, {}),
}


@cache
def compute_true_shares(name):
    return hospital.WORLD.true_shares(
        hospital.shifts(**DRAFTED[name][1]), lambda died, risk: np.mean((died - risk) ** 2)
    )


def evaluate_draft(job):
    """A drafted node's share is spread evenly over its columns, and summed to the true nodes."""
    rows, changes = DRAFTED[job[0]]
    tables = hospital.patients(5000, 2 * job[1] + 1), hospital.patients(rows, 2 * job[1] + 2, **changes)
    owner = {name: node for node, parts in hospital.GRAPH.items() for name in parts["columns"]}
    found = {}
    for kind, graph in {"true": hospital.GRAPH, "drafted": draft_graph(*tables, **COLUMNS)}.items():
        nodes = attribute(*tables, graph=graph, **COLUMNS).nodes
        of_columns = {
            name: nodes[node].share.value / len(parts["columns"])
            for node, parts in graph.items()
            for name in parts["columns"]
        }
        found[kind] = float(np.sum((pd.Series(of_columns).groupby(owner).sum() - compute_true_shares(job[0])) ** 2))
    return found


def run_drafts_benchmark():
    print("The error of the shares of the Brier score, over 20 seeds")
    errors = run_by_case(evaluate_draft, DRAFTED, 20) ** 0.5
    print_table(errors.assign(ratio=errors["drafted"] / errors["true"]))


def run_speed_benchmark():
    print("CPU seconds for a draft, at 20,000 rows a side")
    for nodes, width in ((11, 5), (51, 10)):
        world = textbook.random_world(0, nodes, width)
        tables = world.sample(20_000, 1), world.sample(20_000, 2, {"n01": {"by": 0.5}, "n04": {"scale": 1.5}})
        started = time.process_time()
        draft_graph(*tables, label="y", score="risk")
        print(f"  {(nodes - 1) * width} columns: {time.process_time() - started:.1f}")


PARTS = {
    "shifted": run_shifted_benchmark,
    "unshifted": run_unshifted_benchmark,
    "peers": run_peers_benchmark,
    "drafts": run_drafts_benchmark,
    "speed": run_speed_benchmark,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
