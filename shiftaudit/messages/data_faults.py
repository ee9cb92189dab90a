"""Labels and inputs whose recording could explain a finding."""

from __future__ import annotations

from collections.abc import Sequence

from shiftaudit.data_quality.leakage_checks import SuspectInput
from shiftaudit.messages.catalogue import define_message, register_message
from shiftaudit.records.number_format import join_names
from shiftaudit.stats.formula import Rule

SELECTIVE_LABELS = define_message(
    "labels.selective",
    "The patients with no label have other scores than the rest, so figures that need a label are biased.",
)
LABEL_EVERY_PATIENT = define_message(
    "action.label_every_patient", "Label every patient, or a sample that does not depend on the score."
)
CHECK_DROPPED_ROWS = define_message(
    "action.check_dropped_rows", "Check whether those patients or their labels are being dropped."
)
CHECK_ORIGIN = define_message("action.check_origin", "Check that this origin still reaches the table of events.")
CHECK_EVENT_DELAY = define_message(
    "action.check_event_delay",
    "Check how long events take to be recorded, and set `horizon_days` to that, or `label_time`.",
)
REPEATED_EVENTS = define_message(
    "rows.repeated_events",
    "Rows with the outcome are repeated far more often than others, which could explain the rise in outcomes.",
)
CHECK_REPEATS = define_message(
    "action.check_repeats", "Check whether a join gives a patient one row for each record of the event."
)
CHECK_EXTRACT = define_message(
    "action.check_extract", "Check that the export has every scored patient once, whatever the outcome."
)


@register_message("rows.non_event_volume")
def describe_lost_rows(are_fewer: bool) -> str:
    return (
        f"As many outcomes occur each day as before, but there are far {'fewer' if are_fewer else 'more'} rows without "
        "one, which could explain the change in the outcome rate."
    )


@register_message("input.suspect")
def describe_suspect_input(suspect: SuspectInput) -> str:
    change = {
        "implausible": "has changed far more than a change in care would explain, as if it were now recorded after "
        "the outcome or coded differently",
        "redefined": "has changed along with its distribution, as if it were now defined or recorded differently",
    }[suspect.reason]
    return f"The link between {suspect.column} and the outcome {change}."


@register_message("action.check_input")
def advise_input_check(column: str) -> str:
    return f"Check when and how {column} is recorded."


@register_message("labels.missing")
def describe_missing_labels(subgroup: Rule | None) -> str:
    among = f" among {subgroup.patients}" if subgroup else ""
    return (
        f"The share of patients with no label differs from the source's{among}, and those missing labels could explain "
        "the change in outcomes."
    )


@register_message("action.find_unlabelled")
def advise_label_search(label: str) -> str:
    return f"Find out which patients lack {label}, and why."


@register_message("labels.vanished_class")
def describe_vanished_classes(classes: Sequence[str], label: str) -> str:
    return f"The class {join_names(classes)} of {label} has almost vanished, although the scores still expect it."


@register_message("labels.silent_origin")
def describe_silent_origin(column: str, value: str) -> str:
    return f"Events with {column} = {value} have become far rarer, which could explain the fall in outcomes."


@register_message("labels.silent_category")
def describe_silent_category(column: str, value: str) -> str:
    return f"Events with {column} = {value} have become far rarer than the others."


@register_message("action.audit_separately")
def advise_separate_audits(column: str) -> str:
    return f"Check that they still arrive, and audit each {column} apart with `where`."


@register_message("labels.late_events")
def describe_late_events(label: str) -> str:
    return f"Events are rarest on the newest days, as when {label} reads 0 until an event is recorded."


CHECK_DEFAULT_SCORE = define_message(
    "action.check_default_score", "Check what is logged when the model cannot score a patient."
)


@register_message("scores.default_value")
def describe_default_score(score: float) -> str:
    return (
        f"Many patients now get a score of exactly {score:.3g}, and their outcomes do not follow it, as if it stood in "
        "for a missing score."
    )
