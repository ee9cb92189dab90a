"""The terms in which one mechanism may differ between source and target, and the test of whether it does."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, expit

from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.stats.arrays import (
    Floats,
    Ints,
    compress_outliers,
    compute_inner_products,
    invert_with_ridge,
    multiply_features,
    multiply_pairs,
    stack_features,
    to_float32,
)
from shiftaudit.stats.codes import CodeHeterogeneity, compute_leverage, fit_code_effects
from shiftaudit.stats.features import Features

MAX_PRODUCTS = 120  # of a kind; more would cost the test its power
MAX_PARENT_TERMS = 200  # beyond which the trees take the parents
FEW_PARENTS = 6  # whose pairwise products are still cheap
NUISANCE_PENALTY = 0.1  # in rows; only keeps the parents' terms invertible
VARIANCE_FLOOR = 0.002  # of a term's usual variance, so that one which the parents explain is no evidence
MIN_SPREAD = 0.1  # of a residual, or a column that its parents fix would be blown up to noise
MIN_RESIDUAL_SHARE = 0.1  # of a row's variance, once its code's mean is taken out


@dataclass(frozen=True)
class Terms:
    """Features `(terms, rows)` of a node given its parents, from the simplest kind of shift to the richest.

    They are built on the node's residuals from its parents, so that a plain shift needs one term a column.
    """

    level: Floats
    shape: Floats
    interactions: Floats
    of_parents: Floats
    own_codes: Ints
    parent_codes: Ints

    @property
    def nested(self) -> list[Floats]:
        """What each of the three nested models of the ratio adds."""
        of_parents = self.of_parents[: 0 if len(self.of_parents) > MAX_PARENT_TERMS else None]
        return [self.level, self.shape, np.vstack([self.interactions, of_parents])]

    def test_shift(self, samples: PooledSamples, offset: Floats) -> float:
        """Rao's score test that the node tells target from source no better than its parents do.

        What the parents explain is projected out, so a shift of theirs that `offset` missed is no evidence.
        """
        kinds = [kind for kind in (self.level, self.shape, self.interactions) if len(kind)]
        if not kinds:
            return 1.0
        probability = expit(offset)
        surprise, information = to_float32(samples.is_target - probability), to_float32(probability * (1 - probability))
        nuisance, tested = np.vstack([np.ones(len(samples)), self.of_parents], dtype=np.float32), np.vstack(kinds)
        inflation: Floats | float = 1.0
        if len(self.parent_codes):
            (nuisance, tested), inflation = _center_within_codes(
                samples, self.parent_codes, information, [nuisance, tested]
            )
        weighted = nuisance * information
        inverse = invert_with_ridge(
            compute_inner_products(weighted, nuisance), NUISANCE_PENALTY / samples.inverse_design_effect
        )
        tested -= to_float32(compute_inner_products(tested, weighted) @ inverse) @ nuisance
        score = compute_inner_products(tested, surprise[None])[:, 0]
        # Two parts expected and one part observed variance cancel the skew of rare categories and small samples.
        covariance = samples.compute_covariance(tested * np.sqrt(inflation * (2 * information + surprise**2) / 3))
        covariance += (
            np.eye(len(score))
            * (VARIANCE_FLOOR * information.sum() + 1 / samples.inverse_design_effect)
            / samples.inverse_design_effect
        )
        p_values = [len(score) * chdtrc(1, (score**2 / covariance.diagonal()).max())]
        for end in np.cumsum([len(kind) for kind in kinds]):
            p_values.append(chdtrc(end, score[:end] @ np.linalg.solve(covariance[:end, :end], score[:end])))
        if len(self.own_codes):
            unexplained = (
                surprise - to_float32(compute_inner_products(surprise[None], nuisance) @ inverse)[0] @ weighted
            )
            tests = [
                CodeHeterogeneity.from_residuals(codes, unexplained, information, samples.patient_codes)
                for codes in self.own_codes
            ]
            p_values.append(len(tests) * min(test.p_value for test in tests))
        return float(min(1.0, len(p_values) * min(p_values)))


@dataclass(frozen=True)
class Residuals:
    """The regression of a node's features on its parents', within the samples, from which its terms are made."""

    slopes: Floats
    expected_mean: Floats
    mean: Floats
    spread: Floats

    @classmethod
    def fit(cls, samples: PooledSamples, own: Features, parents: Features) -> Residuals:
        columns = own.linear
        design = np.vstack([np.ones(len(samples)), samples.is_target, _build_parent_terms(parents)], dtype=np.float32)
        slopes = to_float32(
            compute_inner_products(columns, design)
            @ invert_with_ridge(compute_inner_products(design, design), 1 / samples.inverse_design_effect)
        )
        spread = np.maximum((columns - slopes @ design).std(axis=1, keepdims=True), MIN_SPREAD)
        expected_mean = slopes[:, 2:] @ design[2:].mean(axis=1, keepdims=True)
        return cls(slopes[:, 2:], expected_mean, columns.mean(axis=1, keepdims=True), spread)

    def build_terms(self, own: Features, parents: Features, richest: bool = True) -> Terms:
        columns, causes, of_parents = own.linear, parents.linear, _build_parent_terms(parents)
        expected = self.slopes @ of_parents - self.expected_mean
        residuals = compress_outliers((columns - self.mean - expected) / self.spread)
        narrow = len(columns) <= MAX_PRODUCTS
        shape = [residuals[: len(own.measures)] ** 2 / 2, own.curves] if narrow else []
        interactions = []
        if len(causes) and narrow:
            shape.append(residuals * expected)
            of_parents = np.vstack([of_parents, expected**2]) if richest else of_parents
        if richest and len(columns) * (len(columns) - 1) / 2 <= MAX_PRODUCTS:
            interactions.append(multiply_pairs(residuals))
        if richest and len(columns) * len(causes) <= MAX_PRODUCTS:
            interactions.append(multiply_features(residuals, causes))
        rows = columns.shape[1]
        return Terms(
            residuals,
            stack_features(shape, rows),
            stack_features(interactions, rows),
            of_parents,
            own.codes,
            parents.codes,
        )


def _center_within_codes(
    samples: PooledSamples, codes: Ints, information: Floats, terms: list[Floats]
) -> tuple[list[Floats], Floats | float]:
    """The terms less their means by code, where the codes' mix changed, and the factor that this takes off variances.

    Like is then compared with like, as in the test of Mantel and Haenszel, however little is known of each code.
    """
    share = np.full(len(samples), samples.is_target.mean())
    spreads = [
        CodeHeterogeneity.from_residuals(own, samples.is_target - share, share * (1 - share), samples.patient_codes)
        for own in codes
    ]
    penalties = np.array([spread.compute_penalty() for spread in spreads])
    codes, penalties = codes[np.isfinite(penalties)], penalties[np.isfinite(penalties)]
    if not len(codes):
        return terms, 1.0
    within = [part.copy() for part in terms]
    for part in within:
        for own, effects in zip(codes, fit_code_effects(codes, part, information, penalties), strict=True):
            part -= effects.take(own, axis=1)
    return within, to_float32(1 / np.maximum(1 - compute_leverage(codes, information, penalties), MIN_RESIDUAL_SHARE))


def _build_parent_terms(parents: Features) -> Floats:
    few = len(parents.measures) + len(parents.indicators) <= FEW_PARENTS
    return np.vstack([parents.flexible, multiply_pairs(parents.linear)]) if few else parents.flexible


def build_shift_terms(samples: PooledSamples, own: Features, parents: Features) -> Terms:
    return Residuals.fit(samples, own, parents).build_terms(own, parents)
