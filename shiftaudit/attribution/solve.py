"""The steps from a dataset to its attributions, shared by `attribute`, `explain` and the flows."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from shiftaudit.attribution.game import CoalitionValues, Game, compute_coalition_values
from shiftaudit.attribution.graph_check import describe_missing_edges, find_missing_edges
from shiftaudit.attribution.outcome_shift import fit_outcome_mechanism
from shiftaudit.attribution.ratios import Mechanism, fit_ratios
from shiftaudit.attribution.result import Attribution
from shiftaudit.attribution.score_shift import fit_score_mechanisms
from shiftaudit.attribution.shares import Change, compute_attributions, estimate_change
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.stats import shapley
from shiftaudit.stats.estimates import Estimate
from shiftaudit.stats.metrics import Metric
from shiftaudit.stats.shapley import Order
from shiftaudit.steps import Run, run_directly


@dataclass(frozen=True)
class Solution:
    game: Game
    coalition_values: list[CoalitionValues]
    attributions: list[Attribution]

    def compute_unshrunk_shares(self, samples: PooledSamples, index: int) -> dict[str, Estimate]:
        """Return each player's share of metric `index` before shrinkage, with its influences. It must be `paired`."""
        game, coalition_result = self.game, self.coalition_values[index]
        assert coalition_result.influences is not None
        of_orders = game.compute_sampling_covariance(coalition_result.values).diagonal()
        return {
            player: samples.build_estimate(
                shapley.apply_contrast(contrast, coalition_result.values), influence, variance
            )
            for player, contrast, influence, variance in zip(
                game.players, game.contrasts, coalition_result.influences, of_orders, strict=False
            )
        }


def fit_mechanisms(dataset: EvaluationDataset, seed: int, run: Run = run_directly) -> dict[str, Mechanism]:
    """Fit each node's density ratio, and test whether it shifted."""
    mechanisms = run("ratios", fit_ratios, dataset.samples, dataset.modelled_graph, seed)
    if dataset.modelled_graph is dataset.graph:
        return mechanisms
    outcome = run("outcome-shift", fit_outcome_mechanism, dataset)
    return {**mechanisms, str(dataset.graph.find_node(dataset.label)): outcome}


def build_shapley_game(
    dataset: EvaluationDataset,
    mechanisms: dict[str, Mechanism],
    *,
    order: Order,
    fixed: Collection[str],
    seed: int,
    logged: bool,
    run: Run = run_directly,
) -> Game:
    """`logged` says that the scores come from a column, and so not surely from one model."""
    if logged or dataset.predictions.courses:
        mechanisms = mechanisms | run("score-check", fit_score_mechanisms, dataset, mechanisms, logged)
    return Game.from_mechanisms(dataset.graph, mechanisms, order, fixed, seed)


def attribute_metrics(
    dataset: EvaluationDataset,
    metrics: Sequence[Metric],
    *,
    order: Order,
    fixed: Collection[str],
    seed: int,
    logged: bool,
    changes: Sequence[Change] | None = None,
    paired: bool = False,
    mechanisms: dict[str, Mechanism] | None = None,
    run: Run = run_directly,
) -> Solution:
    """`changes` and `mechanisms` can be given when they were already computed on the same rows."""
    mechanisms = mechanisms or fit_mechanisms(dataset, seed, run)
    game = build_shapley_game(dataset, mechanisms, order=order, fixed=fixed, seed=seed, logged=logged, run=run)
    return solve_game(dataset, game, metrics, changes, paired, run)


def solve_game(
    dataset: EvaluationDataset,
    game: Game,
    metrics: Sequence[Metric],
    changes: Sequence[Change] | None,
    paired: bool,
    run: Run,
) -> Solution:
    coalition_results = run("coalitions", compute_coalition_values, dataset, game, metrics, paired)
    changes = changes or [estimate_change(dataset, metric).without_influences() for metric in metrics]
    attributions = run("shapley", compute_attributions, game, metrics, changes, coalition_results)
    edges = run("graph-check", find_missing_edges, dataset.samples, dataset.modelled_graph)
    for index, result in enumerate(attributions):
        lacking = describe_missing_edges(
            dataset.graph, edges, [name for name, node in result.nodes.items() if node.cause]
        )
        attributions[index] = replace(result, warnings=(*result.warnings, *lacking))
    return Solution(game, coalition_results, attributions)
