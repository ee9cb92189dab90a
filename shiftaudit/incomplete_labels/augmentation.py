"""Augmented inverse probability weighting (Robins, Rotnitzky and Zhao 1994), for chart review and for treatment."""

from __future__ import annotations

import numpy as np

from shiftaudit.incomplete_labels.nuisance import Covariates, draw_fitted_rows, predict_held_out
from shiftaudit.stats.arrays import Flags, Floats, to_float32
from shiftaudit.stats.formula import to_probability
from shiftaudit.stats.patient_counts import SMALL_CELL
from shiftaudit.stats.rounding import round_significant, round_step

MIN_UNTREATED_PROBABILITY = 0.02  # below which hardly any untreated patients stand for the treated ones
MIN_UNSUPPORTED_ROWS = 60  # treated in a row, which a holdout of a tenth gives in under 1% of tables


def augment_labels(labels: Floats, probabilities: Floats, risks: Floats) -> Floats:
    """Return q + R (y − q) / π, for the `labels` y (NaN where R is 0), their `probabilities` π and the `risks` q."""
    return np.where(np.isnan(labels), risks, risks + (labels - risks) / probabilities)


def compute_variance_gaps(labels: Floats, probabilities: Floats, risks: Floats) -> Floats:
    """Return each pseudo-outcome's expected squared residual less its observed one, for `augment_labels`' arguments.

    A sample that happens to miss the rare, heavily weighted events understates its own variance by the sum of these.
    """
    return np.where(np.isin(labels, (0, 1)), (risks * (1 - risks) - (labels - risks) ** 2) / probabilities**2, 0)


def predict_risks(labels: Floats, covariates: Covariates, other_blocks: list[Floats], is_own: Flags) -> Floats:
    """Return the held-out risk of the rows `is_own`, from the `labels` that are not NaN.

    The other rows are the source's. They lend their coefficients, as far as this sample's own labels agree.
    """
    blocks = [*covariates.blocks, *other_blocks]
    if not is_own.all():
        own = [covariates.intercept, covariates.score, covariates.inputs, *other_blocks]
        blocks += [block * to_float32(1.0 * is_own) for block in own]
    is_fitted = np.zeros(len(labels), dtype=bool)
    for rows in (is_own, ~is_own):
        is_fitted |= draw_fitted_rows(rows & ~np.isnan(labels), covariates.uniform_draws)
    return to_probability(predict_held_out(blocks, labels, is_fitted)[is_own])


def predict_untreated_probabilities(is_treated: Flags, covariates: Covariates) -> Floats:
    """Return one minus each row's held-out propensity score, bounded so that no few rows carry the estimate."""
    is_fitted = draw_fitted_rows(np.ones(len(is_treated), dtype=bool), covariates.uniform_draws)
    log_odds = predict_held_out(covariates.blocks, 1.0 * ~is_treated, is_fitted)
    return np.maximum(to_probability(log_odds), MIN_UNTREATED_PROBABILITY)


def find_positivity_limit(scores: Floats, is_treated: Flags, threshold: float | None) -> float | None:
    """Return the score from which hardly anybody is untreated, if there is one."""
    is_alert = scores >= (np.inf if threshold is None else threshold)
    if is_alert.sum() > SMALL_CELL and np.mean(~is_treated[is_alert]) < MIN_UNTREATED_PROBABILITY:
        return find_positivity_limit(scores[~is_alert], is_treated[~is_alert], None) or threshold
    values, codes = np.unique(scores, return_inverse=True)
    # It rises down the scores for as long as the untreated are rarer than MIN_UNTREATED_PROBABILITY.
    excess = np.bincount(codes, 1 - ~is_treated / MIN_UNTREATED_PROBABILITY)[::-1].cumsum()[::-1]
    if excess.max(initial=0) < MIN_UNSUPPORTED_ROWS:
        return None
    lowest = float(values[excess.argmax()])
    step = round_step(abs(lowest) / 30) or 1  # It is published, so it is no patient's own score.
    return round_significant(step * np.floor(lowest / step + 1e-9), 6)
