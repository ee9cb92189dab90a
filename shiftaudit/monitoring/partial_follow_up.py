"""The evidence of patients whose follow-up is not complete, as it was known on any past day (Gomon et al. 2022).

A patient with risk p who has been followed for t days has an updated risk q(t): 1 after the event, 0 after a competing
event, and otherwise below p. The log likelihood ratio of a shift δ in the log odds is δ (q(t) − p), plus its expected
value under complete follow-up times the share of the information that t days give. That is exact at the horizon, and
for a rare event at any time.

The timing of events may depend on an input, which would look like a change along it among the newest patients. So each
direction's residuals are corrected by the source's own timing along it, and that estimate's error adds to the
variance.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import xlogy

from shiftaudit.incomplete_labels.event_timing import EventTiming
from shiftaudit.incomplete_labels.follow_up import FollowUp, Status
from shiftaudit.monitoring.likelihood_ratios import DailyLogLikelihoodRatios, ResidualTerms
from shiftaudit.stats.arrays import Flags, Floats, Ints, apply_weights, select_optional, to_float32

CLEAR_SQUARED_SCORE = 2.0  # from which an input's own sign of another timing counts, whatever the others show
MIN_VARIANCE_SHARE = 0.25  # of an estimate's variance, for an input with no such sign


@dataclass(frozen=True)
class FollowedRows:
    """A log's rows, in the order of their times. `starts` are in days from the midnight that begins its first day."""

    starts: Floats
    follow_up: FollowUp
    timing: EventTiming

    @property
    def day_count(self) -> int:
        """The calendar days from the first score to the end of all follow-up."""
        return int(max(np.floor(self.starts.max()) + 1, np.ceil((self.starts + self.follow_up.days).max() - 1e-6)))

    def compute_followed_days(self, rows: slice, day: int) -> tuple[Floats, Ints]:
        """Return how long `rows` could have been followed by the end of `day`, and their status at that time."""
        own = self.follow_up[rows]
        ages = np.minimum(day + 1 - self.starts[rows], own.horizon_days)
        status = np.where(own.days <= ages + 1e-6, own.status, Status.CENSORED)
        return np.where(own.status == Status.CENSORED, np.minimum(ages, own.days), ages), status


@dataclass(frozen=True)
class TimingOffsets:
    """How much earlier the source's events come along each vector than their scores say, with its variance."""

    values: Floats
    variances: Floats

    @classmethod
    def fit(cls, vectors: Floats, earliness: Floats, is_of_scores: Flags) -> TimingOffsets:
        """Shrink each estimate by empirical Bayes. `earliness` is `EventTiming.score_event_times` of the source.

        The vectors that are `is_of_scores` were fitted by the timing itself, so their error counts in full.
        """
        of_events = vectors[:, ~np.isnan(earliness)]
        information = np.square(of_events).sum(axis=1) + 1
        estimates = of_events @ earliness[~np.isnan(earliness)] / information
        squared_scores = estimates**2 * information
        shared = 1 - 1 / max(float(squared_scores.mean()), 1) if len(vectors) else 0
        kept_shares = np.maximum(shared, 1 - CLEAR_SQUARED_SCORE / np.maximum(squared_scores, 1e-9))
        variance_shares = np.where(is_of_scores, 1, np.maximum(kept_shares, MIN_VARIANCE_SHARE))
        return cls(to_float32(kept_shares * estimates), to_float32(variance_shares / information))


@dataclass(frozen=True)
class EvidenceHistory:
    """`expected` is each day's evidence if every label equalled its risk in `risks`, and `terms` add the residuals.

    With `waits_for_horizon`, a row counts only once its horizon has passed.
    """

    expected: DailyLogLikelihoodRatios
    terms: ResidualTerms
    rows: FollowedRows
    risks: Floats
    weights: Floats | None
    timing_offsets: TimingOffsets
    waits_for_horizon: bool = False

    def compute_latest(self) -> DailyLogLikelihoodRatios:
        """Return each day's evidence with all the follow-up that the log has."""
        return self._compute_days(0, len(self.expected.days) - 1)

    def compute_as_known(self, latest: DailyLogLikelihoodRatios, day: int) -> DailyLogLikelihoodRatios:
        """Return the evidence of the days up to `day`, with the follow-up to its end. Mature days are `latest`'s."""
        first = max(day - int(np.ceil(self.rows.follow_up.horizon_days)), 0)
        mature, recent = latest.select_days(slice(first)), self._compute_days(first, day)
        return DailyLogLikelihoodRatios.concatenate_spans([mature, recent])

    def count_events(self) -> tuple[Floats, Floats]:
        """Return each row's events so far, and how many were expected in its follow-up so far."""
        followed_days, status = self.rows.compute_followed_days(slice(None), len(self.expected.days) - 1)
        expected = self.risks * self.rows.timing.interpolate_shares(slice(None), followed_days)[0]
        return apply_weights(1.0 * (status == Status.EVENT), self.weights), apply_weights(expected, self.weights)

    def flag_mature_days(self) -> Flags:
        days = np.arange(len(self.expected.days))
        return np.asarray(days + self.rows.follow_up.horizon_days <= days[-1])

    def _compute_days(self, first: int, day: int) -> DailyLogLikelihoodRatios:
        bounds = np.searchsorted(self.rows.starts, np.arange(first, day + 2))
        rows, expected = slice(bounds[0], bounds[-1]), self.expected.select_days(slice(first, day + 1))
        residuals, variances, sensitivities = self._compute_residuals(rows, day)
        has_rows, vectors, indices = np.diff(bounds) > 0, self.terms.vectors[:, rows], self.terms.vector_indices
        squares, sums = np.square(vectors), np.zeros((3, len(vectors), len(has_rows)), np.float32)
        if has_rows.any():
            for of_days, of_rows in zip(
                sums, (vectors * residuals, squares * variances, squares * sensitivities), strict=True
            ):
                of_days[:, has_rows] = np.add.reduceat(of_rows, (bounds[:-1] - bounds[0])[has_rows], axis=1)
        residual_sums, information, sensitivity = sums
        residual_sums -= self.timing_offsets.values[:, None] * sensitivity
        # Every span ends on `day`, so each day can hold what it adds to the square of the sum from there on.
        squared_sums = np.square(sensitivity[:, ::-1].cumsum(axis=1)[:, ::-1])
        timing_variance = -np.diff(squared_sums, axis=1, append=0) * self.timing_offsets.variances[:, None]
        shares, timing_shares = (
            (one / np.maximum(self.terms.information[:, first : day + 1], 1e-12))[indices]
            for one in (information, timing_variance)
        )
        return replace(
            expected,
            evidence=expected.evidence * shares[:, None] + self.terms.gains[..., None] * residual_sums[indices, None],
            information=expected.information * shares,
            repeats=expected.repeats * shares + expected.information * timing_shares,
        )

    def _compute_residuals(self, rows: slice, day: int) -> list[Floats]:
        """Return each row's q(t) − p at the end of `day`, its variance, and its mean's derivative in the timing."""
        risks, (followed_days, status) = self.risks[rows], self.rows.compute_followed_days(rows, day)
        event_shares, competing_shares = self.rows.timing.interpolate_shares(rows, followed_days)
        later_risks = risks * (1 - event_shares)
        if_event_free = later_risks / np.maximum(later_risks + (1 - risks) * (1 - competing_shares), 1e-12)
        updated = np.where(status == Status.CENSORED, if_event_free, status == Status.EVENT)
        variances = risks * event_shares + later_risks * if_event_free - risks**2
        sensitivities = -risks * xlogy(event_shares, event_shares) * (1 - if_event_free)
        weights = select_optional(self.weights, rows)
        if self.waits_for_horizon:
            is_mature = day + 1 - self.rows.starts[rows] >= self.rows.follow_up.horizon_days
            weights = apply_weights(1.0 * is_mature, weights)
        return [to_float32(apply_weights(one, weights)) for one in (updated - risks, variances, sensitivities)]
