"""The metric registry. A new metric is one entry of `METRICS`: no other module lists metrics by name."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from shiftaudit.errors import InputError, suggest_name
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.evaluators import (
    Evaluator,
    build_mean_evaluator,
    build_median_evaluator,
    build_pseudo_outcome_evaluator,
    build_rank_evaluator,
    build_ratio_evaluator,
    build_slope_evaluator,
    compute_auroc,
    compute_average_precision,
    compute_entropy,
    compute_log_losses,
    compute_net_benefits,
    compute_squared_errors,
    flag_correct_predictions,
    get_burden_parts,
    get_lead_hours,
)
from shiftaudit.stats.predictions import BINARY, CALIBRATED, NUMERIC, Kind, Predictions

RowLoss = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True)
class Metric:
    """One entry of the registry.

    Attributes:
        worse: The direction of harm. "either" counts any change as harm.
        kinds: The kinds of prediction that it applies to.
        tolerance: The default material worsening, in its own units or as a percentage of the source's value.
        meaning: One sentence for a report's reader.
        default_for: The kinds for which it is judged if the settings list no metrics.
        is_reported: Every report shows it where it applies, judged or not.
        uses_alerts: It depends on the scores only through the threshold.
        is_rate: It is one count of patients over another, so disclosure control rounds it as it does counts.
        is_proportion: It lies between 0 and 1.
        measures_calibration: It says how right the predicted risks are, and not how they rank.
        measures_level: It follows how common the outcome is.
        needs_risk: It weighs alerts by `Predictions.decision_risk`, and its default tolerance is for each event.
        needs_course: The array of `StayCourses` that it is made of.
        ideal: For a two-sided metric, its value under a calibrated model.
        expected_loss: From scores `(rows, classes)` to each row's expected value if those are the true probabilities.
    """

    name: str
    title: str
    worse: Literal["higher", "lower", "either"]
    kinds: tuple[Kind, ...]
    evaluator: Callable[[Predictions], Evaluator] = field(compare=False)
    tolerance: float | str = "15%"
    meaning: str = ""
    default_for: tuple[Kind, ...] = ()
    is_reported: bool = False
    needs_label: bool = True
    needs_threshold: bool = False
    uses_alerts: bool = False
    is_rate: bool = False
    is_proportion: bool = False
    measures_calibration: bool = False
    measures_level: bool = False
    needs_risk: bool = False
    needs_course: Literal["alert_counts", "lead_hours"] | None = None
    ideal: float | None = None
    expected_loss: Callable[[Floats], Floats] = field(default=lambda scores: scores.max(axis=1), compare=False)

    @property
    def ranks_models(self) -> bool:
        """A mean score or an alert rate does not: it is no better for being higher or lower."""
        return self.worse != "either" or self.ideal is not None

    @property
    def name_in_text(self) -> str:
        """The title as it stands inside a sentence."""
        keeps_case = self.title.isupper() or self.title.startswith(("Brier", self.name))
        return self.title if keeps_case else self.title.lower()

    def orient_change(self, change: float) -> float:
        """Return `change` with the sign that makes a worsening positive."""
        return {"higher": change, "lower": -change, "either": abs(change)}[self.worse]

    def build_evaluator(self, predictions: Predictions) -> Evaluator:
        """Return the metric as a function of the rows' weights, which take the place of their sample weights."""
        if predictions.observed_label is None or not self.needs_label:
            return self.evaluator(predictions)
        return build_pseudo_outcome_evaluator(self.evaluator(predictions.with_both_labels()), predictions.label)

    def evaluate(self, predictions: Predictions) -> tuple[float, Floats]:
        """Return the metric, and each row's influence on it, `(rows,)`."""
        (value,), (influence,) = self.build_evaluator(predictions)(predictions.normalize_weights()[None])
        return float(value), predictions.compute_mean(influence)[1]

    def build_expectation(self, predictions: Predictions) -> Callable[[Floats], tuple[float, Floats, Floats]]:
        """Return the metric as a function of event weights `(rows,)`, for binary outcomes.

        Each row counts as an event with its weight, and as a non-event with one minus that. The function returns the
        value, each row's influence on it, and its derivative by each row's event weight. Every alert counts as timely.
        """
        untimed = replace(predictions, courses=predictions.courses and replace(predictions.courses, timeliness=None))
        evaluator, shares = self.evaluator(untimed.with_both_labels()), predictions.normalize_weights()

        def evaluate(event_weights: Floats) -> tuple[float, Floats, Floats]:
            (value,), (influence,) = evaluator(np.r_[shares * event_weights, shares * (1 - event_weights)][None])
            as_event, as_non_event = np.split(influence, 2)
            row_influence = predictions.compute_mean(event_weights * as_event + (1 - event_weights) * as_non_event)[1]
            return float(value), row_influence, shares * (as_event - as_non_event)

        return evaluate

    def check_applicable(self, predictions: Predictions) -> None:
        if obstacle := self.find_obstacle(predictions):
            raise InputError(obstacle)

    def find_obstacle(self, predictions: Predictions) -> str | None:
        """Return why the metric does not apply to `predictions`, or None if it does."""
        if predictions.kind not in self.kinds:
            has = {
                "probability": "the label has two values",
                "points": "the scores are not probabilities between 0 and 1",
                "regression": "the label is not a yes/no outcome",
                "multiclass": "there is a score for each of several classes",
            }[predictions.kind]
            usable = [metric.name for metric in METRICS.values() if predictions.kind in metric.kinds]
            return f"{self.name} does not apply here, because {has}. Use one of: {', '.join(usable)}."
        if self.needs_threshold and predictions.threshold is None:
            return f"{self.name} needs `threshold`, the score at which the model raises an alert."
        if self.needs_risk and predictions.decision_risk is None:
            return f"{self.name} needs `threshold_risk`, the risk from which an alert is worth its cost."
        if self.needs_course and getattr(predictions.courses, self.needs_course, None) is None:
            onset = ", and the onset's column as `encounters.before`" * self.needs_label
            return f"{self.name} needs `encounters`, a log with several scores a stay{onset}."
        return None


def _define_alert_metric(
    name: str,
    title: str,
    parts: Callable[[Predictions], tuple[Floats, Floats]],
    tolerance: float | str,
    meaning: str = "",
    is_default: bool = False,
) -> Metric:
    """`parts` gives each row's part of the numerator and of the denominator."""
    return Metric(
        name,
        title,
        "lower",
        BINARY,
        build_ratio_evaluator(parts),
        tolerance,
        meaning,
        default_for=BINARY if is_default else (),
        is_reported=is_default,
        needs_threshold=True,
        uses_alerts=True,
        is_rate=True,
        is_proportion=True,
    )


METRICS = {
    metric.name: metric
    for metric in [
        Metric("brier", "Brier score", "higher", CALIBRATED, build_mean_evaluator(compute_squared_errors), "15%",
               "How far predicted risks are from what happened.", default_for=("probability",), is_reported=True,
               measures_calibration=True, expected_loss=lambda scores: 1 - (scores**2).sum(axis=1)),
        Metric("auroc", "AUROC", "lower", BINARY, build_rank_evaluator(compute_auroc), 0.05,
               "How well it ranks patients by risk.", default_for=BINARY, is_proportion=True),
        Metric("auprc", "AUPRC", "lower", BINARY, build_rank_evaluator(compute_average_precision), "20%",
               "How well its top scores find the outcomes.", is_reported=True, is_proportion=True),
        Metric("mae", "Mean absolute error", "higher", NUMERIC,
               build_mean_evaluator(lambda p: np.abs(p.label - p.score)), "10%",
               default_for=("regression",), measures_calibration=True),
        Metric("mse", "Mean squared error", "higher", NUMERIC,
               build_mean_evaluator(lambda p: (p.label - p.score) ** 2), "20%",
               default_for=("regression",), measures_calibration=True),
        Metric("accuracy", "Accuracy", "lower", (*BINARY, "multiclass"),
               build_mean_evaluator(flag_correct_predictions), 0.03,
               default_for=("multiclass",), uses_alerts=True, is_rate=True, is_proportion=True),
        Metric("log_loss", "Log loss", "higher", CALIBRATED, build_mean_evaluator(compute_log_losses), "15%",
               "How surprised the model is by what happened.", default_for=("multiclass",),
               measures_calibration=True, expected_loss=compute_entropy),
        Metric("observed_expected", "Observed/expected", "either", ("probability", "regression"),
               build_ratio_evaluator(lambda p: (p.label, p.score)), "20%", "Outcomes seen for each one predicted.",
               default_for=("probability",), is_reported=True, measures_calibration=True, measures_level=True,
               ideal=1.0),
        Metric("calibration_slope", "Calibration slope", "either", ("probability",), build_slope_evaluator, 0.3,
               "Below 1 the predicted risks are too extreme, and above 1 too close together.", is_reported=True,
               measures_calibration=True, ideal=1.0),
        Metric("prevalence", "Prevalence", "either", BINARY, build_mean_evaluator(lambda p: p.label), "25%",
               default_for=("points",), is_reported=True, is_rate=True, is_proportion=True, measures_calibration=True,
               measures_level=True),
        _define_alert_metric("sensitivity", "Sensitivity", lambda p: (p.caught, p.label), 0.1,
                             "The share of outcomes that had an alert.", is_default=True),
        replace(_define_alert_metric("specificity", "Specificity",
                                     lambda p: ((1 - p.label) * (1 - p.alert), 1 - p.label), 0.05,
                                     "The share of other patients left alone."), is_reported=True),
        replace(_define_alert_metric("false_positive_rate", "False positive rate",
                                     lambda p: ((1 - p.label) * p.alert, 1 - p.label), 0.05,
                                     "The share of other patients who had an alert."), worse="higher"),
        _define_alert_metric("ppv", "PPV", lambda p: (p.caught, p.alert), "20%",
                             "The share of alerts that were right.", is_default=True),
        _define_alert_metric("npv", "NPV", lambda p: ((1 - p.label) * (1 - p.alert), 1 - p.alert), 0.02,
                             "The share of non-alerts that were right."),
        _define_alert_metric("f1", "F1", lambda p: (2 * p.caught, p.label + p.alert), "15%"),
        Metric("number_needed_to_evaluate", "Patients to evaluate per catch", "higher", BINARY,
               build_ratio_evaluator(lambda p: (p.alert, p.caught)), "25%",
               "The patients with an alert for each outcome caught.", is_reported=True, needs_threshold=True,
               uses_alerts=True, is_rate=True),
        Metric("net_benefit", "Net benefit", "lower", BINARY, build_mean_evaluator(compute_net_benefits), 0.15,
               "Outcomes caught for each patient, less the cost of the other alerts.", default_for=BINARY,
               needs_threshold=True, uses_alerts=True, is_rate=True, needs_risk=True),
        Metric("lead_time", "Lead time in hours", "lower", BINARY, build_median_evaluator(get_lead_hours), "25%",
               "The median time from the first alert to the onset, among the outcomes caught.", default_for=BINARY,
               needs_threshold=True, uses_alerts=True, needs_course="lead_hours"),
        Metric("alert_burden", "Alerts per 100 patient-days", "either", NUMERIC,
               build_ratio_evaluator(get_burden_parts), "25%", "The alerts that fire, after silencing.",
               default_for=BINARY, needs_label=False, needs_threshold=True, uses_alerts=True,
               needs_course="alert_counts"),
        Metric("mean_score", "Mean score", "either", NUMERIC, build_mean_evaluator(lambda p: p.score), "25%",
               is_reported=True, needs_label=False),
        Metric("alert_rate", "Alert rate", "either", NUMERIC, build_mean_evaluator(lambda p: p.alert), "25%",
               default_for=BINARY, is_reported=True, needs_label=False, needs_threshold=True, uses_alerts=True,
               is_rate=True, is_proportion=True),
    ]
}  # fmt: skip
MISSED = Metric(
    "missed", "Outcomes missed", "higher", BINARY, build_mean_evaluator(lambda p: p.label - p.caught),
    needs_threshold=True, uses_alerts=True, is_rate=True,
)  # fmt: skip


def find_metric(metric: str | RowLoss) -> Metric:
    """Return the registry's metric of that name, or the mean of `metric(labels, scores)`, a loss for each row."""
    if callable(metric):
        return _define_loss(getattr(metric, "__name__", "loss"), lambda p: metric(p.label, p.score))
    if metric not in METRICS:
        raise InputError(f"Unknown metric {metric!r}. {suggest_name(metric, METRICS)}")
    return METRICS[metric]


def get_recorded_metric(name: str) -> Metric:
    """Return the title and direction of a metric that a record names. A name outside the registry is a user's loss."""
    return METRICS.get(name) or _define_loss(name, lambda p: np.full(len(p.label), np.nan))


def _define_loss(name: str, compute_losses: Callable[[Predictions], Floats]) -> Metric:
    return Metric(name, name, "higher", (*NUMERIC, "multiclass"), build_mean_evaluator(compute_losses))
