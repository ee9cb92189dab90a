"""Whether the model is any good on one sample, whatever the other shows."""

from __future__ import annotations

from dataclasses import dataclass
from math import log
from typing import Literal

import numpy as np

from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.residuals.responses import Response, build_responses
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.estimates import Estimate
from shiftaudit.stats.metrics import METRICS
from shiftaudit.stats.predictions import BINARY, Predictions

Flaw = Literal["backwards", "chance", "too low", "too high", "too extreme", "too timid"]

BACKWARDS_LEVEL = 1e-5  # so that it takes next to nothing of the false alarms
BACKWARDS, CHANCE, NOT_USEFUL = 0.45, 0.55, 0.65  # in AUROC
# A flaw is bad if it is past the first of a pair, and its interval is past the second.
LEVEL = log(1.5), log(1.2)  # in log odds, or standard deviations of the error
LOW_SLOPE, HIGH_SLOPE = (0.5, 0.7), (2.0, 1.4)


@dataclass(frozen=True)
class ModelValidity:
    """Each sample's gravest flaw, if it is clear and bad, and whether each is calibrated within tolerance."""

    source: Flaw | None
    target: Flaw | None
    is_source_calibrated: bool = True
    is_target_calibrated: bool = True


def check_validity(dataset: EvaluationDataset, level_tolerance: float) -> ModelValidity:
    """Check each sample for a model that is badly miscalibrated, or no better than chance.

    `level_tolerance` is the material offset of the outcomes from the scores, on the link scale.
    """
    responses = build_responses(dataset.predictions, dataset.samples.source_count)
    source, target = (find_flaw(dataset, responses, index) for index in (0, 1))
    is_calibrated = (
        all(_is_calibrated(dataset.samples, response[side], side, level_tolerance) for response in responses)
        for side in dataset.samples.sides
    )
    return ModelValidity(source, target, *is_calibrated)


def _is_calibrated(samples: PooledSamples, response: Response, side: slice, level_tolerance: float) -> bool:
    """A sample is calibrated unless its level or its slope is clearly outside the tolerance."""
    level = estimate_level(samples, response, side)
    return abs(level.value) <= level_tolerance + level.error and has_calibrated_slope(
        response, samples.inverse_design_effect
    )


def estimate_level(samples: PooledSamples, response: Response, side: slice) -> Estimate:
    """Return calibration-in-the-large on the link scale. `response` holds the rows `side` of `samples`."""
    return _estimate_last_coefficient(samples, response, np.ones((1, len(response.offset))), side)


def has_calibrated_slope(response: Response, row_weight: float = 1.0) -> bool:
    """Whether the calibration slope is within a standard error of the range from 0.7 to 1.4."""
    fit = response.fit(np.vstack([np.ones(len(response.offset)), response.offset - response.offset.mean()]))
    slope, error = 1 + fit.coefficients[1], fit.errors[1] / np.sqrt(row_weight)
    return bool(LOW_SLOPE[1] - error <= slope <= HIGH_SLOPE[1] + error)


def find_flaw(dataset: EvaluationDataset, responses: list[Response], index: int) -> Flaw | None:
    samples, predictions, side = dataset.samples, dataset.predictions, dataset.samples.sides[index]
    if predictions.kind in BINARY and np.ptp(predictions.label[side]):
        rankings = [dataset.estimate_sample(METRICS["auroc"], index)]
    else:
        rankings = [_estimate_discrimination(samples, response, predictions, side) for response in responses]
    best = max(rankings, key=lambda ranking: ranking.value, default=Estimate(1, 1, 1))
    if any(one.value < BACKWARDS and one.shift_by(-0.5).is_significant(BACKWARDS_LEVEL) for one in rankings):
        return "backwards"
    if best.value < CHANCE and best.high < NOT_USEFUL:
        return "chance"
    if predictions.kind == "points":
        return None
    return next(filter(None, (_find_miscalibration(samples, response[side], side) for response in responses)), None)


def _estimate_discrimination(
    samples: PooledSamples, response: Response, predictions: Predictions, side: slice
) -> Estimate:
    """The AUROC for the outcome or, for a number, for its being above the median."""
    scores = predictions.score[side] if predictions.score.ndim == 1 else predictions.score[side, response.column]
    outcome = response.outcome[side]
    if not response.is_binary:
        median = np.median(outcome)
        outcome = 1.0 * (outcome > median if outcome.max() > median else outcome == median)
    if not np.ptp(outcome):
        return Estimate(0.5, 0, 1)
    ranked = Predictions(outcome, scores, "points", sample_weights=predictions[side].sample_weights)
    return _build_estimate(samples, side, *METRICS["auroc"].evaluate(ranked))


def _find_miscalibration(samples: PooledSamples, response: Response, side: slice) -> Flaw | None:
    design = response.build_spline_design()[0][:2]
    level, slope = (
        _estimate_last_coefficient(samples, response, design[:1], side),
        _estimate_last_coefficient(samples, response, design, side).shift_by(1),
    )
    flaws: dict[Flaw, bool] = {
        "too extreme": slope.value < LOW_SLOPE[0] and slope.high < LOW_SLOPE[1],
        "too timid": slope.value > HIGH_SLOPE[0] and slope.low > HIGH_SLOPE[1],
        "too low": level.value > LEVEL[0] and level.low > LEVEL[1],
        "too high": level.value < -LEVEL[0] and level.high < -LEVEL[1],
    }
    return next((flaw for flaw, is_shown in flaws.items() if is_shown), None)


def _estimate_last_coefficient(samples: PooledSamples, response: Response, design: Floats, side: slice) -> Estimate:
    fit = response.fit(design)
    influence = np.linalg.inv(fit.information)[-1] @ design * fit.residuals
    return _build_estimate(samples, side, float(fit.coefficients[-1]), influence)


def _build_estimate(samples: PooledSamples, side: slice, value: float, influence: Floats) -> Estimate:
    of_every_row = np.zeros(len(samples))
    of_every_row[side] = influence
    return samples.build_estimate(value, of_every_row)
