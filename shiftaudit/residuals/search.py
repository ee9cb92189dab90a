"""Stepwise search for the subgroups and trends whose calibration residuals changed most since the source."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.residuals import contrasts, scan
from shiftaudit.residuals.candidate_features import BinnedFeature, StandardizedTerms, bin_columns
from shiftaudit.residuals.contrasts import Contrasts
from shiftaudit.residuals.null_model import NullModel
from shiftaudit.residuals.responses import Response
from shiftaudit.stats.arrays import Flags, Floats, to_float32
from shiftaudit.stats.estimates import Estimate, get_critical_value
from shiftaudit.stats.formula import ClippedLinearTerm, Rule, Term
from shiftaudit.stats.patient_counts import count_patients

SEARCHED_ROWS = 20_000  # of each class on each sample
MAX_COLUMNS = 30  # in pairs; of more, those whose own conditions depart the most
MAX_ROUNDS = 4
MIN_PATIENTS = 30  # of the target, in a group and outside it
TRENDS, SLOPE = 0.15, 0.3  # the prior of trends, and of a change in the scores' slope for everyone
USUAL_EFFECT, USUAL_TREND = 1.0, 0.35  # in log odds, for a group and for a standard deviation of a trend
OTHERS_UNCHANGED, USUAL_LEVEL = 0.7, 0.5  # the probability that the rest kept their level, and its usual change if not
SLOPE_DOUBT = 0.5  # the posterior from which a change of slope is allowed for first
CONTENDERS = 120  # rules, which hold nearly all of the posterior
OPTIMISM = 1.3  # of the harmonic mean p-value near 5%, on simulated wards with no change
MIN_DRIFT = 0.05  # in log odds; no hospital's level stays exactly the same
MAX_Z_SCORE = 8.0  # standard errors
LESS_CLEAR = 1.2  # standard errors, by which the rule that is named may trail the clearest
SIMPLER_BY = 0.05  # of the expected overlap, which a second condition must add


@dataclass(frozen=True)
class SubgroupEffect:
    """`effect` is the group's against the rest, on the link's scale. `p_value` allows for the search, and so does
    an interval of `critical` errors.

    With a `trend`, the departure grows along one input, and the rule only marks its far end. One `is_of_ranking` if it
    sets the group's high scores against its low ones.
    """

    rule: Rule
    effect: float
    error: float
    p_value: float
    critical: float
    trend: ClippedLinearTerm | None = None
    is_of_ranking: bool = False

    @property
    def estimate(self) -> Estimate:
        """Less the luck that a finding this near to the bar has had on average."""
        past_the_bar = max(abs(self.effect) / self.error - self.critical, 0)
        luck = self.error * NormalDist().pdf(past_the_bar) / NormalDist().cdf(past_the_bar)
        margin = self.critical * self.error
        return Estimate(self.effect - float(np.sign(self.effect)) * luck, self.effect - margin, self.effect + margin)

    @property
    def term(self) -> Term:
        return self.trend or self.rule


def select_search_rows(samples: PooledSamples, response: Response) -> Flags:
    """A subsample of the commoner class costs little, and each sample's level takes up the difference."""
    has_classes = response.is_binary and response.weights is None
    cells = (2 * samples.is_target + has_classes * response.outcome).astype(int)
    sizes = np.bincount(cells, response.weights)
    if sizes.max() <= SEARCHED_ROWS:
        return np.ones(len(samples), dtype=bool)
    return np.asarray(samples.uniform_draws < SEARCHED_ROWS / sizes[cells])


@dataclass(frozen=True)
class Search:
    """`rows` are the pooled rows that are searched, and `columns` counts the features before screening.

    With no source rows, it finds miscalibration instead of its change.
    """

    rows: Flags
    null: NullModel
    binned_features: list[BinnedFeature]
    columns: int

    @classmethod
    def from_response(
        cls, samples: PooledSamples, response: Response, flaws: Sequence[Term] = (), is_rough: bool = False
    ) -> Search:
        """`flaws` and `is_rough` are the baseline outcome model's interactions, and whether it finds gross flaws."""
        rows = select_search_rows(samples, response)
        if not rows.all():
            samples, response = samples.select_rows(rows), response[rows]
        every_cut, null = bin_columns(samples), NullModel.from_response(samples, response)
        null = null.with_known_flaws(list(flaws), is_rough)
        binned_features = _screen_features(every_cut, null)
        return cls(rows, null.with_old_flaws(binned_features), binned_features, len(every_cut))

    def find_effects(self, level: float) -> list[SubgroupEffect]:
        null, table, found = self.null, self.null.samples.table, []
        ramps = [binned_feature.trend for binned_feature in self.binned_features if binned_feature.trend]
        trends = np.vstack([null.slope, StandardizedTerms.from_terms(list(ramps), table).values])
        for _ in range(MAX_ROUNDS if self.binned_features else 0):
            weighed = _Round.from_null_model(null, self.binned_features, self.columns, trends)
            if weighed is None or weighed.p_value > level:
                break
            if weighed.posterior[0] > SLOPE_DOUBT:
                null = null.add_interaction(null.slope)
                continue
            found.append(weighed.select_effect(ramps, null))
            null = null.add_interaction(StandardizedTerms.from_terms([found[-1].term], table).values[0])
        return found


def _screen_features(binned_features: list[BinnedFeature], null: NullModel) -> list[BinnedFeature]:
    if len(binned_features) <= MAX_COLUMNS:
        return binned_features
    residuals = null.residuals
    strongest = np.argsort(
        [-scan.find_largest_z_score(binned_feature, residuals) for binned_feature in binned_features], kind="stable"
    )
    return [binned_features[index] for index in sorted(strongest[:MAX_COLUMNS])]


@dataclass(frozen=True)
class _Round:
    """`posterior` is for the slope, the trends and then the rules."""

    rules: list[Rule]
    members: Floats
    groups: Contrasts
    posterior: Floats
    p_value: float
    critical: float

    @classmethod
    def from_null_model(
        cls, null: NullModel, binned_features: list[BinnedFeature], columns: int, trends: Floats
    ) -> _Round | None:
        residuals = null.residuals
        short = scan.build_shortlist(binned_features, residuals, columns)
        kept = np.flatnonzero(can_be_named(short.members, null.samples))
        if not len(kept):
            return None
        members = short.members if len(kept) == len(short.members) else short.members[kept]
        weights = short.weights[kept]
        groups, along = contrasts.contrast_groups(residuals, members), contrasts.contrast_trends(residuals, trends)
        priors = np.r_[SLOPE, np.full(len(trends) - 1, TRENDS / columns), weights]
        factors = np.r_[along.compute_log_bayes_factors(USUAL_TREND), groups.compute_log_bayes_factors(USUAL_EFFECT)]
        factors *= _compute_tempering(groups) ** 2
        factors += _score_complement(null, members, groups, len(trends))
        # The weighted harmonic mean of p-values is itself one in its tail, however they are correlated.
        p_values = np.r_[along.p_values[1:], groups.p_values]
        p_value = float(OPTIMISM / np.sum(priors[1:] / p_values))
        critical = get_critical_value(0.05 * p_values.min() / p_value)
        posterior = softmax(factors + np.log(priors))
        return cls([short.rules[index] for index in kept], members, groups, posterior, p_value, critical)

    def select_effect(self, ramps: list[ClippedLinearTerm], null: NullModel) -> SubgroupEffect:
        """The rule that is expected to overlap the true group the most, unless a trend is likelier than all rules."""
        of_trends, of_rules = np.split(self.posterior[1:], [len(ramps)])
        trend = ramps[int(of_trends.argmax())] if of_trends.max(initial=0) > of_rules.sum() else None
        ends = [index for index, rule in enumerate(self.rules) if trend and rule.columns == trend.columns]
        likeliest = (
            np.array(ends)
            if ends
            else np.union1d(np.argsort(-of_rules, kind="stable")[:CONTENDERS], np.abs(self.groups.scores).argmax())
        )
        members = self.members[likeliest][:, null.samples.sides[1]]
        shared, sizes = members @ members.T, members.sum(axis=1)
        overlap = shared / (sizes[:, None] + sizes - shared) @ softmax(np.log(of_rules[likeliest] + 1e-300))
        lengths = np.array([len(self.rules[index].conditions) for index in likeliest])
        clarity = np.abs(self.groups.scores) * _compute_tempering(self.groups)
        is_in_doubt = clarity[likeliest] < clarity[likeliest if ends else slice(None)].max() - LESS_CLEAR
        best = likeliest[np.argmax(overlap - SIMPLER_BY * lengths - is_in_doubt)]
        effect, error = float(self.groups.effects[best]), float(self.groups.errors[best])
        return SubgroupEffect(self.rules[best], effect, error, self.p_value, self.critical, trend if ends else None)


def _compute_tempering(groups: Contrasts) -> float:
    """Far in the tails the scores' own approximation would decide between rules, so evidence is capped."""
    return min(1.0, MAX_Z_SCORE / float(np.abs(groups.scores).max() or 1))


def _score_complement(null: NullModel, members: Floats, groups: Contrasts, trends: int) -> Floats:
    """The log likelihood of the change in level that each hypothesis leaves for the other patients.

    It tells a group from its complement: of women and men, the group is the one that moved.
    """
    samples, weights = null.samples, null.residuals.weights
    source, target = (weights[side].sum() for side in samples.sides)
    shares = members[:, samples.source_count :] @ to_float32(weights[samples.source_count :]) / target
    level = null.level - np.r_[np.zeros(trends), shares * groups.effects]
    variance = (1 / (source or np.inf) + 1 / target) / np.r_[
        np.ones(trends), np.maximum(1 - shares, 1e-3)
    ] + MIN_DRIFT**2
    variances = np.array([variance, variance + USUAL_LEVEL**2])
    probabilities = np.array([OTHERS_UNCHANGED, 1 - OTHERS_UNCHANGED])[:, None]
    return np.asarray(logsumexp(-(level**2) / variances / 2, b=probabilities / np.sqrt(variances), axis=0))


def can_be_named(members: Floats, samples: PooledSamples) -> Flags:
    """Whether each of `(groups, rows)` holds enough of the target's patients, and leaves enough out."""
    target = samples.sides[1]
    sizes = members[:, target].sum(axis=1)
    fewest = np.minimum(sizes, samples.sizes[1] - sizes)
    if samples.patients is not None:
        firsts = to_float32(~pd.Series(samples.patients[target]).duplicated().to_numpy())
        inside = members[:, target] @ firsts
        is_plain = np.minimum(inside, firsts.sum() - inside) >= MIN_PATIENTS
        for index in np.flatnonzero((fewest >= MIN_PATIENTS) & ~is_plain):
            fewest[index] = count_patients(members[index, target] > 0, 2, samples.patients[target]).min()
    return np.asarray(fewest >= MIN_PATIENTS)
