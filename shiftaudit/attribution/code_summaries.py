"""A few numbers for each code of a column that has many, so that regressions can tell the rare codes apart."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from shiftaudit.attribution.projection import Projection
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.stats.arrays import Floats, to_float32
from shiftaudit.stats.codes import compute_leverage, estimate_between_variance, fit_balancing_offsets, fit_code_effects
from shiftaudit.stats.features import Features
from shiftaudit.stats.graph import Graph

ROUNDS = 4  # of fitting the codes and the other features in turn
MIN_PENALTY = 0.003  # for a score that the inputs fix exactly


def with_code_summaries(samples: PooledSamples, graph: Graph, label: str | None, score: Floats) -> dict[str, Features]:
    """Each node's features. A node with many codes gains two: their effect on the score, and their change in mix.

    The change in mix speaks for codes that only one sample has. A summary of the label, even a cross-fitted one, is
    noisy in step with it, and added bias in simulation.
    """
    features = {node: samples.encode_nodes(graph, node) for node in graph.nodes}
    inputs = {node: part for node, part in features.items() if node != graph.find_node(label)}
    owners = np.repeat(list(inputs), [len(part.codes) for part in inputs.values()])
    if not len(owners):
        return features
    effects = estimate_code_effects(samples, list(inputs.values()), score)
    even = np.full(len(samples), np.log(samples.sizes[1] / samples.source_count))
    for node in dict.fromkeys(owners):
        own = features[node]
        mix = fit_balancing_offsets(own.codes, samples.is_target, even, samples.patient_codes, undersmoothing=1)
        summaries = [mix, effects[owners == node].sum(axis=0)]
        added = [
            to_float32((summary - summary.mean()) / summary.std()) for summary in summaries if summary.std() > 1e-3
        ]
        features[node] = replace(own, measures=np.vstack([own.measures, *added]))
    return features


def estimate_code_effects(samples: PooledSamples, parts: list[Features], score: Floats) -> Floats:
    """Each column of codes' part in the score, `(columns, rows)`, beside the parts' other features.

    The inputs fix the score, so even a single row shows its code's effect, and nothing needs holding out.
    """
    codes, everyone = np.vstack([part.codes for part in parts]), np.ones(len(samples))
    effects, penalties = np.zeros(codes.shape), np.full(len(codes), np.inf)
    projection, by_code = Projection.from_features(samples, parts, samples.subsample_mask), None
    for _ in range(ROUNDS):
        left = score - projection.project_signals((score - effects.sum(axis=0))[None])[-1, 0]
        noise = np.mean((left - effects.sum(axis=0)) ** 2) / np.mean(1 - compute_leverage(codes, everyone, penalties))
        between = np.array([estimate_between_variance(own, left) for own in codes])
        penalties = np.maximum(noise / np.maximum(between, 1e-9), MIN_PENALTY)
        by_code = fit_code_effects(codes, left[None], everyone, penalties, start=by_code)
        effects = np.array([of_codes[0, own] for of_codes, own in zip(by_code, codes, strict=True)])
    return effects
