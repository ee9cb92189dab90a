"""Faults in the inputs and the scores. `sample` is "the target" or "the newest rows"."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shiftaudit.data_quality.input_faults import Fault
from shiftaudit.messages.catalogue import define_message, register_message
from shiftaudit.messages.causes import describe_column
from shiftaudit.records.causes import Movement
from shiftaudit.records.number_format import join_some
from shiftaudit.stats.metrics import Metric

LOW_VOLUME = define_message("volume.low", "The newest days have less than half as many rows as usual.")
HIGH_VOLUME = define_message("volume.high", "The newest days have more than twice as many rows as usual.")


@register_message("volume.none")
def describe_stopped_feed(last_day: np.datetime64) -> str:
    return f"No rows have arrived since {last_day}."


@register_message("scores.missing")
def describe_missing_scores(sample: str) -> str:
    return f"In {sample}, the score is missing far more often than in the source."


@register_message("scores.stuck")
def describe_stuck_scores(sample: str) -> str:
    return f"In {sample}, the score is stuck at one value."


@register_message("scores.jumped")
def describe_score_jump(metric: Metric, is_higher: bool, shifted_nodes: Sequence[str]) -> str:
    direction = "higher" if is_higher else "lower"
    text = f"In the newest rows the {metric.title.lower()} is clearly {direction} than in the source"
    return text + (f", with a shift in {', '.join(shifted_nodes)}." if shifted_nodes else ".")


@register_message("input.fault")
def describe_input_fault(sample: str, fault: Fault) -> str:
    return f"In {sample}, {describe_symptom(fault)}."


@register_message("input.outside_support")
def describe_unseen_values(sample: str, shift: Movement) -> str:
    return f"In {sample}, some rows are unlike anything in the source: {describe_column(shift)}."


@register_message("input.missingness")
def describe_missingness(sample: str, column: str, node: str, is_higher: bool, share: float | None) -> str:
    amount = f"far {'more' if is_higher else 'less'} often" + ("" if share is None else f" ({share:.0%})")
    return f"In {sample}, {column} of {node} is missing {amount} than in the source."


@register_message("input.stuck_flags")
def describe_stuck_flags(columns: Sequence[str]) -> str:
    return (
        f"In the newest rows, {join_some(columns, 6)} {'is' if len(columns) == 1 else 'are each'} stuck at one value."
    )


@register_message("input.broken_join")
def describe_broken_join(column: str) -> str:
    return f"In the target, {column} no longer goes with the other columns, as after a broken join."


def describe_symptom(fault: Fault) -> str:
    column = fault.column
    return {
        "unit": f"{column} is about {fault.factor:g} times its usual size, as if its unit had changed",
        "renamed": f"{column} has {fault.seen} where it had {fault.was}",
        "respelled": f"the values of {column} differ in case or spacing from those that the model knows",
        "stuck": f"{column} is stuck at one value",
        "lost": f"{column} is {'nearly always' if fault.is_sure else 'far more often'} missing",
        "too high": f"{column} is often above the source's usual range",
        "too low": f"{column} is often below the source's usual range",
    }[fault.kind]


def describe_correction(fault: Fault) -> str:
    if fault.kind == "unit":
        offset = f"{'less' if fault.offset > 0 else 'plus'} {abs(fault.offset):g} and " if fault.offset else ""
        factor = f"divided by {fault.factor:g}" if fault.factor > 1 else f"multiplied by {1 / fault.factor:.3g}"
        return f"{fault.column} {offset}{factor}"
    if fault.is_reversible:
        return f"{fault.seen} read as {fault.was}" if fault.was else f"{fault.column} spelled as in the source"
    return f"{'those values of ' * fault.is_stray}{fault.column} counted as average"
