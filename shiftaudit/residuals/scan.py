"""A quick look at every rule of one or two conditions, to shortlist those worth a proper test."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse

from shiftaudit.residuals.candidate_features import BinnedFeature
from shiftaudit.residuals.contrasts import Residuals, compute_prior_information
from shiftaudit.stats.arrays import Floats, Ints, to_float32
from shiftaudit.stats.formula import Rule

SHORTLIST, MIN_SHORTLIST = 400, 50
NEGLIGIBLE = 3.0  # in log evidence, below the best or below even odds
SINGLES, PAIRS = 0.35, 0.5  # of the prior; the rest is for trends
ENOUGH_INFORMATION = 15.0  # in the target, to find a tripling of the odds
MIN_INFORMATION = 1.0  # in the target, which is about one expected outcome


@dataclass(frozen=True)
class Shortlist:
    """`members` is `(rules, rows)`. `weights` are the rules' prior."""

    rules: list[Rule]
    members: Floats
    weights: Floats


def build_shortlist(binned_features: list[BinnedFeature], residuals: Residuals, columns: int) -> Shortlist:
    """`columns` is how many there were before any were set aside, since each takes its share of the prior."""
    first, second, weights = _enumerate_rules(binned_features, columns)
    sums = _sum_by_condition_pairs(binned_features, residuals)[:, :, first, second]
    # A rule too small to show any effect would only waste its share of the false findings.
    informed = weights * np.minimum(sums[1, 1] / ENOUGH_INFORMATION, 1) ** 2 + 1e-30
    for is_of_kind in (first == second, first != second):
        weights[is_of_kind] = informed[is_of_kind] * weights[is_of_kind].sum() / informed[is_of_kind].sum()
    evidence = compute_z_scores(sums, residuals) ** 2 / 2 + np.log(weights)
    best = np.argpartition(-evidence, min(SHORTLIST, len(evidence)) - 1)[:SHORTLIST]
    best = best[np.argsort(-evidence[best], kind="stable")]
    best = best[: max(MIN_SHORTLIST, np.sum(evidence[best] > min(evidence.max(), 0) - NEGLIGIBLE))]
    conditions = [
        (binned_feature, index) for binned_feature in binned_features for index in range(len(binned_feature.conditions))
    ]
    used = {number: conditions[number] for number in {*first[best], *second[best]}}
    flags = {
        number: binned_feature.masks[index][binned_feature.bins] for number, (binned_feature, index) in used.items()
    }
    named = {number: binned_feature.conditions[index] for number, (binned_feature, index) in used.items()}
    pairs = list(zip(first[best], second[best], strict=True))
    rules = [Rule(tuple(named[number] for number in dict.fromkeys(pair))) for pair in pairs]
    return Shortlist(rules, np.array([flags[one] & flags[other] for one, other in pairs], np.float32), weights[best])


def compute_z_scores(sums: Floats, residuals: Residuals) -> Floats:
    """The score test of each group, from its `(sides, values and weights, groups)`."""
    source, target = (float(residuals.weights[side].sum()) for side in residuals.samples.sides)
    information = sums[:, 1] * (1 - sums[:, 1] / to_float32(np.array([source or 1, target]))[:, None])
    before = information[0] + to_float32(
        compute_prior_information(sums[0, 0], sums[0, 1], sums[1, 1], (source, target), residuals.is_rough)
    )
    after = np.maximum(information[1], MIN_INFORMATION)
    return np.asarray((sums[1, 0] / after - sums[0, 0] / before) / np.sqrt(1 / before + 1 / after))


def find_largest_z_score(binned_feature: BinnedFeature, residuals: Residuals) -> float:
    """Of the column's own conditions."""
    sums = _sum_by_bins(binned_feature.bins, binned_feature.masks.shape[1], residuals) @ binned_feature.masks.T
    return float(np.abs(compute_z_scores(sums, residuals)).max())


def _enumerate_rules(binned_features: list[BinnedFeature], columns: int) -> tuple[Ints, Ints, Floats]:
    """Each rule's two conditions by number, which are the same for a rule of one, and its prior."""
    owners = np.repeat(
        np.arange(len(binned_features)), [len(binned_feature.conditions) for binned_feature in binned_features]
    )
    weights = np.concatenate([binned_feature.weights for binned_feature in binned_features]) / columns
    conditions = [condition for binned_feature in binned_features for condition in binned_feature.conditions]
    lower = np.array([condition.value if condition.test == "≥" else np.nan for condition in conditions])
    upper = np.array([condition.value if condition.test == "<" else np.nan for condition in conditions])
    is_band = (owners[:, None] == owners) & (lower[:, None] < upper)
    first, second = np.nonzero((owners[:, None] < owners) | is_band | np.eye(len(owners), dtype=bool))
    return first, second, np.where(first == second, SINGLES, 2 * PAIRS * weights[second]) * weights[first]


def _sum_by_condition_pairs(binned_features: list[BinnedFeature], residuals: Residuals) -> Floats:
    """For every two conditions, `(sides, values and weights, conditions, conditions)`; filled from the diagonal up."""
    sizes = [binned_feature.masks.shape[1] for binned_feature in binned_features]
    spans = [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
    tables = np.zeros((2, 2, sum(sizes), sum(sizes)), np.float32)
    for one, other in combinations_with_replacement(range(len(binned_features)), 2):
        cells = _sum_by_bins(
            binned_features[one].bins * sizes[other] + binned_features[other].bins, sizes[one] * sizes[other], residuals
        )
        tables[:, :, spans[one], spans[other]] = cells.reshape(2, 2, sizes[one], sizes[other])
    masks = sparse.block_diag(
        [binned_feature.masks for binned_feature in binned_features], format="csr", dtype=np.float32
    )
    return np.array([[masks @ (masks @ table.T).T for table in side] for side in tables])


def _sum_by_bins(bins: Ints, size: int, residuals: Residuals) -> Floats:
    """The sums in each bin, `(sides, values and weights, bins)`."""
    sums = np.zeros((2, size), complex)
    for of_side, side in zip(sums, residuals.samples.sides, strict=True):
        np.add.at(of_side, bins[side], residuals.paired[side])
    return np.stack([sums.real, sums.imag], axis=1)
