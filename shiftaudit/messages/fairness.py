"""Disparities between groups. Only published figures are quoted."""

from __future__ import annotations

from collections.abc import Sequence

from shiftaudit.messages.catalogue import define_message, register_message
from shiftaudit.records.fairness import DisparityChange, DisparityResult
from shiftaudit.records.number_format import format_number, join_names
from shiftaudit.stats.metrics import METRICS, Metric

MAX_QUOTED = 3
REVIEW_DISPARITY = define_message(
    "action.review_disparity",
    "Review these patients' care and data with the clinical team. Record the decision with `shiftaudit acknowledge`.",
)


def _describe_figures(one: DisparityResult) -> str:
    title, who = METRICS[one.metric].title, f"patients with {one.column} = {one.group}"
    if one.ratio is None:
        return f"{title} for {who} clearly differs from that for {one.reference}"
    return (
        f"{title} is {one.value:g} for {who}, against {one.reference_value:g} for {one.reference} "
        f"(ratio {one.ratio:.2f}, {one.low:.2f} to {one.high:.2f})"
    )


@register_message("disparity.flagged")
def describe_disparities(flagged: Sequence[DisparityResult]) -> str:
    """The first of `flagged` is quoted, and the groups of the others are named."""
    first = flagged[0]
    groups = list(dict.fromkeys(f"{one.column} = {one.group}" for one in flagged))
    others = f" In all, {len(flagged)} ratios are flagged, for {join_names(groups)}." if flagged[1:] else ""
    return f"{_describe_figures(first)}.{others}"


@register_message("disparity.widened")
def describe_widening(one: DisparityResult) -> str:
    before = "" if one.source_ratio is None else f" In the source the ratio was {one.source_ratio:g}."
    return f"A disparity has widened. {_describe_figures(one)}.{before}"


@register_message("subgroup.past_limit")
def describe_group_breach(metric: Metric, column: str, group: str, value: float | None, limit: float) -> str:
    figure = "" if value is None else f", at {format_number(value)}"
    return f"{metric.title} is past its limit of {limit:g} for patients with {column} = {group}{figure}."


def describe_changes(changes: Sequence[DisparityChange], subject: str = "It") -> str:
    """Return sentences on what another model does to the disparities, each with a space in front. New ones lead."""
    ordered = sorted(changes, key=lambda one: one.was_flagged)
    rest = f" The report has {len(ordered) - MAX_QUOTED} more." if ordered[MAX_QUOTED:] else ""
    return "".join(f" {subject} {_describe_change(one)}." for one in ordered[:MAX_QUOTED]) + rest


def _describe_change(one: DisparityChange) -> str:
    verb = "opens a" if not one.was_flagged else "keeps the" if one.is_flagged else "leaves no clear"
    text = f"{verb} disparity in {METRICS[one.metric].name_in_text} for {one.column} = {one.group}"
    if one.deployed is None or one.other is None or one.other.value is None:
        return text
    return f"{text} (ratio to {one.column} = {one.reference}: {one.deployed:g} → {one.other.value:g})"
