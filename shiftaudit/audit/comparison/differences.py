"""Paired differences between two models on the same rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from shiftaudit.attribution.solve import Solution
from shiftaudit.audit.analyses.fairness import group_sample
from shiftaudit.audit.comparison.recommendation import contrast_metric
from shiftaudit.audit.publishing.disparities import list_disparity_changes, publish_table
from shiftaudit.audit.verdict import Limits
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.records import disclosure
from shiftaudit.records.comparison import Difference, GroupDifferences, MetricDifferences, ModelResult
from shiftaudit.records.disclosure import Rounding
from shiftaudit.records.fairness import DisparityChange
from shiftaudit.records.grouping import build_subgroups
from shiftaudit.stats.arrays import Flags
from shiftaudit.stats.estimates import Estimate
from shiftaudit.stats.metrics import Metric


@dataclass(frozen=True)
class ComparedModel:
    name: str
    dataset: EvaluationDataset
    solution: Solution
    result: ModelResult


def compute_differences(
    first: ComparedModel, other: ComparedModel, metrics: Sequence[Metric], limits: Limits, level: float
) -> dict[str, MetricDifferences]:
    """The other model minus the first. `level` is that of each metric, and is shared among its nodes."""
    return {
        metric.name: MetricDifferences(
            target=_compare_targets(first, other, metric, limits, level),
            attributions=_compare_shares(first, other, metric, index, level),
        )
        for index, metric in enumerate(metrics)
    }


def _estimate_difference(first: ComparedModel, other: ComparedModel, metric: Metric, rows: slice | Flags) -> Estimate:
    return other.dataset.estimate_metric(metric, rows) - first.dataset.estimate_metric(metric, rows)


def _compare_targets(
    first: ComparedModel, other: ComparedModel, metric: Metric, limits: Limits, level: float
) -> Difference:
    paired = _estimate_difference(first, other, metric, first.dataset.samples.sides[1])
    found, worse = contrast_metric(first.dataset, other.dataset, metric, limits, level), None
    if found and found.is_clear:
        worse = first.name if found.advantage > 0 else other.name
    return Difference(
        clear=paired.is_significant(level),
        worse=worse,
        material=bool(found and found.is_material),
        **dict(disclosure.publish_estimate(paired, metric)),
    )


def _compare_shares(
    first: ComparedModel, other: ComparedModel, metric: Metric, index: int, level: float
) -> dict[str, Difference]:
    before, after = (model.solution.compute_unshrunk_shares(first.dataset.samples, index) for model in (first, other))
    common, found = [node for node in before if node in after], {}
    for node in common:
        paired = after[node] - before[node]
        shown = [model.solution.attributions[index].nodes[node] for model in (first, other)]
        clear = shown[0].shifted and paired.is_significant(level / len(common))
        worse = (
            other.name
            if metric.orient_change(after[node].value) > metric.orient_change(before[node].value)
            else first.name
        )
        figure = Rounding.from_estimate(paired, metric).publish_estimate(
            paired.center_on(shown[1].share.value - shown[0].share.value)
        )
        helped = all(metric.orient_change(share.share.value) < 0 for share in shown)
        found[node] = Difference(clear=clear, worse=worse if clear else None, helped=helped, **dict(figure))
    return found


def compare_subgroups(
    contenders: Sequence[ComparedModel], metrics: Sequence[Metric], column: pd.Series
) -> list[GroupDifferences]:
    first, *others = contenders
    codes, titles = build_subgroups(first.dataset, column)
    shown = [m for m in metrics if not any(disclosure.is_disclosive(model.dataset, m, codes) for model in contenders)]
    found = []
    for code, title in titles.items():
        if (rows := (codes == code) & (first.dataset.samples.is_target == 1)).any():
            figures = {
                other.name: {
                    m.name: disclosure.publish_estimate(_estimate_difference(first, other, m, rows), m) for m in shown
                }
                for other in others
            }
            found.append(
                GroupDifferences(
                    name=title,
                    rows=disclosure.publish_count(
                        int(rows.sum()), cell_key=first.dataset.samples.cell_keys.by_sample[1]
                    ),
                    differences=figures,
                )
            )
    return found


def compare_fairness(
    scored: ScoredCohort, datasets: Mapping[str, EvaluationDataset], incumbent: str
) -> dict[str, list[DisparityChange]]:
    """Return, for each other model, what becomes of the disparities in the target."""
    if not scored.settings.subgroups:
        return {}
    targets = {name: group_sample(scored, dataset, 1) for name, dataset in datasets.items()}
    deployed = publish_table(targets.pop(incumbent))
    return {name: list_disparity_changes(deployed, target) for name, target in targets.items()}
