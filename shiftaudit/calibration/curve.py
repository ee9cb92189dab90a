"""The calibration curve of the source: P(outcome given score), as a penalised linear spline on the link scale."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shiftaudit.residuals.responses import Response, build_responses
from shiftaudit.stats.arrays import Floats, apply_weights
from shiftaudit.stats.formula import to_logit, to_probability
from shiftaudit.stats.predictions import Predictions


@dataclass(frozen=True)
class CalibrationCurve:
    """The curve of the first `source_count` rows of `response`, evaluated on all of its rows.

    `design` holds the spline's features, `(features, rows)`, and `covariance` is that of their coefficients.
    `linear_predictor` is each row's expected outcome on the link scale.
    """

    response: Response
    source_count: int
    design: Floats
    linear_predictor: Floats
    covariance: Floats

    @classmethod
    def fit(cls, response: Response, source_count: int) -> CalibrationCurve:
        design, penalty = response.build_spline_design(slice(source_count))
        fit = response[:source_count].fit(design[:, :source_count], penalty)
        linear_predictor = response.offset + fit.coefficients @ design
        return cls(response, source_count, design, linear_predictor, np.linalg.inv(fit.information))

    @cached_property
    def level(self) -> float:
        """Calibration-in-the-large: how far the source's outcomes lie above its scores, on the link scale."""
        return self.response[: self.source_count].estimate_intercept()

    @cached_property
    def means(self) -> Floats:
        return to_probability(self.linear_predictor) if self.response.is_binary else self.linear_predictor

    def compute_influences(self, slopes: Floats) -> Floats:
        """Return how each source outcome moves a statistic through the fit. `slopes` are its derivatives
        by each row's linear predictor.
        """
        residuals = apply_weights(self.response.outcome - self.means, self.response.weights)
        moved = (self.covariance @ (self.design @ slopes)) @ self.design * residuals
        return np.where(np.arange(len(moved)) < self.source_count, moved, 0)


def predict_risks(source: Predictions, scores: Floats) -> Floats:
    """Return the risk that each of `scores` stands for, by the calibration curve of the binary `source`."""
    (response,) = build_responses(source, len(source.score))
    order, curve = np.argsort(response.offset), CalibrationCurve.fit(response, len(source.score))
    offsets = response.offset[order]
    # Beyond the source's scores, the departure from them stays as it is at the end.
    links = to_logit(scores)
    return to_probability(links + np.interp(links, offsets, curve.linear_predictor[order] - offsets))
