"""Worlds in which a diagnosis has many codes, each with an effect of its own. Every number is invented."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from shiftaudit.simulation.world import Columns, Node, World, coin


def coded_world(codes: Sequence[object], seed: int, known: float = 1, positions: int = 1) -> World:
    """The model has learned the part `known` of each code's effect. A stay has `positions` diagnoses.

    The shift `{"case": {"sicker": x}}` favours the codes with larger effects, and `{"outcome": {"excess": x}}` adds
    to every patient's log odds.
    """
    names = np.array(codes)
    effects = np.random.default_rng(seed).normal(size=len(names)) / np.sqrt(positions)
    usual = 1 / (np.arange(len(names)) + 5)
    order = np.argsort(names)
    columns = [f"case_{position}" for position in range(1, positions + 1)]

    def effect(drawn: Columns) -> np.ndarray:
        return np.sum([effects[order[np.searchsorted(names[order], drawn[name])]] for name in columns], axis=0)

    def case(rng: Generator, rows: int, drawn: Columns, sicker: float = 0) -> Columns:
        shares = usual * np.exp(sicker * effects)
        return {name: rng.choice(names, rows, p=shares / shares.sum()) for name in columns}

    def labs(rng: Generator, rows: int, drawn: Columns) -> Columns:
        return {"urea": rng.lognormal(2.8 + 0.01 * (drawn["age"] - 62) + 0.1 * effect(drawn), 0.4).round(1)}

    def log_odds(drawn: Columns) -> np.ndarray:
        return -2 + 0.04 * (drawn["age"] - 62) + np.log(drawn["urea"] / 16)

    def outcome(rng: Generator, rows: int, drawn: Columns, excess: float = 0) -> Columns:
        return {"y": coin(rng, rows, expit(log_odds(drawn) + effect(drawn) + excess))}

    nodes = {
        "age": Node((), lambda rng, rows, drawn: {"age": rng.normal(62, 12, rows).round()}),
        "case": Node((), case),
        "labs": Node(("age", "case"), labs),
        "outcome": Node(("age", "case", "labs"), outcome),
    }
    return World(nodes, lambda rng, drawn: expit(log_odds(drawn) + known * effect(drawn)))


def integer_codes(count: int) -> list[int]:
    return np.random.default_rng(count).choice(np.arange(1000, 10_000), count, replace=False).tolist()


def icd9_codes(count: int) -> list[str]:
    """Of three to five digits, with V and E codes among them."""
    rng = np.random.default_rng(count)
    stems = [f"{number:03}" for number in range(1, 1000)] + [f"V{number:02}" for number in range(1, 92)]
    stems += [f"E{number}" for number in range(800, 1000)]
    return rng.choice([stem + ending for stem in stems for ending in ("", "0", "1", "9", "01")], count, False).tolist()
