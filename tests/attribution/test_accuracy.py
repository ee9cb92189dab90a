"""Attributions against true values, from closed forms and from simulating every coalition."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics as sk
from sklearn.ensemble import HistGradientBoostingClassifier

from reference import THRESHOLD, WEIGHTED
from shiftaudit import attribute
from shiftaudit.simulation import hospital
from shiftaudit.simulation.textbook import GAUSSIAN, SPURIOUS, gaussian_shares, random_world
from shiftaudit.simulation.world import Node, World, coin


def attribute_shifts(world, shifts, rows, seed=0, **options):
    source, target = world.sample(rows, 2 * seed), world.sample(rows, 2 * seed + 1, shifts)
    return attribute(source, target, **{"graph": world.graph, "label": world.label, "score": "risk", **options})


def assert_close(result, truth, errors=3.5):
    frame, truth = result.to_frame(), pd.Series(truth)
    assert set(frame.index) == set(truth.index)
    spread = (frame["high"] - frame["low"]) / 3.92
    assert ((frame["attribution"] - truth).abs() <= errors * spread + 0.02 * truth.abs().max()).all()
    assert spread.max() < truth.abs().max() / 3, "an interval this wide would cover anything"
    assert frame["attribution"].sum() + result.remainder == pytest.approx(result.change, abs=1e-9)


@pytest.mark.parametrize(("mu", "theta"), [(0.5, 0.5), (1.7, 1.3), (1.0, 0.4)])
def test_table_1_of_the_paper(mu, theta):
    result = attribute_shifts(GAUSSIAN, {"x": {"mu": mu}, "y": {"theta": theta}}, 10_000, metric="mse")
    assert_close(result, gaussian_shares(mu, theta))


def test_the_closed_form_gives_the_papers_figures():
    assert gaussian_shares(0.5, 0.5) == pytest.approx({"x": -0.06375, "y": 0.16875})


SHIFTS = {"n00": {"by": 0.7}, "y": {"by": 0.8, "scale": 1.6}}


@cache
def build_small_world():
    return random_world(1, 3)


@pytest.mark.parametrize("metric", WEIGHTED)
def test_every_metric_against_its_simulated_truth(metric):
    truth = build_small_world().true_shares(SHIFTS, WEIGHTED[metric], rows=150_000)
    assert_close(attribute_shifts(build_small_world(), SHIFTS, 10_000, metric=metric, threshold=THRESHOLD), truth)


def test_a_loss_function_of_the_users():
    def missed_deaths(label, score):
        return label * (1 - score)

    truth = build_small_world().true_shares(SHIFTS, lambda y, s: missed_deaths(y, s).mean())
    assert_close(attribute_shifts(build_small_world(), SHIFTS, 8000, metric=missed_deaths), truth)


@pytest.mark.parametrize("metric", ["accuracy", "log_loss", "brier"])
def test_three_classes(metric):
    def probabilities(x, tilt=0.0):
        return softmax(np.c_[x, np.full(len(x), tilt), -x] * 1.5, axis=1)

    def label(rng, rows, known, tilt=0.0):
        return {
            "y": np.array(list("abc"))[
                (probabilities(known["x"], tilt).cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1)
            ]
        }

    nodes = {"x": Node((), lambda r, n, c, scale=1.5: {"x": r.normal(0, scale, n)}), "y": Node(("x",), label)}
    world, shifts = World(nodes, lambda r, c: c["x"]), {"x": {"scale": 0.9}, "y": {"tilt": 0.8}}
    reference = {
        "accuracy": lambda y, p: np.mean(y == np.array(list("abc"))[p.argmax(axis=1)]),
        "log_loss": sk.log_loss,
        "brier": sk.brier_score_loss,
    }[metric]
    tables = [world.sample(8000, 0), world.sample(8000, 1, shifts)]
    tables = [table.join(pd.DataFrame(probabilities(table["x"]), columns=["pa", "pb", "pc"])) for table in tables]
    result = attribute(*tables, graph=world.graph, label="y", score={"c": "pc", "a": "pa", "b": "pb"}, metric=metric)
    assert_close(result, world.true_shares(shifts, lambda y, x: reference(y, probabilities(x)), rows=100_000))


def compute_gaussian_loss(mu, theta):
    return (theta - 0.9) ** 2 * (0.5 + mu**2) + 0.25


@pytest.mark.parametrize(
    ("options", "x", "y"),
    [
        (
            {"order": "root-first"},
            compute_gaussian_loss(1.6, 1) - compute_gaussian_loss(1, 1),
            compute_gaussian_loss(1.6, 1.4) - compute_gaussian_loss(1.6, 1),
        ),
        (
            {"order": "proximate-first"},
            compute_gaussian_loss(1.6, 1.4) - compute_gaussian_loss(1, 1.4),
            compute_gaussian_loss(1, 1.4) - compute_gaussian_loss(1, 1),
        ),
        ({"fixed": ["x"]}, 0, compute_gaussian_loss(1, 1.4) - compute_gaussian_loss(1, 1)),
    ],
)
def test_orders_fixed_nodes_and_undoing_a_shift(options, x, y):
    result = attribute_shifts(GAUSSIAN, {"x": {"mu": 1.6}, "y": {"theta": 1.4}}, 10_000, metric="mse", **options)
    assert_close(result, {"x": x, "y": y})
    assert result.remainder == pytest.approx(
        compute_gaussian_loss(1.6, 1.4) - compute_gaussian_loss(1, 1) - x - y, abs=0.04
    )
    for node, truth in {"x": compute_gaussian_loss(1, 1.4), "y": compute_gaussian_loss(1.6, 1)}.items():
        undone = result.nodes[node].undone
        assert abs(undone.value - truth) < 3 * undone.error < 0.1


@pytest.mark.slow
def test_intervals_cover_and_are_no_wider_than_they_need_be():
    shifts = {"y": {"q": 0.5}, "x1": {"omega": 0}}
    truth = SPURIOUS.true_shares(shifts, WEIGHTED["brier"])
    frames = pd.concat(
        attribute_shifts(SPURIOUS, shifts, 1000, seed).to_frame().assign(truth=truth) for seed in range(60)
    )
    assert frames["truth"].between(frames["low"], frames["high"]).mean() > 0.92
    width = np.sqrt((((frames["high"] - frames["low"]) / 3.92) ** 2).mean())
    assert width < 1.5 * np.sqrt(((frames["attribution"] - frames["truth"]) ** 2).mean())


@pytest.mark.slow
def test_no_shift_names_no_cause():
    frames = [attribute_shifts(hospital.WORLD, {}, 600, seed).to_frame() for seed in range(40)]
    assert sum(frame["shifted"].any() for frame in frames) <= 2
    assert sum(frame["cause"].any() for frame in frames) <= 1


@pytest.mark.slow
def test_thirty_nodes_are_sampled():
    world, shifts = random_world(5, 30), {"n02": {"by": 0.8}, "n11": {"by": -0.8}, "y": {"by": 1.6}}
    result = attribute_shifts(world, shifts, 2500)
    assert_close(result, world.true_shares(shifts, WEIGHTED["brier"], rows=60_000))
    assert set(result.to_frame().query("shifted").index) == set(shifts)


@pytest.mark.slow
def test_a_node_of_512_embedding_columns():
    loadings = np.random.default_rng(0).normal(size=(4, 512)) / 2

    def image(rng, rows, known, by=0.0):
        pixels = (rng.normal(size=(rows, 4)) + [by, 0, 0, 0]) @ loadings + rng.normal(size=(rows, 512))
        return {f"e{index}": column for index, column in enumerate(pixels.T)}

    def probability(known, by=0.0):
        return 1 / (1 + np.exp(2 - by - sum(known[f"e{i}"] * loadings[0, i] for i in range(512)) / 128))

    outcome = Node(("image",), lambda r, n, c, by=0.0: {"y": coin(r, n, probability(c, by))})
    world = World({"image": Node((), image), "y": outcome}, lambda r, c: probability(c))
    shifts = {"image": {"by": 0.8}, "y": {"by": 0.7}}
    result = attribute_shifts(world, shifts, 3000)
    assert_close(result, world.true_shares(shifts, WEIGHTED["brier"], rows=30_000))
    assert set(result.causes) == {"image", "y"}


@pytest.mark.parametrize("classifier", ["xgboost", "logistic", HistGradientBoostingClassifier(max_iter=30)])
def test_the_papers_estimator_finds_a_label_shift_and_shows_its_remainder(classifier):
    world = World(
        {
            "x": Node((), lambda r, n, c: {"x": r.normal(size=n)}),
            "y": Node(("x",), lambda r, n, c, probability=0.2: {"y": coin(r, n, probability)}),
        },
        lambda r, c: np.full(len(c["x"]), 0.2),
    )
    result = attribute_shifts(world, {"y": {"probability": 0.5}}, 20_000, method="importance", classifier=classifier)
    frame = result.to_frame()
    assert frame["attribution"].to_dict() == pytest.approx({"x": 0, "y": 0.3 * (0.64 - 0.04)}, abs=0.025)
    assert frame["low"].isna().all()
    assert 0 != result.remainder == pytest.approx(result.change - frame["attribution"].sum())


def test_clipping_to_one_leaves_everything_in_the_remainder():
    result = attribute_shifts(GAUSSIAN, {"y": {"theta": 0.3}}, 1000, metric="mse", method="importance", clip=1)
    assert result.remainder == pytest.approx(result.change)
