"""Each patient's follow-up to the horizon, and how it ended."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from shiftaudit.stats.arrays import Floats, Ints
from shiftaudit.stats.patient_counts import SMALL_CELL

MIN_UNCENSORED_SHARE = 0.05  # below which a patient who is followed to the horizon would stand for over 20


class Status(IntEnum):
    CENSORED = 0
    EVENT = 1
    COMPETING_EVENT = 2
    REACHED_HORIZON = 3


@dataclass(frozen=True)
class FollowUp:
    """`days` run from the score to the end of follow-up, at most `horizon_days`, and are NaN where it is unknown.

    `status` holds `Status` values.
    """

    days: Floats
    status: Ints
    horizon_days: float

    def __getitem__(self, rows: slice | np.ndarray) -> FollowUp:
        return FollowUp(self.days[rows], self.status[rows], self.horizon_days)

    @property
    def labels(self) -> Floats:
        """Whether the event came by the horizon, or NaN where follow-up was censored."""
        return np.where(self.status == Status.CENSORED, np.nan, self.status == Status.EVENT)

    def find_supported_days(self) -> float:
        """Return the longest horizon, up to `horizon_days`, at which enough patients are still followed."""
        order, uncensored_shares = self._estimate_uncensored_shares()
        at_risk, is_censored = np.arange(len(order), 0, -1), self.status[order] == Status.CENSORED
        is_too_few = is_censored & ((uncensored_shares < MIN_UNCENSORED_SHARE) | (at_risk <= SMALL_CELL))
        return float(self.days[order][is_too_few.argmax()]) if is_too_few.any() else self.horizon_days

    def compute_kaplan_meier_weights(self) -> Floats:
        """Return each row's inverse probability of being uncensored, if censoring is independent of all else."""
        order, uncensored_shares = self._estimate_uncensored_shares()
        weights = np.ones(len(self.days))
        weights[order] = 1 / np.maximum(uncensored_shares, MIN_UNCENSORED_SHARE)
        return weights

    def _estimate_uncensored_shares(self) -> tuple[Ints, Floats]:
        """Return the rows in the order of their days, and the Kaplan-Meier estimate of not being censored by each."""
        order = np.lexsort((self.status == Status.CENSORED, self.days))[: np.count_nonzero(~np.isnan(self.days))]
        return order, np.cumprod(1 - (self.status[order] == Status.CENSORED) / np.arange(len(order), 0, -1))
