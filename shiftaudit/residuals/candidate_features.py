"""Candidate features along which outcomes can depart from the scores: each column's conditions and linear terms."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shiftaudit.data.binning import compute_band_edges, find_common_levels, is_named, round_edges
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.stats.arrays import Flags, Floats, Ints, get_quantiles
from shiftaudit.stats.features import KNOTS, MIN_SCALE, is_skewed
from shiftaudit.stats.formula import ClippedLinearTerm, Condition, Rule, Term
from shiftaudit.stats.patient_counts import SMALL_CELL

BANDS = 20  # of a number; the data seldom place an edge more finely
LEVELS = 30  # of a category
TAIL = 0.005  # of the rows at each end, where a ramp is flat
BROAD = 0.65  # of the rows; a condition that more meet seldom describes a group
BROAD_WEIGHT = 0.25


@dataclass(frozen=True)
class BinnedFeature:
    """One column in bins. `masks` is `(conditions, bins)`, and `weights`, the conditions' prior, add up to 1.

    `trend` follows the column from end to end, if it is a number, and `shape` are the terms that bend or mark it.
    """

    name: str
    bins: Ints
    conditions: list[Condition]
    masks: Flags
    weights: Floats
    trend: ClippedLinearTerm | None
    shape: list[Term]

    @property
    def terms(self) -> list[Term]:
        return [self.trend, *self.shape] if self.trend else self.shape


def bin_columns(samples: PooledSamples) -> list[BinnedFeature]:
    """Of the columns that tell patients apart, by name, so that their order has no effect."""
    binned_features = (_bin_column(samples.table[name], samples) for name in sorted(samples.table))
    return [binned_feature for binned_feature in binned_features if binned_feature.conditions]


def _bin_column(column: pd.Series, samples: PooledSamples) -> BinnedFeature:
    name = str(column.name)
    has_levels = is_named(column, 2)
    bins, masks = _bin_levels(column, samples) if has_levels else _bin_bands(column, samples)
    counts = np.bincount(bins, minlength=len(masks[Condition(name, "is missing")]))
    masks = _deduplicate_conditions(masks, counts)
    shares = np.array([counts[mask].sum() for mask in masks.values()]) / len(bins)
    weights = np.where(shares > BROAD, BROAD_WEIGHT, 1.0)
    marks = [Rule((condition,)) for condition in masks if condition.test in ("=", "is missing")]
    own = [] if has_levels else build_linear_terms(column)
    trend = own[0] if own else None
    shape: list[Term] = [*own[1:], *marks]
    return BinnedFeature(name, bins, list(masks), np.array(list(masks.values())), weights / weights.sum(), trend, shape)


def _bin_levels(column: pd.Series, samples: PooledSamples) -> tuple[Ints, dict[Condition, Flags]]:
    bins, levels = find_common_levels(column, samples, LEVELS)
    name, every = str(column.name), np.arange(len(levels) + 2)
    recorded = every <= len(levels)
    masks = {Condition(name, "=", level): every == index for index, level in enumerate(levels)}
    masks |= _build_missingness_conditions(name, recorded)
    masks |= {Condition(name, "≠", level): recorded & (every != index) for index, level in enumerate(levels)}
    return bins, masks


def _bin_bands(column: pd.Series, samples: PooledSamples) -> tuple[Ints, dict[Condition, Flags]]:
    bins, edges = compute_band_edges(column, samples, BANDS)
    name, every = str(column.name), np.arange(len(edges) + 2)
    recorded = every <= len(edges)
    masks = _build_missingness_conditions(name, recorded)
    masks |= {Condition(name, "<", edge): every <= index for index, edge in enumerate(edges)}
    masks |= {Condition(name, "≥", edge): recorded & (every > index) for index, edge in enumerate(edges)}
    return bins, masks


def _build_missingness_conditions(name: str, recorded: Flags) -> dict[Condition, Flags]:
    return {Condition(name, "is missing"): ~recorded, Condition(name, "is recorded"): recorded}


def _deduplicate_conditions(masks: dict[Condition, Flags], counts: Ints) -> dict[Condition, Flags]:
    """The first of the conditions that hold the same rows, unless those are few or all but a few."""
    first: dict[bytes, Condition] = {}
    for condition, mask in masks.items():
        if SMALL_CELL < counts[mask].sum() < counts.sum() - SMALL_CELL:
            first.setdefault(mask[counts > 0].tobytes(), condition)
    return {condition: masks[condition] for condition in first.values()}


def build_linear_terms(column: pd.Series) -> list[ClippedLinearTerm]:
    """One over the column's whole range, and one from each knot upwards. None if it hardly varies."""
    ordered = np.sort(column.dropna().to_numpy())
    inner = max(int(TAIL * len(ordered)), SMALL_CELL)
    if len(ordered) <= 4 * inner:
        return []
    points = round_edges(np.r_[ordered[[inner, -1 - inner]], get_quantiles(ordered, KNOTS)])
    median = get_quantiles(ordered, (0.5,))[0]
    usual = min(points, key=lambda point: abs(point - median))
    logged = bool(points[0] > 0 and is_skewed(ordered))
    return [ClippedLinearTerm(str(column.name), start, points[-1], usual, logged) for start in points[:-1]]


@dataclass(frozen=True)
class StandardizedTerms:
    """Terms as `(terms, rows)`, less their `centres` and over their `scales`."""

    values: Floats
    centres: Floats
    scales: Floats

    @classmethod
    def from_terms(cls, terms: list[Term], table: pd.DataFrame) -> StandardizedTerms:
        values = np.empty((len(terms), len(table)), np.float32)
        centres, scales = np.empty((2, len(terms)))
        for index, term in enumerate(terms):
            own = term.compute_values(table)
            centres[index] = own.mean()
            own = own - centres[index]
            least = MIN_SCALE if isinstance(term, Rule) else np.finfo(float).tiny
            scales[index] = max(np.sqrt(own @ own / len(own)), least)
            values[index] = own / scales[index]
        return cls(values, centres, scales)
