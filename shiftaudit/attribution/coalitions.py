"""Coalition values by the multiply-robust formula of Quintas-Martinez et al. 2024, written as row weights.

A coalition gives each node k a sample s(k): the target if k is in it, and otherwise the source. With r_k the density
ratio of node k, b_k the basis of the columns before it, and sums over the rows of side s(k):

    ρ_k   = Π_{j<k} r_j^(s(j) − s(k))          capped, and scaled to sum to one      (rows,)
    ω_k   = ρ_k + (m_k − Σ ρ_k b_k) G_k⁻¹ b_k   so that Σ ω_k b_k = m_k               (rows,)
    m_k+1 = Σ ω_k b_k+1, from m_1 = 1          the coalition's moments so far        (terms,)

where G_k = Σ b_k b_kᵀ + the ridge. That is the forward pass, and the value is the metric under the last node's ω.
The backward pass starts from γ, the metric's derivative in each row's weight, and regresses it down the nodes:

    β_k = G_k⁻¹ Σ b_k (β_k+1 · b_k+1)          with γ for β · b after the last node  (terms,)
    ψ   = Σ_k ω_k (β_k+1 · b_k+1 − β_k · b_k)   each row's influence on the value     (rows,)

With sample weights, every sum over rows is weighted, and so is each term of ω.

Weights are kept as coefficients, and spelled out for a chunk of rows at a time in single precision.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from shiftaudit.attribution.basis import Basis
from shiftaudit.attribution.variance_subsample import VarianceSubsample
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.parallel import map_in_parallel
from shiftaudit.stats.arrays import (
    ALL_ROWS,
    Flags,
    Floats,
    Ints,
    apply_weights,
    invert_with_ridge,
    select_optional,
    select_rows,
    split_into_chunks,
    to_float32,
)
from shiftaudit.stats.evaluators import Evaluator
from shiftaudit.stats.metrics import Metric
from shiftaudit.stats.predictions import Predictions

BLOCK_CELLS = 2**21  # the most weights held at once, for the metrics that need a coalition's all together
MIN_RESIDUAL_SHARE = 0.1  # of a row's residual variance, however high its leverage


class MechanismRegression:
    """One node's mechanism in one sample: the regression of the basis after it on the basis before.

    `inverse` is G⁻¹, `(before, before)`, and `cross` is Σ b_k b_k+1ᵀ, `(before, after)`. Influences are computed for
    the rows of `subsample`, and multiplied by `inflation`.
    """

    def __init__(
        self, samples: PooledSamples, rows: slice, subsample: VarianceSubsample, before: Basis, after: Basis
    ) -> None:
        self.rows, self.count, self.size = rows, rows.stop - rows.start, len(before.penalty)
        self.subsample, self.ridge = subsample, before.penalty / samples.inverse_design_effect
        self.sample_weights = select_optional(samples.weights, rows)
        # The columns before a node are the first of those after it, so one stack holds both bases.
        self.parts = [before.summaries[:, rows], after.columns[:, rows], after.summaries[:, rows]]
        first, second, end = np.cumsum([len(part) for part in self.parts])
        self.after = np.r_[second:end, first:second]
        products = (self.weight_rows(stack, chunk) @ stack.T for chunk, stack in self.iterate_chunks(kind=np.float64))
        gram = sum(products, np.zeros((end, end)))
        self.inverse = invert_with_ridge(gram[: self.size, : self.size], self.ridge)
        self.cross = gram[: self.size, self.after]
        self.is_subsampled = len(subsample.rows) < self.count
        self.subsample_parts = (
            [part.take(subsample.rows, axis=1) for part in self.parts] if self.is_subsampled else self.parts
        )
        # Residuals on the rows of the fit are too small by their leverage.
        root = to_float32(np.linalg.cholesky((self.inverse + self.inverse.T) / (2 * samples.inverse_design_effect)).T)
        leverage = np.concatenate(
            [((root @ stack[: self.size]) ** 2).sum(axis=0) for _, stack in self.iterate_subsample()]
        )
        leverage = self.weight_rows(leverage, subsample.rows)
        self.inflation = (np.maximum(1 - leverage, MIN_RESIDUAL_SHARE) / subsample.weights) ** -0.5

    def weight_rows(self, values: Floats, rows: slice | Ints) -> Floats:
        """Return `values`, `(..., rows)`, times the sample weights of these `rows`."""
        return apply_weights(values, select_optional(self.sample_weights, rows))

    def iterate_chunks(self, beside: int = 0, kind: type = np.float32) -> Iterator[tuple[slice, Floats]]:
        return _iterate_stacks(self.parts, beside, kind)

    def iterate_subsample(self, beside: int = 0) -> Iterator[tuple[slice, Floats]]:
        """Yield the stacked bases of the subsample's rows, a chunk at a time."""
        return _iterate_stacks(self.subsample_parts, beside, np.float32)

    @cached_property
    def subsample_inverse(self) -> Floats:
        """G⁻¹ on the subsample, so that a regression on it errs only by its residuals."""
        if not self.is_subsampled:
            return self.inverse
        weights = self.weight_rows(self.subsample.weights, self.subsample.rows)
        scaled = (stack * np.sqrt(weights[chunk], dtype=float) for chunk, stack in self.iterate_subsample())
        return invert_with_ridge(np.sum([stack @ stack.T for stack in scaled], 0), self.ridge)


def _iterate_stacks(parts: list[Floats], beside: int, kind: type) -> Iterator[tuple[slice, Floats]]:
    for chunk in split_into_chunks(parts[0].shape[1], max(beside, sum(map(len, parts)))):
        yield chunk, np.vstack([part[:, chunk] for part in parts], dtype=kind)


@dataclass(frozen=True)
class Ratios:
    """Products of density ratios that sum to one, capped so that no few rows carry the estimate."""

    powers: Floats
    log_ratios: Floats
    log_caps: Floats
    log_totals: Floats

    @classmethod
    def from_powers(cls, powers: Floats, log_ratios: Floats, row_weight: float) -> Ratios:
        """`powers`, `(products, nodes)`, are −1, 0 or 1."""
        log_caps, log_totals = np.empty((2, len(powers), 1), np.float32)
        for block in split_into_chunks(len(powers), log_ratios.shape[1]):
            logs = powers[block] @ log_ratios
            top = logs.max(axis=1, keepdims=True)
            weights = np.exp(logs - top)
            # Truncation at √n (Ionides 2008), halved. The second pass follows the mean that the first lowered.
            for _ in range(2):
                cap = np.sqrt(logs.shape[1] * row_weight) / 2 * weights.mean(axis=1, keepdims=True)
                np.minimum(weights, cap, out=weights)
            log_caps[block], log_totals[block] = top + np.log(cap), top + np.log(weights.sum(axis=1, keepdims=True))
        return cls(powers, log_ratios, log_caps, log_totals)

    def compute_weights(self, chunk: slice | Ints) -> Floats:
        return np.exp(np.minimum(self.powers @ select_rows(self.log_ratios, chunk), self.log_caps) - self.log_totals)


@dataclass(frozen=True)
class Weights:
    """The weights at one step of the coalitions `members`: a product of ratios plus a correction in the basis.

    Coalitions that agree up to this step share a row of `corrections`, which `prefix` points to.
    """

    step: MechanismRegression
    side: int
    members: Ints
    ratios: Ratios
    product: Ints
    corrections: Floats
    prefix: Ints

    def compute_weights(self, chunk: slice | Ints, stack: Floats, which: slice = slice(None)) -> Floats:
        prefixes, repeat = np.unique(self.prefix[which], return_inverse=True)
        weights = self.step.weight_rows(self.corrections[prefixes] @ stack[: self.step.size], chunk)
        weights += self.ratios.compute_weights(chunk)[self.product[prefixes]]
        return weights[repeat]


def estimate_coalition_values(
    samples: PooledSamples,
    log_ratios: Floats,
    bases: Sequence[Basis],
    predictions: Predictions,
    metrics: Sequence[Metric],
    coalitions: Flags,
    contrasts: Floats,
    subsample: Sequence[VarianceSubsample],
) -> tuple[Floats, Floats]:
    """Return the values `(metrics, coalitions)` and the influences `(metrics, contrasts, rows)` of the subsamples'
    rows.

    `log_ratios` is `(nodes, rows)`, `coalitions` is `(coalitions, nodes)`, true where the node takes the target's
    mechanism, and `contrasts` is `(contrasts, coalitions)`. Nodes are in causal order.
    """
    *earlier, last = _run_forward_pass(samples, to_float32(log_ratios), bases, coalitions, subsample)
    contrasts, selected = to_float32(contrasts), [len(side.rows) for side in subsample]
    values = np.empty((len(metrics), len(coalitions)))
    influences = np.zeros((len(metrics), len(contrasts), sum(selected)), np.float32)
    of_sides = np.split(influences, selected[:1], axis=-1)
    slopes = np.empty((len(metrics), len(coalitions), len(bases[-1].penalty)))

    def evaluate(weights: Weights) -> None:
        evaluators = [metric.build_evaluator(predictions[weights.step.rows]) for metric in metrics]
        _evaluate_last_node(weights, evaluators, contrasts, values, slopes, of_sides[weights.side])

    # The two samples have no coalition and no row in common.
    map_in_parallel(evaluate, last, len(samples))
    for level, sides in reversed(list(enumerate(earlier))):
        following, slopes = slopes, np.empty((len(metrics), len(coalitions), len(bases[level].penalty)))
        map_in_parallel(partial(_run_backward_step, contrasts, following, slopes, of_sides), sides, len(samples))
    return values, influences


def _run_backward_step(
    contrasts: Floats, following: Floats, slopes: Floats, influences: list[Floats], weights: Weights
) -> None:
    """At one step, regress the `following` slopes to fill in its own, and add what that leaves over."""
    step, members = weights.step, weights.members
    slopes[:, members] = following[:, members] @ step.cross.T @ step.inverse
    residuals: Floats = np.zeros((len(slopes), len(members), sum(map(len, step.parts))))
    residuals[..., step.after] = following[:, members]
    residuals[..., : step.size] -= slopes[:, members]
    residuals, member_contrasts = to_float32(residuals), contrasts[:, members]
    for chunk, stack in step.iterate_subsample(len(members) * len(slopes)):
        moved = member_contrasts @ (weights.compute_weights(step.subsample.rows[chunk], stack) * (residuals @ stack))
        influences[weights.side][..., chunk] += moved * step.inflation[chunk]


def _run_forward_pass(
    samples: PooledSamples,
    log_ratios: Floats,
    bases: Sequence[Basis],
    coalitions: Flags,
    subsample: Sequence[VarianceSubsample],
) -> list[list[Weights]]:
    """For each node and side, density-ratio weights corrected so that they reproduce the prefix's moments."""
    levels: list[list[Weights]] = []
    moments, prefixes = np.ones((len(coalitions), 1)), np.zeros(len(coalitions), dtype=int)
    shifted = np.flatnonzero(log_ratios.any(axis=1))

    def build_weights(level: int, before: Basis, after: Basis, following: Floats, side: int) -> Weights:
        rows, nodes = samples.sides[side], shifted[shifted < level]
        step, members = (
            MechanismRegression(samples, rows, subsample[side], before, after),
            np.flatnonzero(coalitions[:, level] == side),
        )
        _, first, prefix = np.unique(prefixes[members], return_index=True, return_inverse=True)
        exponents = coalitions[members[first]][:, nodes] - np.float32(side)
        powers, product = np.unique(exponents, axis=0, return_inverse=True)
        factors = log_ratios[nodes, rows]
        if step.sample_weights is not None:
            powers = np.pad(powers, ((0, 0), (0, 1)), constant_values=1)
            factors = np.vstack([factors, np.log(step.sample_weights)], dtype=np.float32)
        ratios = Ratios.from_powers(powers, factors, samples.inverse_design_effect)
        weighted = np.sum(
            [ratios.compute_weights(chunk) @ stack.T for chunk, stack in step.iterate_chunks(len(powers))], 0, float
        )[product]
        corrections = (moments[members[first]] - weighted[:, : step.size]) @ step.inverse
        following[members] = (weighted[:, step.after] + corrections @ step.cross)[prefix]
        return Weights(step, side, members, ratios, product, to_float32(corrections), prefix)

    beyond = Basis(bases[-1].summaries[:0], bases[-1].columns)
    for level, (before, after) in enumerate(pairwise([*bases, beyond])):
        prefixes = np.unique(2 * prefixes + coalitions[:, level], return_inverse=True)[1]
        following = np.empty((len(coalitions), len(after.summaries) + len(after.columns)))
        sides = map(int, np.unique(coalitions[:, level]))
        levels.append(map_in_parallel(partial(build_weights, level, before, after, following), sides, len(samples)))
        moments = following
    return levels


def _evaluate_last_node(
    weights: Weights, evaluators: list[Evaluator], contrasts: Floats, values: Floats, slopes: Floats, influences: Floats
) -> None:
    """At the last node, fill in each metric's values, their regression on the basis, and what that leaves over."""
    step = weights.step
    selected = step.subsample.rows if step.is_subsampled else ALL_ROWS
    for block in split_into_chunks(len(weights.members), step.count, BLOCK_CELLS):
        members = weights.members[block]
        omega = np.hstack(
            [weights.compute_weights(chunk, stack, block) for chunk, stack in step.iterate_chunks(len(members))]
        )
        selected_omega = select_rows(omega, selected)
        for index, evaluate in enumerate(evaluators):
            values[index, members], gamma = evaluate(omega, selected)
            # Centred, so that single precision is spent on what varies.
            gamma = to_float32(gamma - gamma.mean(axis=1, keepdims=True))
            counted = gamma * step.subsample.weights if step.is_subsampled else gamma
            counted = step.weight_rows(counted, selected)
            fitted = (
                np.sum([counted[:, chunk] @ stack.T for chunk, stack in step.iterate_subsample()], 0, float)
                @ step.subsample_inverse
            )
            for chunk, stack in step.iterate_subsample(len(members)):
                left_over = selected_omega[:, chunk] * (gamma[:, chunk] - to_float32(fitted) @ stack)
                influences[index, :, chunk] += contrasts[:, members] @ left_over * step.inflation[chunk]
            slopes[index, members] = fitted
