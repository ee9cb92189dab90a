"""Change-point estimation: the day on which something began or ended, with a 95% interval."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date

import numpy as np

from shiftaudit.monitoring.likelihood_ratios import SIZES, TO_POLYNOMIAL, build_size_powers
from shiftaudit.stats.arrays import Floats

HELD = 0.95  # of the posterior
RAMPS = {1: 0.91, 28: 0.03, 84: 0.03, 168: 0.03}  # the days that a change takes to grow, and their prior
TRIED_SIZES = np.geomspace(SIZES[0] / 2, SIZES[-1], 16)


@dataclass(frozen=True)
class ChangePoint:
    """`is_open` says that the interval reaches the first day with rows, so it may have been earlier still."""

    day: date
    low: date
    high: date
    is_open: bool = False

    @classmethod
    def from_likelihoods(cls, days: np.ndarray, log_likelihoods: Floats, first: int = 0) -> ChangePoint:
        """The likelihoods are of the days from the `first` on. Days without rows before one are as likely as it."""
        posterior = np.exp(log_likelihoods - log_likelihoods.max())
        ranked = np.argsort(-posterior, kind="stable")
        cumulative = posterior[ranked].cumsum()
        held = first + ranked[: np.searchsorted(cumulative, HELD * cumulative[-1]) + 1]
        earliest = held.min()
        low = days[earliest - 1] + 1 if earliest else days[0]
        return cls(days[held[0]].item(), low.item(), days[held.max()].item(), not earliest)


def compute_onset_likelihoods(evidence: Floats, starts: int) -> Floats:
    """The log likelihood that a change began on each of the first `starts` days. `evidence` is `(sizes, days)`."""
    days, found = evidence.shape[1], []
    for length, prior in RAMPS.items():
        grown = build_size_powers(np.minimum(np.arange(1, days + 1) / length, 1)).T
        terms = zip(TO_POLYNOMIAL @ evidence, grown, strict=True)
        sums = np.array([np.correlate(daily, part, "full")[days - 1 : days - 1 + starts] for daily, part in terms])
        found.append(build_size_powers(TRIED_SIZES) @ sums + np.log(prior))
    return np.asarray(np.logaddexp.reduce(np.vstack(found)))
