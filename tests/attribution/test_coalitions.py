"""The blocked, shared-prefix code against the formulas, one coalition at a time."""

from itertools import product

import numpy as np
import pytest

from shiftaudit import attribute
from shiftaudit.attribution import coalitions, variance_subsample
from shiftaudit.attribution.basis import Basis
from shiftaudit.attribution.variance_subsample import select_every_row
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.simulation import hospital
from shiftaudit.stats.metrics import METRICS
from shiftaudit.stats.predictions import Predictions


def compute_one_coalition(samples, log_ratios, bases, predictions, metric, coalition):
    matrices = [np.vstack([basis.summaries, basis.columns]) for basis in bases]

    def fit(level, target):
        basis = matrices[level][:, samples.sides[coalition[level]]].T
        return basis, np.linalg.solve(basis.T @ basis + np.diag(bases[level].penalty), target(basis))

    omegas, moments = [], np.ones(1)
    for level, side in enumerate(coalition):
        rows = samples.sides[side]
        alpha = np.exp(sum(((coalition[j] - side) * log_ratios[j] for j in range(level)), np.zeros(len(samples))))[rows]
        for _ in range(2):
            alpha = np.minimum(alpha, alpha.mean() * len(alpha) ** 0.5 / 2)
        alpha /= alpha.sum()
        basis, correction = fit(level, lambda basis, moments=moments, alpha=alpha: moments - basis.T @ alpha)
        omegas.append(alpha + basis @ correction)
        if level + 1 < len(bases):
            moments = matrices[level + 1][:, rows] @ omegas[-1]
    value, (gamma,) = metric.evaluator(predictions[rows])(omegas[-1][None])
    influence = np.zeros(len(samples))
    for level in reversed(range(len(bases))):
        basis, slopes = fit(level, lambda basis, gamma=gamma: basis.T @ gamma)
        leverage = np.diag(basis @ fit(level, lambda basis: basis.T)[1])
        influence[samples.sides[coalition[level]]] += omegas[level] * (gamma - basis @ slopes) / np.sqrt(1 - leverage)
        gamma = slopes @ matrices[level][:, samples.sides[coalition[level - 1]]]
    return value[0], influence


@pytest.mark.parametrize("block_cells", [2**24, 700])
@pytest.mark.parametrize("name", ["brier", "auroc", "ppv"])
def test_values_and_influences_match_the_plain_formulas(name, block_cells, monkeypatch):
    monkeypatch.setattr(coalitions, "BLOCK_CELLS", block_cells)
    rng, table = np.random.default_rng(0), hospital.patients(500, 0)
    samples, columns = PooledSamples(table, 300), rng.normal(size=(6, 500))
    bases = [Basis(np.vstack([np.ones(500), rng.normal(size=(k, 500))]), columns[: 2 * k]) for k in range(4)]
    log_ratios = rng.normal(0, 0.8, (4, 500))
    predictions = Predictions(table["died"].to_numpy(float), table["risk"].to_numpy(), "probability", 0.15)
    members, contrasts = rng.permutation(list(product([0, 1], repeat=4))), rng.normal(size=(3, 16))
    arguments = samples, log_ratios, bases, predictions
    values, influences = coalitions.estimate_coalition_values(
        *arguments, [METRICS[name]], members.astype(bool), contrasts, select_every_row(samples)
    )
    slow = [compute_one_coalition(*arguments, METRICS[name], coalition) for coalition in members]
    assert values[0] == pytest.approx([value for value, _ in slow], abs=1e-5)
    assert influences[0] == pytest.approx(contrasts @ np.array([influence for _, influence in slow]), abs=1e-5)


@pytest.mark.parametrize("patient", [None, "id"])
def test_widths_from_the_telling_rows_are_those_from_all(patient, monkeypatch):
    tables = [hospital.patients(30_000, seed, mean_age=62 + 8 * seed, excess=seed / 2) for seed in range(2)]
    tables = [table.assign(id=(table.index + index * len(table)) // 2) for index, table in enumerate(tables)]

    def shares():
        found = attribute(*tables, graph=hospital.GRAPH, label="died", score="risk", patient=patient)
        return [found.nodes[name].share for name in ("age", "outcome")]

    whole = shares()
    monkeypatch.setattr(variance_subsample, "DRAWN", 3000)
    monkeypatch.setattr(variance_subsample, "MIN_SUBSAMPLED_ROWS", 10_000)
    for drawn, exact in zip(shares(), whole, strict=True):
        assert drawn.error == pytest.approx(exact.error, rel=0.06)
        assert drawn.error != exact.error
        assert drawn.value == pytest.approx(exact.value, abs=exact.error / 20)
