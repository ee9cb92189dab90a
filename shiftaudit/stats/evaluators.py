"""Metrics as functions of weighted rows, with each row's influence function.

Weights have shape `(coalitions, rows)`, sum to one along the rows and may be negative.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np

from shiftaudit.errors import InputError
from shiftaudit.stats.arrays import ALL_ROWS, Floats, Ints, apply_weights, invert_with_ridge, select_rows
from shiftaudit.stats.glm import MIN_PENALTY, fit_glm
from shiftaudit.stats.predictions import Predictions

EPSILON = 1e-15  # the least probability in a log loss, as in scikit-learn
MIN_DENOMINATOR = 0.1  # of the sum of the absolute weights


class Evaluator(Protocol):
    def __call__(self, weights: Floats, rows: slice | Ints = ALL_ROWS) -> tuple[Floats, Floats]:
        """The values `(coalitions,)`, and the influences of these rows."""


def build_mean_evaluator(loss: Callable[[Predictions], Floats]) -> Callable[[Predictions], Evaluator]:
    def build_evaluator(predictions: Predictions) -> Evaluator:
        losses = np.asarray(loss(predictions), dtype=float)
        if losses.shape != (len(predictions.score),) or not np.isfinite(losses).all():
            raise InputError("The metric's function must return one finite loss for each row.")

        def evaluate(weights: Floats, rows: slice | Ints = ALL_ROWS) -> tuple[Floats, Floats]:
            return weights @ losses, np.broadcast_to(own := losses[rows], (len(weights), len(own)))

        return evaluate

    return build_evaluator


def build_ratio_evaluator(parts: Callable[[Predictions], tuple[Floats, Floats]]) -> Callable[[Predictions], Evaluator]:
    def build_evaluator(predictions: Predictions) -> Evaluator:
        above, below = both = np.vstack(parts(predictions), dtype=float)

        def evaluate(weights: Floats, rows: slice | Ints = ALL_ROWS) -> tuple[Floats, Floats]:
            total = _bound_denominator(weights @ below, np.abs(weights) @ below)
            value = weights @ above / total
            slopes = np.column_stack([1 / total, -value / total]).astype(weights.dtype)
            return value, slopes @ select_rows(both, rows).astype(weights.dtype, copy=False)

        return evaluate

    return build_evaluator


def _bound_denominator(total: Floats, magnitude: Floats) -> Floats:
    """A denominator that negative weights cannot bring close to zero. It is NaN where no row counts."""
    is_safe = total / np.where(magnitude, magnitude, 1) > MIN_DENOMINATOR
    return np.select([magnitude == 0, is_safe], [np.nan, total], MIN_DENOMINATOR * magnitude)


def build_rank_evaluator(
    formula: Callable[[Floats, Floats], tuple[Floats, Floats, Floats]],
) -> Callable[[Predictions], Evaluator]:
    """A metric of the weights of events and non-events at each rank of the score, in rising order."""

    def build_evaluator(predictions: Predictions) -> Evaluator:
        order = np.argsort(predictions.score)
        scores, is_event = predictions.score[order], predictions.label[order] == 1
        # Non-events between the same two events' scores are all alike to the metric, and so share a rank.
        is_first = np.r_[True, scores[1:] != scores[:-1]][: len(scores)]
        tie = np.cumsum(is_first) - 1
        has_event = np.bincount(tie, is_event) > 0
        rank = (2 * np.cumsum(has_event) - has_event)[tie]
        ranks = 2 * int(has_event.sum()) + 1
        cell = np.empty(len(order), dtype=np.int64)
        cell[order] = rank + ranks * is_event

        def evaluate(weights: Floats, rows: slice | Ints = ALL_ROWS) -> tuple[Floats, Floats]:
            totals = np.array([np.bincount(cell, row, 2 * ranks) for row in weights], dtype=float)
            value, of_others, of_events = formula(totals[:, :ranks], totals[:, ranks:])
            return value, np.hstack([of_others, of_events], dtype=weights.dtype).take(cell[rows], axis=1)

        return evaluate

    return build_evaluator


def build_median_evaluator(get_values: Callable[[Predictions], Floats]) -> Callable[[Predictions], Evaluator]:
    """The median of the values that are not NaN. Its density comes from two nearby quantiles (Siddiqui 1960)."""

    def build_evaluator(predictions: Predictions) -> Evaluator:
        values = get_values(predictions)
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        ordered, bandwidth = values[order], min(max(len(order), 1) ** (-1 / 3), 0.45)
        levels = 0.5 + np.array([-bandwidth, -1e-6, 1e-6, bandwidth])

        def evaluate(weights: Floats, rows: slice | Ints = ALL_ROWS) -> tuple[Floats, Floats]:
            if not len(order):
                return np.full(len(weights), np.nan), np.zeros((len(weights), len(values[rows])))
            totals = _sum_weights(weights[:, order].astype(float))
            shares = np.maximum.accumulate(weights[:, order].cumsum(axis=1, dtype=float) / totals, axis=1)
            positions = np.array([np.searchsorted(own, levels) for own in shares]).clip(max=len(order) - 1)
            low, below, above, high = ordered[positions].T
            median, sparsity = (below + above) / 2, (high - low) / (2 * bandwidth)
            sides = np.nan_to_num(np.sign(values[rows] - median[:, None])) / 2
            return median, sides * sparsity[:, None] / totals

        return evaluate

    return build_evaluator


def build_slope_evaluator(predictions: Predictions) -> Evaluator:
    """The slope of a logistic regression of the labels on the scores' log odds (Cox 1958)."""
    log_odds = predictions.to_linear_scale(predictions.score)
    design = np.vstack([np.ones(len(log_odds)), log_odds - log_odds.mean()])

    def evaluate(weights: Floats, rows: slice | Ints = ALL_ROWS) -> tuple[Floats, Floats]:
        slopes, influences = [], []
        for own in weights.astype(float) * len(log_odds):
            fit = fit_glm(design, predictions.label, log_odds, True, row_weights=own)
            slopes.append(1 + fit.coefficients[1] if np.ptp(log_odds) else np.nan)
            residuals = len(log_odds) * (predictions.label - fit.means)[rows]
            inverse = invert_with_ridge(design * fit.weights @ design.T, MIN_PENALTY)
            influences.append(inverse[1] @ select_rows(design, rows) * residuals)
        return np.array(slopes), np.array(influences)

    return evaluate


def build_pseudo_outcome_evaluator(of_both_labels: Evaluator, event_weights: Floats) -> Evaluator:
    """Count each row as an event with its weight in `event_weights`, and as a non-event with one minus that."""

    def evaluate(weights: Floats, rows: slice | Ints = ALL_ROWS) -> tuple[Floats, Floats]:
        as_event = apply_weights(weights, event_weights)
        value, influence = of_both_labels(np.hstack([as_event, weights - as_event]))
        of_event, of_non_event = (select_rows(part, rows) for part in np.split(influence, 2, axis=1))
        return value, of_non_event + apply_weights(of_event - of_non_event, event_weights[rows])

    return evaluate


def _sum_weights(weights: Floats) -> Floats:
    return _bound_denominator(weights.sum(axis=1, keepdims=True), np.abs(weights).sum(axis=1, keepdims=True))


def compute_auroc(others: Floats, events: Floats) -> tuple[Floats, Floats, Floats]:
    all_others, all_events = _sum_weights(others), _sum_weights(events)
    others_below = (others.cumsum(axis=1) - others / 2) / all_others
    events_above = 1 - (events.cumsum(axis=1) - events / 2) / all_events
    value = (events * others_below).sum(axis=1, keepdims=True) / all_events
    return value[:, 0], (events_above - value) / all_others, (others_below - value) / all_events


def compute_average_precision(others: Floats, events: Floats) -> tuple[Floats, Floats, Floats]:
    def sum_from_top(weights: Floats) -> Floats:
        return weights[:, ::-1].cumsum(axis=1)[:, ::-1]

    all_events = _sum_weights(events)
    alerts = np.nan_to_num(
        _bound_denominator(sum_from_top(others + events), sum_from_top(np.abs(others) + np.abs(events))), nan=1
    )
    precision = np.clip(sum_from_top(events) / alerts, 0, 1)
    value = (events * precision).sum(axis=1, keepdims=True) / all_events
    dilution = (events * precision / alerts).cumsum(axis=1)
    of_events = precision - value + (events / alerts).cumsum(axis=1) - dilution
    return value[:, 0], -dilution / all_events, of_events / all_events


def compute_squared_errors(p: Predictions) -> Floats:
    """Squared errors, summed over the classes if there are several."""
    if p.kind == "multiclass":
        return (p.score**2).sum(axis=1) - 2 * p.label_probability + 1
    return (p.label - p.score) ** 2


def compute_net_benefits(p: Predictions) -> Floats:
    """Each row's catch, less its other alerts at the odds of `decision_risk` (Vickers and Elkin 2006)."""
    risk = p.decision_risk
    assert risk is not None
    return p.caught - (p.alert - p.caught) * risk / (1 - risk)


def get_lead_hours(p: Predictions) -> Floats:
    assert p.courses is not None
    assert p.courses.lead_hours is not None
    return np.where(p.label == 1, p.courses.lead_hours, np.nan)


def get_burden_parts(p: Predictions) -> tuple[Floats, Floats]:
    """Each stay's alerts, and its hundreds of patient-days."""
    assert p.courses is not None
    assert p.courses.alert_counts is not None
    return p.courses.alert_counts, p.courses.hours / 2400


def compute_entropy(probabilities: Floats) -> Floats:
    """Return the entropy in nats of each row of `probabilities`, `(rows, classes)`."""
    return np.asarray(-(probabilities * np.log(np.where(probabilities > 0, probabilities, 1))).sum(axis=1))


def compute_log_losses(p: Predictions) -> Floats:
    return -np.log(np.maximum(p.label_probability, EPSILON))


def flag_correct_predictions(p: Predictions) -> Floats:
    return (p.label == (p.score.argmax(axis=1) if p.kind == "multiclass" else p.alert)).astype(float)
