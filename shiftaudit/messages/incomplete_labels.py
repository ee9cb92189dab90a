"""Labels that are censored, sampled, or prevented by treatment."""

from __future__ import annotations

from datetime import date

from shiftaudit.messages.catalogue import define_message, register_message
from shiftaudit.records.incomplete_labels import CensoringResult, TreatmentResult
from shiftaudit.records.number_format import format_count, format_percent
from shiftaudit.records.parts import Compared

WITHHELD = "a withheld share"
TIMINGS = {
    True: "Events come earlier after the score than in the source, or the newest have not been recorded yet",
    False: "Events come later after the score than in the source, or are recorded later",
}
CHECK_PROXY = define_message(
    "action.check_proxy", "Ask whoever produces the proxy label what changed, and tell those who report from it."
)
ADD_HOLDOUT = define_message(
    "action.add_holdout",
    "Only a holdout of high-scoring patients who get usual care, if that is ethical, could show the rest.",
)
AWAIT_MATURE_LABELS = define_message(
    "action.await_mature_labels",
    "Review recent cases, and ask whether events are now detected or recorded at another time.",
)
RENEW_TIMING = define_message(
    "action.renew_timing",
    "Alarms now wait for mature labels. Move the baseline past this change to get early alarms again.",
)


def describe_censoring(result: CensoringResult) -> str:
    source, target = (format_percent(share, WITHHELD) for share in result.censored)
    return (
        f"Follow-up ends before {result.horizon_days:g} days for {target} of the target and {source} of the source. "
        "The figures allow for that, if dropout depends only on the score and the inputs."
    )


def describe_review(reviewed: int | None, effective_rows: int | None) -> str:
    return (
        f"{format_count(reviewed)} of the target's rows were reviewed. By their sampling probabilities they stand for "
        f"all of its rows, and tell as much as {format_count(effective_rows)} chosen at random."
    )


def describe_weights(column: str, lacks_source: bool) -> str:
    return (
        f"Rows are weighted by {column}." + " The source has no such column, so its rows count equally." * lacks_source
    )


def describe_treatment(result: TreatmentResult, has_threshold: bool, lacks_source: bool) -> str:
    shares = (format_percent(share, WITHHELD) for share in (result.treated[1], result.treated_high, result.treated_low))
    high = "with an alert" if has_threshold else "with the highest fifth of scores"
    text = "The model is judged on what would have happened without treatment. "
    text += "{} of the target was treated: {} of patients {high}, and {} of the others.".format(*shares, high=high)
    if (prevented := result.prevented) and prevented.value is not None and prevented.low is not None:
        text += (
            f" Treatment appears to prevent {prevented.value:.0f} events per 1,000 patients "
            f"({prevented.low:.0f} to {prevented.high:.0f})."
        )
    text += " That assumes that who is treated depends only on the score and the inputs, or on chance."
    return text + " The source has no such column, so it counts as untreated." * lacks_source


@register_message("treatment.no_untreated")
def describe_positivity_gap(limit: float) -> str:
    return (
        f"Hardly any patient with a score of {limit:g} or more is untreated, so neither the model's performance for "
        "them nor the benefit of their treatment can be known. Only patients below that score were judged."
    )


@register_message("proxy.drifted")
def describe_proxy_drift(column: str, metric_name: str, result: Compared | None) -> str:
    values = result and [format_percent(figure.value, WITHHELD) for figure in (result.source, result.target)]
    change = f"went from {values[0]} to {values[1]}" if values else "changed"
    return (
        f"The proxy label {column} drifted: its {metric_name} against the true labels {change}. "
        "That is a change in the proxy and not in the model, whose figures allow for it."
    )


@register_message("monitor.timing_changed")
def describe_timing_change(is_earlier: bool) -> str:
    return (
        f"{TIMINGS[is_earlier]}. Until labels mature, that cannot be told from a change in how many events there are."
    )


@register_message("monitor.retracted")
def describe_retraction(alarm: date, is_earlier: bool) -> str:
    return (
        f"The alarm of {alarm} is retracted. {TIMINGS[is_earlier]}, but mature labels show no change in their number."
    )


@register_message("action.wait_for_follow_up")
def advise_follow_up_wait(horizon_days: float) -> str:
    return f"Metrics and remedies follow once enough of these patients have been followed for {horizon_days:g} days."
