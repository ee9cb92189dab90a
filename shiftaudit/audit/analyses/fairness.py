"""Disparities between the listed subgroups: those that stand, those that widened, and floors that a group misses."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from shiftaudit.audit.findings import Finding, Kind, Result
from shiftaudit.audit.publishing.disparities import build_groupings, publish_disparities
from shiftaudit.audit.state import AuditState
from shiftaudit.audit.verdict import Limits, judge_limit
from shiftaudit.config.sections import Analysis
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.data.scored_cohort import MIN_JUDGED, ScoredCohort
from shiftaudit.fairness.disparities import GroupedSample, find_disparities, has_widened
from shiftaudit.messages import fairness as messages
from shiftaudit.records import disclosure
from shiftaudit.records.fairness import DisparityResult, Fairness
from shiftaudit.stats.patient_counts import has_small_cell


def analyse_fairness(audit: AuditState) -> Result:
    if (found := audit.labelled_estimates) is None or not audit.settings.subgroups:
        return Result()
    source, target = (group_sample(audit.scored, found.dataset, index) for index in (0, 1))
    results = audit.window.run("disparities", compare_disparities, source, target, audit.level)
    acknowledged = audit.window.occasion.acknowledged
    results = [one.model_copy(update={"acknowledged": (one.column, one.group) in acknowledged}) for one in results]
    findings = [*build_disparity_findings(results), *find_group_breaches(target, audit.settings, audit.level)]
    return Result(Fairness(disparities=results), tuple(findings))


def group_sample(scored: ScoredCohort, dataset: EvaluationDataset, index: int) -> GroupedSample:
    """Return the source for `index` 0 or the target for 1, in the groups that both samples share."""
    groupings = build_groupings(dataset.samples, scored.listed, scored.settings.reference_groups)
    return GroupedSample(dataset.select_sample(index), [one[dataset.samples.sides[index]] for one in groupings])


def compare_disparities(source: GroupedSample, target: GroupedSample, level: float) -> list[DisparityResult]:
    """Compare each group with its reference in the target, and test at `level` whether any disparity widened."""
    before, after = {one.key: one for one in find_disparities(source)}, find_disparities(target)
    in_source, in_target = publish_disparities(source, list(before.values())), publish_disparities(target, after)
    results = []
    for one in after:
        history = {}
        if one.key in before:
            is_wider = has_widened(before[one.key], one, level / len(after))
            history = {"source_ratio": in_source[one.key].ratio, "widened": is_wider}
        results.append(in_target[one.key].model_copy(update=history))
    return results


def build_disparity_findings(results: Sequence[DisparityResult]) -> Iterator[Finding]:
    """One finding for the disparities that widened, and one for the other flagged ones. Missed outcomes lead."""
    flagged = sorted((one for one in results if one.flagged), key=_rank_disparity)
    if widened := [one for one in flagged if one.widened]:
        message = messages.describe_widening(widened[0])
        yield Finding(Kind.DISPARITY, "act", message, messages.REVIEW_DISPARITY, columns=_list_columns(widened))
    if standing := [one for one in flagged if not (one.widened or one.acknowledged)]:
        message = messages.describe_disparities(standing)
        yield Finding(Kind.DISPARITY, "watch", message, messages.REVIEW_DISPARITY, columns=_list_columns(standing))


def _rank_disparity(one: DisparityResult) -> tuple[bool, bool, float]:
    ratio = max(one.ratio or 1e-3, 1e-3)
    return one.ratio is None, one.metric != "sensitivity", min(ratio, 1 / ratio)


def _list_columns(results: Collection[DisparityResult]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(one.column for one in results))


def find_group_breaches(sample: GroupedSample, settings: Analysis, level: float) -> Iterator[Finding]:
    """With `floors_for_groups`, judge each group against the `floors`. The groups share the `level`."""
    metrics = settings.find_metrics(settings.floors) if settings.floors_for_groups else []
    groups = [(one.column, name, one.codes == code) for one in sample.groupings for code, name in one.names.items()]
    for column, name, rows in groups:
        if not metrics or (group := sample.dataset.select_rows(rows)).samples.patient_count < MIN_JUDGED:
            continue
        is_withheld = has_small_cell(group.predictions.is_event, group.samples.patients)
        for metric in metrics:
            estimate, limits = group.estimate_metric(metric, slice(None)), Limits(floors=settings.floors)
            # A few patients understate their own error, so the whole sample's spread counts too.
            error = max(estimate.error, sample.dataset.estimate_metric(metric, slice(None)).error / rows.mean() ** 0.5)
            if (verdict := judge_limit(metric, estimate, error, limits, level / len(groups) / len(metrics))) != "ok":
                figure = None if is_withheld else disclosure.publish_metric(group, metric)
                value = figure.value if figure else None
                message = messages.describe_group_breach(metric, column, name, value, settings.floors[metric.name])
                yield Finding(Kind.GROUP, verdict, message, messages.REVIEW_DISPARITY, columns=(column,))
