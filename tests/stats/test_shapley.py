from itertools import combinations, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftaudit.stats import shapley
from shiftaudit.stats.graph import Graph

ORDERS = ["symmetric", "root-first", "proximate-first"]


def draw_game(seed, size):
    rng = np.random.default_rng(seed)
    players = [f"p{i}" for i in range(size)]
    spec = {
        p: {"columns": [p], "parents": [q for q in players[:i] if rng.random() < 0.4]} for i, p in enumerate(players)
    }
    values = {frozenset(c): rng.normal() for k in range(size + 1) for c in combinations(players, k)}
    return players, Graph.from_spec(spec).find_ancestors(), values


def solve_game(players, ancestors, values, order, **options):
    plan = shapley.plan_coalitions(players, ancestors, order, **{"seed": 0, **options})
    return np.array([shapley.apply_contrast(plan.shares[player], values) for player in players]), plan


def compute_by_definition(players, ancestors, values, order):
    def is_allowed(sequence):
        sequence = sequence[::-1] if order == "proximate-first" else sequence
        return order == "symmetric" or all(ancestors[p] <= set(sequence[:i]) for i, p in enumerate(sequence))

    def compute_gain(sequence, player):
        before = frozenset(sequence[: sequence.index(player)])
        return values[before | {player}] - values[before]

    return np.mean([[compute_gain(s, p) for p in players] for s in permutations(players) if is_allowed(s)], axis=0)


games = st.builds(draw_game, st.integers(0, 10**6), st.integers(1, 5))


@given(games, st.sampled_from(ORDERS))
def test_exact_values_are_the_mean_over_allowed_orders(game, order):
    assert solve_game(*game, order)[0] == pytest.approx(compute_by_definition(*game, order))


@given(games, st.sampled_from(ORDERS), st.sampled_from([1, 1024]))
def test_values_add_up_and_a_null_player_gets_nothing(game, order, limit):
    players, ancestors, values = game
    values = {coalition: values[coalition - {"p0"}] for coalition in values}
    shares, _ = solve_game(players, ancestors, values, order, exact_limit=limit)
    assert shares.sum() == pytest.approx(values[frozenset(players)] - values[frozenset()])
    assert shares[0] == pytest.approx(0)


@given(games)
def test_swapping_the_sides_flips_the_signs(game):
    players, ancestors, values = game
    swapped = {coalition: values[frozenset(players) - coalition] for coalition in values}
    assert solve_game(players, ancestors, swapped, "symmetric")[0] == pytest.approx(-solve_game(*game, "symmetric")[0])


@given(games)
def test_interchangeable_players_get_the_same(game):
    players, ancestors, values = game
    by_size = {coalition: values[frozenset(players[: len(coalition)])] for coalition in values}
    assert np.ptp(solve_game(players, ancestors, by_size, "symmetric")[0]) == pytest.approx(0)


@pytest.mark.parametrize("order", ORDERS)
def test_sampled_values_are_unbiased_and_know_their_error(order):
    game = draw_game(3, 6)
    runs = [solve_game(*game, order, exact_limit=1, seed=seed) for seed in range(120)]
    errors = np.array([shares for shares, _ in runs]) - compute_by_definition(*game, order)
    stated = np.mean([plan.compute_sampling_covariance(game[2]).trace() for _, plan in runs])
    assert np.abs(errors.mean(axis=0)).max() < 0.08
    assert 0.9 < stated / (errors**2).sum(axis=1).mean() < 1.6
