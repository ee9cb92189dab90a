"""Root causes on two data sets of Kelen et al. 2023: against the authors' figures, and against a LightGBM loop.

Usage: python benchmarks/root_causes.py, where SHIFTAUDIT_DATA holds crime/ and garment/ (see docs/results.md).
"""

import time
from unittest.mock import patch

import lightgbm
import numpy as np
import pandas as pd

import real
from shiftaudit import root_cause
from shiftaudit.data.columns import Roles, infer_schema
from shiftaudit.data.tables.files import read_table
from shiftaudit.root_causes import variance

AUTHORS = {"crime": (-0.177, -0.193), "garment": (0.007, -0.006)}
LIGHTGBM = {"objective": "regression", "num_leaves": 31, "learning_rate": 0.05, "verbose": -1}


def load_datasets(directory):
    groups = pd.read_csv(directory / "crime/groups.csv").groupby("group")["column"].agg(list).to_dict()
    yield "crime", read_table(directory / "crime/communities.csv.gz"), groups, "ViolentCrimesPerPop"
    garment = read_table(directory / "garment/garments_worker_productivity.csv")
    yield "garment", garment, {name: [name] for name in garment.names[:-1]}, "actual_productivity"


def compute_lightgbm_r2(table, groups, models, coalition, additive):
    columns = [column for node in sorted(coalition) for column in groups[node]]
    constraints = [[columns.index(column) for column in groups[node]] for node in coalition]
    settings = LIGHTGBM | ({"interaction_constraints": constraints} if additive else {})
    predictions = np.zeros(len(table))
    for fold in range(models.folds.max() + 1):
        held = models.folds == fold
        training, checking = (
            lightgbm.Dataset(table.loc[rows, columns], models.response[rows]) for rows in (~held, held)
        )
        stop = lightgbm.early_stopping(10, verbose=False)
        predictions[held] = lightgbm.train(settings, training, 100, [checking], callbacks=[stop]).predict(
            table.loc[held, columns]
        )
    return 1 - np.mean((predictions - models.response) ** 2)


def measure_root_causes(table, groups, response):
    table = infer_schema([table], None, Roles(inputs=(response, *sum(groups.values(), [])))).table.dropna(
        subset=response
    )
    made = []

    def record_models(*arguments, build=variance.CoalitionModels):
        made.append(build(*arguments))
        return made[-1]

    with patch.object(variance, "CoalitionModels", record_models):
        started = time.perf_counter()
        graph = {name: {"columns": columns} for name, columns in groups.items()}
        drivers = root_cause(table, graph=graph, tiers=list(groups), response=response)
        ours = time.perf_counter() - started
    (models,) = made
    fitted = [key for key in models.fits if key[0]]
    started = time.perf_counter()
    theirs = [compute_lightgbm_r2(table, groups, models, *key) for key in fitted]
    loop = time.perf_counter() - started
    return {
        "W": drivers.pairwise.stack().mean(),
        "Wr": drivers.pairwise_additive.stack().mean(),
        "models": len(fitted),
        "seconds": ours,
        "loop seconds": loop,
        "time ratio": ours / loop,
        "mean R2": np.mean([models.compute_explained_variance(*key).mean() for key in fitted]),
        "loop mean R2": np.mean(theirs),
        "full R2": models.compute_explained_variance(frozenset(groups), False).mean(),
        "loop full R2": theirs[fitted.index((frozenset(groups), False))],
    }


if __name__ == "__main__":
    rows = {
        name: {"authors' W": AUTHORS[name][0], "authors' Wr": AUTHORS[name][1], **measure_root_causes(*data)}
        for name, *data in load_datasets(real.DATA)
    }
    print(pd.DataFrame(rows).to_string(float_format="{:.3f}".format))
