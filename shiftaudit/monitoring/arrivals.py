"""When a column came to look as it does in the newest rows, and whether ordinary days look so too. No label is used."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import pdtrc

from shiftaudit.monitoring.change_point import ChangePoint
from shiftaudit.stats.arrays import Flags, Floats, Ints, get_quantiles, sum_by_code

EDGES = (0.005, 0.05, 0.25, 0.5, 0.75, 0.95, 0.995)  # quantiles of the source
COMMONER = 1.25  # times, for a kind of value and for the number of its rows; volumes wander by less
CERTAIN = 10.0  # log likelihood of one day, so that odd weekends do not outweigh the days between
LOOKED_BACK = 28  # days before the change, which show what each weekday brings
MIN_DAYS = np.timedelta64(14, "D")  # two of each weekday


@dataclass(frozen=True)
class Calendar:
    """The day of each of the log's rows and, if it has times, the source's. Days from `end` on are not over yet."""

    source: np.ndarray | None
    log: np.ndarray
    newest: Flags
    end: np.datetime64


@dataclass(frozen=True)
class Arrival:
    """`p_value` is the probability of so many rows of the newly common kind, on the busiest days of an ordinary week.

    A weekend or a holiday lacks some of the usual patients. A broken feed adds rows of a kind that was never there.
    """

    began: ChangePoint
    p_value: float


def find_arrival(column: pd.Series, calendar: Calendar, row_weight: float = 1) -> Arrival:
    """The column has the source's rows and then the log's."""
    source, log = np.split(_bin_values(column, len(column) - len(calendar.log)), [-len(calendar.log)])
    size = max(source.max(), log.max()) + 1
    before = (np.bincount(source, minlength=size) + 1 / size) / (len(source) + 1)
    after = (np.bincount(log[calendar.newest], minlength=size) + before) / (calendar.newest.sum() + 1)
    days, day = np.unique(calendar.log, return_inverse=True)
    daily = np.clip(row_weight * sum_by_code(day, np.log(after / before)[log]), -CERTAIN, CERTAIN)
    began = ChangePoint.from_likelihoods(days, daily[::-1].cumsum()[::-1])
    is_commoner = after > COMMONER * before
    return Arrival(
        began, _compute_p_value(is_commoner[source], is_commoner[log], calendar, np.datetime64(began.day), row_weight)
    )


def _bin_values(column: pd.Series, sources: int) -> Ints:
    """A value that many rows share has a bin of its own, and so has a missing one."""
    if column.dtype.kind != "f":
        return np.asarray(pd.factorize(column)[0] + 1)
    values, known = column.to_numpy(), np.sort(column[:sources].dropna())
    edges = np.unique(get_quantiles(known, EDGES)) if len(known) else known
    return np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values) + np.searchsorted(edges, values, "right"))


def _compute_p_value(source: Flags, log: Flags, calendar: Calendar, first: np.datetime64, row_weight: float) -> float:
    if (weekdays := _estimate_usual_counts(source, log, calendar, first)) is None:
        return 0.0
    end = max(calendar.end, first + 1)
    count, span = (
        row_weight * log[(calendar.log >= first) & (calendar.log < end)].sum(),
        np.arange(end - first).astype(int),
    )
    usual = row_weight * max(weekdays[(start + span) % 7].sum() for start in range(7))
    return float(pdtrc(count - 1, usual + 1)) if count > max(COMMONER * usual, 1) else 1.0


def _estimate_usual_counts(source: Flags, log: Flags, calendar: Calendar, first: np.datetime64) -> Floats | None:
    """The flagged rows of each weekday, in the log before this day or else in the source, if either is long enough."""
    if first - calendar.log.min() >= MIN_DAYS:
        return _count_by_weekday(calendar.log, log, first)
    if calendar.source is not None and np.ptp(calendar.source) + 1 >= MIN_DAYS:
        return _count_by_weekday(calendar.source, source, calendar.source.max() + 1)
    return None


def _count_by_weekday(days: np.ndarray, flags: Flags, end: np.datetime64) -> Floats:
    """The mean number of flagged rows, on the last days before `end`."""
    span = np.arange(max(days.min(), end - LOOKED_BACK), end)
    flagged = days[flags & (days >= span[0]) & (days < end)]
    return np.bincount(flagged.astype(int) % 7, minlength=7) / np.bincount(span.astype(int) % 7, minlength=7)


def find_disappearance(
    column: pd.Series, calendar: Calendar, row_weight: float = 1
) -> tuple[ChangePoint, float] | None:
    """When a flag's rarer value stopped, and how many rows since would have had it, going by their weekdays.

    None if those patients are absent altogether, as on a holiday.
    """
    sources = len(column) - len(calendar.log)
    counts = column[:sources].value_counts()
    if np.count_nonzero(counts) != 2:
        return None
    is_marked, is_known = (
        np.split(flags.to_numpy(), [sources]) for flags in (column == counts.index[1], column.notna())
    )
    first = calendar.log[is_marked[1]].max() + 1 if is_marked[1].any() else calendar.log.min()
    since = calendar.log[(calendar.log >= first) & is_known[1]]
    if not len(since):
        return None
    marked, rows = (_estimate_usual_counts(source, log, calendar, first) for source, log in (is_marked, is_known))
    expected = len(since) * counts.iloc[1] / counts.sum()
    if marked is not None and rows is not None:
        expected = (marked / np.maximum(rows, 1e-9))[since.astype(int) % 7].sum()
        usual = rows[np.arange(first, calendar.end).astype(int) % 7].sum()
        if usual - len(since) > max(expected / 2, 2 * np.sqrt(usual)):
            return None
    day = since.min().item()
    return ChangePoint(day, day, day, not is_marked[1].any()), row_weight * float(expected)
