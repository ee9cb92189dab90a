"""Asymmetric Shapley values of the reduction in a response's variance."""

from __future__ import annotations

from itertools import combinations

import numpy as np
import pandas as pd

from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.root_causes.models import CoalitionModels
from shiftaudit.root_causes.result import Drivers, Suppression
from shiftaudit.stats import shapley
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.boosting import FOLDS
from shiftaudit.stats.estimates import Estimate
from shiftaudit.stats.graph import Graph
from shiftaudit.stats.shapley import Contrast, Order

EXACT_LIMIT = 256  # coalitions, past which orders are sampled
DRAWS = 6  # pairs of orders; each costs a model for every node
MAX_PAIRED_NODES = 15  # whose 105 pairs take two models each
NEGLIGIBLE = 0.01  # of the variance
NOTABLE_PART = 0.1  # of all that is explained, from which complex interactions get a warning


def explain_variance(
    samples: PooledSamples, graph: Graph, response: Floats, order: Order, additive: bool, seed: int
) -> Drivers:
    """Find which nodes drive the response, giving credit in the order asked for."""
    nodes, everything = graph.nodes, frozenset(graph.nodes)
    plan = shapley.plan_coalitions(
        nodes, graph.find_ancestors(), order, seed=seed, exact_limit=EXACT_LIMIT, draws=DRAWS
    )
    standard = (response - response.mean()) / response.std()
    features = {node: samples.encode_nodes(graph, node) for node in nodes}
    models = CoalitionModels(features, standard, samples.assign_folds(FOLDS, seed), samples.inverse_design_effect)

    def compute_scores(contrast: Contrast, additive: bool) -> Floats:
        return sum(
            (w * models.compute_explained_variance(coalition, additive) for coalition, w in contrast.items()),
            0 * standard,
        )

    def build_estimate(scores: Floats, added_variance: float = 0) -> Estimate:
        influence = (scores - scores.mean() * standard**2) / len(scores)
        return samples.build_estimate(scores.mean(), influence, added_variance).without_influences()

    models.fit_all(plan.coalitions, additive)
    values = {
        coalition: float(models.compute_explained_variance(coalition, additive).mean()) for coalition in plan.coalitions
    }
    sampling = dict(zip(nodes, plan.compute_sampling_covariance(values).diagonal(), strict=True))
    contributions = {
        node: build_estimate(compute_scores(plan.shares[node], additive), sampling[node]) for node in nodes
    }
    local = {
        node: response.std() * sum(w * models.fit(c, additive).predictions for c, w in plan.shares[node].items())
        for node in nodes
    }
    unrestricted = models.compute_explained_variance(everything, False)
    complex_share = build_estimate(unrestricted - models.compute_explained_variance(everything, True))

    paired = sorted(nodes, key=lambda node: -abs(contributions[node].value))[:MAX_PAIRED_NODES]
    pairs = list(combinations([node for node in nodes if node in paired], 2))
    matrices = {restricted: pd.DataFrame(np.nan, nodes, nodes) for restricted in (False, True)}
    for restricted in matrices:
        models.fit_all(map(frozenset, pairs), restricted)
    suppressions = []
    for first, second in pairs:
        together = {frozenset([first, second]): 1.0, frozenset([first]): -1.0, frozenset([second]): -1.0}
        for restricted, matrix in matrices.items():
            interaction = build_estimate(compute_scores(together, restricted))
            matrix.loc[first, second] = matrix.loc[second, first] = interaction.value
            if restricted and interaction.low > NEGLIGIBLE and interaction.is_significant(0.05 / len(pairs)):
                suppressions.append(
                    Suppression((first, second), interaction, models.compute_part_covariance(first, second))
                )

    warnings = [_describe_suppression(pair) for pair in suppressions]
    if complex_share.low > max(NEGLIGIBLE, NOTABLE_PART * unrestricted.mean()):
        fate = "No node gets that share." if additive else "Nodes late in the order get that share, whatever the cause."
        warnings.insert(0, f"Only complex interactions explain {complex_share.value:.0%} of the variance. {fate}")
    explained = build_estimate(models.compute_explained_variance(everything, additive))
    return Drivers(
        contributions=contributions,
        explained=explained,
        complex_share=complex_share,
        pairwise=matrices[False],
        pairwise_additive=matrices[True],
        suppressions=tuple(suppressions),
        warnings=tuple(warnings),
        local_values=pd.DataFrame(local),
        patients=len(samples) * samples.inverse_design_effect,
    )


def _describe_suppression(pair: Suppression) -> str:
    return (
        f"{' and '.join(pair.nodes)} explain more together than apart (Wʳ {pair.restricted_interaction.value:+.2f}; "
        f"covariance of their parts {pair.covariance:+.2f}), so the later one in the order gets too much credit."
    )
