"""Whether outcomes fell most where scores are highest, as they do when a model prompts care that works."""

from __future__ import annotations

import numpy as np

from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.residuals.responses import build_responses
from shiftaudit.stats.glm import MIN_PENALTY
from shiftaudit.stats.predictions import BINARY

CLEAR = 4.0  # in deviance: two standard errors
REFUTED = 6.6  # in deviance: the 1% level, since removing alerts that save patients is the worse error


def has_alert_effect(dataset: EvaluationDataset) -> bool:
    """Whether outcomes clearly fell above the threshold or in step with the score, and held at the lowest scores.

    A clear change at low scores refutes that, and so does a change of level and slope that fits clearly better.
    """
    samples, predictions = dataset.samples, dataset.predictions
    if predictions.kind not in BINARY:
        return False
    (response,) = build_responses(predictions, samples.source_count)
    curve, penalty = response.build_spline_design()
    alerts = [predictions.alert] if predictions.has_alerts else []
    shared, penalty = np.vstack([curve, *alerts]), np.r_[penalty, np.full(len(alerts), MIN_PENALTY)]
    everyone, target = np.ones(len(samples)), samples.is_target

    def fit_changes(*changes: np.ndarray) -> tuple[float, float]:
        design = np.vstack([shared, *(change * target for change in changes)])
        fit = response.fit(design, np.r_[penalty, np.full(len(changes), MIN_PENALTY)])
        return fit.deviance * samples.inverse_design_effect, float(fit.coefficients[-1])

    unchanged, levelled = fit_changes()[0], fit_changes(everyone)[0]

    def has_fall_at(alert: np.ndarray) -> bool:
        # A discontinuity at the threshold points to the alerts, whatever else changed.
        with_jump, jump = fit_changes(everyone, curve[1], alert)
        if jump < 0 and fit_changes(everyone, curve[1])[0] - with_jump > REFUTED:
            return True
        stepped, step = fit_changes(alert)
        if step >= 0 or unchanged - stepped < CLEAR:
            return False
        with_others, step_of_others = fit_changes(alert, 1 - alert)
        if step_of_others < 0 and stepped - with_others > REFUTED:
            return False
        return fit_changes(alert, alert * curve[1])[0] - fit_changes(everyone, curve[1])[0] < REFUTED

    if any(map(has_fall_at, alerts)):
        return True
    source_scores = np.sort(predictions.score[samples.sides[0]])
    ramp = (np.searchsorted(source_scores, predictions.score) / len(source_scores)) ** 2
    ramped, fall = fit_changes(ramp)
    # With no threshold to point to, a fall for everyone is the simpler account, and has to be refuted first.
    if fall >= 0 or levelled - ramped < CLEAR:
        return False
    below_median = 1.0 * (ramp < 0.25)
    with_low_scores, rise = fit_changes(ramp, below_median)
    return rise <= 0 or ramped - with_low_scores < REFUTED
