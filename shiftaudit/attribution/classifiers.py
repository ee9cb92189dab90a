"""The two stages of the classifier of target against source rows. Both return out-of-sample log odds."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.stats import boosting
from shiftaudit.stats.arrays import Floats, Ints, sum_softplus
from shiftaudit.stats.boosting import BoostingConfig, bin_features, build_fold_weights, compute_bin_edges
from shiftaudit.stats.glm import fit_glm

# The gain is in nats over all patients: less than a quarter is noise at any size. Trees that begin by losing a whole
# one, as most do where nothing shifted, are only fitting noise.
TREES = BoostingConfig(
    {"max_depth": 3, "eta": 0.3}, bins=32, max_rounds=100, early_stopping_rounds=2, min_gain=0.25, abort_loss=1
)
MAX_LOGIT = 30  # in log odds; it keeps float32's exponential finite


def compute_log_loss(samples: PooledSamples, linear_predictor: Floats) -> float:
    """The total log loss of the linear predictor, counting each patient about once."""
    return samples.inverse_design_effect * (
        sum_softplus(linear_predictor) - float(linear_predictor[samples.source_count :].sum())
    )


def fit_ridge_logistic(
    samples: PooledSamples, design: Floats, penalty: Floats, offset: Floats, start: Floats
) -> tuple[Floats, Floats]:
    """Classify target against source rows by ridge logistic regression on `design`, `(features, rows)`.

    Returns the coefficients, fitted from `start`, and approximate leave-one-out log odds (Rad and Maleki 2020).
    """
    start = np.pad(start, (0, len(design) - len(start)))
    fit = fit_glm(design, samples.is_target, offset, True, penalty / samples.inverse_design_effect, start)
    return fit.coefficients, fit.predict_left_out(design, samples.inverse_design_effect)


def fit_boosting_stage(
    samples: PooledSamples, features: Floats, offset: Floats, folds: Ints
) -> tuple[Floats, Callable[[Floats], Floats]]:
    """XGBoost from the offset, stopped when the held-out loss stops falling.

    Returns out-of-fold log odds, and a function from other rows' features to what the trees add.
    """
    if not len(features):
        return offset, lambda others: np.zeros(others.shape[1])
    rows, edges = np.arange(len(samples)), compute_bin_edges(features, TREES.bins)
    start, side = offset[:, None].astype(np.float32), samples.is_target[:, None].astype(np.float32)

    def compute_derivatives(added: Floats) -> tuple[Floats, Floats]:
        probability = 1 / (1 + np.exp(-np.clip(start + added, -MAX_LOGIT, MAX_LOGIT)))
        return probability - side, probability * (1 - probability)

    def compute_held_out_loss(added: Floats) -> float:
        return compute_log_loss(samples, offset + added[rows, folds])

    seen = build_fold_weights(folds, samples.inverse_design_effect)
    fit = boosting.fit_boosted_trees(
        bin_features(features, edges), seen, compute_derivatives, compute_held_out_loss, TREES
    )

    def predict_increments(others: Floats) -> Floats:
        if fit.trees is None:
            return np.zeros(others.shape[1])
        return np.asarray(fit.trees.inplace_predict(bin_features(others, edges).T).mean(axis=1))

    return offset + fit.added[rows, folds], predict_increments
