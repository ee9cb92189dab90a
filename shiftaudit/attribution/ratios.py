"""One density ratio for each mechanism, with the evidence that it shifted and how far the two samples overlap."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from shiftaudit.attribution.classifiers import compute_log_loss, fit_boosting_stage, fit_ridge_logistic
from shiftaudit.attribution.terms import Residuals
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.stats.arrays import Floats, Ints, select_rows, split_into_chunks
from shiftaudit.stats.boosting import FOLDS
from shiftaudit.stats.codes import fit_balancing_offsets
from shiftaudit.stats.features import Features
from shiftaudit.stats.graph import Graph

Overlap = Literal["good", "weak", "none"]

SHIFT_LEVEL = 0.01  # the probability of calling any mechanism shifted when none is
MIN_GAIN = 3.0  # of total held-out log loss, for a stage to be kept
MAX_TERMS = 2500  # beyond which Newton's steps take longer than all the rest
PREDICTED_AT_ONCE = 16_384  # rows; with fewer, each call's own cost tells
UNSUPPORTED_LOG_RATIO = 5.0  # a log ratio past which a row has no counterpart in the other sample
SMOOTH_STAGE_LEVEL = 0.1  # the p-value under which the smooth stage is tried
INTERCEPT_PENALTY = 0.01  # next to none
WEAK_OVERLAP_SHARE = 0.01  # of a sample; more makes the overlap weak
NO_OVERLAP_SHARE = 0.08  # of a sample; more leaves the shares below the node unidentified
FEW_EFFECTIVE = 0.1  # of a sample's rows; fewer make the overlap weak


@dataclass(frozen=True)
class Mechanism:
    """`log_ratio`, `(rows,)`, is log target density − log source density of the node given its parents.

    `effective_rows` is how many rows the source is worth as a stand-in for the target, and the reverse.
    `displaced` says that neither can stand in for the other, as after a change of unit.
    """

    log_ratio: Floats
    p_value: float
    shifted: bool
    overlap: Overlap
    effective_rows: tuple[float, float]
    displaced: bool


@dataclass(frozen=True)
class RatioModel:
    """One mechanism's two stages. `held_out` is its log ratio on the rows that it was fitted on."""

    held_out: Floats
    p_value: float
    residuals: Residuals
    coefficients: Floats
    trees: Callable[[Floats], Floats] | None

    def predict(self, own: Features, parents: Features) -> Floats:
        log_ratio = np.zeros(own.measures.shape[1])
        if len(slopes := self.coefficients[1:]):
            terms = self.residuals.build_terms(own, parents, richest=False)
            design = np.vstack([terms.level, terms.shape])
            if len(slopes) > len(design):
                design = np.vstack(self.residuals.build_terms(own, parents).nested)
            log_ratio += self.coefficients[0] + slopes @ design[: len(slopes)]
        return log_ratio + (self.trees(np.vstack([own.linear, parents.linear])) if self.trees else 0)


def fit_ratios(samples: PooledSamples, graph: Graph, seed: int) -> dict[str, Mechanism]:
    """Fit the mechanisms in causal order, each from the margin that the earlier ones have reached.

    Nodes at or below one without overlap come last in the result, since nothing can be learned after them.
    """
    sample, ancestors, level = samples.subsample, graph.find_ancestors(), SHIFT_LEVEL / len(graph.nodes)
    folds = sample.assign_folds(FOLDS, seed)
    fitted: dict[str, Mechanism] = {}
    blocked: set[str] = set()
    for node in graph.nodes:
        earlier = [fitted[name] for name in fitted if name in ancestors[node] or name not in blocked]
        offset = compute_offset(samples, earlier)
        model = fit_mechanism(
            sample,
            sample.encode_nodes(graph, node),
            sample.encode_nodes(graph, *graph.parents[node]),
            offset,
            folds,
            level,
        )
        log_ratio = np.zeros(len(samples))
        if sample is not samples and model.held_out.any():
            own, parents = (
                samples.encode_nodes(graph, node),
                [samples.encode_nodes(graph, parent) for parent in graph.parents[node]],
            )
            for chunk in split_into_chunks(len(samples), 1, PREDICTED_AT_ONCE):
                of_parents = Features.concatenate_parts((parent[chunk] for parent in parents), chunk.stop - chunk.start)
                log_ratio[chunk] = model.predict(own[chunk], of_parents)
        log_ratio[samples.subsample_mask] = model.held_out
        if len(codes := samples.encode_nodes(graph, node).codes):
            so_far = sum(
                (m.log_ratio for m in earlier), start=log_ratio + np.log(samples.sizes[1] / samples.source_count)
            )
            log_ratio += fit_balancing_offsets(codes, samples.is_target, so_far, samples.patient_codes)
        fitted[node] = assess_overlap(samples, log_ratio, model.p_value, model.p_value < level)
        if fitted[node].overlap == "none" or ancestors[node] & blocked:
            blocked.add(node)
    return {node: fitted[node] for node in sorted(fitted, key=lambda node: node in blocked)}


def compute_offset(samples: PooledSamples, mechanisms: list[Mechanism]) -> Floats:
    """The log odds that a row of the subsample is from the target, given these mechanisms."""
    sources, targets = samples.subsample.sizes
    prior = np.full(sources + targets, np.log(targets / sources))
    return sum((select_rows(mechanism.log_ratio, samples.subsample_mask) for mechanism in mechanisms), start=prior)


def fit_mechanism(
    samples: PooledSamples, own: Features, parents: Features, offset: Floats, folds: Ints, level: float
) -> RatioModel:
    residuals = Residuals.fit(samples, own, parents)
    terms = residuals.build_terms(own, parents)
    p_value, kept = terms.test_shift(samples, offset), None
    linear_predictor, coefficients = fit_smooth_stage(
        samples, terms.nested if p_value < SMOOTH_STAGE_LEVEL else [], offset
    )
    if len(terms.level):
        features = np.vstack([own.linear, parents.linear])
        boosted, trees = fit_boosting_stage(samples, features, linear_predictor, folds)
        if compute_log_loss(samples, linear_predictor) - compute_log_loss(samples, boosted) > MIN_GAIN:
            # Beside many codes, trees would use the node to guess which code a row has.
            if p_value > level and not len(parents.codes):
                # A held-out likelihood ratio bounds a p-value, once the parents have had their turn.
                of_parents = fit_boosting_stage(samples, parents.linear, linear_predictor, folds)[0]
                own_gain = compute_log_loss(samples, of_parents) - compute_log_loss(
                    samples, fit_boosting_stage(samples, features, of_parents, folds)[0]
                )
                p_value = min(p_value, float(np.exp(-own_gain)))
            linear_predictor, kept = boosted, trees
    held_out = (np.bincount(samples.duplicate_codes, linear_predictor - offset) / np.bincount(samples.duplicate_codes))[
        samples.duplicate_codes
    ]
    return RatioModel(held_out, p_value, residuals, coefficients, kept)


def fit_smooth_stage(samples: PooledSamples, nested: list[Floats], offset: Floats) -> tuple[Floats, Floats]:
    """The held-out log odds and the coefficients of the best of nested ridge logistic regressions, if any is good."""
    best: tuple[Floats, Floats] = offset, np.zeros(0)
    best_loss = compute_log_loss(samples, offset) - MIN_GAIN
    design, penalty = np.ones((1, len(samples))), np.array([INTERCEPT_PENALTY])
    coefficients: Floats = np.zeros(1)
    for added in (terms for terms in nested if len(terms)):
        if len(added) > MAX_TERMS:
            break
        design = np.vstack([design, added], dtype=np.float32)
        penalty = np.r_[penalty, np.full(len(added), len(added) / 4)]
        coefficients, linear_predictor = fit_ridge_logistic(samples, design, penalty, offset, coefficients)
        if (loss := compute_log_loss(samples, linear_predictor)) < best_loss:
            best, best_loss = (linear_predictor, coefficients), loss
    return best


def assess_overlap(samples: PooledSamples, log_ratio: Floats, p_value: float, shifted: bool) -> Mechanism:
    """Return the mechanism with its effective sample sizes, and how far it lies outside the common support."""
    towards_other = [log_ratio[samples.sides[0]], -log_ratio[samples.sides[1]]]
    unsupported = [float(np.mean(side < -UNSUPPORTED_LOG_RATIO)) for side in towards_other]
    weights = [np.exp(side - side.max()) for side in towards_other]
    kept = [
        float(w.mean() ** 2 / (w**2).mean()) * (1 - lost) for w, lost in zip(weights, unsupported[::-1], strict=True)
    ]
    overlap: Overlap = "good"
    if shifted and (max(unsupported) > WEAK_OVERLAP_SHARE or min(kept) < FEW_EFFECTIVE):
        overlap = "none" if max(unsupported) > NO_OVERLAP_SHARE else "weak"
    source_rows, target_rows = (
        share * len(w) * samples.inverse_design_effect for share, w in zip(kept, weights, strict=True)
    )
    return Mechanism(
        log_ratio,
        p_value,
        shifted,
        overlap,
        (source_rows, target_rows),
        overlap == "none" and max(kept) < FEW_EFFECTIVE,
    )
