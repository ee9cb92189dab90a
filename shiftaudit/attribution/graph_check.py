"""Dependences in the data that the graph lacks, where they bear on the answer."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from scipy.special import chdtrc

from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.stats.arrays import Floats, invert_with_ridge
from shiftaudit.stats.graph import Graph

LEVEL = 0.001  # strict, since the warning would otherwise be there every night
MIN_EXPLAINED = 0.02  # of a column's variance given its parents
ROWS_A_PREDICTOR = 5  # fewer, and a partial correlation means nothing
VARIANCE_FLOOR = 0.01  # so that a column which its parents fix is not flagged


def find_missing_edges(samples: PooledSamples, graph: Graph) -> list[tuple[str, str]]:
    """Return the pairs of nodes that depend on each other in either sample, given the later one's parents."""
    samples, nodes = samples.subsample, graph.nodes
    absent = [(a, b) for index, b in enumerate(nodes) for a in nodes[:index] if a not in graph.parents[b]]
    if not absent:
        return []
    blocks = {node: samples.encode_nodes(graph, node) for node in nodes}
    sizes = [len(part.measures) + len(part.indicators) + len(part.curves) for part in blocks.values()]
    flexible = dict(zip(nodes, np.split(np.arange(1, 1 + sum(sizes)), np.cumsum(sizes)[:-1]), strict=True))
    linear = {node: flexible[node][: len(flexible[node]) - len(blocks[node].curves)] for node in nodes}
    found = set()
    for rows in samples.sides:
        design = np.vstack([np.ones(len(samples))[rows], *(part.flexible[:, rows] for part in blocks.values())])
        count = design.shape[1] * samples.inverse_design_effect
        gram = design @ design.T * samples.inverse_design_effect
        for later in {b for _, b in absent}:
            given = np.concatenate([[0], *(flexible[parent] for parent in graph.parents[later])])
            partial = gram - gram[:, given] @ invert_with_ridge(gram[np.ix_(given, given)], 1e-3) @ gram[given]
            for earlier in (a for a, b in absent if b == later):
                if _is_dependent(partial, linear[later], flexible[earlier], count - len(given), LEVEL / len(absent)):
                    found.add((earlier, later))
    return [pair for pair in absent if pair in found]


def _is_dependent(partial: Floats, columns: np.ndarray, predictors: np.ndarray, count: float, level: float) -> bool:
    if not len(columns) or not 0 < len(predictors) < count / ROWS_A_PREDICTOR:
        return False
    cross = partial[np.ix_(columns, predictors)]
    explained = np.einsum("cp,cp->c", cross @ invert_with_ridge(partial[np.ix_(predictors, predictors)], 10.0), cross)
    share = float((explained / (partial.diagonal()[columns] + VARIANCE_FLOOR * count)).max())
    return (
        share > MIN_EXPLAINED + len(predictors) / count
        and len(columns) * chdtrc(len(predictors), count * share) < level
    )


def describe_missing_edges(
    graph: Graph, edges: Collection[tuple[str, str]], causes: Collection[str]
) -> tuple[str, ...]:
    """Only an edge at a cause, or at a node below one, can move credit between nodes."""
    ancestors = graph.find_ancestors()
    touched = {node for node in graph.nodes if node in causes or ancestors[node].intersection(causes)}
    return tuple(
        f"The graph lacks a dependence between {earlier} and {later}, which can move credit between nodes. "
        "Add an edge from whichever causes the other, or a common parent."
        for earlier, later in edges
        if {earlier, later} <= touched or earlier in causes or later in causes
    )
