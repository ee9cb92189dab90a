"""Who is hurt: the groups whose outcomes departed from their scores by more than everyone's did."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from shiftaudit.attribution.shares import estimate_change
from shiftaudit.audit.analyses.cause_names import name_causes
from shiftaudit.audit.analyses.causes import attach_cause
from shiftaudit.audit.findings import Finding, Kind, Result
from shiftaudit.audit.state import AuditState
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.data.metric_selection import select_subgroup_metrics
from shiftaudit.messages import subgroups as messages
from shiftaudit.messages.catalogue import Message
from shiftaudit.records import disclosure
from shiftaudit.records.harm import GroupResult, Groups
from shiftaudit.records.parts import Compared, Figure, Verdict
from shiftaudit.stats.estimates import Z95
from shiftaudit.stats.metrics import Metric
from shiftaudit.stats.patient_counts import count_patients, has_small_cell
from shiftaudit.subgroups.discovery import SubgroupResult
from shiftaudit.subgroups.result import get_effect_size

GROWN = 1.5  # times its share of the source
WATCH_LEVEL = 0.01  # a less clear group is shown as possible, or healthy sites would be at `watch` once a month


def analyse_subgroups(audit: AuditState) -> Result:
    if (found := audit.labelled_estimates) is None:
        return Result()
    survey, metrics = found.subgroups, select_subgroup_metrics(found.dataset, found.metrics)
    # A rule on a column in the wrong unit says nothing of who the patients are.
    garbled = {fault.column for fault in found.correction.faults if fault.kind == "unit"}
    hurt = [group for group in survey.new if garbled.isdisjoint(group.effect.rule.columns)]
    flaws = [] if found.dataset.predictions.is_stay_ranking else survey.old  # A ranking has no calibration.
    new, old = ([_publish_subgroup(audit, found.dataset, group, metrics) for group in part] for part in (hurt, flaws))
    findings = [
        _build_finding(audit, group, result) for group, result in zip(hurt, new, strict=True) if result.verdict != "ok"
    ]
    return Result(Groups(groups=new, old_flaws=old), tuple(findings))


def judge_subgroup(group: SubgroupResult, level: float) -> Verdict:
    """Half of the `level` is for the search, and half for the listed subgroups."""
    if group.history == "old" or group.size < 1 or group.effect.p_value > WATCH_LEVEL:
        return "ok"
    return "act" if group.effect.p_value < level / 2 else "watch"


def _build_finding(audit: AuditState, group: SubgroupResult, shown: GroupResult) -> Finding:
    kind, strength = Kind.ONE_GROUP if group.is_alone else Kind.GROUP, (-group.effect.p_value,)
    message, nodes = _build_message(audit, group, shown.effect), tuple(filter(None, [group.mechanism]))
    finding = Finding(kind, shown.verdict, message, messages.REVIEW_SUBGROUP, nodes, strength)
    with_cause = attach_cause(audit, finding)
    return replace(with_cause if with_cause.blames_feed else finding, columns=tuple(group.effect.rule.columns))


def _publish_subgroup(
    audit: AuditState, dataset: EvaluationDataset, group: SubgroupResult, metrics: Sequence[Metric]
) -> GroupResult:
    effect_test, members, samples = group.effect, group.members, dataset.samples
    is_shown = not _has_small_cell(dataset, group)
    sizes = [count_patients(members[side], 2, samples.get_patients(side))[1] for side in samples.sides]
    keys, effect = samples.cell_keys.by_sample, None
    if is_shown:
        patient_count = sizes[0] if group.history == "old" else sizes[1]
        effect = disclosure.publish_effect(get_effect_size(group), not group.unit, max(patient_count, 1), sum(keys))
    return GroupResult(
        rule=str(effect_test.rule),
        text=str(_build_message(audit, group, effect)) + _describe_growth(group, dataset),
        verdict=judge_subgroup(group, audit.level),
        history=group.history,
        listed=group.is_listed,
        along=effect_test.trend.column if effect_test.trend else None,
        rows=[
            disclosure.publish_count(int(members[side].sum()), sizes[index], keys[index])
            for index, side in enumerate(samples.sides)
        ],
        effect=effect,
        mechanism=group.mechanism,
        metrics={metric.name: _publish_change(dataset, group, metric) if is_shown else None for metric in metrics},
    )


def _has_small_cell(dataset: EvaluationDataset, group: SubgroupResult) -> bool:
    """Of patients with the outcome or without it, on either sample, in the group or outside it."""
    predictions = dataset.predictions
    outcome = predictions.label == group.column if predictions.kind == "multiclass" else predictions.is_event
    return has_small_cell(
        outcome + 2 * group.members + 4 * dataset.samples.is_target.astype(int), dataset.samples.patients
    )


def _publish_change(dataset: EvaluationDataset, group: SubgroupResult, metric: Metric) -> Compared | None:
    part = dataset.select_rows(group.members)
    if not all(part.samples.sizes) or disclosure.is_disclosive(dataset, metric, group.members.astype(int)):
        return None
    observed = estimate_change(part, metric)
    return disclosure.publish_change(observed.source, observed.target, metric, group.effect.critical / Z95)[0]


def _build_message(audit: AuditState, group: SubgroupResult, effect: Figure | None) -> Message:
    causes = name_causes(audit, [group.mechanism] if group.mechanism else [])
    is_certain, classes = group.effect.p_value < audit.level / 2, audit.scored.cohort.classes
    if group.effect.is_of_ranking:
        return messages.describe_ranking_loss(group, causes, is_certain, audit.settings.threshold is not None)
    outcome_class = classes[group.column] if classes and audit.scored.scores.ndim == 2 else None
    return messages.describe_miscalibration(group, effect, causes, is_certain, outcome_class)


def _describe_growth(group: SubgroupResult, dataset: EvaluationDataset) -> str:
    """More patients of a kind that the model serves badly is harm, though the flaw is old."""
    before, after = disclosure.publish_sample_shares(group.members, dataset.samples)
    if group.history != "old" or not before or not after or after < GROWN * before:
        return ""
    return messages.describe_growth(before, after)
