"""What `check` finds wrong in the tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from shiftaudit.data.columns import LEAK
from shiftaudit.records.number_format import join_names


def describe_reversed_score(aurocs: Mapping[str, float], is_from_model: bool) -> str:
    """`aurocs` are by the name of the sample."""
    samples = join_names([f"the {name} (AUROC {auroc:.2f})" for name, auroc in aurocs.items()])
    return (
        f"The score looks reversed: higher scores have fewer events in {samples}. "
        "If it is the chance of the other outcome, set `event` (--event) to that one"
        + (", or `model.output` to the model's class for the event." if is_from_model else ".")
    )


def describe_label_values(label: str, value_count: int, events: Sequence[object]) -> str:
    names = join_names(list(map(repr, events)))
    return f"The label {label!r} has {value_count} values. All but {names} count as no event."


def describe_absent_events(events: Sequence[str]) -> str:
    return f"In the source, the label is never {' or '.join(events)}. Check the spelling of `event`."


def describe_leak(column: str) -> str:
    return f"Column {column!r} {LEAK}: a leak? Unless it is known when the model scores, declare it `ignore`."


def describe_post_outcome_names(columns: Sequence[str]) -> str:
    names = join_names(list(map(repr, columns)))
    return f"By name, {names} may be recorded after the outcome, and leak it. If so, declare it `ignore`."


def describe_sentinels(column: str, codes: Sequence[int]) -> str:
    return (
        f"In {column!r}, {join_names(list(map(str, codes)))} looks like a sentinel for unknown. "
        f"If it is, list {column}={codes[0]} under `files.missing` (--missing)."
    )
