"""Columns with too many codes for an indicator each, as random effects.

`codes` is `(columns, rows)`, and numbers each column's codes from 0.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import chdtrc, expit

from shiftaudit.stats.arrays import Floats, Ints

SWEEPS = 6  # over the columns, in which the effects of several settle
RARE = 2.0  # of information, below which a code counts for less in a test
UNEVEN_LEVEL = 0.01  # the p-value from which codes are balanced one by one
# Shrinking as much as is best for prediction would leave a bias in the rare codes, which adds up over many of them.
UNDERSMOOTHING = 8.0
LARGEST_STEP = 1.5  # in log odds; Newton's method overshoots on a code that one sample lacks


@dataclass(frozen=True)
class CodeHeterogeneity:
    """The variance between the codes' log odds of being in the target, beyond the linear predictor, and its p-value."""

    p_value: float
    variance: float

    @classmethod
    def from_residuals(
        cls, codes: Ints, residuals: Floats, information: Floats, patients: Ints | None
    ) -> CodeHeterogeneity:
        """Score test of the variance component.

        `residuals` and `information` are `(rows,)`, and patients are clusters.
        """
        size = codes.max() + 1
        total_information = np.bincount(codes, information, size)
        if patients is not None:
            of_row, cells = pd.factorize(patients * size + codes)
            codes, residuals = cells % size, np.bincount(of_row, residuals).astype(float)
        square, cube = residuals**2, residuals**2 * residuals
        powers = residuals, square, cube, square**2, cube**2
        first, second, third, fourth, sixth = (np.bincount(codes, power, size) for power in powers)
        weight = 1 / (total_information + RARE)
        pairs = second**2 - fourth
        statistic, variance = weight @ (first**2 - second), 2 * weight**2 @ pairs
        if statistic <= 0 or variance <= 0:
            return cls(1.0, 0.0)
        # A chi-square with the same skew gives the tail.
        skew = weight**3 @ (8 * second * pairs + 4 * np.maximum(third**2 - sixth, 0))
        degrees = 8 * variance**3 / skew**2
        p_value = chdtrc(degrees, degrees + statistic * np.sqrt(2 * degrees / variance))
        return cls(float(p_value), float(statistic / (weight @ pairs)))

    def compute_penalty(self, undersmoothing: float = UNDERSMOOTHING) -> float:
        """Of a ridge on the codes' log odds. It is infinite where they show no spread."""
        return 1 / (undersmoothing * self.variance) if self.p_value < UNEVEN_LEVEL else np.inf


def fit_balancing_offsets(
    codes: Ints,
    is_target: Floats,
    linear_predictor: Floats,
    patients: Ints | None,
    undersmoothing: float = UNDERSMOOTHING,
) -> Floats:
    """What to add to each row's log odds so that each code gets about its own share of the target.

    This is fitted on the rows themselves. It never sees a label or a score, so it matches without overfitting them.
    """
    probability = expit(linear_predictor)
    penalties = [
        CodeHeterogeneity.from_residuals(
            own, is_target - probability, probability * (1 - probability), patients
        ).compute_penalty(undersmoothing)
        for own in codes
    ]
    uneven = [
        (own, penalty, np.zeros(own.max() + 1))
        for own, penalty in zip(codes, penalties, strict=True)
        if penalty < np.inf
    ]
    added = np.zeros(len(linear_predictor))
    for _ in range(SWEEPS):
        for own, penalty, effects in uneven:
            probability = expit(linear_predictor + added)
            gradient = np.bincount(own, is_target - probability) - penalty * effects
            step = np.clip(
                gradient / (np.bincount(own, probability * (1 - probability)) + penalty), -LARGEST_STEP, LARGEST_STEP
            )
            effects += step
            added += step[own]
    return added


def fit_code_effects(
    codes: Ints, values: Floats, weights: Floats, penalties: Floats, start: list[Floats] | None = None
) -> list[Floats]:
    """For each column, `(values, its codes)`: the weighted ridge regression of `(values, rows)` on all the codes.

    The sweeps need only the totals of each code and of each two, which are far fewer than the rows.
    """
    rows, weights = np.arange(len(weights)), weights.astype(values.dtype)
    by_row = np.ascontiguousarray(values.T)
    members = [csr_array((weights, (own, rows))) for own in codes]
    totals = [member @ by_row for member in members]
    sizes = [member.sum(axis=1)[:, None] + float(penalty) for member, penalty in zip(members, penalties, strict=True)]
    columns = range(len(codes))
    shared = {pair: csr_array((weights, tuple(codes[list(pair)]))) for pair in permutations(columns, 2)}
    effects = [np.zeros_like(total) for total in totals] if start is None else [own.T for own in start]
    for _ in range(SWEEPS if len(codes) > 1 else 1):
        for one in columns:
            of_others = sum(shared[one, other] @ effects[other] for other in columns if other != one)
            effects[one] = (totals[one] - of_others) / sizes[one]
    return [np.ascontiguousarray(own.T) for own in effects]


def compute_leverage(codes: Ints, weights: Floats, penalties: Floats) -> Floats:
    """Return each row's leverage in `fit_code_effects`, `(rows,)`, taking the columns as independent."""
    kept = [
        1 - weights / (np.bincount(own, weights) + penalty)[own] for own, penalty in zip(codes, penalties, strict=True)
    ]
    return np.asarray(1 - np.prod(kept, axis=0))


def estimate_between_variance(codes: Ints, values: Floats) -> float:
    """Return the variance of the codes' effects on centred `values`, from products of different rows with one code."""
    count, total, squares = (np.bincount(codes, values**power) for power in (0, 1, 2))
    weight = 1 / np.maximum(count - 1, 1)
    return float(weight @ (total**2 - squares) / max(weight @ (count**2 - count), 1))
