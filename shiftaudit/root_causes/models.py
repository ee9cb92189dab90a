"""A cross-fitted model of the response for each coalition of nodes, fitted at most once."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shiftaudit.parallel import map_in_threads
from shiftaudit.stats.arrays import Floats, Ints
from shiftaudit.stats.boosting import (
    FOLDS,
    BoostingConfig,
    bin_features,
    build_fold_weights,
    compute_bin_edges,
    fit_boosted_trees,
)
from shiftaudit.stats.features import Features
from shiftaudit.stats.shapley import Coalition

# Deeper and more patient than the ratio models, since interactions are what is sought. The gain is a share of variance.
TREES = BoostingConfig({"max_depth": 4, "eta": 0.25}, bins=256, max_rounds=150, early_stopping_rounds=4, min_gain=3e-4)
ROWS_A_BIN, MIN_BINS = 40, 32  # finer bins than this let a tree split on noise
PENALTIES = (3.0, 30.0, 300.0, 3000.0)  # of the ridge fit; the held-out error chooses


@dataclass(frozen=True)
class Fit:
    """`predictions` are out of fold. `slopes`, `(folds, features)`, are the start that the trees correct."""

    predictions: Floats
    slopes: Floats
    trees: Any


class CoalitionModels:
    """XGBoost started from a ridge fit of additive splines, which saves it the rounds that a straight line costs."""

    def __init__(self, features: Mapping[str, Features], response: Floats, folds: Ints, row_weight: float = 1) -> None:
        """`response` is standardised."""
        self.response, self.folds, self.row_weight = response, folds, row_weight
        self.rows = np.arange(len(response))
        self.bins = int(np.clip(len(response) // ROWS_A_BIN, MIN_BINS, TREES.bins))
        self.binned = {
            node: bin_features(part.linear, compute_bin_edges(part.linear, self.bins))
            for node, part in features.items()
        }
        blocks = [part.flexible for part in features.values()]
        self.design = np.vstack([np.ones(len(response)), *blocks])
        ends = np.cumsum([1, *map(len, blocks)])
        self.terms = {node: np.arange(start, end) for node, start, end in zip(features, ends, ends[1:], strict=False)}
        trained = [self.design[:, folds != fold] for fold in range(FOLDS)]
        self.grams = np.array([part @ part.T for part in trained])
        self.moments = np.array([part @ response[folds != fold] for fold, part in enumerate(trained)])
        self.fits: dict[tuple[Coalition, bool], Fit] = {}

    def fit(self, coalition: Coalition, additive: bool) -> Fit:
        key = (coalition, additive and len(coalition) > 1)
        if key not in self.fits:
            self.fits[key] = self._fit_trees(sorted(coalition), key[1])
        return self.fits[key]

    def fit_all(self, coalitions: Iterable[Coalition], additive: bool) -> None:
        """Fit the `coalitions` ahead of their use, in threads.

        That pays at any size, since XGBoost releases the GIL.
        """
        map_in_threads(lambda coalition: self.fit(coalition, additive), coalitions)

    def compute_explained_variance(self, coalition: Coalition, additive: bool) -> Floats:
        """How much the coalition lowers each row's squared error. The mean is L(S), as a share of the variance."""
        return self.response**2 - (self.response - self.fit(coalition, additive).predictions) ** 2

    def compute_part_covariance(self, first: str, second: str) -> float:
        """Cov(F_X, F_Y) in the additive fit of two nodes, on which theorem B turns."""
        first, second = sorted([first, second])
        fit, terms = self.fit(frozenset([first, second]), True), self.terms[first]
        part = (fit.slopes[:, 1 : 1 + len(terms)] @ self.design[terms]).T
        if fit.trees is not None:
            part = part + fit.trees.inplace_predict(np.vstack([self.binned[first], 0 * self.binned[second]]).T)
        part = (part - part.mean(axis=0))[self.rows, self.folds]
        return float(np.cov(part, fit.predictions - part)[0, 1])

    def _fit_ridge(self, nodes: list[str]) -> tuple[Floats, Floats]:
        terms = np.concatenate([[0], *(self.terms[node] for node in nodes)]).astype(int)
        grams, design = self.grams[:, terms][:, :, terms], self.design[terms]
        penalised = np.diag(terms > 0) / self.row_weight
        candidates = [np.zeros((FOLDS, len(terms)))]
        for penalty in PENALTIES if nodes else ():
            candidates.append(np.linalg.solve(grams + penalty * penalised, self.moments[:, terms, None])[..., 0])
        starts = [(slopes @ design).T for slopes in candidates]
        best = int(np.argmin([self._compute_error(start) for start in starts]))
        return candidates[best], starts[best]

    def _compute_error(self, predictions: Floats) -> float:
        return float(np.mean((predictions[self.rows, self.folds] - self.response) ** 2))

    def _fit_trees(self, nodes: list[str], additive: bool) -> Fit:
        slopes, start = self._fit_ridge(nodes)
        blocks = [self.binned[node] for node in nodes if len(self.binned[node])]
        if not blocks:
            return Fit(start[self.rows, self.folds], slopes, None)
        groups = np.split(np.arange(sum(map(len, blocks))), np.cumsum([len(block) for block in blocks])[:-1])
        constraints = {"interaction_constraints": json.dumps([group.tolist() for group in groups])} if additive else {}
        fit = fit_boosted_trees(
            np.vstack(blocks),
            build_fold_weights(self.folds, self.row_weight),
            derivatives=lambda added: (start + added - self.response[:, None], np.ones(1, np.float32)),
            held_out_loss=lambda added: self._compute_error(start + added),
            config=replace(TREES, settings={**TREES.settings, **constraints}, bins=self.bins),
        )
        return Fit((start + fit.added)[self.rows, self.folds], slopes, fit.trees)
