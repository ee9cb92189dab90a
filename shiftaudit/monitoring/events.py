"""Any kind of model as yes/no events, each with the probability that its score had in the source."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from shiftaudit.calibration.curve import CalibrationCurve
from shiftaudit.calibration.model_validity_checks import has_calibrated_slope
from shiftaudit.calibration.outcome_model import OutcomeModel, fit_outcome_model
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.residuals.responses import Response, build_responses
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.formula import to_probability
from shiftaudit.stats.predictions import Predictions

LARGE_ERRORS = 0.8  # the quantile of the source's errors from which one is large

EventKind = Literal["outcomes", "high values", "large errors"]


@dataclass(frozen=True)
class Events:
    """One kind of event, for the rows of both samples. `column` is the index of its class.

    Attributes:
        linear_predictor: The log odds by the baseline outcome `model`.
        curve_log_odds: By the source's calibration curve alone.
        score_log_odds: By the scores themselves, if they are probabilities.
        calibrated: What the source's rows would have shown if the model were calibrated.
        weights: The rows' likelihood weights. With them, `happened` may be a pseudo-outcome.
    """

    kind: EventKind
    column: int | None
    happened: Floats
    model: OutcomeModel
    linear_predictor: Floats
    curve_log_odds: Floats
    score_log_odds: Floats | None
    calibrated: Floats
    has_calibrated_slope: bool
    weights: Floats | None


def build_event_kinds(samples: PooledSamples, predictions: Predictions) -> list[Events]:
    """`samples` holds inputs only. The models are fitted on its source."""
    responses, sources = build_responses(predictions, samples.source_count), samples.source_count
    if predictions.kind == "regression":
        return _dichotomize_errors(responses[0], samples)
    found = []
    for response in responses:
        column = response.column if predictions.kind == "multiclass" else None
        events = _build_events("outcomes", response, samples, to_probability(response.offset[:sources]))
        is_slope_right = has_calibrated_slope(response[:sources])
        found.append(
            replace(events, column=column, score_log_odds=response.offset, has_calibrated_slope=is_slope_right)
        )
    return found


def _build_events(kind: EventKind, response: Response, samples: PooledSamples, calibrated: Floats) -> Events:
    curve = CalibrationCurve.fit(response, samples.source_count)
    model = fit_outcome_model(samples, curve)
    return Events(
        kind,
        None,
        response.outcome,
        model,
        model.predict(curve, samples.table),
        curve.linear_predictor,
        None,
        calibrated,
        True,
        response.weights,
    )


def _dichotomize_errors(response: Response, samples: PooledSamples) -> list[Events]:
    """Only which side of a bound an error lies on counts, so that no extreme value can raise an alarm."""
    source_count = samples.source_count
    errors = response.outcome - response.offset
    residuals = response.outcome - CalibrationCurve.fit(response, source_count).linear_predictor
    score = (response.offset - response.offset[:source_count].mean()) / (response.offset[:source_count].std() or 1)

    def build_events(kind: EventKind, values: Floats, unbiased: Floats, quantile: float) -> Events:
        bound = np.quantile(values[:source_count], quantile)
        happened = Response(1.0 * (values > bound), score, True, weights=response.weights)
        return _build_events(kind, happened, samples, 1.0 * (unbiased[:source_count] > bound))

    return [
        build_events("high values", errors, residuals, 0.5),
        build_events("large errors", np.abs(errors), np.abs(residuals), LARGE_ERRORS),
    ]
