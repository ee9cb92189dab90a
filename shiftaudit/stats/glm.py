"""The solver of logistic regression and linear regression, with a ridge penalty and an offset."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shiftaudit.stats.arrays import Floats, Ints, apply_weights, compute_inner_products, sum_softplus, to_float32
from shiftaudit.stats.formula import to_probability

MIN_PENALTY = 0.05  # the penalty on a coefficient that is not to be shrunk; it only keeps the fit finite
MAX_STEPS = 40
CONVERGED_DEVIANCE = 0.3  # the fall in deviance that a further step promises, under which it is the last
FIRST_PENALTY = 10.0  # before the rows have said how large each block of coefficients is
MIN_BLOCK_PENALTY, MAX_BLOCK_PENALTY = 0.5, 1e6
SHRINKING_ROUNDS = 15
MIN_LEFT_OUT_SHARE = 0.05  # of a row's information; a row that alone sets a coefficient would move without bound


@dataclass(frozen=True)
class Fit:
    """`weights` are the outcomes' variances and `residuals` their errors, both times the rows' own weights.

    `information` includes the penalty.
    """

    coefficients: Floats
    linear_predictor: Floats
    means: Floats
    weights: Floats
    residuals: Floats
    information: Floats
    deviance: float

    @property
    def errors(self) -> Floats:
        return np.sqrt(np.linalg.inv(self.information).diagonal())

    def predict_left_out(self, design: Floats, inverse_design_effect: float = 1.0) -> Floats:
        """Return each row's linear predictor without that row, by one Newton step (Rad and Maleki 2020)."""
        covariance = to_float32(np.linalg.inv(self.information) / inverse_design_effect)
        variances = np.einsum("fr,fr->r", covariance @ design, design)
        shifts = variances * self.residuals / np.maximum(1 - self.weights * variances, MIN_LEFT_OUT_SHARE)
        return np.asarray(self.linear_predictor - shifts)


def fit_glm(
    design: Floats,
    outcome: Floats,
    offset: Floats,
    is_binary: bool,
    penalty: Floats | float = MIN_PENALTY,
    start: Floats | None = None,
    row_weights: Floats | None = None,
) -> Fit:
    """Fit a ridge-penalised logistic or linear regression by Newton's method, halving a step that overshoots.

    `design` is `(features, rows)`, and `outcome` and `offset` are `(rows,)`. `penalty` multiplies each squared
    coefficient in the deviance, and `start` are the first coefficients. `row_weights` multiply the rows' deviances.
    A binary `outcome` may be any unbiased estimate of the label, which makes this a quasi-likelihood fit.
    """
    design, penalties = to_float32(design), np.broadcast_to(penalty, len(design))

    def evaluate_objective(coefficients: Floats) -> tuple[Floats, float]:
        linear_predictor = offset + to_float32(coefficients) @ design
        deviance = compute_deviance(outcome, linear_predictor, is_binary, row_weights)
        return linear_predictor, deviance + float(penalties @ coefficients**2)

    def compute_derivatives(linear_predictor: Floats) -> tuple[Floats, Floats, Floats]:
        means, variances = compute_moments(linear_predictor, is_binary)
        return means, apply_weights(variances, row_weights), apply_weights(outcome - means, row_weights)

    coefficients = np.zeros(len(design)) if start is None else start
    linear_predictor, loss = evaluate_objective(coefficients)
    for _ in range(MAX_STEPS):
        _, weights, residuals = compute_derivatives(linear_predictor)
        rooted = design * to_float32(np.sqrt(np.abs(weights)))
        signed = rooted * to_float32(np.sign(weights)) if weights.min(initial=0) < 0 else rooted
        information = compute_inner_products(signed, rooted) + np.diag(penalties)
        gradient = compute_inner_products(design, to_float32(residuals)[None])[:, 0] - penalties * coefficients
        step = np.linalg.solve(information, gradient)
        linear_predictor, new_loss = evaluate_objective(coefficients + step)
        while new_loss > loss and gradient @ step > CONVERGED_DEVIANCE:
            step = step / 2
            linear_predictor, new_loss = evaluate_objective(coefficients + step)
        coefficients, loss = coefficients + step, new_loss
        if gradient @ step <= CONVERGED_DEVIANCE or not is_binary:
            break
    return Fit(coefficients, linear_predictor, *compute_derivatives(linear_predictor), information, loss)


def fit_shrunk(fit: Callable[[Floats | float, Floats | None], Fit], blocks: Ints, row_weight: float = 1.0) -> Fit:
    """Ridge regression with a penalty for each block of features, set by MacKay's evidence rule.

    Args:
        fit: The regression, as a function of the penalties and the first coefficients.
        blocks: The number of each feature's block, `(features,)`.
        row_weight: The inverse design effect, where rows are not independent.
    """
    first = fit(FIRST_PENALTY, None)
    information = (first.information - FIRST_PENALTY * np.eye(len(blocks))) * row_weight
    pull = first.information @ first.coefficients * row_weight
    penalty = np.full(len(blocks), FIRST_PENALTY)
    for _ in range(SHRINKING_ROUNDS):
        covariance = np.linalg.inv(information + np.diag(penalty))
        determined = np.bincount(blocks, 1 - penalty * covariance.diagonal())
        size = np.bincount(blocks, (covariance @ pull) ** 2)
        penalty = np.clip(determined / np.maximum(size, 1e-12), MIN_BLOCK_PENALTY, MAX_BLOCK_PENALTY)[blocks]
    return fit(penalty / row_weight, np.linalg.solve(information + np.diag(penalty), pull))


def compute_moments(linear_predictor: Floats, is_binary: bool) -> tuple[Floats, Floats]:
    """Each outcome's mean and variance."""
    if not is_binary:
        return linear_predictor, np.ones(len(linear_predictor))
    means = to_probability(linear_predictor)
    return means, means * (1 - means)


def compute_deviance(
    outcome: Floats, linear_predictor: Floats, is_binary: bool, row_weights: Floats | None = None
) -> float:
    if not is_binary:
        return float(np.sum(apply_weights((outcome - linear_predictor) ** 2, row_weights)))
    if row_weights is None:
        return 2 * (sum_softplus(linear_predictor) - float(outcome @ linear_predictor))
    return 2 * float(row_weights @ (np.logaddexp(0, linear_predictor) - outcome * linear_predictor))
