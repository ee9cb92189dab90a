"""What was audited, and whether that is enough."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from shiftaudit.audit.analyses.feed_checks import find_missing_scores, find_stuck_scores
from shiftaudit.audit.findings import Finding, Kind, Result, build_feed_finding
from shiftaudit.audit.state import AuditState
from shiftaudit.audit.window import EventGap
from shiftaudit.data.cohort import CohortSample
from shiftaudit.data.evaluation_dataset import has_score
from shiftaudit.data.outcome_columns import describe_short_follow_up
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.messages import coverage as messages
from shiftaudit.messages.catalogue import Message
from shiftaudit.messages.incomplete_labels import advise_follow_up_wait
from shiftaudit.monitoring.maturity import estimate_label_delay
from shiftaudit.records import disclosure
from shiftaudit.records.parts import Verdict
from shiftaudit.records.sections import Coverage, RowCounts
from shiftaudit.stats.patient_counts import count_patients

FATES = ("no score", "immature", "unlabelled", "labelled")


def analyse_coverage(audit: AuditState) -> Result:
    scored, target = audit.scored, audit.scored.cohort.target
    section = {
        "labelled": audit.window.labelled,
        "rows": publish_row_counts(scored),
        "columns": scored.typed_cohort.columns.declarations,
        "graph": scored.graph.to_spec(),
        "outcome_node": scored.graph.find_node(audit.settings.label),
    }
    if audit.window.labelled and target.start is not None:
        section["judged_through"] = str(target.start[target.outcomes.is_mature].max().astype("datetime64[D]"))
    warnings = (*scored.typed_cohort.notes, *audit.window.scores.remarks, *_list_event_gap_notes(audit))
    return Result(Coverage.model_validate(section), tuple(_find_coverage_gaps(audit)), warnings)


def _find_coverage_gaps(audit: AuditState) -> Iterator[Finding]:
    scored, limit = audit.scored, audit.settings.max_unlabelled
    if audit.window.occasion.is_at_baseline:
        yield Finding(Kind.TOO_FEW_ROWS, "cannot-assess", messages.AT_BASELINE, messages.WAIT_FOR_SNAPSHOT)
        return
    yield from find_missing_scores(has_score(scored.scores), scored.samples, "the target")
    yield from find_stuck_scores(scored.scores, scored.samples, "the target")
    gaps = [
        gap
        for gap in audit.window.event_gaps
        if (gap.is_overdue or audit.window.obstacle) and gap.contains_days(audit.window.days).any()
    ]
    if gaps:
        yield _build_gap_finding(gaps[-1], "cannot-assess" if audit.window.obstacle else "watch")
    elif audit.window.obstacle:
        message = messages.describe_unusable_labels(audit.window.obstacle)
        yield Finding(Kind.TOO_FEW_ROWS, "cannot-assess", message, _select_wait_action(audit))
    if audit.estimates is None:
        yield build_feed_finding(Kind.TOO_FEW_ROWS, messages.TOO_FEW_SCORES, verdict="cannot-assess")
    if audit.labels_stopped:
        message = messages.describe_overdue_labels(audit.labels_stopped)
        yield Finding(Kind.FEW_LABELS, "watch", message, messages.CHECK_LABEL_DELAY)
    elif audit.window.labelled and scored.cohort.target.outcomes.missing_share > limit:
        yield Finding(Kind.FEW_LABELS, "watch", messages.describe_unlabelled_share(limit), messages.SET_HORIZON)


def _list_event_gap_notes(audit: AuditState) -> Iterator[str]:
    """Without `label_time` the last days are always short of events, which calls for no remark."""
    for gap in audit.window.event_gaps:
        if audit.settings.outcome_time and not (gap.is_overdue or audit.window.obstacle):
            yield str(_build_gap_finding(gap, "ok").message)


def _select_wait_action(audit: AuditState) -> Message:
    cohort, wait = audit.scored.cohort, estimate_label_delay(audit.scored.cohort.source)
    if describe_short_follow_up(cohort.target.outcomes.follow_up, "target"):
        return advise_follow_up_wait(audit.settings.horizon_days or 0)
    if audit.settings.proxy_label or audit.settings.reviews:
        return messages.REVIEW_SAMPLE
    if (
        not audit.settings.label_time
        or cohort.target.outcomes.is_mature.any()
        or wait <= (audit.settings.horizon_days or 0)
    ):
        return messages.WAIT_FOR_LABELS
    return messages.advise_label_time_check(wait)


def _build_gap_finding(gap: EventGap, verdict: Verdict) -> Finding:
    action = messages.LOAD_EVENTS if gap.last else messages.CHECK_EVENTS
    return Finding(Kind.EVENT_GAP, verdict, messages.describe_event_gap(gap.first, gap.last, gap.pending), action)


def publish_row_counts(scored: ScoredCohort) -> dict[str, RowCounts]:
    sides = zip(scored.cohort.sides.items(), scored.samples.sides, strict=True)
    return {name: publish_sample_counts(scored, side, rows) for (name, side), rows in sides}


def publish_sample_counts(scored: ScoredCohort, side: CohortSample, rows: slice) -> RowCounts:
    fate = np.select(
        [~has_score(scored.scores[rows]), ~side.outcomes.is_mature, np.isnan(side.outcomes.labels)], [0, 1, 2], 3
    )
    stays, patients = np.bincount(fate, minlength=4), count_patients(fate, 4, scored.samples.get_patients(rows))
    shown = {reason: disclosure.publish_count(number) for reason, number in side.excluded.items()}
    shown |= dict(zip(FATES, map(disclosure.publish_count, stays, patients), strict=True))
    # The total is that of the rounded parts, so that it tells nothing more than they do.
    received = None if None in shown.values() else sum(filter(None, shown.values()))
    used = {fate: shown.pop(fate) for fate in FATES[1:]}
    counts = {"received": received, "excluded": {reason: n for reason, n in shown.items() if n != 0}, **used}
    matched = {} if side.matched is None else {"match_rate": disclosure.publish_share(side.matched)}
    return RowCounts.model_validate({**counts, "skipped_lines": side.rows.skipped, **matched})
