"""One XGBoost booster for all the folds of a cross-fit."""

from __future__ import annotations

import atexit
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from shiftaudit.stats.arrays import Floats, Ints, get_quantiles

if TYPE_CHECKING:
    from xgboost import Booster, DMatrix

# Below this, threads only wait for each other, and far longer when a core is busy.
THREADED_CELLS = 2_000_000

FOLDS = 3  # more would fit on a few more rows, at a cost that grows with each

# Shallow trees with heavy leaves and a large step: they only correct a smooth fit, and the held-out loss stops them.
REGULARISED = {"min_child_weight": 8, "reg_lambda": 10}


@dataclass(frozen=True)
class BoostingConfig:
    """Boosting stops after `early_stopping_rounds` rounds that lower the held-out loss by no more than `min_gain`.

    It stops at once if the first round raises that loss by `abort_loss`.
    """

    settings: Mapping[str, object]
    bins: int
    max_rounds: int
    early_stopping_rounds: int
    min_gain: float
    abort_loss: float = np.inf


@dataclass(frozen=True)
class BoostingResult:
    """`added` is what each fold's trees add to each row, `(rows, folds)`. `trees` is None if no round helped."""

    added: Floats
    trees: Booster | None


def fit_boosted_trees(
    binned: Floats,
    training_weights: Floats,
    derivatives: Callable[[Floats], tuple[Floats, Floats]],
    held_out_loss: Callable[[Floats], float],
    config: BoostingConfig,
) -> BoostingResult:
    """Fit one output for each fold on `binned`, `(features, rows)`.

    `training_weights`, `(rows, folds)`, is 0 where a row is held out. `derivatives` returns the gradient and Hessian,
    and `held_out_loss` the loss, from what the trees add to each row in each fold.
    """
    booster, matrix = _build_booster(binned, training_weights.shape[1], config.bins, {**REGULARISED, **config.settings})
    best = added = np.zeros(training_weights.shape, np.float32)
    best_loss, best_round = held_out_loss(added), -1
    for round_ in range(config.max_rounds):
        gradient, hessian = derivatives(added)
        booster.boost(matrix, round_, grad=training_weights * gradient, hess=training_weights * hessian)
        added = booster.predict(matrix, output_margin=True, training=True)
        if (loss := held_out_loss(added)) < best_loss - config.min_gain:
            best, best_loss, best_round = added, loss, round_
        elif round_ - best_round >= config.early_stopping_rounds or (
            round_ == 0 and loss > best_loss + config.abort_loss
        ):
            break
    return BoostingResult(best, booster[: best_round + 1] if best_round >= 0 else None)


def build_fold_weights(folds: Ints, row_weight: float) -> Floats:
    return (row_weight * (folds[:, None] != np.arange(FOLDS))).astype(np.float32)


def compute_bin_edges(features: Floats, bins: int) -> list[Floats]:
    """Exact quantiles of each feature. XGBoost's own sketch is slower and depends on row order and threads."""
    levels = np.r_[0, np.arange(1, bins - 2) / (bins - 2)]
    return [np.unique(get_quantiles(np.sort(values), levels)) for values in features]


def bin_features(features: Floats, edges: list[Floats]) -> Floats:
    """Each value's bin, `(features, rows)`."""
    binned = np.empty(features.shape, np.float32)
    for bins, values, feature_edges in zip(binned, features, edges, strict=True):
        bins[:] = (values > feature_edges[:, None]).sum(axis=0, dtype=np.uint8)
    return binned


def _build_booster(binned: Floats, folds: int, bins: int, settings: Mapping[str, Any]) -> tuple[Booster, DMatrix]:
    """A booster with an output for each fold. Given no gradient on its own rows, each output holds them out."""
    import xgboost  # Slow to load, and not needed when every fit is cached.

    shared = {"max_bin": bins, "nthread": 1 if binned.size < THREADED_CELLS else 0}
    reference_matrix = _build_reference_matrix(tuple(binned.max(axis=1).tolist()), bins)
    outputs = np.zeros((binned.shape[1], folds), np.float32)
    matrix = xgboost.QuantileDMatrix(np.ascontiguousarray(binned.T), outputs, ref=reference_matrix, **shared)
    return xgboost.Booster({**settings, **shared, "base_score": 0}, [matrix]), matrix


@lru_cache
def _build_reference_matrix(last_bins: tuple[float, ...], bins: int) -> DMatrix:
    """Between each feature's bins. They are slow to make beside a small table's trees, and many fits share them."""
    import xgboost

    every_bin = np.minimum(np.arange(bins - 1)[:, None], last_bins, dtype=np.float32)
    return xgboost.QuantileDMatrix(every_bin, max_bin=bins, nthread=1)


# A matrix that outlives XGBoost's library prints a traceback as Python exits.
atexit.register(_build_reference_matrix.cache_clear)
