"""Alarms and recoveries of the sequential monitor."""

from __future__ import annotations

from collections.abc import Sequence

from shiftaudit.messages.catalogue import define_message, register_message
from shiftaudit.messages.causes import describe_causes
from shiftaudit.monitoring.events import EventKind
from shiftaudit.monitoring.likelihood_ratios import AlternativeHypothesis
from shiftaudit.records.monitoring import When
from shiftaudit.stats.formula import Rule

NOT_MONITORED = "The rows were not watched in sequence, since on no day do enough of them have a mature label."
AWAIT_EVIDENCE = define_message(
    "action.await_evidence", "Read the next audits: each day's patients add to the evidence."
)
REVIEW_EPISODE = define_message("action.review_episode", "Find out what happened in those days.")


@register_message("monitor.alarm")
def describe_alarm(hypothesis: AlternativeHypothesis, classes: list[str] | None, causes: Sequence[str] = ()) -> str:
    text = describe_hypothesis(hypothesis, classes)
    return f"{text[0].upper()}{text[1:]}{describe_causes(causes)}."


@register_message("monitor.suspected")
def describe_weak_evidence(hypothesis: AlternativeHypothesis, classes: list[str] | None) -> str:
    return f"There are signs, short of an alarm, that {describe_hypothesis(hypothesis, classes)}."


@register_message("monitor.recovered")
def describe_recovery(recovery: When, onset: When) -> str:
    return f"Performance recovered {recovery}, after harm since {onset}."


def name_events(kind: EventKind, column: int | None, classes: list[str] | None) -> str:
    if column is None:
        return kind
    return f"outcomes of {classes[column]}" if classes else "outcomes of one class"


def describe_hypothesis(hypothesis: AlternativeHypothesis, classes: list[str] | None) -> str:
    events, direction = name_events(hypothesis.events, hypothesis.column, classes), hypothesis.direction
    if direction.shape == "slope":
        return f"{events} follow the scores {'more' if hypothesis.sign > 0 else 'less'} steeply than in the source"
    if direction.shape == "trend":
        moves = "rise" if hypothesis.sign > 0 else "fall"
        return f"{events} {moves} with {direction.name} more than for like patients in the source"
    among = f" among {direction.term.patients}" if isinstance(direction.term, Rule) else ""
    return f"{events}{among} are {'commoner' if hypothesis.sign > 0 else 'rarer'} than for like patients in the source"
