"""The subsample of a large dataset on which variances are estimated. The shares themselves use every row.

A variance is a sum of squared influences. Each row is drawn with a probability that follows the largest square that it
could have, and weighted back, so the few rows that make most of the sum are all kept (Horvitz and Thompson 1952).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.stats.arrays import Floats, Ints, to_float32

DRAWN = 8000  # rows of a sample for each of three reasons, which leaves a large share's width within about 1%
MIN_SUBSAMPLED_ROWS = 6 * DRAWN  # rows in a sample; fewer would nearly all be drawn


@dataclass(frozen=True)
class VarianceSubsample:
    """Row indices within one sample, and the inverse of each one's inclusion probability."""

    rows: Ints
    weights: Floats


def select_every_row(samples: PooledSamples) -> list[VarianceSubsample]:
    return [VarianceSubsample(np.arange(size), np.ones(size, np.float32)) for size in samples.sizes]


def draw_variance_subsample(
    samples: PooledSamples, log_ratios: Floats, influences: Sequence[Sequence[Floats]]
) -> list[VarianceSubsample]:
    """Draw from each sample, a patient's rows together. `influences` has an array `(rows,)` by sample and metric."""
    if max(samples.sizes) <= MIN_SUBSAMPLED_ROWS:
        return select_every_row(samples)
    towards_other = log_ratios[:, samples.sides[0]], -log_ratios[:, samples.sides[1]]
    probabilities = np.concatenate(list(map(_compute_inclusion_probabilities, towards_other, influences)))
    if samples.patient_codes is not None:
        probabilities = np.bincount(samples.patient_codes, probabilities)[samples.patient_codes]
    probabilities = np.minimum(probabilities, 1)
    # From the other end of the uniform draws than the rows on which the ratios were fitted.
    is_drawn = 1 - samples.uniform_draws <= probabilities
    return [
        VarianceSubsample(np.flatnonzero(is_drawn[side]), to_float32(1 / probabilities[side][is_drawn[side]]))
        for side in samples.sides
    ]


def _compute_inclusion_probabilities(log_ratios: Floats, influences: Sequence[Floats]) -> Floats:
    """For being any row; for moving a metric; and for moving it under the heaviest weight that a coalition gives."""
    rows = log_ratios.shape[1]
    if rows <= MIN_SUBSAMPLED_ROWS:
        return np.ones(rows)
    moving = sum(map(_normalize_squares, influences), np.full(rows, 1 / rows))
    heaviest = np.exp(np.minimum(np.maximum(log_ratios, 0).sum(axis=0, dtype=float), np.log(rows) / 2))
    return np.asarray(DRAWN * (1 / rows + moving / moving.sum() + _normalize_squares(heaviest * np.sqrt(moving))))


def _normalize_squares(values: Floats) -> Floats:
    squares = np.nan_to_num(values) ** 2
    return np.asarray(squares / (squares.sum() or 1))
