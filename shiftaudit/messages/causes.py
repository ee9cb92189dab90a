"""Changes in a metric, and the mechanisms behind them. Only published figures are quoted."""

from __future__ import annotations

from collections.abc import Sequence

from shiftaudit.messages.catalogue import define_message, register_message
from shiftaudit.records.causes import MetricResult, Movement
from shiftaudit.records.number_format import format_number, join_names
from shiftaudit.stats.metrics import Metric

MAX_CAUSES = 3  # in a sentence

REVIEW_OUTCOMES = define_message(
    "action.review_outcomes", "Review practice and the coding of outcomes with the clinical team."
)
CHECK_CAPACITY = define_message(
    "action.check_capacity",
    "Leave the model as it is: no update would win that back. Check that the ward can meet the new load.",
)
KEEP_MODEL = define_message(
    "action.keep_model", "Leave the model as it is. Check that the threshold and the ward still suit its alerts."
)
CHECK_COURSE = define_message(
    "action.check_course",
    "Ask whether stays are now scored or measured for longer, less often or later: on arrival, like patients get the "
    "same scores as before.",
)
CHECK_SCORING = define_message(
    "action.check_scoring", "Check the data feed and the model behind it: the same inputs now get different scores."
)


@register_message("metric.past_limit")
def describe_limit_breach(metric: Metric, result: MetricResult, limit: float, is_clear: bool) -> str:
    value = "" if result.target is None else f", at {format_number(result.target, result.source)}"
    return f"{metric.title} is {'clearly ' * is_clear}past its limit of {limit:g}{value}."


@register_message("metric.inconclusive")
def describe_inconclusive_change(metric: Metric, has_clear_total: bool) -> str:
    what = "worsening beyond what the scores foresee" if has_clear_total else "worsening"
    return f"{metric.title} shows no clear {what}, but the rows are too few to rule out a material one."


@register_message("metric.better_calibrated")
def describe_improvement(metric: Metric, result: MetricResult, are_outcomes_commoner: bool | None = None) -> str:
    """`are_outcomes_commoner` is None unless a change in the outcomes is behind it."""
    text = f"Calibration got better: {metric.title.lower()} {_describe_change(metric, result)}"
    if are_outcomes_commoner is None:
        return f"{text}."
    direction = "commoner" if are_outcomes_commoner else "rarer"
    return f"{text}, but only because outcomes became {direction} for like patients."


@register_message("metric.worse")
def describe_worsening(metric: Metric, result: MetricResult, causes: Sequence[str], is_material: bool) -> str:
    source, target, remark = result.source, result.target, ""
    if metric.ideal is not None and metric.measures_level and source is not None and target is not None:
        remark = f" (the model now predicts too {'little' if target > metric.ideal else 'much'})"
        if (target > source) != (target > metric.ideal):
            remark = f" (outcomes are {'commoner' if target > source else 'rarer'} than for the same scores before)"
    caveat = "" if is_material else "; it is not yet clear that this is material"
    return f"{metric.title} {_describe_change(metric, result)}{remark}{describe_causes(causes)}{caveat}."


@register_message("metric.expected_change")
def describe_expected_change(
    metric: Metric, result: MetricResult, causes: Sequence[str], is_of_scores: bool, holds: bool | None
) -> str:
    """`holds` says that a material worsening beyond the expected one is ruled out. It is None without labels."""
    subject = "The scores changed" if is_of_scores else "The patients changed"
    state = {
        True: " and the model holds",
        False: ", and so far nothing shows that the model fails",
        None: ", and only outcomes can say whether the model holds",
    }[holds]
    remark = " The scores themselves foresee that." if metric.needs_label else ""
    return f"{subject}{state}. {metric.title} {_describe_change(metric, result)}{describe_causes(causes)}.{remark}"


@register_message("metric.undefined")
def describe_undefined_metric(obstacle: str) -> str:
    return obstacle


@register_message("overlap.harmless")
def describe_harmless_gap(shift: Movement | None) -> str:
    """`shift` is None where it is the scores that do not overlap."""
    return f"The {'patients' if shift else 'scores'} changed and the model holds: {_describe_gap(shift)}."


@register_message("overlap.none")
def describe_lack_of_overlap(node: str, shift: Movement | None) -> str:
    return f"Source and target hardly overlap in {node}: {_describe_gap(shift)}."


@register_message("action.check_column")
def advise_column_check(shift: Movement) -> str:
    return f"Check the data feed: {describe_column(shift)}."


@register_message("action.check_recording")
def advise_recording_check(columns: Sequence[str], has_parents: bool) -> str:
    if has_parents:
        return f"Ask whether the measurement or management of {join_names(columns)} has changed."
    return f"Check whether the recording of {join_names(columns)} has changed, or the patients have."


def describe_no_change(has_labels: bool, harmful: Sequence[str], helpful: Sequence[str]) -> str:
    """Return the summary of an audit that has no finding."""
    text = (
        "Performance is not materially worse than in the source"
        if has_labels
        else "The scores are much as in the source"
    )
    if harmful and helpful:
        return f"{text}, though only because a change in {join_names(helpful)} offsets one in {join_names(harmful)}."
    return f"{text}, though a change in {join_names(harmful)} had a small effect." if harmful else f"{text}."


def describe_causes(causes: Sequence[str]) -> str:
    """Return a clause to append to a sentence, or nothing if there are no `causes`."""
    if not causes:
        return ""
    changes = "a change" if len(causes) == 1 else "changes"
    return f", {'mainly ' * (len(causes) > MAX_CAUSES)}because of {changes} in {join_names(causes[:MAX_CAUSES])}"


def describe_column(shift: Movement) -> str:
    name = shift.column
    if shift.unit_factor:
        return f"{name} is about {shift.unit_factor:g} times its usual size, as if its unit had changed"
    if shift.new_categories:
        return f"{name} has new categories ({', '.join(shift.new_categories)})"
    if shift.missing_changed:
        return f"how often {name} is missing has changed"
    return f"the values of {name} have moved"


def _describe_gap(shift: Movement | None) -> str:
    return describe_column(shift) if shift else "the same inputs get other scores"


def _describe_change(metric: Metric, result: MetricResult) -> str:
    if result.source is None or result.target is None:
        return "changed" if metric.worse == "either" else "worsened"
    direction = "rose" if result.target > result.source else "fell"
    verb = direction if metric.worse == "either" else "worsened"
    return f"{verb} from {format_number(result.source)} to {format_number(result.target, result.source)}"
