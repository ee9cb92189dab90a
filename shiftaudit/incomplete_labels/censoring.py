"""Doubly robust pseudo-outcomes for censored follow-up (Rubin and van der Laan 2007), in discrete time.

With Q_k the risk by the horizon of a patient who is event-free when period k starts, and G_k the probability of being
uncensored in it, the pseudo-outcome is Q_0 + Σ_k (what period k changed that risk by) / G_k. Its mean is the risk if
either the event models or the censoring model is right.
"""

from __future__ import annotations

import numpy as np

from shiftaudit.incomplete_labels.follow_up import FollowUp, Status
from shiftaudit.incomplete_labels.hazards import Periods, fit_hazard_model
from shiftaudit.incomplete_labels.nuisance import Covariates
from shiftaudit.stats.arrays import Floats, sum_by_code

MIN_UNCENSORED_PROBABILITY = 0.02  # which bounds a row's weight; the event models stand in for the rest


def adjust_for_censoring(follow_up: FollowUp, covariates: Covariates, other_blocks: list[Floats]) -> Floats:
    """Return the pseudo-outcomes of one sample, `(rows,)`. Censoring may depend on `covariates` and `other_blocks`."""
    is_censored = follow_up.status == Status.CENSORED
    if not is_censored.any():
        return follow_up.labels
    periods, blocks = Periods.from_follow_up(follow_up), [*covariates.blocks[1:], *other_blocks]
    of_censoring, of_event, of_competing = (
        fit_hazard_model(periods, status, blocks, covariates.uniform_draws).predict(blocks)
        for status in (Status.CENSORED, Status.EVENT, Status.COMPETING_EVENT)
    )
    risks = np.zeros((len(periods) + 1, len(is_censored)))
    for period in reversed(range(len(periods))):
        risks[period] = (
            of_event[period] + np.maximum(1 - of_event[period] - of_competing[period], 0) * risks[period + 1]
        )
    # How much of its period a censored row loses, on average.
    lost_shares = sum_by_code(periods.index, is_censored * (1 - periods.fraction), len(periods))
    lost_shares /= np.maximum(sum_by_code(periods.index, is_censored, len(periods)), 1)
    pseudo_outcomes, uncensored, labels = risks[0].copy(), np.ones(len(is_censored)), follow_up.labels
    for period in range(len(periods)):
        drift = risks[period + 1] - risks[period]
        last_change = np.where(is_censored, periods.fraction * drift, labels - risks[period])
        change = np.select([periods.index > period, periods.index == period], [drift, last_change])
        probability = uncensored * (1 - of_censoring[period] * lost_shares[period])
        pseudo_outcomes += change / np.maximum(probability, MIN_UNCENSORED_PROBABILITY)
        uncensored *= 1 - of_censoring[period]
    return pseudo_outcomes
