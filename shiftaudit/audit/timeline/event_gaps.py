"""A table of only the events tells nothing of the stays before its first event, or of those in an outage."""

from __future__ import annotations

from dataclasses import replace
from datetime import date
from math import ceil
from typing import cast

import numpy as np

from shiftaudit.audit.window import EventGap, Window
from shiftaudit.data.cohort import OUTSIDE, CohortSample
from shiftaudit.monitoring.maturity import estimate_label_delay
from shiftaudit.monitoring.outages import Events, find_outages, trim_outages
from shiftaudit.stats.arrays import Floats

DAY = np.timedelta64(1, "D")
BATCH_DAYS = 10  # of silence, within which a weekly delivery may still come


def with_known_events(log: Window, window: Window) -> Window:
    """An export of events that drops the oldest would make the first stays look free of them."""
    if not _has_event_table(log):
        return log
    days = np.r_[log.days[log.scored.cohort.target.outcomes.labels == 1], window.days]
    if log.earlier:
        days = np.r_[log.earlier.days[log.earlier.labels == 1], days]
    if not len(days):
        return log
    first = days.min().item()
    return replace(log.select_since(first, OUTSIDE), earlier=log.earlier and log.earlier.select_since(first))


def find_event_gaps(log: Window) -> tuple[EventGap, ...]:
    """An event counts on the day that it was recorded or, with no `label_time`, on its stay's first."""
    if not _has_event_table(log):
        return ()
    source, horizon = log.scored.cohort.source, log.settings.horizon_days
    days, recorded_dates = log.days, log.scored.cohort.target.outcomes.recorded_dates
    if log.earlier:
        days, recorded_dates = np.r_[log.earlier.days, days], np.r_[log.earlier.recorded_dates, recorded_dates]
    start, has_event = days.min(), ~np.isnat(recorded_dates)
    began = (days - start) // DAY
    stays, recorded_dates = np.bincount(began), recorded_dates[has_event]
    events = Events(
        began=began[has_event],
        recorded=np.clip((recorded_dates - start) // DAY, 0, len(stays) - 1),
        due=np.nanmean(source.outcomes.labels) * stays,
        delays=_estimate_delay_shares(source, horizon),
    )
    outages = find_outages(
        events,
        _estimate_usual_gap(
            np.r_[source.outcomes.recorded_dates[~np.isnat(source.outcomes.recorded_dates)], recorded_dates]
        ),
    )
    wait, blur = ceil(horizon or estimate_label_delay(source)), 0
    if not log.settings.outcome_time:
        outages, blur = trim_outages(outages, events.listed, wait), wait

    def to_date(index: int) -> date:
        return cast(date, (start + index * DAY).item())

    return tuple(
        EventGap(
            first=to_date(outage.first),
            last=to_date(outage.end - 1) if outage.end < len(stays) else None,
            pending=(to_date(outage.first - wait - 1), to_date(outage.end - 1 + blur)),
            # Dated by their stays, even the quickest events may take a good part of the wait to be listed.
            is_overdue=outage.end < len(stays) or outage.end - outage.first > BATCH_DAYS + blur / 2,
        )
        for outage in outages
    )


def _has_event_table(log: Window) -> bool:
    return bool(log.settings.outcomes and log.settings.outcomes.events_only)


def _estimate_delay_shares(source: CohortSample, horizon: float | None) -> Floats:
    """The share of the source's events that counted on each day of their stay."""
    has_event = ~np.isnat(source.outcomes.recorded_dates)
    if not has_event.any():
        return np.ones(1)
    delays = (source.outcomes.recorded_dates[has_event] - source.days[has_event]) // DAY
    return np.bincount(np.clip(delays, 0, horizon and ceil(horizon))) / len(delays)


def _estimate_usual_gap(recorded_dates: np.ndarray) -> float:
    """Events may be recorded on weekdays, or once a month. The longest gap may be an outage, so it is the next."""
    gaps = np.sort(np.diff(np.unique(recorded_dates)) / DAY)
    return float(gaps[-2]) - 1 if len(gaps) > 1 else 0
