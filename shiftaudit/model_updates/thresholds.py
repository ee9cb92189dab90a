"""The threshold at which another model would be used, and the risk that the deployed threshold stands for."""

from __future__ import annotations

from math import log

import numpy as np

from shiftaudit.calibration.curve import CalibrationCurve
from shiftaudit.residuals.responses import build_responses
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.formula import to_logit, to_probability
from shiftaudit.stats.predictions import Predictions
from shiftaudit.stats.rounding import round_significant

MISCALIBRATED_OFFSET = log(1.5)  # from which a threshold cannot have been chosen as the risk that it reads as
MAX_DIGITS = 6


def compute_threshold_risk(predictions: Predictions, source_count: int) -> float:
    """Return the risk of a source patient whose score is at the threshold. Net benefit weighs false alerts by it.

    For a class-weighted model, a threshold of 0.5 may stand for a risk of 0.14.
    """
    threshold = predictions.threshold
    assert threshold is not None
    if (declared := predictions.threshold_risk) is not None:
        return declared
    if predictions.is_yes_no:
        # With no score to say how the threshold was chosen, alerts are worth having if they beat the average risk.
        return round_significant(predictions[:source_count].compute_mean(predictions.label[:source_count])[0], 2)
    (response,) = build_responses(predictions[:source_count], source_count)
    order, link = np.argsort(response.offset), to_logit(np.array(threshold))
    margin = np.interp(
        link, response.offset[order], CalibrationCurve.fit(response, source_count).linear_predictor[order]
    )
    return (
        threshold if abs(margin - link) < MISCALIBRATED_OFFSET else round_significant(float(to_probability(margin)), 2)
    )


def match_alert_rate(scores: Floats, alert_rate: float) -> float:
    """Return a round threshold at which `scores` alert about that often."""
    ordered = np.sort(scores)
    candidates = np.unique(ordered)
    rates = 1 - np.searchsorted(ordered, candidates) / len(ordered)
    lowest_alert = float(candidates[np.abs(rates - alert_rate).argmin()])
    tolerance = np.abs(rates - alert_rate).min() + alert_rate / 200
    for digits in range(2, MAX_DIGITS):
        threshold = round_significant(lowest_alert, digits)
        if abs(np.mean(scores >= threshold) - alert_rate) <= tolerance:
            return threshold
    return round_significant(lowest_alert, MAX_DIGITS)
