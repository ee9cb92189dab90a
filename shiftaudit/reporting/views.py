"""What the templates show, chosen and worded here so that they only lay it out."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

from pydantic import JsonValue

from shiftaudit.records.audit import Assessment
from shiftaudit.records.causes import MetricResult, Share
from shiftaudit.records.fairness import DisparityResult
from shiftaudit.records.number_format import join_names
from shiftaudit.records.sections import RowCounts, Subgroup
from shiftaudit.records.summary import Summary
from shiftaudit.stats.metrics import get_recorded_metric

COARSE = 0.15  # of the tolerance
MAX_COLUMNS = 4  # metrics in a table of subgroups, which then fits a tablet
BETTER = {"higher": "Lower is better", "lower": "Higher is better", "either": "Should stay the same"}


def describe_metric(name: str) -> str:
    metric = get_recorded_metric(name)
    return f"{metric.meaning} {BETTER[metric.worse]}".strip()


def describe_rounding(metrics: Mapping[str, MetricResult]) -> list[str]:
    """A word on rounding, where it is coarse enough for the figures to seem at odds with each other."""
    coarse = [
        f"{get_recorded_metric(name).title} to {metric.precision:g}"
        for name, metric in metrics.items()
        if metric.precision and metric.tolerance and metric.precision >= COARSE * metric.tolerance
    ]
    return (
        [f"To hide single patients, figures are rounded: {join_names(coarse)}. Verdicts use the exact ones."]
        if coarse
        else []
    )


def list_subgroup_metrics(record: Assessment, groups: list[Subgroup]) -> list[list[str]]:
    return split_into_tables(
        list(dict.fromkeys([*record.metrics, *(name for group in groups for name in group.metrics)]))
    )


def split_into_tables(metrics: list[str]) -> list[list[str]]:
    """The metrics of each of as few tables as will fit, evenly."""
    tables = math.ceil(len(metrics) / MAX_COLUMNS)
    return [metrics[index * len(metrics) // tables : (index + 1) * len(metrics) // tables] for index in range(tables)]


def tabulate_disparities(disparities: Sequence[DisparityResult]) -> dict[str, dict[str, dict[str, DisparityResult]]]:
    """By column, group and metric."""
    table: dict[str, dict[str, dict[str, DisparityResult]]] = {}
    for one in disparities:
        table.setdefault(one.column, {}).setdefault(one.group, {})[one.metric] = one
    return table


def group_by_month(audits: Sequence[Summary]) -> dict[str, list[Summary]]:
    """The newest month first."""
    months: dict[str, list[Summary]] = {}
    for audit in audits:
        months.setdefault(f"{audit.time:%b %Y}", []).append(audit)
    return dict(reversed(months.items()))


def select_lead_metric(record: Assessment) -> str:
    """The first that is shown and has the audit's verdict, or the nearest to that."""
    return min(
        record.metrics, key=lambda name: (record.metrics[name].withheld, record.metrics[name].verdict != record.verdict)
    )


def list_causes(record: Assessment) -> list[tuple[str, str, Share]]:
    """Each cause of each metric that is shown, as the metric, the node and its share."""
    metrics = record.shown_metrics.items()
    return [
        (name, node, share) for name, metric in metrics for node, share in metric.attributions.items() if share.cause
    ]


def iterate_row_counts(sides: Mapping[str, RowCounts]) -> Iterator[tuple[str, list[int | None]]]:
    """What became of the rows received, a line for each fate that either sample has."""
    counts = list(sides.values())
    for reason in dict.fromkeys(reason for side in counts for reason in side.excluded):
        yield f"Excluded: {reason}", [side.excluded.get(reason, 0) for side in counts]
    pending = {
        "Pending: too recent to judge": [side.immature for side in counts],
        "Pending: no label": [side.unlabelled for side in counts],
    }
    yield from ((title, rows) for title, rows in pending.items() if set(rows) != {0})
    yield "Labelled", [side.labelled for side in counts]
    for kind in dict.fromkeys(kind for side in counts for kind in side.skipped_lines if kind != "header"):
        yield f"Lines skipped: {kind}", [side.skipped_lines.get(kind, 0) for side in counts]


def has_match_rate(counts: RowCounts) -> bool:
    return "match_rate" in counts.model_fields_set


def format_settings(settings: Mapping[str, JsonValue]) -> dict[str, str]:
    """Those that are set, but for the graph, which is shown as it was used."""
    return {key: text for key, value in settings.items() if key != "graph" and (text := _format_value(value))}


def _format_value(value: JsonValue) -> str:
    if isinstance(value, dict):
        return "; ".join(
            f"{key}: {text}" for key, item in value.items() if item is not False and (text := _format_value(item))
        )
    if isinstance(value, list):
        return ", ".join(map(_format_value, value))
    return "" if value is None else str(value)
