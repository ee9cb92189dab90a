"""Nuisance models: ridge logistic regressions on the score and the inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shiftaudit.stats.arrays import Flags, Floats, build_linear_splines, select_rows, stack_features, to_float32
from shiftaudit.stats.features import KNOTS, encode_features
from shiftaudit.stats.formula import to_logit
from shiftaudit.stats.glm import Fit, fit_glm, fit_shrunk

MAX_INPUT_FEATURES = 120  # the score already sums the inputs up, so more would cost time and add little
MAX_FITTED_ROWS = 20_000
MIN_SCORE = 1e-3  # so that scores of 0 and 1 have log odds


@dataclass(frozen=True)
class Covariates:
    """What a nuisance model may depend on. Each of the first three is `(features, rows)`.

    Attributes:
        score: One feature, standardised, on the log odds scale if the scores are probabilities.
        curves: Its splines and, with a threshold, the alert.
        uniform_draws: A deterministic draw from 0 to 1 for each row, by which large tables are subsampled.
    """

    score: Floats
    curves: Floats
    inputs: Floats
    uniform_draws: Floats

    @classmethod
    def from_table(
        cls, inputs: pd.DataFrame, scores: Floats, threshold: float | None, uniform_draws: Floats
    ) -> Covariates:
        link = to_link(scores)
        score = to_float32((link - link.mean()) / (link.std() or 1))
        alerts = [] if threshold is None else [1.0 * (scores >= threshold)]
        curves = np.vstack([build_linear_splines(score, KNOTS), *alerts], dtype=np.float32)
        features = encode_features(inputs, list(inputs)).linear
        if len(features) > MAX_INPUT_FEATURES:
            features = features[np.argsort(-np.abs(features @ score), kind="stable")[:MAX_INPUT_FEATURES]]
        return cls(score[None], curves, features, uniform_draws)

    def __getitem__(self, rows: slice | np.ndarray) -> Covariates:
        return Covariates(*(select_rows(values, rows) for values in vars(self).values()))

    @property
    def intercept(self) -> Floats:
        return np.ones_like(self.score)

    @property
    def blocks(self) -> list[Floats]:
        return [self.intercept, self.score, self.curves, self.inputs]


def to_link(scores: Floats) -> Floats:
    """Return probabilities as log odds, and other scores as they are."""
    return to_logit(scores, MIN_SCORE) if ((scores >= 0) & (scores <= 1)).all() else scores


def fit_blocks(
    blocks: Sequence[Floats], outcome: Floats, offset: Floats | None = None, row_weights: Floats | None = None
) -> Fit:
    """Fit a logistic regression in which each of `blocks`, `(features, rows)`, has its own ridge penalty."""
    design = stack_features(list(blocks), len(outcome))
    offsets = np.zeros(len(outcome)) if offset is None else offset
    numbers = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
    return fit_shrunk(
        lambda penalty, start: fit_glm(design, outcome, offsets, True, penalty, start, row_weights), numbers
    )


def draw_fitted_rows(rows: Flags, uniform_draws: Floats) -> Flags:
    """Return about MAX_FITTED_ROWS of `rows`, or all of them if they are fewer."""
    return np.asarray(rows & (uniform_draws < MAX_FITTED_ROWS / max(rows.sum(), 1)))


def predict_held_out(blocks: Sequence[Floats], outcome: Floats, is_fitted: Flags) -> Floats:
    """Return each row's log odds of `outcome`, `(rows,)`, from a fit on the other rows that are `is_fitted`."""
    fit = fit_blocks([select_rows(block, is_fitted) for block in blocks], outcome[is_fitted])
    design = stack_features(list(blocks), len(outcome))
    log_odds = np.asarray(to_float32(fit.coefficients) @ design, dtype=float)
    log_odds[is_fitted] = fit.predict_left_out(select_rows(design, is_fitted))
    return log_odds


def compute_likelihood_weights(labels: Floats, scores: Floats, sample_weights: Floats) -> Floats:
    """Scale one sample's weights so that a logistic likelihood's information equals the variance of its score.

    `labels` may be pseudo-outcomes. The result sums to the number of fully labelled rows that the sample is worth.
    """
    link = to_link(scores)
    design = np.vstack([np.ones(len(link)), (link - link.mean()) / (link.std() or 1)])
    fit = fit_glm(design, labels, np.zeros(len(link)), True, row_weights=sample_weights)
    return np.asarray(sample_weights * fit.weights.sum() / max(fit.residuals @ fit.residuals, 1e-9))
