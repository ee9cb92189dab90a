"""The cooperative game of one dataset: its players, the coalitions that are needed, and their values."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shiftaudit.attribution.basis import build_prefix_bases
from shiftaudit.attribution.coalitions import estimate_coalition_values
from shiftaudit.attribution.ratios import Mechanism
from shiftaudit.attribution.variance_subsample import draw_variance_subsample, select_every_row
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.errors import InputError, suggest_name
from shiftaudit.stats import shapley
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.graph import SCORE_NODES, Graph
from shiftaudit.stats.metrics import Metric
from shiftaudit.stats.shapley import Coalition, Contrast, Order


@dataclass(frozen=True)
class Game:
    """Coalitions are sets of the nodes that take the target's mechanism.

    `players` maps each player to the nodes that move with it. `unresolved` nodes lie at or below one without overlap.
    """

    mechanisms: dict[str, Mechanism]
    players: dict[str, frozenset[str]]
    unresolved: tuple[str, ...]
    plan: shapley.ShapleyPlan

    @classmethod
    def from_mechanisms(
        cls, graph: Graph, mechanisms: dict[str, Mechanism], order: Order, fixed: Collection[str], seed: int
    ) -> Game:
        ancestors = graph.with_score(mechanisms).find_ancestors()
        free = cls.list_free_nodes(list(mechanisms), fixed)
        unsupported = [node for node in free if mechanisms[node].overlap == "none"]
        unresolved = tuple(node for node in free if node in unsupported or ancestors[node].intersection(unsupported))
        players: dict[str, frozenset[str]] = {}
        for node in free:
            above = [other for other in unsupported if other in ancestors[node]]
            # Such a node cannot be switched alone. Below a displaced one, it seems to shift whether or not it did.
            doubtful = not mechanisms[node].shifted or any(mechanisms[other].displaced for other in above)
            leader = above[-1] if above and doubtful and node not in unsupported else node
            players[leader] = players.get(leader, frozenset()) | {node}
        plan = shapley.plan_coalitions(list(players), ancestors, order, seed=seed)
        return cls(mechanisms, players, unresolved if len(unresolved) > 1 else (), plan)

    @staticmethod
    def list_free_nodes(nodes: list[str], fixed: Collection[str]) -> list[str]:
        for node in set(fixed) - {*nodes, *SCORE_NODES}:
            raise InputError(f"`fixed` names an unknown node {node!r}. {suggest_name(node, nodes)}")
        if not (free := [node for node in nodes if node not in fixed]):
            raise InputError("`fixed` holds every node, which leaves nothing to attribute to.")
        return free

    def has_shifted(self, node: str) -> bool:
        """Of a node that moves with another, it cannot be said."""
        return self.mechanisms[node].shifted and (node in self.players or node not in self.unresolved)

    def get_nodes(self, players: Coalition) -> Coalition:
        return frozenset().union(*(self.players[player] for player in players))

    def compute_sampling_covariance(self, values: Mapping[Coalition, float]) -> Floats:
        return self.plan.compute_sampling_covariance(
            {players: values[self.get_nodes(players)] for players in self.plan.coalitions}
        )

    @cached_property
    def contrasts(self) -> list[Contrast]:
        """Each player's Shapley value, then the target with each node's shift undone, then the target."""
        everything = frozenset(self.mechanisms)
        shares = [{self.get_nodes(c): weight for c, weight in share.items()} for share in self.plan.shares.values()]
        undone = [{everything - self.players.get(node, {node}): 1.0} for node in self.mechanisms]
        return [*shares, *undone, {everything: 1.0}]

    @cached_property
    def coalitions(self) -> list[Coalition]:
        return sorted({coalition for contrast in self.contrasts for coalition in contrast}, key=sorted)


@dataclass(frozen=True)
class CoalitionValues:
    """One metric's value for each of the game's coalitions, and the covariance of the game's contrasts.

    `influences`, `(players, rows)`, are kept only for comparing two models on the same rows.
    """

    values: dict[Coalition, float]
    covariance: Floats
    influences: Floats | None


def compute_coalition_values(
    dataset: EvaluationDataset, game: Game, metrics: Sequence[Metric], paired: bool = False
) -> list[CoalitionValues]:
    """Compute every coalition's value for each metric."""
    samples, nodes = dataset.samples, list(game.mechanisms)
    bases = build_prefix_bases(samples, dataset.graph, nodes, dataset.predictions, dataset.label)
    if not paired:
        samples.clear_features()
    log_ratios = np.array([mechanism.log_ratio for mechanism in game.mechanisms.values()], np.float32)
    observed = [[dataset.evaluate_sample(metric, side) for metric in metrics] for side in (0, 1)]
    moving = [[influence for _, influence in side] for side in observed]
    subsample = select_every_row(samples) if paired else draw_variance_subsample(samples, log_ratios, moving)
    coalitions = np.array([[node in coalition for node in nodes] for coalition in game.coalitions])
    contrasts = np.array([[one.get(coalition, 0.0) for coalition in game.coalitions] for one in game.contrasts])
    values, influences = estimate_coalition_values(
        samples, log_ratios, bases, dataset.predictions, metrics, coalitions, contrasts, subsample
    )
    for side in (0, 1):
        # Equal to the weighted values but for rounding, and it makes the shares add up exactly.
        for whole in np.flatnonzero((coalitions == side).all(axis=1)):
            values[:, whole] = [value for value, _ in observed[side]]
    subsampled_rows = np.r_[subsample[0].rows, samples.source_count + subsample[1].rows]
    return [
        CoalitionValues(
            dict(zip(game.coalitions, value.tolist(), strict=True)),
            samples.compute_covariance(influence, subsampled_rows),
            influence[: len(game.players)].copy() if paired else None,
        )
        for value, influence in zip(values, influences, strict=True)
    ]
