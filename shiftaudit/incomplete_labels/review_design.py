"""Which rows to send for chart review: Neyman allocation, drawn by priority sampling (Duffield et al. 2007)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shiftaudit.stats.arrays import Flags, Floats
from shiftaudit.stats.metrics import Metric
from shiftaudit.stats.predictions import Predictions

UNIFORM_SHARE = 0.1  # of the reviews, which bounds the weights if the risks or the proxy drifted
ALLOCATION_ROUNDS = 5


def compute_priorities(predictions: Predictions, risks: Floats, metrics: Sequence[Metric]) -> Floats:
    """Return each row's relative probability of review, which minimises the product of the `metrics`' variances.

    `risks`, `(rows,)`, are the probabilities of the event, given all that is known before the review.
    """
    slopes = np.array([metric.build_expectation(predictions)(risks)[2] for metric in metrics])
    variances = slopes[np.isfinite(slopes).all(axis=1) & slopes.any(axis=1)] ** 2 * risks * (1 - risks)
    priorities = np.ones(len(risks))
    for _ in range(ALLOCATION_ROUNDS if len(variances) else 0):
        optimal = np.sqrt(1 / (variances @ (1 / priorities)) @ variances)
        priorities = (1 - UNIFORM_SHARE) * optimal / optimal.mean() + UNIFORM_SHARE
    return priorities


def draw_review_sample(
    priorities: Floats, uniform_draws: Floats, is_labelled: Flags, budget: int
) -> tuple[Flags, Floats]:
    """Return the `budget` rows to review among those not `is_labelled`, and every row's inclusion probability.

    A row is included if its draw is below its probability. With the same draws, a later or larger sample therefore
    extends an earlier one, and a row's probability over both is the larger of its two.
    """
    ranks = uniform_draws / priorities
    unlabelled = np.sort(ranks[~is_labelled])
    cutoff = unlabelled[budget] if budget < len(unlabelled) else np.inf
    return np.asarray(~is_labelled & (ranks < cutoff)), np.minimum(cutoff * priorities, 1)
