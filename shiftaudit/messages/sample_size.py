"""Audits whose patients are too few so far."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date

from shiftaudit.messages.catalogue import define_message, register_message
from shiftaudit.records.number_format import join_names
from shiftaudit.stats.metrics import get_recorded_metric

SETTLED = define_message(
    "sample_size.settled",
    "Over all the patients since the baseline, performance is not materially worse than in the source.",
)


@register_message("sample_size.too_early")
def describe_small_sample(obstacle: str | None, ruled_out: Mapping[str, float], can_settle: bool) -> str:
    """`ruled_out` has, by metric, the worsening from which one is ruled out."""
    reason = obstacle or "Nothing shows a worsening, but the patients are too few to rule out a material one."
    text = f"{'It is too early' if can_settle else 'The source is too small'} to tell. {reason}"
    bounds = [f"{get_recorded_metric(name).name_in_text} by over {bound:g}" for name, bound in ruled_out.items()]
    return text + (f" Already ruled out is a worsening of {join_names(bounds[:3])}." if bounds else "")


@register_message("action.wait_for_patients")
def advise_waiting(more_patients: int | None, known_by: date | None) -> str:
    if more_patients is None:
        return "Use a larger source: this one is too small to settle it, however many patients come."
    deadline = f", by about {known_by:%B %Y}" if known_by else ""
    return f"Nothing to do yet. About {more_patients:,} more labelled patients should settle it{deadline}."


@register_message("action.review_more")
def advise_more_reviews(more_reviews: int) -> str:
    return f"About {more_reviews:,} more reviews should settle it. `shiftaudit review` chooses them."
