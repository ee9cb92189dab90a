"""Columns of any type as bounded numeric features."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from shiftaudit.stats.arrays import (
    Floats,
    Ints,
    build_linear_splines,
    compress_outliers,
    get_quantiles,
    select_rows,
    stack_features,
    to_float32,
)

MAX_LEVELS = 40  # with an indicator each; a column of more is treated as many codes
MAX_HIDDEN_CODES = 1000  # distinct integers, among which codes are looked for
JAGGED_LEVEL = 1e-4  # strict, since every numeric column is tested
MAX_CURVED_COLUMNS = 48  # in a node; a wider one, such as an embedding, stays linear
KNOTS = (0.2, 0.5, 0.8)  # quantiles; enough for a bend at each end
HEAP = 3  # times as many rows on a multiple of ten as on another number
MIN_HEAPS = 8  # a few common codes could be multiples of ten by chance
MIN_SCALE = 0.25  # of an indicator, or a rare one would be blown up past the ridge


@dataclass(frozen=True)
class Features:
    """Each part is `(features, rows)`, in single precision.

    `measures` are standardised numbers, `indicators` mark categories and missing values, and `curves` are splines.
    `codes` numbers the values of the columns that have more than the indicators can mark.
    """

    measures: Floats
    indicators: Floats
    curves: Floats
    codes: Ints

    @classmethod
    def from_parts(
        cls,
        rows: int,
        measures: Sequence[Floats] = (),
        indicators: Sequence[Floats] = (),
        curves: Sequence[Floats] = (),
        codes: Sequence[Ints] = (),
    ) -> Features:
        numbered = np.vstack([np.empty((0, rows), np.int32), *codes])
        return cls(
            stack_features(list(measures), rows),
            stack_features(list(indicators), rows),
            stack_features(list(curves), rows),
            numbered,
        )

    @property
    def linear(self) -> Floats:
        return np.vstack([self.measures, self.indicators])

    @property
    def flexible(self) -> Floats:
        return np.vstack([self.measures, self.indicators, self.curves])

    def __getitem__(self, rows: slice | np.ndarray) -> Features:
        return Features(
            *(select_rows(part, rows) for part in (self.measures, self.indicators, self.curves, self.codes))
        )

    @classmethod
    def concatenate_parts(cls, parts: Iterable[Features], rows: int) -> Features:
        parts = list(parts)
        return cls.from_parts(
            rows,
            measures=[part.measures for part in parts],
            indicators=[part.indicators for part in parts],
            curves=[part.curves for part in parts],
            codes=[part.codes for part in parts],
        )


def encode_features(table: pd.DataFrame, columns: Iterable[str], sources: int = 0, row_weight: float = 1) -> Features:
    """Features of typed columns, which are floats or categoricals. The first `sources` rows are the source's."""
    columns, parts = list(columns), []
    for name in columns:
        column = table[name]
        if isinstance(column.dtype, pd.CategoricalDtype):
            parts.append(_encode_categories(column.cat.codes.to_numpy(dtype=np.int32) + 1))
            continue
        values = column.to_numpy(dtype=float)
        ordered = np.sort(values)[: len(values) - np.count_nonzero(np.isnan(values))]
        parts.append(_encode_numbers(values, ordered, len(columns) <= MAX_CURVED_COLUMNS))
        if _has_hidden_codes(values, ordered, sources, row_weight):
            parts.append(_encode_categories(pd.factorize(values, sort=True)[0].astype(np.int32) + 1))
    return Features.concatenate_parts(parts, len(table))


def _encode_categories(codes: Ints) -> Features:
    many = np.count_nonzero(np.bincount(codes)) > MAX_LEVELS
    return Features.from_parts(len(codes), indicators=[_encode_indicators(codes)], codes=[codes] if many else [])


def _encode_numbers(values: Floats, ordered: Floats, curved: bool) -> Features:
    """`ordered` are the values that are not missing."""
    missing = np.isnan(values)
    if np.count_nonzero(ordered[1:] != ordered[:-1]) < 2:
        levels = np.where(missing, 0, 1 + (values > ordered[:1].sum()))
        return Features.from_parts(len(values), indicators=[_encode_indicators(levels)])
    if missing.any():
        values = np.where(missing, get_quantiles(ordered, (0.5,))[0], values)
    measure, curves = standardize_values(values, None if missing.any() else ordered), []
    if ordered[0] >= 0 and is_skewed(ordered):
        floor = 0 if ordered[0] > 0 else get_quantiles(ordered[ordered > 0], (0.1,))[0]
        measure, curves = standardize_values(np.log(values + floor)), [measure[None]]
    curves = [*curves, build_linear_splines(measure, KNOTS)] if curved else []
    gaps = [_encode_indicators(missing.astype(int))] if missing.any() else []
    return Features.from_parts(len(values), [measure[None]], gaps, curves)


def is_skewed(ordered: Floats) -> bool:
    """Laboratory values and the like change by factors, which a logarithm makes linear."""
    low, median, high = get_quantiles(ordered, (0.01, 0.5, 0.99))
    return bool(high - median > 2 * (median - low))


def _has_hidden_codes(values: Floats, ordered: Floats, sources: int, row_weight: float) -> bool:
    """Whether integers' mix changed in a way that no curve follows: up for one, down for the next."""
    ends = np.flatnonzero(np.r_[ordered[1:] != ordered[:-1], len(ordered) > 0]) + 1
    if not 0 < sources < len(values) or not 5 <= len(ends) <= MAX_HIDDEN_CODES:
        return False
    distinct, everyone = ordered[ends - 1], np.diff(ends, prepend=0)
    if (distinct > np.floor(distinct)).any() or _is_heaped(distinct, everyone):
        return False
    in_source = np.diff(np.searchsorted(np.sort(values[:sources]), distinct, "right"), prepend=0)
    counts = np.array([in_source, everyone - in_source])
    counts = counts[:, row_weight * counts.sum(axis=0) >= 4.5]
    # The angle's variance is 1 / (4 rows) whatever the share. Each three neighbours give one bend.
    angles = np.arcsin(np.sqrt(counts[1] / counts.sum(axis=0)))[: counts.shape[1] // 3 * 3].reshape(-1, 3)
    variances = 1 / (4 * row_weight * counts.sum(axis=0))[: angles.size].reshape(-1, 3)
    bends = (angles @ [1, -2, 1]) ** 2 / (variances @ [1, 4, 1])
    # The sharpest bend may be a clipped end or a default value.
    return bool(len(bends) > 1 and chdtrc(len(bends) - 1, bends.sum() - bends.max()) < JAGGED_LEVEL)


def _is_heaped(distinct: Floats, counts: Ints) -> bool:
    """Whether it is a measurement that people round, as blood pressure is. Habits of rounding make any mix jagged."""
    is_round = distinct % 10 == 0
    if min(is_round.sum(), (~is_round).sum()) < MIN_HEAPS:
        return False
    return bool(np.median(counts[is_round]) > HEAP * np.median(counts[~is_round]))


def standardize_values(values: Floats, ordered: Floats | None = None) -> Floats:
    """Scale by the bulk of the values, so that a few extreme ones neither flatten the rest nor extrapolate far."""
    bulk = np.clip(values, *get_quantiles(np.sort(values) if ordered is None else ordered, (0.005, 0.995)))
    return compress_outliers(to_float32((values - bulk.mean()) / (bulk.std() if np.ptp(bulk) else values.std())))


def _encode_indicators(codes: np.ndarray) -> Floats:
    """One feature for each of the commonest levels but the first. The rarest levels share one."""
    counts = np.bincount(codes)
    levels = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    marks = codes == levels[1:MAX_LEVELS, None]
    if len(levels) > MAX_LEVELS:
        marks = np.vstack([marks, np.isin(codes, levels[MAX_LEVELS:])])
    share = marks.mean(axis=1, keepdims=True)
    return (marks - to_float32(share)) / to_float32(np.maximum(np.sqrt(share * (1 - share)), MIN_SCALE))
