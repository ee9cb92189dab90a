"""Since when: the episodes of harm, and observed against expected over time."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date

import numpy as np

from shiftaudit.audit.analyses.cause_names import name_causes
from shiftaudit.audit.analyses.causes import attach_cause
from shiftaudit.audit.findings import Finding, Kind, Result
from shiftaudit.audit.publishing.episodes import publish_change_point, publish_episode
from shiftaudit.audit.state import AuditState
from shiftaudit.messages import actions
from shiftaudit.messages import monitoring as messages
from shiftaudit.messages.monitoring import name_events
from shiftaudit.monitoring.counted import EventRows
from shiftaudit.monitoring.episodes import MonitoringResult
from shiftaudit.monitoring.sequential_monitor import SequentialMonitor
from shiftaudit.records import disclosure
from shiftaudit.records.monitoring import Monitored, Stretch, Watched
from shiftaudit.records.parts import Figure
from shiftaudit.stats.arrays import Flags, sum_by_code
from shiftaudit.stats.estimates import Z95
from shiftaudit.stats.patient_counts import count_patients, has_small_cell

MIN_EXPECTED = 30  # events of a stretch, so that one with half as many still shows
MAX_PERIODS = 26  # that still read well on a phone


def analyse_monitoring(audit: AuditState) -> Result:
    if (found := audit.monitor) is None:
        return Result(
            warnings=(messages.NOT_MONITORED,) if audit.log and audit.settings.time and audit.window.labelled else ()
        )
    classes, counted = audit.scored.cohort.classes, found.counted
    section = Watched(
        events=name_events(counted.events, counted.column, classes),
        stretches=list(_split_into_periods(found, audit.scored.samples.cell_keys.by_sample[0])),
        episodes=[publish_episode(episode, classes) for episode in found.result.episodes],
        audited_from=audit.audited_from,
    )
    return Result(Monitored(monitoring=section), tuple(_find_alarms(audit, found.result)))


def _find_alarms(audit: AuditState, course: MonitoringResult) -> Iterator[Finding]:
    classes = audit.scored.cohort.classes
    if episode := course.open_episode:
        nodes = tuple(audit.labelled_estimates.harmful[:1] if audit.labelled_estimates else ())
        message = messages.describe_alarm(episode.hypothesis, classes, name_causes(audit, nodes))
        yield attach_cause(audit, Finding(Kind.ALARM, "act", message, actions.REVIEW_CASES, nodes))
    elif course.suspected:
        message = messages.describe_weak_evidence(course.suspected, classes)
        yield Finding(Kind.SUSPECTED, "watch", message, messages.AWAIT_EVIDENCE)
    for episode in course.episodes[-1:]:
        if (recovery := episode.recovery) is None:
            continue
        text = messages.describe_recovery(publish_change_point(recovery), publish_change_point(episode.onset))
        if audit.audited_from:
            yield Finding(Kind.RECOVERED, "ok", text, actions.NOTHING_TO_DO)
        elif (audit.window.days < np.datetime64(recovery.day)).any():
            yield Finding(Kind.RECOVERED, "watch", text, messages.REVIEW_EPISODE)


def _split_into_periods(found: SequentialMonitor, source_key: int) -> Iterator[Stretch]:
    """A stretch ends at an onset or a recovery, where it has enough. What is left over joins the one before."""
    days, counted = found.likelihood_ratios.days, found.counted
    expected = sum_by_code(found.day, np.minimum(counted.expected, 1 - counted.expected), len(days))
    turns = [dated.day for episode in found.result.episodes for dated in (episode.onset, episode.recovery) if dated]
    parts = np.split(np.arange(len(days)), np.searchsorted(days, np.array(turns, dtype=days.dtype)))
    period_size, ends = max(MIN_EXPECTED, expected.sum() / MAX_PERIODS), [0]
    for part in parts:
        for day in part:
            is_last = day == part[-1]
            has_enough = expected[ends[-1] : day + 1].sum() >= (MIN_EXPECTED / 2 if is_last else period_size)
            leaves_enough = expected[day + 1 : None if is_last else part[-1] + 1].sum() >= MIN_EXPECTED / 2
            if has_enough and (leaves_enough or day == len(days) - 1):
                ends.append(day + 1)
    date_range = disclosure.publish_date_range(days[found.day])
    for first, end in zip(ends, ends[1:], strict=False):
        rows = (found.day >= first) & (found.day < end)
        first_day, last_day = np.clip(days[[first, end - 1]], *np.array(date_range, days.dtype)).tolist()
        # Keyed by its own rows, a past stretch stays the same from night to night.
        yield _publish_period(first_day, last_day, counted, rows, source_key + int(rows.sum()))


def _publish_period(first: date, last: date, counted: EventRows, rows: Flags, cell_key: int) -> Stretch:
    """The ratio is that of the rounded counts, so that it tells nothing more than they do."""
    happened, patients = counted.happened[rows] > 0, None if counted.patients is None else counted.patients[rows]
    expected = disclosure.publish_count(round(counted.expected[rows].sum())) or disclosure.COUNT_STEP
    total = max(round(counted.happened[rows].sum()), 0)
    observed = None if has_small_cell(happened, patients) else disclosure.publish_count(total, cell_key=cell_key)
    if observed is None:
        return Stretch(first=first, last=last, observed=None, expected=expected, ratio=None)
    # The root of a count has the same error at any size. A patient's rows count as one.
    rows_a_patient = happened.sum() / max(count_patients(happened, 2, patients)[1], 1)
    margin = Z95 / 2 * np.sqrt(max(round(rows_a_patient), 1) * round(1 - counted.expected[rows].mean(), 1))
    low, high = (max(np.sqrt(observed + 0.5) + side * margin, 0) ** 2 for side in (-1, 1))
    value, low, high = (round(float(count) / expected, 2) for count in (observed, min(low, observed), high))
    return Stretch(
        first=first, last=last, observed=observed, expected=expected, ratio=Figure(value=value, low=low, high=high)
    )
