"""Metrics that need no label are measured and attributed on every scored row, labelled or not."""

from __future__ import annotations

from dataclasses import replace

from shiftaudit.attribution.result import NodeShare
from shiftaudit.attribution.solve import Solution
from shiftaudit.stats.estimates import Estimate

ZERO = Estimate(0.0, 0.0, 0.0)


def merge_solutions(labelled: Solution, label_free: Solution) -> Solution:
    """Return `labelled` with the results of `label_free` for its metrics. A node that it lacks gets no share."""
    attributions, coalition_results = list(labelled.attributions), list(labelled.coalition_values)
    positions = {result.metric: index for index, result in enumerate(attributions)}
    for result, coalition_result in zip(label_free.attributions, label_free.coalition_values, strict=True):
        index, unchanged = positions[result.metric], Estimate(result.target, result.target, result.target)
        nodes: dict[str, NodeShare] = {
            name: result.nodes.get(name)
            or replace(node, share=ZERO, cause=False, harmful=False, undone=unchanged, regained=ZERO)
            for name, node in attributions[index].nodes.items()
        }
        attributions[index], coalition_results[index] = replace(result, nodes=nodes), coalition_result
    return replace(labelled, attributions=attributions, coalition_values=coalition_results)
