"""The newest rows of a log, and whether there are as many as usual."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

import numpy as np
from scipy.special import pdtr, pdtrc

from shiftaudit.audit.findings import Finding, Kind, build_feed_finding
from shiftaudit.data.cohort import Cohort
from shiftaudit.messages import feeds as messages
from shiftaudit.monitoring.arrivals import Calendar

MIN_ROWS = 50  # a quiet day is filled up to this many from the days before
USUAL_DAYS = (0.25, 0.9)  # quantiles of the usual days; holidays lie below the first
LEVEL = 0.0003  # about one night in ten years; these findings are never `act`
DAY = np.timedelta64(1, "D")
USUAL = 56 * DAY


@dataclass(frozen=True)
class Newest:
    """`findings` are what the number of rows says."""

    calendar: Calendar
    since: np.datetime64
    findings: list[Finding]


def select_newest_rows(cohort: Cohort, days: int, as_of: datetime) -> Newest:
    """Usual days are the log's last weeks or, if it is younger than that, the source's."""
    target, source = cohort.target.days, None if cohort.source.start is None else cohort.source.days
    today, last_day = np.datetime64(as_of, "D"), target.max()
    end = min(today, last_day + DAY)
    start, doubts = end - days * DAY, {}
    count, usual = int(((target >= start) & (target < end)).sum()), target[(target < start) & (target >= start - USUAL)]
    if source is not None and target.min() > start - USUAL / 2:
        usual = source
    lower_count, upper_count = _estimate_usual_counts(usual, start, end)
    if pdtr(0, _estimate_usual_counts(usual, end, today)[0]) < LEVEL:
        doubts[Kind.DEAD_FEED] = messages.describe_stopped_feed(last_day)
    elif count < lower_count / 2 and pdtr(count, lower_count) < LEVEL:
        doubts[Kind.VOLUME] = messages.LOW_VOLUME
    elif count > 2 * upper_count and pdtrc(count - 1, upper_count + 1) < LEVEL:
        doubts[Kind.VOLUME] = messages.HIGH_VOLUME
    assert cohort.target.start is not None
    reach = min(start, np.sort(cohort.target.start)[-MIN_ROWS:][0])
    findings = [build_feed_finding(kind, text, verdict="watch") for kind, text in doubts.items()]
    return Newest(Calendar(source, target, cohort.target.start >= reach, end), reach.astype("datetime64[D]"), findings)


def _estimate_usual_counts(usual: np.ndarray, start: np.datetime64, end: np.datetime64) -> tuple[float, float]:
    """How few and how many rows these days would have, where weekdays differ."""
    if not len(usual):
        return 0, np.inf
    days = usual.astype(int)
    daily, weekday = np.bincount(days - days.min()), np.arange(days.min(), days.max() + 1) % 7
    counts = np.array(
        [np.quantile(daily[weekday == day], USUAL_DAYS) if day in weekday else (0, np.inf) for day in range(7)]
    )
    fewest, limit = counts[np.arange(start, end).astype(int) % 7].sum(axis=0)
    return float(fewest), float(limit)
