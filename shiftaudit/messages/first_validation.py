"""What one table says of a model, and what it leaves unclear."""

from __future__ import annotations

from shiftaudit.messages.catalogue import define_message, register_message
from shiftaudit.records.number_format import format_number
from shiftaudit.records.parts import Figure
from shiftaudit.stats.metrics import METRICS, Metric

NO_WEAKNESS = define_message("validation.passed", "These patients show no clear weakness of the model.")
DECIDE_ON_FIGURES = define_message(
    "action.decide_on_figures", "Decide with the clinical team whether these figures are good enough for its use."
)
RECALIBRATE_FIRST = define_message(
    "action.recalibrate_first",
    "Check that the outcomes are complete and are those that the model was built for. If they are, do not show its "
    "scores as risks until it is recalibrated.",
)
CHOOSE_THRESHOLD = define_message("action.choose_threshold", "Choose another threshold from the table of thresholds.")
REVIEW_DISPARITY = define_message(
    "action.review_known_disparity", "Review these patients' care and data with the clinical team."
)
# What a metric that lies below its range means, and above it.
MEANINGS = {
    "observed_expected": ("The model predicts too much", "The model predicts too little"),
    "calibration_slope": ("The model's risks are too extreme", "The model's risks lie too close together"),
}


def _quote_figure(metric: Metric, figure: Figure | None) -> str:
    if figure is None:
        return ""
    value, low, high = (format_number(end, figure.value) for end in (figure.value, figure.low, figure.high))
    return f" ({metric.name_in_text} {value}, {low} to {high})"


@register_message("validation.miscalibrated")
def describe_miscalibration(metric: Metric, figure: Figure | None, is_above: bool) -> str:
    return f"{MEANINGS[metric.name][is_above]}{_quote_figure(metric, figure)}."


@register_message("validation.unclear_calibration")
def describe_unclear_calibration(metric: Metric, figure: Figure | None, bounds: tuple[float, float]) -> str:
    return (
        f"It is not yet clear that the {metric.name_in_text} lies within {bounds[0]:g} to {bounds[1]:g}"
        f"{_quote_figure(metric, figure).replace(metric.name_in_text + ' ', '')}."
    )


@register_message("validation.unclear_benefit")
def describe_unclear_benefit(policy: str) -> str:
    return f"It is not yet clear that the alerts have more net benefit than alerting for {policy}."


@register_message("validation.unclear_ranking")
def describe_unclear_ranking(figure: Figure | None) -> str:
    quoted = _quote_figure(METRICS["auroc"], figure)
    return f"It is not yet clear that the model ranks patients better than chance{quoted}."


@register_message("validation.idle_threshold")
def describe_idle_threshold(alerts_everyone: bool) -> str:
    return f"{'Every' if alerts_everyone else 'No'} patient passes the threshold, so the model decides nothing there."


@register_message("validation.past_limit")
def describe_breach(metric: Metric, figure: Figure | None, limit: float, is_clear: bool) -> str:
    return f"{metric.title} is {'clearly ' * is_clear}past its limit of {limit:g}{_quote_figure(metric, figure)}."


@register_message("action.add_patients")
def advise_more_patients(count: int) -> str:
    return f"About {count:,} more patients like these would settle what is unclear."


def describe_censoring(share: float | None, horizon_days: float, is_independent: bool) -> str:
    censored = "A few" if share is None else f"{share:.0%} of the"
    method = (
        "The others are weighted, assuming that dropout has nothing to do with risk."
        if is_independent
        else "Their outcomes are estimated, assuming that dropout depends only on the score and the inputs."
    )
    return f"{censored} patients were censored before {horizon_days:g} days. {method}"


TREATMENT = (
    "The figures are for the outcomes without treatment, assuming that the table has all that decides who gets it."
)


def describe_positivity_limit(limit: float) -> str:
    return (
        f"Hardly anyone with a score of {limit:g} or more is untreated, so the figures are for the patients below that."
    )


def describe_unlabelled_share(share: float) -> str:
    return f"{share:.0%} of the rows have no label and are left out, which biases the figures unless that is by chance."


FIND_UNSCORED = define_message(
    "action.find_unscored", "Find out why they have none. The figures hold only for the patients who have a score."
)


@register_message("validation.unscored")
def describe_unscored(patients: str, share: float) -> str:
    return f"About {max(round(share, 1), 0.1):.0%} of the {patients} have no score, and are in none of the figures."
