from itertools import count, product

import numpy as np
import pandas as pd

from accuracy import map_in_processes, print_table
from cases import PERFORMANCE, Case
from shiftaudit.simulation.textbook import FACE_LOG_ODDS, FACES
from zhang.common import compute_shares, create_panels, plot_heat_map, save

PAPER = [1.00, 0.72, 0.90, 0.85, 0.93, 0.91]


def evaluate_trial(job):
    """Shift one log odds in each of some mechanisms, until accuracy moves by 1%. Are they the largest shares?"""
    size, trial = job
    rng = np.random.default_rng(job)
    for attempt in count():
        chosen = rng.choice(list(FACE_LOG_ODDS), size, replace=False).tolist()
        shifts = {
            node: {rng.choice(list(FACE_LOG_ODDS[node])).item(): rng.choice([-1, 1]) * rng.uniform(1, 2)}
            for node in chosen
        }
        case = Case(FACES, "accuracy", 10_000, 10_000, shifts)
        source, target = case.tables(1000 * (20 * size + trial) + attempt)
        if abs(case.performance(target) - case.performance(source)) >= 0.01:
            break
    table = compute_shares((source, target), FACES.graph, "male", "accuracy").assign(
        true=FACES.true_shares(shifts, PERFORMANCE["accuracy"], 30_000)
    )
    return {
        "shifted": size,
        **{name: np.isin(column.abs().nlargest(size).index, chosen).mean() for name, column in table.items()},
    }


def run_random_shifts():
    """Table D.4: how many of the largest shares are the shifted mechanisms, over 20 trials each"""
    table = (
        pd.DataFrame(map_in_processes(evaluate_trial, product(range(1, 7), range(20))))
        .groupby("shifted")
        .mean()
        .assign(paper=PAPER)
    )
    table.plot(ax=create_panels(1, width=5)[0], marker=".", title="share found")
    save("faces")
    table.loc["mean"] = table.mean()
    print_table(table)


def evaluate_cell(added):
    shifts = {"lipstick": {"male": added[0]}, "mouth_open": {"smiling": added[1]}}
    table = compute_shares(Case(FACES, "accuracy", 10_000, 10_000, shifts).tables(7), FACES.graph, "male", "accuracy")
    return table.assign(true=FACES.true_shares(shifts, PERFORMANCE["accuracy"], 200_000)).loc[list(shifts)].stack()


def run_grid():
    """Figure D.11: shares of the change in accuracy as two mechanisms shift together"""
    cells = pd.MultiIndex.from_product(
        [(-3, 0, 1.5, 3), (-3, 0, 3)], names=["lipstick given male", "mouth given smiling"]
    )
    table = pd.DataFrame(map_in_processes(evaluate_cell, cells), cells)
    print_table(table)
    for ax, (key, column) in zip(create_panels(6, 2), table.items(), strict=True):
        plot_heat_map(ax, column.unstack(), ", ".join(key), 0.12)
    save("faces-grid")
