"""Discrete-time hazard models, by pooled logistic regression on the periods in which each patient is at risk."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shiftaudit.incomplete_labels.follow_up import FollowUp, Status
from shiftaudit.incomplete_labels.nuisance import fit_blocks
from shiftaudit.stats.arrays import Floats, Ints, select_rows, sum_by_code, to_float32
from shiftaudit.stats.formula import to_logit, to_probability

MAX_PERIODS = 12
ENDINGS_A_PERIOD = 30  # at least, on average
MAX_FITTED_ENDINGS = 5_000
CONTROLS_AN_ENDING = 8  # periods without an ending that are fitted, which keeps nine tenths of the information


@dataclass(frozen=True)
class Periods:
    """Follow-up in periods. `index` is the one in which each row's ended, and `fraction` how much of it had passed."""

    edges: Floats
    index: Ints
    fraction: Floats
    status: Ints

    @classmethod
    def from_follow_up(cls, follow_up: FollowUp) -> Periods:
        """About as many rows end in each period."""
        endings = follow_up.days[follow_up.status != Status.REACHED_HORIZON]
        count = int(np.clip(len(endings) // ENDINGS_A_PERIOD, 1, MAX_PERIODS))
        inner = np.quantile(endings, np.arange(1, count) / count) if len(endings) else []
        edges = np.unique(np.r_[0, inner, follow_up.horizon_days])
        index = np.maximum(np.searchsorted(edges, follow_up.days) - 1, 0)
        return cls(edges, index, (follow_up.days - edges[index]) / np.diff(edges)[index], follow_up.status)

    def __len__(self) -> int:
        return len(self.edges) - 1


@dataclass(frozen=True)
class HazardModel:
    """The log odds of one kind of ending in a period are `baselines + slopes × score + coefficients · features`."""

    baselines: Floats
    slopes: Floats
    coefficients: Floats

    def predict(self, blocks: list[Floats]) -> Floats:
        """Return the hazards, `(periods, rows)`. The first of `blocks` is the score."""
        of_rows = to_float32(self.coefficients) @ np.vstack(blocks)
        return to_probability(
            to_float32(self.baselines)[:, None] + to_float32(self.slopes)[:, None] * blocks[0] + of_rows
        )


def fit_hazard_model(periods: Periods, status: Status, blocks: list[Floats], uniform_draws: Floats) -> HazardModel:
    """Fit the hazard of `status`. The effect of the score, the first of `blocks`, may change over time.

    A period counts in part for a row that was censored in it or, for the hazard of censoring, had an event in it.
    """
    has_status, period_numbers = periods.status == status, np.arange(len(periods))
    if not has_status.any():
        return HazardModel(np.full(len(periods), -np.inf), np.zeros(len(periods)), np.zeros(sum(map(len, blocks))))
    period, row = np.nonzero(period_numbers[:, None] <= periods.index)
    is_last = period == periods.index[row]
    is_interrupted = is_last & ((periods.status[row] == Status.CENSORED) != (status == Status.CENSORED))
    outcome, exposure = is_last & has_status[row], np.where(is_interrupted, periods.fraction[row], 1)
    crude = to_logit((sum_by_code(period, outcome) + 0.01) / (sum_by_code(period, exposure) + 0.02))
    ending_share = min(MAX_FITTED_ENDINGS / has_status.sum(), 1)
    control_share = min(CONTROLS_AN_ENDING * ending_share * has_status.sum() / len(row), 1)
    # An irrational step spreads one row's periods evenly over the unit interval.
    is_fitted = (uniform_draws[row] + period * np.sqrt(2)) % 1 < np.where(outcome, ending_share, control_share)
    period, row = period[is_fitted], row[is_fitted]
    times = np.linspace(-1, 1, len(periods))
    own = [select_rows(block, row) for block in blocks]
    design = [
        np.ones_like(own[0]),
        to_float32(np.eye(len(periods)))[:, period],
        own[0] * to_float32(times)[period],
        *own,
    ]
    offset = crude[period] + np.log(ending_share / control_share)
    coefficients = fit_blocks(design, 1.0 * outcome[is_fitted], offset, exposure[is_fitted]).coefficients
    intercept, of_periods, of_time, of_blocks = np.split(coefficients, np.cumsum([1, len(periods), 1]))
    return HazardModel(crude + intercept + of_periods, of_time * times, of_blocks)
