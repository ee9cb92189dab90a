import numpy as np
import pandas as pd
import pytest

from shiftaudit import InputError, root_cause
from shiftaudit.root_causes import models
from shiftaudit.simulation import hospital

CHAIN = {"a": {"columns": ["a"]}, "b": {"columns": ["b"], "parents": ["a"]}}


def build_example(name, rows=50_000):
    x1, x2, noise = np.random.default_rng(0).normal(size=(3, rows))
    a, b, t = {
        "product": (x1, x2, x1 * x2),
        "square": (x1, x2, (2 * x1 + 2 * x2) ** 2),
        "chain": (x1, x1 + noise, x1 + noise),
        "cancelling": (3 * noise + x1, 3 * noise, x1),
    }[name]
    return pd.DataFrame({"a": a, "b": b, "t": t})


@pytest.mark.parametrize("additive", [False, True])
@pytest.mark.parametrize(
    ("name", "unrestricted", "restricted", "interactions", "warning"),
    [
        ("product", [0, 1], [0, 0], 1, "complex interactions"),
        ("square", [0.25, 0.75], [0.25, 0.25], 0.5, "complex interactions"),
        ("chain", [0.5, 0.5], [0.5, 0.5], 0, None),
        ("cancelling", [0.1, 0.9], [0.1, 0.9], 0, "more together than apart"),
    ],
)
def test_known_answers_and_their_warnings(name, unrestricted, restricted, interactions, warning, additive):
    drivers = root_cause(build_example(name), graph=CHAIN, response="t", additive=additive)
    assert drivers.to_frame()["contribution"].tolist() == pytest.approx(
        restricted if additive else unrestricted, abs=0.05
    )
    assert drivers.interactions == pytest.approx(interactions, abs=0.05)
    assert [warning in text for text in drivers.warnings] == ([True] if warning else [])


@pytest.mark.parametrize(("order", "expected"), [("proximate-first", [0, 1]), ("symmetric", [0.25, 0.75])])
def test_other_orders(order, expected):
    drivers = root_cause(build_example("chain", 5000), tiers=[["a"], ["b"]], response="t", order=order)
    assert drivers.to_frame()["contribution"].tolist() == pytest.approx(expected, abs=0.04)
    assert drivers.pairwise.loc["a", "b"] == pytest.approx(-0.5, abs=0.04)


def test_theorem_b_is_shown_with_its_covariance():
    (pair,) = root_cause(build_example("cancelling", 10_000), graph=CHAIN, response="t").suppressions
    assert pair.restricted_interaction.value == pytest.approx(0.9, abs=0.05)
    assert pair.covariance == pytest.approx(-9, rel=0.1)


def test_local_values_are_the_steps_in_the_expected_response():
    table = build_example("chain", 5000).set_axis(range(100, 5100))
    local = root_cause(table, graph=CHAIN, response="t").local([100, 107])
    rows = table.loc[[100, 107]]
    assert local.to_numpy() == pytest.approx(np.c_[rows["a"], rows["b"] - rows["a"]], abs=0.1)


@pytest.mark.slow
def test_pure_noise_has_a_lower_bound_of_zero_or_less():
    def lower_bound(seed):
        a, b, noise = np.random.default_rng(seed).normal(size=(3, 600))
        table = pd.DataFrame({"a": a, "b": b, "t": np.abs(a) + noise})
        return root_cause(table, tiers=[["a", "b"]], response="t", seed=seed).contributions["b"].low

    assert np.mean([lower_bound(seed) <= 0 for seed in range(100)]) >= 0.95


def test_only_allowed_coalitions_and_pairs_are_fitted_each_once(monkeypatch):
    fitted, fit_trees = [], models.CoalitionModels._fit_trees
    monkeypatch.setattr(
        models.CoalitionModels,
        "_fit_trees",
        lambda self, *key: fitted.append(("".join(key[0]), key[1])) or fit_trees(self, *key),
    )
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 5)), columns=list("abcdt"))
    root_cause(table, tiers=list("abcd"), response="t")
    assert len(fitted) == len(set(fitted))
    assert sorted(key for key in fitted if len(key[0]) > 2) == [("abc", True), ("abcd", False), ("abcd", True)]


def test_many_nodes_are_sampled():
    x = np.random.default_rng(0).normal(size=(1500, 10))
    table = pd.DataFrame(x, columns=list("abcdefghij")).assign(t=x[:, 0] + 2 * x[:, 1])
    shares = root_cause(table, tiers=[list("abcdefghij")], response="t").to_frame()["contribution"]
    assert shares.tolist() == pytest.approx([0.2, 0.8] + [0] * 8, abs=0.04)


def test_text_and_missing_values_carry_signal():
    rng = np.random.default_rng(0)
    ward, measured = rng.choice(["x", "y"], 4000), rng.random(4000) < 0.5
    table = pd.DataFrame(
        {
            "a": ward,
            "b": np.where(measured, rng.normal(size=4000), np.nan),
            "t": 2 * (ward == "x") + measured,
        }
    )
    assert root_cause(table, graph=CHAIN, response="t").to_frame()["contribution"].tolist() == pytest.approx(
        [0.8, 0.2], abs=0.03
    )


@pytest.mark.parametrize("response", ["loss", "logit"])
def test_a_models_loss_and_logit_equal_columns_that_hold_them(response):
    stays = hospital.patients(800, 0)
    column = (stays["died"] - stays["risk"]) ** 2 if response == "loss" else np.log(stays["risk"] / (1 - stays["risk"]))
    inputs = {name: node for name, node in hospital.GRAPH.items() if name != "outcome"}
    direct = root_cause(stays, graph=hospital.GRAPH, response=response, score="risk", label="died")
    pd.testing.assert_frame_equal(
        direct.to_frame(), root_cause(stays.assign(t=column), graph=inputs, response="t").to_frame(), atol=1e-3
    )


def test_a_constant_response_is_refused():
    with pytest.raises(InputError, match="must vary"):
        root_cause(build_example("chain", 100).assign(t=1), graph=CHAIN, response="t")


def test_within_one_table_dates_are_categories_like_any_other():
    day = np.random.default_rng(0).integers(1, 9, 1000)
    table = pd.DataFrame({"date": [f"1/{number}/2015" for number in day], "t": day % 2})
    assert root_cause(table, tiers=["date"], response="t").explained.value == pytest.approx(1, abs=0.01)
