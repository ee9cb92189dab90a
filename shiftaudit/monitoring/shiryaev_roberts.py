"""The Shiryaev-Roberts statistic: a change's likelihood ratio, summed over hypotheses, sizes and onset days."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shiftaudit.monitoring.likelihood_ratios import SIZES, DailyLogLikelihoodRatios
from shiftaudit.stats.arrays import Floats, split_into_chunks

TOLERATED_OFFSET = 0.2  # units, by which a hospital's odds may stand off the source's without its being a change
# First days are taken in runs, each a sixth longer than the last, up to four years back.
RUN_EDGES = np.unique(np.r_[0, np.geomspace(1, 1460, 48).round()]).astype(int)
OVERSHOOT = 0.583  # Siegmund's: a sum that moves in steps passes a limit by this many of their standard deviations
LONGEST_STEP = 3.0  # standard deviations, past which his correction is too large
LONGEST_GAP = 31  # days without rows that count as time at risk
# Of the limit that theory gives, which counts every alarm of one chance run. Set by benchmarks/real_models.py.
LIMIT_FACTOR = 0.47
MAX_EVIDENCE = 600.0  # safe to exponentiate; hypotheses that both reach it cannot be told apart


@dataclass(frozen=True)
class CumulativeSums:
    """Daily values summed from the first day, with a zero in front, so that any span's sum is one difference."""

    evidence: Floats
    information: Floats
    variance: Floats
    baseline_variance: Floats
    prior: Floats

    @classmethod
    def from_daily(cls, likelihood_ratios: DailyLogLikelihoodRatios) -> CumulativeSums:
        evidence, information, repeats = map(
            compute_cumulative_sum,
            (likelihood_ratios.evidence, likelihood_ratios.information, likelihood_ratios.repeats),
        )
        return cls(
            evidence,
            information,
            information + repeats,
            likelihood_ratios.baseline_variance + TOLERATED_OFFSET**2,
            likelihood_ratios.prior,
        )

    def compute_log_bayes_factors(self, firsts: np.ndarray, ends: np.ndarray) -> Floats:
        """`(hypotheses, sizes, spans)` of log Bayes factors for a change from each first day to before each end.

        The source's error is the same on every day, so it takes a growing part of a longer span's evidence.
        """
        information = self.information[:, ends] - self.information[:, firsts]
        inflation = (self.variance[:, ends] - self.variance[:, firsts]) / np.maximum(information, 1e-9)
        discount = np.maximum(inflation, 1) + self.baseline_variance[:, None] * information
        return (self.evidence[..., ends] - self.evidence[..., firsts]) / discount[:, None]

    def compute_log_posteriors(self, firsts: np.ndarray | int, ends: np.ndarray | int) -> Floats:
        """The same with each hypothesis's and size's log prior, for one first day or one end."""
        return (
            self.compute_log_bayes_factors(*np.broadcast_arrays(np.atleast_1d(firsts), ends))
            + np.log(self.prior)[..., None]
        )


def compute_cumulative_sum(daily: Floats) -> Floats:
    return np.concatenate([np.zeros((*daily.shape[:-1], 1)), daily.cumsum(axis=-1, dtype=float)], axis=-1)


def list_onset_blocks(origin: int, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each run of first days from `origin` on: its middle day before each end, and how many days it stands for.

    Both are `(runs, ends)`.
    """
    run_count = np.searchsorted(RUN_EDGES[:-1], ends.max(initial=origin) - origin)
    shorter, longer = RUN_EDGES[:run_count, None], RUN_EDGES[1 : run_count + 1, None]
    held = np.clip(ends - origin, shorter, longer) - shorter
    return np.maximum(ends - shorter - (held + 1) // 2, 0), held


def compute_statistic(sums: CumulativeSums, origin: int, days: np.ndarray) -> Floats:
    """`(hypotheses, sizes, days)`: each one's part of the statistic on these days, for changes from day `origin` on."""
    total = np.zeros((*sums.prior.shape, len(days)))
    firsts, held = list_onset_blocks(origin, days + 1)
    for blocks in split_into_chunks(len(firsts), total.size):
        factors = sums.compute_log_bayes_factors(firsts[blocks].ravel(), np.tile(days + 1, len(firsts[blocks])))
        weighted = held[blocks].ravel() * np.exp(np.minimum(factors, MAX_EVIDENCE))
        total += weighted.reshape(*sums.prior.shape, -1, len(days)).sum(axis=2)
    return total * sums.prior[..., None]


def compute_control_limits(
    likelihood_ratios: DailyLogLikelihoodRatios, sums: CumulativeSums, alarms_a_year: float, days: np.ndarray
) -> Floats:
    """For each of `days`, from the volume and case mix so far. With no change, the statistic grows by about 1 a day."""
    counted = days + 1
    elapsed = np.r_[1, np.minimum(np.diff(likelihood_ratios.days).astype(int), LONGEST_GAP)].cumsum()[days]
    daily = sums.information[:, counted] / counted
    deviations = SIZES[:, None] * np.sqrt(daily / (1 + sums.baseline_variance[:, None] * daily))[:, None]
    prior = sums.prior * np.array([hypothesis.role == "harm" for hypothesis in likelihood_ratios.hypotheses])[:, None]
    passed = np.einsum("ws,wsd->d", prior, np.exp(-OVERSHOOT * np.minimum(deviations, LONGEST_STEP)))
    return np.asarray(LIMIT_FACTOR * passed * 365 / alarms_a_year * counted / elapsed)
