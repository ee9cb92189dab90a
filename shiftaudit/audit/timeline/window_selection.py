"""Watching the rows since the baseline, and choosing from that the rows to audit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

import numpy as np

from shiftaudit.audit.timeline.event_gaps import DAY, find_event_gaps, with_known_events
from shiftaudit.audit.timeline.log_history import Quarter
from shiftaudit.audit.timeline.log_monitoring import has_partial_follow_up, monitor_follow_up, summarize_stays
from shiftaudit.audit.verdict import FOR_WATCH
from shiftaudit.audit.window import Timeline, Window
from shiftaudit.config.windows import to_local_naive
from shiftaudit.data.outcome_columns import describe_short_follow_up
from shiftaudit.monitoring.episodes import detect_change_points
from shiftaudit.monitoring.likelihood_ratios import DailyLogLikelihoodRatios
from shiftaudit.monitoring.maturity import estimate_label_delay, find_complete_days
from shiftaudit.monitoring.sequential_monitor import SequentialMonitor, SpanSummary
from shiftaudit.stats.arrays import Flags, to_float32

OVERDUE, LONG_OVERDUE = 7 * DAY, 28 * DAY


@dataclass(frozen=True)
class CompleteDays:
    """The days whose labels did come, and the target's mature stays on them."""

    days: np.ndarray
    stays: Flags


def select_window(window: Window, log: Window | None = None) -> Timeline:
    """`log` has every row since the baseline, where the window has only the last days'.

    While an alarm stands, the rows since its onset are audited. After a recovery, those before it are left out.
    """
    log = with_known_events(log, window) if log else window
    if log.earlier and not len(log.days):
        log = log.extend_back(date.min)
    if not (window.settings.time and window.settings.label and len(log.days) and log.source_is_labelled):
        return Timeline(window, log)
    gaps = find_event_gaps(log)
    window, log = window.with_gaps(gaps), log.with_gaps(gaps)
    timeline = _monitor_follow_up(window, log) if has_partial_follow_up(log) else _monitor_mature_labels(window, log)
    return _select_episode(timeline) if timeline.monitor else timeline


def _monitor_follow_up(window: Window, log: Window) -> Timeline:
    return Timeline(window, log, monitor_follow_up(log, _flag_followed(log)))


def _monitor_mature_labels(window: Window, log: Window) -> Timeline:
    complete = _find_complete_days(log)
    if log.earlier and not complete.stays.any():
        log = log.extend_back(date.min)
        complete = _find_complete_days(log)
    mature = _flag_mature(log)
    if not complete.stays.any():
        return Timeline(window, log)
    found, last = _monitor_complete_days(log, complete), complete.days[-1]
    # With a horizon, the rows that lack a label stay mature, and too many of them are an obstacle.
    audited = window.mark_pending_after(log.days[mature].max() if window.settings.horizon_days else last)
    stalled = last.item() if _is_stalled(window, log.days[mature], last) else None
    return Timeline(audited, log.mark_pending_after(last), found, labels_stopped=stalled)


def _select_episode(timeline: Timeline) -> Timeline:
    window, log, found = timeline.window, timeline.log, timeline.monitor
    assert log is not None
    assert found is not None
    audited = window
    episodes, first = found.result.episodes, None
    if standing := found.result.open_episode:
        log = log.extend_back(standing.onset.day if log.is_ample else date.min)
        first = _find_first_day(log, standing.onset.day)
        audited = log.select_since(first, "before the onset")
    elif episodes and (recovery := episodes[-1].recovery) and window.occasion.live:
        first = recovery.day if (window.days < np.datetime64(recovery.day)).any() else None
        audited = audited.select_since(first, "before the recovery") if first else audited
    return replace(timeline, window=replace(audited, run=window.run), log=log, audited_from=first)


def monitor_log(log: Window) -> SequentialMonitor:
    found = monitor_follow_up(log, _flag_followed(log)) if has_partial_follow_up(log) else None
    return found or _monitor_complete_days(log, _find_complete_days(log))


def _flag_followed(log: Window) -> Flags:
    """A day counts once it is over, so that no later night sees it otherwise."""
    return np.asarray(
        log.scored.cohort.target.outcomes.is_mature & (log.days + DAY <= np.datetime64(_get_local_time(log)))
    )


def _monitor_complete_days(log: Window, complete: CompleteDays) -> SequentialMonitor:
    # A day counts once it is over, so that no later night sees it otherwise.
    is_over = log.days + DAY <= np.datetime64(_get_local_time(log) - timedelta(days=log.settings.horizon_days or 0))
    earlier = log.earlier.summaries if log.earlier else []
    spans = [
        *(span.select_days(complete.days) for span in earlier),
        summarize_stays(log, complete.stays & is_over, earlier),
    ]
    daily = DailyLogLikelihoodRatios.concatenate_spans([span.likelihood_ratios for span in spans])
    return SequentialMonitor.from_spans(spans, daily, log.run("watch", detect_change_points, daily, FOR_WATCH))


def summarize_quarter(past: Window, earlier: Sequence[SpanSummary]) -> Quarter:
    """Which of its days count is settled each night, along with all the others."""
    scored = past.scored
    has_rows = scored.is_evaluable[scored.samples.source_count :].any() and past.source_is_labelled
    span = summarize_stays(past, scored.cohort.target.outcomes.is_mature, earlier) if has_rows else None
    return Quarter(
        past.days, to_float32(scored.cohort.target.outcomes.labels), scored.cohort.target.outcomes.recorded_dates, span
    )


def _get_local_time(log: Window) -> datetime:
    return to_local_naive(log.occasion.as_of, log.settings.zone)


def _flag_mature(log: Window) -> Flags:
    """The stays whose labels have had the time to come. An export knows no more than it did on its last day."""
    source, target = log.scored.cohort.source, log.scored.cohort.target
    if target.start is None or target.latest is None:
        return target.outcomes.is_mature
    exported = min(np.datetime64(_get_local_time(log)), target.latest.astype("datetime64[D]") + DAY)
    usual = estimate_label_delay(source)
    return np.asarray(
        target.outcomes.is_mature & ((exported - target.start) / DAY >= max(usual, log.settings.horizon_days or 0))
    )


def _find_complete_days(log: Window) -> CompleteDays:
    source, target, mature = log.scored.cohort.source, log.scored.cohort.target, _flag_mature(log)
    never_labelled, limit = source.outcomes.missing_share, log.settings.max_unlabelled
    days, is_pending = log.days[mature], ~target.outcomes.is_estimable[mature]
    if log.earlier:
        known = ~log.flag_gap_days(log.earlier.days)
        days, is_pending = np.r_[log.earlier.days[known], days], np.r_[np.isnan(log.earlier.labels[known]), is_pending]
    counted = find_complete_days(days, is_pending, never_labelled, limit)
    return CompleteDays(counted, mature & np.isin(log.days, counted))


def _is_stalled(window: Window, mature: np.ndarray, last: np.datetime64) -> bool:
    """Whether labels are overdue. Without a horizon, some weeks' wait may be usual."""
    if window.settings.horizon_days:
        return bool(mature.max() - last >= OVERDUE)
    is_late = (window.days > last) & (window.days <= mature.max())
    return bool(mature.max() - last >= LONG_OVERDUE or is_late.sum() > window.settings.max_unlabelled * len(is_late))


def _find_first_day(log: Window, onset: date) -> date:
    """The onset or, if too few rows have come since to be judged, some days before it."""
    first, step = onset, timedelta(days=1)
    if describe_short_follow_up(log.select_since(first, "").scored.cohort.target.outcomes.follow_up, "target"):
        return first  # Earlier patients, who were not harmed, must not stand in for the later ones.
    while first > log.days.min().item() and log.select_since(first, "").obstacle:
        first, step = first - step, 2 * step
    return max(first, log.days.min().item())
