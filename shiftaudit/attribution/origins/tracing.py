"""From a dataset and its mechanisms to where its shifts start, and how sensitive that is to the graph."""

from __future__ import annotations

from dataclasses import dataclass, replace

from shiftaudit.attribution.game import Game
from shiftaudit.attribution.origins.finding import Origin, Shifts, find_origins
from shiftaudit.attribution.origins.reliance import GraphSensitivity, assess_graph_sensitivity
from shiftaudit.data.evaluation_dataset import EvaluationDataset


@dataclass(frozen=True)
class ShiftLocalization:
    origins: list[Origin]
    sensitivity: GraphSensitivity


def localize_shifts(dataset: EvaluationDataset, game: Game | None) -> ShiftLocalization:
    """Find the columns at which shifts start and, given the game, try the other orders of the nodes."""
    graph, shifts = dataset.modelled_graph, Shifts.from_samples(dataset.samples, dataset.predictions.score)
    label = dataset.label if graph is dataset.graph else None
    if game is None:
        return ShiftLocalization(find_origins(shifts, graph, label), GraphSensitivity())
    shifted, reliance = [node for node in graph.nodes if game.has_shifted(node)], GraphSensitivity()
    if len(graph.nodes) - graph.is_leaf(label) > 1:
        reliance = assess_graph_sensitivity(shifts, graph, label, shifted)
    if any(mechanism.overlap == "none" for mechanism in game.mechanisms.values()):
        # A change of unit makes every child seem to shift, which says nothing against the edge.
        reliance = replace(reliance, reversal=None)
    skipped = [node for node in game.unresolved if node not in shifted]
    return ShiftLocalization(find_origins(shifts, graph, label, skipped), reliance)
