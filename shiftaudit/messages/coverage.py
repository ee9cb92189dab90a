"""Rows and labels that are too few to judge, and snapshots that are out of date."""

from __future__ import annotations

from datetime import date

from shiftaudit.messages.catalogue import define_message, register_message

AT_BASELINE = define_message("rows.at_baseline", "No patient has arrived since the snapshot that became the baseline.")
TOO_FEW_SCORES = define_message("rows.too_few_scores", "There are too few rows with a score to compare.")
WAIT_FOR_SNAPSHOT = define_message("action.wait_for_snapshot", "Wait for the next snapshot.")
WAIT_FOR_LABELS = define_message(
    "action.wait_for_labels",
    "Check that outcomes are arriving, or widen the window. Until then, performance is unknown.",
)
REVIEW_SAMPLE = define_message(
    "action.review_sample", "Have a sample of the newer patients' charts reviewed, with `shiftaudit review`."
)
CHECK_LABEL_DELAY = define_message(
    "action.check_label_delay",
    "Check that outcomes are arriving. If they always take so long, set `horizon_days` to that.",
)
SET_HORIZON = define_message(
    "action.set_horizon", "Set `time` and `horizon_days`, so that only mature rows are judged."
)
CHECK_EVENTS = define_message("action.check_events", "Check that events are arriving.")
LOAD_EVENTS = define_message("action.load_events", "Load the missing events, or put those stays' days under `exclude`.")
CHECK_EXPORT = define_message(
    "action.check_export", "No new snapshot has come since an earlier night. If one was due, check the export."
)
FIX_FEED = define_message("action.fix_feed", "Fix the feed, and audit again.")


@register_message("rows.too_few_labels")
def describe_unusable_labels(obstacle: str) -> str:
    return obstacle


@register_message("labels.overdue")
def describe_overdue_labels(last_complete_day: date) -> str:
    return f"Many rows after {last_complete_day} still lack a label, so performance since then is unknown."


@register_message("labels.too_many_missing")
def describe_unlabelled_share(max_unlabelled: float) -> str:
    return f"Over {max_unlabelled:.0%} of the target lacks a label, and the rest may not be typical."


@register_message("action.check_label_time")
def advise_label_time_check(delay_days: float) -> str:
    return (
        f"By `label_time`, the source's labels took up to {delay_days:.0f} days, so each stay waits as long. "
        "If they were only loaded late, choose a later source or leave `label_time` out."
    )


@register_message("events.gap")
def describe_event_gap(first: date, last: date | None, pending: tuple[date, date]) -> str:
    """`last` is None for a gap that has not ended. `pending` are the first and last day of the stays left out."""
    period, stays = f"since {first}", f"from {pending[0]} on"
    if last:
        period, stays = f"from {first} to {last}", f"from {pending[0]} to {pending[1]}"
    return f"The table of events has hardly any {period}, so the stays {stays} are not judged."


@register_message("feed.failed")
def describe_feed_failure(failure: str) -> str:
    return f"{failure} This audit is of the last good snapshot, and may lack later patients."
