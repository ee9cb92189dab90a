"""How far a direction's departure changed from the source to the target, and how surely."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logit, ndtr, xlogy

from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.parallel import unlocked_cached_property
from shiftaudit.residuals.responses import Response
from shiftaudit.stats.arrays import Floats, Ints, compress_outliers, to_float32
from shiftaudit.stats.glm import Fit

OLD_FLAW_PRIOR = 2.0  # information that the source is taken to have anyway: an old flaw is seldom over 1.4 in log odds
ROUGH_PRIOR = 0.1  # the same for a model with gross flaws
MAX_PRIOR_INFORMATION = 100.0  # even a sound model is off by about 0.1 in a group
FLAWLESS, FLAWED = 1.5, 3.0  # z scores of a group in the source
NEW_GROUP = 0.03  # of its share of the target, under which a group is as good as absent from the source
CERTAIN = 1e7  # information
OUTLYING_ERROR = 3.0  # standard deviations, past which a number's error is compressed
SIGNS = np.array([-1, 1, 1, -1])[:, None]  # of the source's group and rest, then of the target's
HALVINGS = 40


@dataclass(frozen=True)
class Residuals:
    """What a fit leaves of each outcome, with its variance and third cumulant."""

    samples: PooledSamples
    values: Floats
    weights: Floats
    skews: Floats
    is_binary: bool
    is_rough: bool = False
    is_weighted: bool = False

    @classmethod
    def from_fit(cls, samples: PooledSamples, response: Response, fit: Fit) -> Residuals:
        is_weighted = response.weights is not None
        if response.is_binary:
            return cls(samples, fit.residuals, fit.weights, fit.weights * (1 - 2 * fit.means), True, False, is_weighted)
        values, weights = response.outcome - fit.means, np.empty(len(samples))
        for side in (side for side, size in zip(samples.sides, samples.sizes, strict=True) if size):
            spread = values[side].std() or 1
            tamed = compress_outliers(values[side] / spread, OUTLYING_ERROR)
            weights[side] = 1 / (spread * (tamed.std() or 1)) ** 2
            values[side] = spread * (tamed - np.average(tamed, weights=fit.weights[side])) * weights[side]
        return cls(samples, values * fit.weights, weights * fit.weights, np.zeros(len(samples)), False)

    @unlocked_cached_property
    def paired(self) -> np.ndarray:
        """The values and the weights as complex numbers, which one pass adds up together."""
        return self.values + 1j * self.weights

    def sum_along(self, directions: Floats) -> Floats:
        """Of the values, weights and skews along `(directions, rows)`, as `(sides, 3, directions)`."""
        parts = to_float32(np.vstack([self.values, self.weights, self.skews]))
        return np.array([parts[:, side] @ directions[:, side].T for side in self.samples.sides], dtype=float)

    @property
    def are_plain(self) -> bool:
        """Whether the model's own variances can be trusted."""
        return self._has_row_variances and self.samples.patients is None

    @property
    def _has_row_variances(self) -> bool:
        return self.is_binary and not (self.is_rough or self.is_weighted)

    def compute_inflation(self, directions: Floats) -> Floats:
        """How much the variance along each exceeds the model's, since patients return or a number's errors vary."""
        if self.are_plain:
            return np.ones(len(directions))
        seen, expected = np.zeros((2, len(directions)))
        for side, prior in zip(self.samples.sides, (OLD_FLAW_PRIOR, 1e-6), strict=True):
            own, values = directions[:, side], to_float32(self.values[side])
            information, by_row = to_float32(np.array([self.weights[side], values**2])) @ (own**2).T
            seen += (by_row + _compute_within_patient_covariance(own, values, self.samples.get_patients(side))) / (
                information + prior
            ) ** 2
            expected += (by_row if self._has_row_variances else information) / (information + prior) ** 2
        return np.maximum(seen / np.maximum(expected, 1e-12), 1)


def _compute_within_patient_covariance(directions: Floats, values: Floats, patients: Ints | None) -> Floats | float:
    """What a patient's rows add to the variance along each direction by going together."""
    if patients is None or not (again := pd.Series(patients).duplicated(keep=False).to_numpy()).any():
        return 0.0
    codes, parts = pd.factorize(patients[again])[0], directions.T[again] * values[again, None]
    totals = sparse.csr_array((np.ones(len(codes), np.float32), (codes, np.arange(len(codes))))) @ parts
    return np.asarray(np.einsum("ij,ij->j", totals, totals) - np.einsum("ij,ij->j", parts, parts))


@dataclass(frozen=True)
class Contrasts:
    """For each direction, the change in its departure on the link's scale, and that change's z score."""

    effects: Floats
    errors: Floats
    scores: Floats

    @property
    def p_values(self) -> Floats:
        return np.maximum(2 * ndtr(-np.abs(self.scores)), 1e-300)

    def inflate_errors(self, inflation: Floats) -> Contrasts:
        return Contrasts(self.effects, self.errors * np.sqrt(inflation), self.scores / np.sqrt(inflation))

    def compute_log_bayes_factors(self, usual_effect: float) -> Floats:
        """Against no change, where an effect is normal with this standard deviation."""
        ratio = (usual_effect / self.errors) ** 2
        return (self.scores**2 * ratio / (1 + ratio) - np.log1p(ratio)) / 2


def compute_flawless_precision(residual_sums: Floats | float, information: Floats | float) -> Floats:
    """Return the precision of the prior that the source has no flaw in a direction. A sign of one takes it to 0."""
    trust = np.clip((FLAWED - np.abs(residual_sums) / np.sqrt(information + 1e-6)) / (FLAWED - FLAWLESS), 0, 1)
    return np.asarray(trust * np.minimum(information, MAX_PRIOR_INFORMATION))


def compute_prior_information(
    values: Floats, source: Floats, target: Floats, totals: tuple[float, float], is_rough: bool
) -> Floats:
    """The information added to the source's on each group, from the prior that it had no flaw there.

    Where the source's `values` show no sign of one, that can double what it has. What departs in a group that the
    source lacks is new.
    """
    prior = ROUGH_PRIOR if is_rough else OLD_FLAW_PRIOR + compute_flawless_precision(values, source)
    is_new = (source * totals[1] <= NEW_GROUP * target * totals[0]) | (totals[0] == 0)
    return np.where(is_new, CERTAIN, prior)


def contrast_groups(residuals: Residuals, inside: Floats, outside: Floats | None = None) -> Contrasts:
    """Each group against the rows `outside` it, by default all the others. Both are `(groups, rows)`."""
    everyone = residuals.sum_along(np.ones((1, inside.shape[1]), np.float32))
    own = residuals.sum_along(inside)
    others = everyone - own if outside is None else residuals.sum_along(outside)
    cells = np.array([own[0], others[0], own[1], others[1]])
    values, weights, skews = cells.transpose(1, 0, 2)
    weights = np.maximum(weights, 1e-3)
    means = np.clip((1 - skews / weights) / 2, 1e-6, 1 - 1e-6)
    weights[:2] += compute_prior_information(
        values[:2], weights[:2], weights[2:], (everyone[0, 1, 0], everyone[1, 1, 0]), residuals.is_rough
    )
    if residuals.is_binary:
        found = _contrast_counts(values, weights, means)
    else:
        effects, errors = (SIGNS * values / weights).sum(axis=0), np.sqrt((1 / weights).sum(axis=0))
        found = Contrasts(effects, errors, effects / errors)
    if residuals.are_plain:
        return found
    share = to_float32(weights[2] / (weights[2] + weights[3]))[:, None]
    return found.inflate_errors(
        residuals.compute_inflation(inside - share * (1 if outside is None else inside + outside))
    )


def _contrast_counts(values: Floats, weights: Floats, means: Floats) -> Contrasts:
    """Bartlett's likelihood ratio test of four cells, each taken as the binomial with its variance and skew.

    With few outcomes it stays near its nominal level far into the tails, where the score test does not.
    """
    trials = weights / (means * (1 - means))
    events = np.clip(trials * means + values, 1e-6 * trials, (1 - 1e-6) * trials)

    def compute_contrast(counts: Floats) -> Floats:
        return np.asarray((SIGNS * (logit(counts / trials) - logit(means))).sum(axis=0))

    low = np.where(SIGNS > 0, events - trials, -events).max(axis=0)
    high = np.where(SIGNS > 0, events, trials - events).min(axis=0)
    for _ in range(HALVINGS):
        moved = (low + high) / 2
        is_short = compute_contrast(events - SIGNS * moved) > 0
        low, high = np.where(is_short, moved, low), np.where(is_short, high, moved)
    fitted = events - SIGNS * moved
    ratio = 2 * (xlogy(events, events / fitted) + xlogy(trials - events, (trials - events) / (trials - fitted)))
    scores = np.sign(moved) * np.sqrt(np.maximum(ratio.sum(axis=0), 0))
    midway = (events + fitted) / 2
    errors = np.sqrt((1 / midway + 1 / (trials - midway)).sum(axis=0))
    return Contrasts(scores * errors, errors, scores)


def contrast_trends(residuals: Residuals, directions: Floats) -> Contrasts:
    """The change in the slope along each of `(directions, rows)`."""
    centred = to_float32(directions).copy()
    for side in residuals.samples.sides:
        weights = residuals.weights[side]
        centred[:, side] -= to_float32(centred[:, side] @ weights / (weights.sum() or 1))[:, None]
    values = residuals.sum_along(centred)[:, 0]
    information = residuals.sum_along(centred**2)[:, 1] + 1e-3
    information[0] += OLD_FLAW_PRIOR if residuals.samples.source_count else CERTAIN
    effects = values[1] / information[1] - values[0] / information[0]
    errors = np.sqrt((1 / information).sum(axis=0))
    return Contrasts(effects, errors, effects / errors).inflate_errors(residuals.compute_inflation(centred))
