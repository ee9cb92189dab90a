"""Shapley values, symmetric or asymmetric, as linear contrasts of coalition values. Nothing here knows a game."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from shiftaudit.errors import InputError, suggest_name
from shiftaudit.stats.arrays import Floats, Ints

Order = Literal["symmetric", "root-first", "proximate-first"]
Coalition = frozenset[str]
Contrast = dict[Coalition, float]


@dataclass(frozen=True)
class ShapleyPlan:
    """Each player's Shapley value as weights on coalitions.

    `draws` holds independent estimates of the same contrasts when orders were sampled, and is empty otherwise.
    """

    shares: dict[str, Contrast]
    draws: list[dict[str, Contrast]]

    @property
    def coalitions(self) -> list[Coalition]:
        return sorted({coalition for share in self.shares.values() for coalition in share}, key=sorted)

    def compute_sampling_covariance(self, values: Mapping[Coalition, float]) -> Floats:
        """The covariance, `(players, players)`, that sampling the orders adds to the Shapley values."""
        if not self.draws:
            return np.zeros((len(self.shares), len(self.shares)))
        estimates = [[apply_contrast(draw[player], values) for draw in self.draws] for player in self.shares]
        # The variance of Student's t, since few draws give the spread.
        return np.cov(estimates) / len(self.draws) * (len(self.draws) - 1) / (len(self.draws) - 3)


def apply_contrast(contrast: Contrast, values: Mapping[Coalition, float]) -> float:
    return sum(weight * values[coalition] for coalition, weight in contrast.items())


def plan_coalitions(
    players: Sequence[str],
    ancestors: Mapping[str, Collection[str]],
    order: Order,
    *,
    seed: int,
    exact_limit: int = 1024,
    draws: int = 12,
) -> ShapleyPlan:
    """Average each player's marginal contribution over the orders allowed, all equally likely.

    The average is exact while the orders pass through at most `exact_limit` coalitions, and sampled beyond.
    """
    if order not in get_args(Order):
        raise InputError(f"Unknown order {order!r}. {suggest_name(order, get_args(Order))}")
    precedes = np.array([[first in ancestors[second] for second in players] for first in players], dtype=bool)
    precedes = {"symmetric": precedes & False, "root-first": precedes, "proximate-first": precedes.T}[order]
    before = {player: frozenset(p for p, first in zip(players, precedes[:, j], strict=True) if first)
              for j, player in enumerate(players)}  # fmt: skip
    if (exact := _compute_exact_contrasts(before, exact_limit)) is not None:
        return ShapleyPlan(exact, [])
    paired = _sample_orders(precedes, draws, np.random.default_rng(seed))
    return ShapleyPlan(
        _average_contrasts(players, paired.reshape(-1, len(players))),
        [_average_contrasts(players, pair) for pair in paired],
    )


def _compute_exact_contrasts(before: Mapping[str, Coalition], limit: int) -> dict[str, Contrast] | None:
    """Weigh each step by the number of allowed orders that lead up to it and that go on from it."""
    leading: dict[Coalition, int] = {frozenset(): 1}
    reached, steps = [frozenset[str]()], []
    for coalition in reached:
        for player, needed in before.items():
            if player not in coalition and needed <= coalition:
                larger = coalition | {player}
                if larger not in leading:
                    reached.append(larger)
                leading[larger] = leading.get(larger, 0) + leading[coalition]
                steps.append((coalition, player, larger))
        if len(reached) > limit:
            return None
    following = {reached[-1]: 1}
    shares: dict[str, Contrast] = {player: {} for player in before}
    for coalition, player, larger in reversed(steps):
        following[coalition] = following.get(coalition, 0) + following[larger]
        weight = leading[coalition] * following[larger] / leading[reached[-1]]
        shares[player] |= {larger: weight, coalition: -weight}
    return shares


def _sample_orders(precedes: np.ndarray, draws: int, rng: np.random.Generator) -> Ints:
    """Pairs of allowed orders, `(draws, 2, players)`."""
    size = len(precedes)
    if not precedes.any():
        # An order and its reverse together are exact for interactions of two players.
        orders = rng.permuted(np.tile(np.arange(size), (draws, 1)), axis=1)
        return np.stack([orders, orders[:, ::-1]], axis=1)
    orders = np.tile(np.argsort(precedes.sum(axis=0), kind="stable"), (2 * draws, 1))
    # Random swaps of neighbours converge to the uniform distribution over allowed orders.
    for sweep in range(6 * size**2):
        left, right = orders[:, sweep % 2 : -1 : 2], orders[:, sweep % 2 + 1 :: 2]
        swap = ~precedes[left, right] & (rng.random(left.shape) < 0.5)
        left[swap], right[swap] = right[swap], left[swap]
    return orders.reshape(draws, 2, size)


def _average_contrasts(players: Sequence[str], orders: Ints) -> dict[str, Contrast]:
    shares: dict[str, Contrast] = {player: {} for player in players}
    for order in orders:
        coalition: Coalition = frozenset()
        for player in (players[index] for index in order):
            share, larger = shares[player], coalition | {player}
            share[larger] = share.get(larger, 0) + 1 / len(orders)
            share[coalition] = share.get(coalition, 0) - 1 / len(orders)
            coalition = larger
    return shares
