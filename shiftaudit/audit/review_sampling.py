"""Choosing a cohort's stays for chart review."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shiftaudit.data.evaluation_dataset import has_score
from shiftaudit.data.label_estimator import LabelEstimator
from shiftaudit.data.metric_selection import select_metrics
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.errors import InputError
from shiftaudit.incomplete_labels.review_design import compute_priorities, draw_review_sample
from shiftaudit.stats.arrays import Flags, Floats, select_optional
from shiftaudit.stats.predictions import BINARY, Predictions


@dataclass(frozen=True)
class ReviewSample:
    """For each of the target's stays. One that could not have been drawn has the probability 0."""

    is_sampled: Flags
    probabilities: Floats


def select_for_review(
    scored: ScoredCohort, budget: int, uniform_draws: Floats | None = None, is_eligible: Flags | None = None
) -> ReviewSample:
    """Draw `budget` of the target's scored stays that have no label.

    Args:
        uniform_draws: One for each stay. By default they follow from the rows' contents and the `seed`.
        is_eligible: The stays that can be drawn. By default, the mature ones.
    """
    if isinstance(budget, bool) or not isinstance(budget, int | np.integer) or budget < 1:
        raise InputError(f"budget={budget!r} is not a whole number of rows above 0.")
    settings, target, outcomes = scored.settings, scored.samples.sides[1], scored.cohort.target.outcomes
    if settings.has_follow_up:
        raise InputError("Chart review cannot be combined with `duration` or `event_time`.")
    rows = has_score(scored.scores[target]) & (outcomes.is_mature if is_eligible is None else is_eligible)
    if not rows.any():
        raise InputError("No mature row of the target has a score, so there is nothing to review.")
    estimator = LabelEstimator.from_cohort(scored.typed_cohort, scored.scores)
    priorities = np.ones(rows.sum())
    # A source that has not been reviewed yet says nothing of the risks.
    if scored.find_label_obstacle(sides=1) is None:
        labelled = scored.build_dataset(True, scored.samples.is_target == 0)
        if labelled.predictions.kind not in BINARY:
            raise InputError(
                f"Chart review needs a yes/no label, and {settings.label!r} has other values. Set `event`."
            )
        weights = select_optional(outcomes.sample_weights, rows)
        predictions = Predictions(
            np.zeros(rows.sum()), scored.scores[target][rows], labelled.predictions.kind, settings.threshold, weights
        )
        metrics = [metric for metric in select_metrics(settings, labelled) if metric.needs_label]
        priorities = compute_priorities(predictions, estimator.predict_unreviewed_risks(rows), metrics)
    if uniform_draws is None:
        uniform_draws = (estimator.inputs.assign_folds(2**32, settings.seed)[target] + 0.5) / 2**32
    is_sampled, probabilities = np.zeros(len(rows), dtype=bool), np.zeros(len(rows))
    is_sampled[rows], probabilities[rows] = draw_review_sample(
        priorities, uniform_draws[rows], outcomes.is_observed[rows], budget
    )
    return ReviewSample(is_sampled, probabilities)
