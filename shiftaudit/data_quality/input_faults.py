"""Columns that look broken: in another unit, stuck, gone missing, renamed or out of range. No label is used."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Literal

import numpy as np
import pandas as pd

from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.data.tables.cells import normalize_text
from shiftaudit.residuals.candidate_features import build_linear_terms
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.patient_counts import SMALL_CELL
from shiftaudit.stats.rounding import round_significant

QUARTILES = [0.25, 0.5, 0.75]
MIN_UNIT_FACTOR = 1.7  # patients seldom differ so much; Celsius to Fahrenheit and pounds to kilograms do
CLEAR = 5.0  # standard errors; every column is looked at every night
OTHER_SPREAD = 1.25  # times the level's factor, from which a unit has another zero too, as Fahrenheit has
FAR_FROM_ZERO = 10  # standard deviations, at which a factor needs a third digit and may hide an offset
NEARLY_ALL = 0.98  # of the rows, in a column that is stuck or lost
MEASURED = 0.65  # of the source's rows at most have one value, in a measurement that no ward could have constant
MORE_MISSING = 0.2  # of the rows; habits of testing move by less
FAR_FENCE = 3  # interquartile ranges beyond a quartile
STRAY = 3  # times the source's own share past the end of its range
APART = 0.6  # the lower quartile over the median, of how far values are past that end; 0.5 if they are spread evenly
COMMON = 0.04  # of a sample's rows, in a category that was renamed or in values out of range


@dataclass(frozen=True)
class Fault:
    """A new unit gives `factor × value + offset`. Otherwise `seen` is the value at fault, or the end of the range.

    A renamed category `was` another. `spellings` are the source's own, by their folded text. One that `is_sure` needs
    no outcomes to bear it out.
    """

    column: str
    kind: Literal["unit", "renamed", "respelled", "stuck", "lost", "too high", "too low"]
    factor: float = 1.0
    offset: float = 0.0
    seen: float | str | None = None
    was: str | None = None
    spellings: tuple[tuple[str, str], ...] = ()
    is_sure: bool = False

    @property
    def is_stray(self) -> bool:
        return self.kind in ("too high", "too low")

    @property
    def is_reversible(self) -> bool:
        """Whether the true values can be had back."""
        return self.kind in ("unit", "renamed", "respelled")

    def flag_rows(self, cells: pd.Series) -> pd.Series:
        if self.is_stray:
            return cells > self.seen if self.kind == "too high" else cells < self.seen
        return cells.isna() if self.seen is None else cells == self.seen

    def restore_values(self, cells: pd.Series) -> pd.Series:
        if self.kind == "unit":
            return (cells - self.offset) / self.factor
        if self.kind == "respelled":
            return normalize_text(cells.astype(str).fillna("")).map(dict(self.spellings)).fillna(cells)
        return cells.mask(self.flag_rows(cells), self.was)


def detect_faults(samples: PooledSamples) -> Iterator[Fault]:
    """`samples` holds inputs only."""
    for name, column in samples.table.items():
        source, target = (column[side] for side in samples.sides)
        is_category = isinstance(column.dtype, pd.CategoricalDtype)
        if not is_category and not _has_moved(source.to_numpy(), target.to_numpy()):
            continue
        found = _detect_missingness(source, target, samples.inverse_design_effect) or detect_stuck_value(
            source, target, samples.inverse_design_effect
        )
        if is_category:
            yield from [found] if found else _detect_renamed_categories(source, target, samples.inverse_design_effect)
        elif (
            found := found
            or detect_unit_change(str(name), samples)
            or _detect_outliers(source, target, samples.inverse_design_effect)
        ):
            yield found


def _has_moved(source: Floats, target: Floats) -> bool:
    """A quick look, which most columns fail: any fault moves some of the rows past some value."""
    before, after = np.sort(source), np.sort(target)
    points = np.r_[before[:: len(before) // 200 + 1], after[:: len(after) // 200 + 1]]
    gaps = [
        np.searchsorted(before, points, end) / len(before) - np.searchsorted(after, points, end) / len(after)
        for end in ("left", "right")
    ]
    return bool(np.abs(gaps).max() > COMMON)


def _is_commoner(before: pd.Series, after: pd.Series, row_weight: float) -> bool:
    """Of flags, by the difference of their angles, whose variance is the same at any share."""
    angles = [np.arcsin(np.sqrt(flags.mean())) for flags in (before, after)]
    return bool(angles[1] - angles[0] > CLEAR * np.sqrt((1 / len(before) + 1 / len(after)) / 4 / row_weight))


def _detect_missingness(source: pd.Series, target: pd.Series, row_weight: float) -> Fault | None:
    before, after = source.isna(), target.isna()
    if after.mean() - before.mean() < MORE_MISSING or not _is_commoner(before, after, row_weight):
        return None
    return Fault(str(source.name), "lost", is_sure=bool(after.mean() >= NEARLY_ALL))


def detect_stuck_value(source: pd.Series, target: pd.Series, row_weight: float) -> Fault | None:
    """A flag or a category can be the same for a whole ward. A measurement cannot."""
    source, target = source.dropna(), target.dropna()
    if not len(source) or not len(target):
        return None
    value = target.mode()[0]
    before, after = source == value, target == value
    if (
        after.mean() < NEARLY_ALL
        or before.mean() > NEARLY_ALL - 2 * COMMON
        or not _is_commoner(before, after, row_weight)
    ):
        return None
    is_measured = source.dtype.kind == "f" and source.nunique() > 2 and before.mean() <= MEASURED
    return Fault(str(source.name), "stuck", seen=value if isinstance(value, str) else float(value), is_sure=is_measured)


def _detect_outliers(source: pd.Series, target: pd.Series, row_weight: float) -> Fault | None:
    """As when the unit changed for only some of the rows, or a code for unknown crept in."""
    if not (span := build_linear_terms(source)):
        return None
    name = str(source.name)
    # The source may have a few such values itself, so its range also ends at Tukey's far fences.
    lower, upper = source.quantile([0.25, 0.75])
    highs, lows = [span[0].high], [span[0].low]
    if (spread := FAR_FENCE * (upper - lower)) > 0:
        highs, lows = [*highs, min(upper + spread, highs[0])], [*lows, max(lower - spread, lows[0])]
    faults = [Fault(name, "too high", seen=end) for end in highs] + [Fault(name, "too low", seen=end) for end in lows]
    for fault in faults:
        before, after = (fault.flag_rows(side) for side in (source, target))
        is_common = after.mean() > COMMON + STRAY * before.mean() and after.sum() * row_weight > 2 * SMALL_CELL
        if is_common and not _is_a_longer_tail(fault, source, target):
            return fault
    return None


def _is_a_longer_tail(fault: Fault, source: pd.Series, target: pd.Series) -> bool:
    """Other patients thin out from the range's end on, and have values that a few of the source's had too."""
    past = (target[fault.flag_rows(target)] - fault.seen).abs()
    end = source.max() if fault.kind == "too high" else source.min()
    is_unheard_of = replace(fault, seen=end).flag_rows(target)
    return bool(past.quantile(0.25) < APART * past.median() and is_unheard_of.mean() < COMMON)


def _detect_renamed_categories(source: pd.Series, target: pd.Series, row_weight: float) -> Iterator[Fault]:
    """Common categories vanished, and others of about their shares appeared. Like names and shares go together."""
    before, after = (side.value_counts(normalize=True, sort=False).fillna(0) for side in (source, target))
    least = max(COMMON, 2 * SMALL_CELL / row_weight / max(min(source.count(), target.count()), 1))
    gone, came = before[(after == 0) & (before >= least)], after[(before == 0) & (after >= least)]
    if gone.empty or came.empty:
        return
    apart = np.abs(np.log(gone.to_numpy()[:, None] / came.to_numpy()))
    alike = [[SequenceMatcher(None, old, new).ratio() for new in came.index] for old in gone.index]
    from scipy.optimize import linear_sum_assignment  # Slow to load, and seldom needed.

    for old, new in zip(*linear_sum_assignment(apart - np.reshape(alike, apart.shape)), strict=True):
        if apart[old, new] < np.log(2):
            yield Fault(str(source.name), "renamed", seen=str(came.index[new]), was=str(gone.index[old]), is_sure=True)


def detect_unit_change(name: str, samples: PooledSamples) -> Fault | None:
    """All the quartiles changed by one factor, clearly and by more than patients differ."""
    source, target = (samples.table[name][side].dropna() for side in samples.sides)
    if abs((source == 0).mean() - (target == 0).mean()) < COMMON:
        source, target = source[source != 0], target[target != 0]  # A factor leaves the zeros as they are.
    if source.empty or target.empty:
        return None
    before, after = (np.quantile(np.sort(side), QUARTILES) for side in (source, target))  # Quicker when sorted.
    if not (before * after > 0).all():
        return None
    logs = np.log(after / before)
    # A quartile's standard error is about the interquartile range over the root of the rows.
    noise = np.sqrt((1 / len(source) + 1 / len(target)) / samples.inverse_design_effect)
    error = abs(np.log(before[2] / before[0])) * noise
    if abs(logs.mean()) < max(np.log(MIN_UNIT_FACTOR), 3 * np.ptp(logs), CLEAR * error):
        return None
    if min(source.nunique(), target.nunique()) < SMALL_CELL:
        return None
    factor = float(np.exp(logs.mean()))
    old, new = (side.clip(*side.quantile([0.02, 0.98])) for side in (source, target))
    if abs(old.mean()) < FAR_FROM_ZERO * old.std():
        return Fault(name, "unit", round_significant(factor, 2), is_sure=True)
    spread = round_significant(new.std() / old.std(), 2)
    if abs(np.log(spread / factor)) < max(np.log(OTHER_SPREAD), CLEAR * noise):
        return Fault(name, "unit", round_significant(factor, 3), is_sure=True)
    return Fault(name, "unit", spread, round_significant(new.mean() - spread * old.mean(), 3), is_sure=True)
