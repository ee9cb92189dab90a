"""Too early to tell: what all the patients so far rule out, and when there will be enough of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np

from shiftaudit.audit.estimation import MetricEstimates, judge_metrics
from shiftaudit.audit.findings import Finding, Kind
from shiftaudit.audit.state import AuditState
from shiftaudit.audit.window import Timeline, Window
from shiftaudit.config.windows import to_local_naive
from shiftaudit.data.metric_selection import select_metrics
from shiftaudit.data.outcome_columns import describe_short_follow_up
from shiftaudit.data.scored_cohort import MIN_JUDGED
from shiftaudit.messages import actions
from shiftaudit.messages import sample_size as messages
from shiftaudit.messages.catalogue import Message
from shiftaudit.records.monitoring import TooEarly, Waiting
from shiftaudit.records.parts import VERDICTS
from shiftaudit.stats.rounding import round_significant

SETTLING_ERRORS = 2.6  # in a tolerance, at which an unchanged metric is seen to hold more often than not
MIN_MORE_PATIENTS = 0.25  # of the patients so far, where only bad luck leaves it open
FEW_EVENTS = 25  # expected, under which ten or fewer may well be chance
LONGEST_WAIT = 3650  # days


@dataclass(frozen=True)
class SampleSizeResult:
    findings: list[Finding]
    section: TooEarly | None = None


def assess_sample_size(audit: AuditState, findings: list[Finding]) -> SampleSizeResult:
    """Put one finding in the place of those that say only that the rows are few."""
    of_few_rows = (Kind.UNSURE, Kind.TOO_FEW_ROWS) if audit.window.obstacle and _are_few(audit) else (Kind.UNSURE,)
    vague = [one for one in findings if one.kind in of_few_rows]
    others = [one for one in findings if one not in vague]
    if (
        not vague
        or audit.labels_stopped
        or any(one.verdict == "act" or one.kind in (Kind.METRIC, Kind.SUSPECTED) for one in others)
    ):
        return _advise_reviews(audit, findings)
    so_far = _select_all_rows(audit)
    judged: MetricEstimates | None = audit.labelled_estimates
    if so_far is not audit.window:
        level = Timeline(so_far).level
        judged = judge_metrics(so_far, so_far.dataset, level) if so_far.dataset and so_far.labelled else None
    if judged and any(judgement.ground in ("worse", "floor") for judgement in judged.judgements):
        return SampleSizeResult(findings)
    if judged and all(judgement.holds for judgement in judged.judgements):
        return SampleSizeResult([*others, Finding(Kind.TOO_EARLY, "ok", messages.SETTLED, actions.NOTHING_TO_DO)])
    if not so_far.source_is_labelled:
        return SampleSizeResult(findings)
    message, waiting = _build_waiting_section(so_far, judged, audit.window.obstacle)
    verdict = max((one.verdict for one in vague), key=VERDICTS.index)
    action = messages.advise_waiting(waiting.more_patients, waiting.known_by)
    if waiting.more_reviews:
        action = messages.advise_more_reviews(waiting.more_reviews)
    return SampleSizeResult([*others, Finding(Kind.TOO_EARLY, verdict, message, action)], TooEarly(too_early=waiting))


def _advise_reviews(audit: AuditState, findings: list[Finding]) -> SampleSizeResult:
    """Where the headline is a worsening that is not yet clear, say how many more reviews would settle it."""
    judged = audit.labelled_estimates
    is_unclear = not any(finding.verdict == "act" for finding in findings)
    if judged is None or not is_unclear or not (more_reviews := _estimate_more_reviews(audit.window, judged)):
        return SampleSizeResult(findings)
    action = messages.advise_more_reviews(more_reviews)
    return SampleSizeResult(
        [replace(one, action=action) if one.action == actions.KEEP_WATCHING else one for one in findings]
    )


def _estimate_more_reviews(window: Window, judged: MetricEstimates) -> int | None:
    """Return None unless a sample was reviewed, and some metric is not settled.

    Review adds to each variance in inverse proportion to its size, until every row is reviewed.
    """
    outcomes, dataset = window.scored.cohort.target.outcomes, judged.dataset
    if outcomes.label_probabilities is None:
        return None
    reviewed_count, row_count, needed = int(outcomes.is_observed.sum()), dataset.samples.sizes[1], 0.0
    for metric, judgement in zip(judged.metrics, judged.judgements, strict=True):
        if judgement.verdict == "ok" or not metric.needs_label:
            continue
        exact = judged.measured[metric.name].exact
        if_all_reviewed = exact.source.error**2 * (1 + dataset.get_sizes(metric)[0] / row_count)
        allowed = (judgement.tolerance / SETTLING_ERRORS) ** 2 - if_all_reviewed
        of_review = max(exact.change.error**2 - if_all_reviewed, 0) / (1 / reviewed_count - 1 / row_count + 1e-12)
        settling_count = 1 / (allowed / max(of_review, 1e-12) + 1 / row_count) if allowed > 0 else row_count
        needed = max(needed, settling_count, (1 + MIN_MORE_PATIENTS) * reviewed_count)
    more_reviews = min(needed, row_count) - reviewed_count
    return int(round_significant(more_reviews, 2)) if more_reviews >= 1 else None


def _are_few(audit: AuditState) -> bool:
    """As against labels that fail to come, or outcomes that were lost."""
    if (
        not audit.window.source_is_labelled
        or describe_short_follow_up(audit.scored.cohort.target.outcomes.follow_up, "target")
        or audit.scored.cohort.target.outcomes.missing_share > audit.settings.max_unlabelled
    ):
        return False
    source, target = (audit.scored.labels[side][audit.scored.is_evaluable[side]] for side in audit.scored.samples.sides)
    rarer = min(np.mean(source == 0), np.mean(source == 1))
    return len(target) > 0 and (len(target) < MIN_JUDGED or len(target) * rarer < FEW_EVENTS)


def _select_all_rows(audit: AuditState) -> Window:
    """Every row since the baseline, or since the last recovery."""
    if audit.monitor is None or audit.log is None:
        return audit.window
    recoveries = [episode.recovery.day for episode in audit.monitor.result.episodes if episode.recovery]
    first = recoveries[-1] if recoveries else date.min
    log = (audit.log if audit.log.is_ample else audit.log.extend_back(first)).select_since(first, "")
    return log if len(log.days) > len(audit.window.days) else audit.window


def _build_waiting_section(
    so_far: Window, judged: MetricEstimates | None, obstacle: str | None
) -> tuple[Message, Waiting]:
    pairs = list(zip(judged.metrics, judged.judgements, strict=True)) if judged else []
    ruled_out = {
        metric.name: round_significant(judgement.reach, 2)
        for metric, judgement in pairs
        if not judgement.holds and judged and judged.measured[metric.name].published
    }
    if more_reviews := judged and _estimate_more_reviews(so_far, judged):
        message = messages.describe_small_sample(obstacle, ruled_out, True)
        text = str(message)
        return message, Waiting(
            text=text, ruled_out=ruled_out, more_patients=None, known_by=None, more_reviews=more_reviews
        )
    more = _estimate_more_patients(so_far, {metric.name for metric, judgement in pairs if judgement.holds})
    message, known_by = (
        messages.describe_small_sample(obstacle, ruled_out, bool(more)),
        _estimate_settling_date(so_far, more) if more else None,
    )
    return message, Waiting(text=str(message), ruled_out=ruled_out, more_patients=more, known_by=known_by)


def _estimate_more_patients(so_far: Window, settled: set[str]) -> int | None:
    """From the source's spread, since the target's is hardly known yet."""
    scored = so_far.scored
    source, have = (
        scored.build_dataset(True, scored.samples.is_target == 0),
        int(scored.is_evaluable[scored.samples.source_count :].sum()),
    )
    needed = max((1 + MIN_MORE_PATIENTS) * have, MIN_JUDGED)
    for metric in select_metrics(so_far.settings, source):
        estimate = source.estimate_metric(metric, slice(None))
        if metric.name in settled or not metric.needs_label or not estimate.error > 0:
            continue
        variance_ratio = (
            so_far.limits.get_tolerance(metric, estimate.value) / SETTLING_ERRORS / estimate.error
        ) ** 2 - 1
        if variance_ratio <= 0:
            return None
        needed = max(needed, len(source.samples) / variance_ratio)
    return int(round_significant(needed - have, 2))


def _estimate_settling_date(so_far: Window, more: int) -> date | None:
    if not so_far.settings.time:
        return None
    days = so_far.days[so_far.scored.is_evaluable[so_far.scored.samples.source_count :]]
    wait = more * (np.ptp(days).astype(int) + 1) / len(days)
    today = to_local_naive(so_far.occasion.as_of, so_far.settings.zone).date()
    return today + timedelta(days=wait) if so_far.occasion.live and wait < LONGEST_WAIT else None
