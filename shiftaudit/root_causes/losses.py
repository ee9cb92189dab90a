"""What drives a model's errors on each sample of an audit."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.root_causes.result import Drivers
from shiftaudit.root_causes.variance import explain_variance
from shiftaudit.stats.evaluators import compute_squared_errors

MAX_ROWS = 20_000  # of each sample; more would narrow the intervals, and change no ranking


def explain_losses(dataset: EvaluationDataset, seed: int) -> dict[str, Drivers]:
    """Explain each row's loss in the source and in the target, with the label's node left out of the players."""
    outcome = dataset.graph.columns[str(dataset.graph.find_node(dataset.label))]
    if len(dataset.graph.nodes) == 1:
        return {}
    graph, predictions = dataset.graph.without_columns(outcome), dataset.predictions
    if predictions.kind == "points":
        # Points have no error of their own; the source's outcome rate in each tenth of them stands in.
        source = predictions[dataset.samples.sides[0]]
        tenth = np.searchsorted(np.quantile(source.score, np.arange(1, 10) / 10), predictions.score)
        seen = tenth[: len(source.label)]
        rates = (np.bincount(seen, source.label, 10) + source.label.mean()) / (np.bincount(seen, minlength=10) + 1)
        predictions = replace(predictions, score=rates[tenth])
    losses, found = compute_squared_errors(predictions), {}
    for name, side in {"source": 0, "target": 1}.items():
        rows = dataset.samples.draw_subsample(MAX_ROWS) & (dataset.samples.is_target == side)
        if not np.ptp(losses[rows]):
            return {}
        found[name] = explain_variance(dataset.samples.select_rows(rows), graph, losses[rows], "root-first", True, seed)
    return found
