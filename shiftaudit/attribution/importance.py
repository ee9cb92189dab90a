"""The estimator of Zhang et al. 2023 as published: equations 4 and 5, with the ratios of appendix A."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit
from xgboost import XGBClassifier

from shiftaudit.attribution.game import Game
from shiftaudit.attribution.ratios import fit_ratios
from shiftaudit.attribution.result import Attribution, NodeShare
from shiftaudit.attribution.shares import estimate_change
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.errors import InputError
from shiftaudit.stats import shapley
from shiftaudit.stats.arrays import Flags, Floats
from shiftaudit.stats.estimates import Estimate
from shiftaudit.stats.metrics import Metric
from shiftaudit.stats.shapley import Order


def attribute_by_importance(
    dataset: EvaluationDataset,
    metric: Metric,
    *,
    classifier: Any,
    clip: float | None,
    order: Order,
    fixed: Collection[str],
    seed: int,
) -> Attribution:
    """Weigh a held-out quarter of the source's rows. The robust method's ratios only say which nodes shifted."""
    if clip is not None and clip < 1:
        raise InputError("`clip` bounds each ratio between 1/clip and clip, so it must be at least 1.")
    samples, graph = dataset.samples, dataset.graph
    players = Game.list_free_nodes(graph.nodes, fixed)
    held_out = samples.assign_folds(4, seed) == 0
    judged = held_out & (samples.is_target == 0)
    joint = fit_joint_log_ratios(dataset, build_classifier(classifier, seed), ~held_out, judged)
    bound = np.inf if clip is None else np.log(clip)
    log_ratios = {
        node: np.clip(joint(frozenset([node, *parents])) - joint(frozenset(parents)), -bound, bound)
        for node, parents in graph.parents.items()
        if node in players
    }
    plan = shapley.plan_coalitions(players, graph.find_ancestors(), order, seed=seed)
    evaluate = metric.build_evaluator(dataset.predictions[judged])
    values = {}
    for coalition in plan.coalitions:
        log_weights = sum((log_ratios[node] for node in sorted(coalition)), start=np.zeros(judged.sum()))
        weights = np.exp(log_weights - log_weights.max())
        values[coalition] = float(evaluate(weights[None] / weights.sum())[0][0])
    shares = {node: shapley.apply_contrast(contrast, values) for node, contrast in plan.shares.items()}
    unknown = Estimate(np.nan, np.nan, np.nan)
    nodes = {
        node: NodeShare(
            share=Estimate(shares.get(node, 0.0), np.nan, np.nan),
            shifted=mechanism.shifted,
            cause=False,
            harmful=False,
            overlap=mechanism.overlap,
            p_value=mechanism.p_value,
            effective_rows=mechanism.effective_rows,
            undone=unknown,
            regained=unknown,
        )
        for node, mechanism in fit_ratios(samples, graph, seed).items()
    }
    observed = estimate_change(dataset, metric)
    return Attribution(
        metric=metric.name,
        source=observed.source.value,
        target=observed.target.value,
        low=observed.change.low,
        high=observed.change.high,
        remainder=observed.change.value - sum(shares.values()),
        nodes=nodes,
    )


def fit_joint_log_ratios(
    dataset: EvaluationDataset, classifier: Any, trained: Flags, judged: Flags
) -> Callable[[frozenset[str]], Floats]:
    """The log ratio of the joint density of any nodes on the judged rows, up to a constant."""

    @cache
    def fit(nodes: frozenset[str]) -> Floats:
        features = dataset.samples.encode_nodes(dataset.graph, *sorted(nodes)).linear.T
        if not features.shape[1]:
            return np.zeros(judged.sum())
        model = clone(classifier).fit(features[trained], dataset.samples.is_target[trained].astype(int))
        probability = np.clip(model.predict_proba(features[judged])[:, 1].astype(float), 1e-9, 1 - 1e-9)
        return np.log(probability / (1 - probability))

    return fit


def build_classifier(classifier: Any, seed: int) -> Any:
    if isinstance(classifier, str):
        # The authors choose XGBoost's depth by AUROC too; at its default depth the ratios are far noisier.
        split = StratifiedShuffleSplit(1, test_size=1 / 3, random_state=seed)
        tuned = GridSearchCV(XGBClassifier(random_state=seed), {"max_depth": [1, 3, 5]}, scoring="roc_auc", cv=split)
        classifier = {"xgboost": tuned, "logistic": LogisticRegression(max_iter=1000)}.get(classifier)
    if not hasattr(classifier, "predict_proba"):
        raise InputError("`classifier` must be 'xgboost', 'logistic' or a scikit-learn classifier with predict_proba.")
    return classifier
