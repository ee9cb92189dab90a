"""Whether the outcome's mechanism shifted, where labels are weighted or are pseudo-outcomes.

A classifier would tell the samples apart by their weights alone, so this tests the outcome's conditional mean.
"""

from __future__ import annotations

import numpy as np
from scipy.special import chdtrc

from shiftaudit.attribution.basis import build_signals
from shiftaudit.attribution.ratios import SHIFT_LEVEL, Mechanism, assess_overlap
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.stats.arrays import build_linear_splines, compute_inner_products, to_float32
from shiftaudit.stats.features import KNOTS, standardize_values
from shiftaudit.stats.glm import MIN_PENALTY, fit_glm

INPUT_PENALTY = 10.0  # an input adds about 0.3 in log odds to what the score says
MAX_INPUT_FEATURES = 120


def fit_outcome_mechanism(dataset: EvaluationDataset) -> Mechanism:
    """Rao's score test that the target's log odds moved: for everyone, along the score, or along a parent.

    The outcome is a leaf, and weights never use a leaf's density ratio, so that is left at 1.
    """
    samples, predictions, graph = dataset.samples, dataset.predictions, dataset.graph
    score = standardize_values(build_signals(predictions)[0])
    parents = samples.encode_nodes(graph, *graph.parents[str(graph.find_node(dataset.label))])
    inputs = parents.linear[:MAX_INPUT_FEATURES]
    directions = np.vstack([np.ones(len(samples)), score, inputs], dtype=np.float32)
    design = np.vstack([directions, build_linear_splines(score, KNOTS)], dtype=np.float32)
    penalty = np.r_[MIN_PENALTY, MIN_PENALTY, np.full(len(design) - 2, INPUT_PENALTY)]
    fit = fit_glm(
        design, predictions.label, np.zeros(len(samples)), True, penalty, None, predictions.likelihood_weights
    )
    tested = directions * to_float32(samples.is_target)
    explained = compute_inner_products(tested * to_float32(fit.weights), design) @ np.linalg.inv(fit.information)
    tested -= to_float32(explained) @ design
    influences = tested * to_float32(fit.residuals)
    # With few labelled events the observed variance is too small just when the statistic is large.
    variances = np.maximum(samples.compute_covariance(influences).diagonal(), tested**2 @ fit.weights) + 1e-6
    of_level, of_slope, *of_inputs = chdtrc(1, influences.sum(axis=1, dtype=float) ** 2 / variances)
    p_value = min(2 * of_level, 4 * of_slope, 4 * len(of_inputs) * min(of_inputs) if of_inputs else 1, 1.0)
    return assess_overlap(samples, np.zeros(len(samples)), float(p_value), p_value < SHIFT_LEVEL / len(graph.nodes))
