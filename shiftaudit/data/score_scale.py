"""What a model's scores mean: probabilities, points, a stay's highest probability, or only yes and no."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shiftaudit.config.sections import Analysis
from shiftaudit.data.predictions import read_predictions
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.formula import to_probability
from shiftaudit.stats.glm import fit_glm
from shiftaudit.stats.predictions import BINARY, Predictions
from shiftaudit.stats.rounding import round_significant

YES_THRESHOLD = 0.5
MAX_THRESHOLD_RISK = 0.95  # so that a false alert's cost stays finite


@dataclass(frozen=True)
class ScoreScale:
    """A stay's maximum and a yes or no only rank patients. They count as points, unless `needs_probabilities`."""

    threshold: float | None = None
    threshold_risk: float | None = None
    points: bool = False
    is_stay_maximum: bool = False
    needs_probabilities: bool = False

    @classmethod
    def from_settings(cls, settings: Analysis, is_stay_maximum: bool) -> ScoreScale:
        points = settings.model.points
        return cls(settings.threshold, settings.threshold_risk, points, is_stay_maximum, settings.needs_probabilities)

    def read_predictions(self, labels: Floats, scores: Floats, source_count: int, label: str | None) -> Predictions:
        found = read_predictions(labels, scores, source_count, self.threshold, label, self.points)
        if found.kind not in BINARY:
            return found
        has_two_values = is_yes_no(scores)
        is_maximum = self.is_stay_maximum and found.kind == "probability" and not has_two_values
        only_ranks = (is_maximum or has_two_values) and not self.needs_probabilities
        return replace(
            found,
            kind="points" if only_ranks else found.kind,
            threshold_risk=self.threshold_risk,
            is_stay_maximum=is_maximum,
            is_yes_no=has_two_values,
        )


def is_yes_no(scores: Floats) -> bool:
    """Whether `scores` has both 0 and 1, and no other value but NaN."""
    return scores.ndim == 1 and bool(((scores == 0) | (scores == 1) | np.isnan(scores)).all() and {0, 1} <= {*scores})


def estimate_threshold_risk(source: Predictions) -> float | None:
    """Return the risk at the threshold, by a logistic regression on points. A yes or no has no such risk."""
    if source.threshold is None or source.is_yes_no or not len(source.score) or not np.ptp(source.score):
        return None
    points = source.to_linear_scale(source.score)
    centre, scale = points.mean(), points.std()
    design = np.vstack([np.ones(len(points)), (points - centre) / scale])
    fit = fit_glm(design, source.label, np.zeros(len(points)), True, row_weights=source.likelihood_weights)
    at_threshold = (source.to_linear_scale(np.array(source.threshold)) - centre) / scale
    risk = float(to_probability(fit.coefficients[0] + fit.coefficients[1] * at_threshold))
    return min(round_significant(max(risk, 1e-6), 2), MAX_THRESHOLD_RISK)
