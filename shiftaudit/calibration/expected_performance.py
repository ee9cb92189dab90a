"""Case-mix adjusted performance, as in CBPE: the part of a metric's change that the scores predict, and the rest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shiftaudit.attribution.shares import estimate_change
from shiftaudit.calibration.curve import CalibrationCurve
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.residuals.responses import Response, build_responses
from shiftaudit.stats.estimates import Estimate
from shiftaudit.stats.formula import to_probability
from shiftaudit.stats.metrics import METRICS, Metric
from shiftaudit.stats.predictions import BINARY

REFUTATION_LEVEL = 0.001


@dataclass(frozen=True)
class Split:
    """`foreseen` and `rest` add up to the change.

    `past_calibration` is the target's value less what it would be if the model were calibrated, where that is known.
    """

    foreseen: Estimate
    rest: Estimate
    past_calibration: Estimate | None = None


@dataclass(frozen=True)
class ExpectedChange:
    """`calibrated` is the target's value if every score were the true chance.

    For a metric of ranks or alerts, `gain_of_levelling` takes its place: what the foreseen value would gain if the
    source's overall level were right. Its slope stays, since ranking is real.
    """

    change: Estimate
    calibrated: Estimate | None = None
    gain_of_levelling: float | None = None


def split_changes(dataset: EvaluationDataset, metrics: Sequence[Metric]) -> dict[str, Split]:
    """Foresee each metric from the target's scores, and from how outcomes followed the scores in the source."""
    curve = None
    if dataset.label and dataset.predictions.kind in BINARY:
        curve = CalibrationCurve.fit(
            build_responses(dataset.predictions, dataset.samples.source_count)[0], dataset.samples.source_count
        )
    found, credibility = {}, _measure_credibility(dataset, curve) if curve else 1.0
    for metric in metrics:
        observed = estimate_change(dataset, metric)
        if not metric.needs_label:
            known = ExpectedChange(observed.change)
        elif metric.needs_course or (dataset.predictions.is_stay_ranking and metric.name == "sensitivity"):
            # A stay's one score says nothing of when its alerts come, and its highest falls when a warning is lost.
            known = ExpectedChange(dataset.samples.build_estimate(0, np.zeros(len(dataset.samples))))
        else:
            known = (
                _predict_binary_change(dataset, metric, curve)
                if curve
                else ExpectedChange(*_predict_loss_change(dataset, metric))
            )
        foreseen = known.change.scale_by(credibility if metric.needs_label and not metric.measures_level else 1)
        rest = observed.change - foreseen
        past = known.calibrated and observed.target - known.calibrated
        if known.gain_of_levelling is not None:
            past = rest.shift_by(-known.gain_of_levelling)
        found[metric.name] = Split(
            foreseen.without_influences(), rest.without_influences(), past and past.without_influences()
        )
    return found


def _measure_credibility(dataset: EvaluationDataset, curve: CalibrationCurve) -> float:
    """Return the share of the change in prevalence that points foresee which came about, or 1 unless clearly less.

    Points that moved while the outcomes did not are no sign of other patients. Probabilities have observed/expected
    to show that.
    """
    if dataset.predictions.kind != "points":
        return 1.0
    metric = METRICS["prevalence"]
    observed, foreseen = estimate_change(dataset, metric).change, _predict_binary_change(dataset, metric, curve).change
    if not (foreseen.is_significant(REFUTATION_LEVEL) and (observed - foreseen).is_significant(REFUTATION_LEVEL)):
        return 1.0
    return float(np.clip(observed.value / foreseen.value, 0, 1))


def _predict_binary_change(dataset: EvaluationDataset, metric: Metric, curve: CalibrationCurve) -> ExpectedChange:
    samples, probabilities, (source, target) = dataset.samples, curve.means, dataset.samples.sides
    evaluate_source, evaluate_target = (metric.build_expectation(dataset.predictions[side]) for side in samples.sides)
    before, after = evaluate_source(probabilities[source]), evaluate_target(probabilities[target])
    slopes = np.r_[-before[2], after[2]] * probabilities * (1 - probabilities)
    foreseen = samples.build_estimate(
        after[0] - before[0], np.r_[-before[1], after[1]] + curve.compute_influences(slopes)
    )
    if dataset.predictions.kind != "probability":
        return ExpectedChange(foreseen)
    if not metric.measures_calibration:
        levelled = to_probability(curve.linear_predictor[target] - curve.level)
        return ExpectedChange(foreseen, gain_of_levelling=evaluate_target(levelled)[0] - after[0])
    value, influence, _ = evaluate_target(dataset.predictions.score[target])
    return ExpectedChange(foreseen, samples.build_estimate(value, np.r_[np.zeros(samples.source_count), influence]))


def _predict_loss_change(dataset: EvaluationDataset, metric: Metric) -> tuple[Estimate, Estimate | None]:
    """For a number or several classes: each row's loss is foreseen from its score, as it was in the source."""
    samples, predictions = dataset.samples, dataset.predictions
    nothing = np.zeros(len(samples))
    if metric.ideal is not None:
        return samples.build_estimate(0, nothing), samples.build_estimate(metric.ideal, nothing)
    losses = metric.evaluator(predictions)(np.ones((1, len(samples))))[1][0]
    is_number = predictions.kind == "regression"
    own = predictions.score if is_number else metric.expected_loss(predictions.score)
    spread = float(losses.std()) or 1
    response = Response(losses / spread, own / (own.std() or 1), False, weights=predictions.likelihood_weights)
    curve, (source, target) = CalibrationCurve.fit(response, samples.source_count), samples.sides
    before, after = (predictions[side].compute_mean(spread * curve.means[side]) for side in samples.sides)
    slopes = spread * np.r_[-predictions[source].normalize_weights(), predictions[target].normalize_weights()]
    influence = np.r_[-before[1], after[1]] + curve.compute_influences(slopes)
    foreseen = samples.build_estimate(after[0] - before[0], influence)
    if is_number or not metric.measures_calibration:
        return foreseen, None
    value, influence = predictions[target].compute_mean(own[target])
    return foreseen, samples.build_estimate(value, np.r_[nothing[source], influence])
