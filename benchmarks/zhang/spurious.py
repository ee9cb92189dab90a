import numpy as np
import pandas as pd

import peers
from accuracy import map_in_processes, print_table
from cases import PERFORMANCE, Case
from shiftaudit import attribute
from shiftaudit.attribution.importance import build_classifier, fit_joint_log_ratios
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.data.score_scale import ScoreScale
from shiftaudit.simulation.textbook import SPURIOUS
from shiftaudit.stats import shapley
from shiftaudit.stats.graph import Graph
from zhang.common import compute_distance, compute_shares, create_panels, plot_curves, save

CHANCES = (0.1, 0.3, 0.5, 0.7, 0.95)
SETTINGS = {
    ("label shift", "q"): {q: {"y": {"q": q}} for q in CHANCES},
    ("covariate shift", "μ"): {mu: {"x3": {"mu": mu}} for mu in (0, 1, 2, 4, 5)},
    ("combined 1", "q"): {q: {"y": {"q": q}, "x1": {"omega": 0}} for q in CHANCES},
    ("combined 2", "q"): {q: {"y": {"q": q}, "x3": {"mu": -1}} for q in CHANCES},
}
COEFFICIENTS = pd.Series({"x1": 0.42, "x2": 0.63, "x3": 1.06})


def build_case(shifts):
    return Case(SPURIOUS, "accuracy", 20_000, 20_000, shifts)


def run_both_methods(shifts):
    return compute_shares(build_case(shifts).tables(1), SPURIOUS.graph, "y", "accuracy").assign(
        true=SPURIOUS.true_shares(shifts, PERFORMANCE["accuracy"])
    )


def run_four_settings():
    """Figure D.2: each method's distance from the true shares of the change in accuracy"""
    errors = {}
    for ax, (key, by_value) in zip(create_panels(4), SETTINGS.items(), strict=True):
        errors[key[0]] = compute_distance(
            plot_curves(
                ax, dict(zip(by_value, map_in_processes(run_both_methods, by_value.values()), strict=True)), *key
            )
        )
    print_table(pd.DataFrame(errors).T)
    save("spurious")


def attribute_other_players(source, target):
    """The paper's estimator with every marginal, or every node given all the others, as the players."""
    graph = Graph.from_spec(SPURIOUS.graph)
    samples = PooledSamples(
        pd.concat([source, target], ignore_index=True)[list(graph.all_columns)].astype(float), len(source)
    )
    dataset, held_out = (
        EvaluationDataset.from_scores(samples, graph, np.r_[source["risk"], target["risk"]], "y", ScoreScale()),
        samples.assign_folds(4, 0) == 0,
    )
    judged, everything = held_out & (samples.is_target == 0), frozenset(graph.nodes)
    joint, predictions = (
        fit_joint_log_ratios(dataset, build_classifier("xgboost", 0), ~held_out, judged),
        dataset.predictions[judged],
    )
    plan = shapley.plan_coalitions(graph.nodes, graph.find_ancestors(), "symmetric", seed=0)
    for name, log_ratio in {
        "marginals": lambda n: joint(frozenset([n])),
        "conditionals": lambda n: joint(everything) - joint(everything - {n}),
    }.items():
        weights = {c: np.exp(sum(map(log_ratio, c), np.zeros(judged.sum()))) for c in plan.coalitions}
        values = {c: np.average(predictions.label == predictions.alert, weights=w) for c, w in weights.items()}
        yield name, {node: shapley.apply_contrast(contrast, values) for node, contrast in plan.shares.items()}


def run_every_method(shifts):
    source, target = build_case(shifts).tables(1)
    table = run_both_methods(shifts).assign(**dict(attribute_other_players(source, target)))
    result = attribute(source, target, graph=SPURIOUS.graph, label="y", score="risk", metric="accuracy")
    # A linear model's SHAP values are exact: its coefficient times the feature's distance from the mean.
    shap = (COEFFICIENTS * (target - target.mean()).abs().mean()).fillna(0) * result.to_frame()["shifted"]
    divergence = pd.Series(peers.run_peer("kl_attribution", [(source, target)], SPURIOUS, "accuracy")[0]["shares"])
    return table.assign(
        **{name: result.change * size / (size.sum() or 1) for name, size in {"SHAP": shap, "KL": divergence}.items()}
    )


def run_baselines():
    """Figures D.3 to D.6: distance from the true shares; KL and SHAP are scaled to add up to the change"""
    peers.install_attribution_peers()
    runs = map_in_processes(run_every_method, [list(by_value.values())[1] for by_value in SETTINGS.values()])
    table = pd.DataFrame(
        {
            key[0]: compute_distance(pd.concat({0: run}, names=["value"]))
            for key, run in zip(SETTINGS, runs, strict=True)
        }
    )
    print_table(table)
    axes = create_panels(2)
    table.plot.barh(ax=axes[0], logx=True, title="distance from the truth").legend(fontsize=6)
    runs[-1].T.plot.barh(ax=axes[1], title="shares in combined 2").legend(fontsize=6)
    save("baselines")
