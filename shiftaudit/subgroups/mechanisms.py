"""The mechanism behind a group's departure, by an attribution within the group."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from shiftaudit.attribution.solve import attribute_metrics
from shiftaudit.data.evaluation_dataset import MIN_ROWS, EvaluationDataset
from shiftaudit.residuals.responses import Response
from shiftaudit.residuals.search import SubgroupEffect
from shiftaudit.stats.arrays import Flags
from shiftaudit.stats.glm import compute_moments
from shiftaudit.stats.metrics import find_metric
from shiftaudit.stats.predictions import Kind

MAX_ROWS = 4_000  # rows per sample; only the largest share is needed


def find_mechanism(
    dataset: EvaluationDataset, response: Response, effect_test: SubgroupEffect, members: Flags, seed: int, logged: bool
) -> str | None:
    """The node with the largest share of the change. A group that the source lacks is owed to its own column."""
    if members[: dataset.samples.source_count].sum() < MIN_ROWS:
        return next(filter(None, map(dataset.graph.find_node, effect_test.rule.columns)), None)
    expected = compute_moments(response.offset, response.is_binary)[0]
    kind: Kind = "probability" if response.is_binary else "regression"
    predictions = replace(dataset.predictions, label=response.outcome, score=expected, kind=kind, threshold=None)
    part = replace(dataset, predictions=predictions).select_rows(members)
    part = part.select_rows(part.samples.draw_subsample(MAX_ROWS))
    sign = np.sign(effect_test.effect)
    metric = find_metric(
        lambda label, score: (label - score) ** 2 if effect_test.is_of_ranking else sign * (label - score)
    )
    (found,) = attribute_metrics(part, [metric], order="symmetric", fixed=(), seed=seed, logged=logged).attributions
    # Where no input moved, the outcomes did, even if the group is too small for that to be shown a second time.
    suspects = [
        name for name, node in found.nodes.items() if node.shifted or name == dataset.graph.find_node(dataset.label)
    ]
    return max(suspects, key=lambda node: found.nodes[node].share.value)
