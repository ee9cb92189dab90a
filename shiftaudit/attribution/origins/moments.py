"""The sides' means and their covariance within sides, from which any column's shift given any others is arithmetic."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import log, sqrt
from typing import Literal

import numpy as np
import pandas as pd

from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.stats.arrays import Floats, Ints, compute_inner_products, to_float32
from shiftaudit.stats.features import Features

Aspect = Literal["level", "missing", "spread", "mix", "heap"]

RIDGE = 1e-3  # of a feature's variance, so that copies and constants can be conditioned on
MAX_FEATURES = 1800  # beyond which the columns that moved least are left out
MOSTLY_EXPLAINED = 1.5  # times the bar, since what is left of a follower may be the error of a plain regression
MAX_CURVED = 100  # columns of a table; a wider one, such as an embedding, gets only squares
HEAPED, MIN_HEAP = 2.0, 0.1  # times the other sample's share, and more of the rows beyond that
KEPT = 0.35  # of a signal; if more is left, other columns have only added noise, and explain nothing


@dataclass(frozen=True)
class Column:
    """`features` is `(aspects, rows)`, and then has curves, which serve only to predict other columns."""

    features: Floats
    aspects: list[Aspect]

    @classmethod
    def from_features(cls, samples: PooledSamples, column: pd.Series, parts: Features) -> Column:
        gaps = int(len(parts.measures) > 0 and column.hasnans)
        # The gaps come first, since filling them in changes the level and the spread.
        tested: dict[Aspect, Floats] = {
            "missing": parts.indicators[:gaps],
            "level": parts.measures,
            "spread": parts.measures**2 / sqrt(2),
            "mix": parts.indicators[gaps:],
            "heap": flag_heaped_value(samples, column) if len(parts.measures) else parts.measures,
        }
        features = np.vstack([*tested.values(), parts.curves[: None if samples.table.shape[1] <= MAX_CURVED else 0]])
        return cls(to_float32(features), [aspect for aspect, rows in tested.items() for _ in rows])


def flag_heaped_value(samples: PooledSamples, column: pd.Series) -> Floats:
    """`(0 or 1, rows)`: a mark for one value that a sample has far more often, as after rounding or a default."""
    values = column.to_numpy()
    for side, other in (samples.sides, samples.sides[::-1]):
        distinct, counts = np.unique(values[side], return_counts=True, equal_nan=False)
        marks = values == distinct[counts.argmax()]
        if marks[side].mean() > HEAPED * marks[other].mean() + MIN_HEAP:
            return to_float32((marks - marks.mean()) / marks.std())[None]
    return np.empty((0, len(values)), np.float32)


@dataclass(frozen=True)
class Moments:
    """Of the features that are left, given the columns taken out so far. `indices` has each column's positions,
    of which the first `tested` are those of its aspects.

    `rows` is what a squared difference is multiplied by to be a chi-square, and `inflation` what the error of the
    regressions on the columns taken out divides that by.
    """

    covariance: Floats
    difference: Floats
    indices: dict[str, Ints]
    tested: dict[str, int]
    rows: float
    balance: float
    inflation: float = 1.0

    @classmethod
    def from_columns(cls, samples: PooledSamples, columns: dict[str, Column]) -> Moments:
        columns = _select_most_shifted(samples, {name: column for name, column in columns.items() if column.aspects})
        features = np.vstack(
            [np.empty((0, len(samples)), np.float32), *(column.features for column in columns.values())]
        )
        means = [features[:, side].mean(axis=1, dtype=float) for side in samples.sides]
        for side, mean in zip(samples.sides, means, strict=True):
            features[:, side] -= to_float32(mean[:, None])
        covariance = compute_inner_products(features, features) / len(samples) + RIDGE * np.eye(len(features))
        balance = samples.sizes[0] * samples.sizes[1] / len(samples) ** 2
        index = _assign_indices({name: len(column.features) for name, column in columns.items()})
        tested = {name: len(column.aspects) for name, column in columns.items()}
        return cls(
            covariance,
            means[1] - means[0],
            index,
            tested,
            balance * len(samples) * samples.inverse_design_effect,
            balance,
        )

    def get_indices(self, names: Iterable[str]) -> Ints:
        return np.concatenate([np.empty(0, dtype=int), *(self.indices[name] for name in names)])

    def get_aspect_indices(self, names: Iterable[str]) -> Ints:
        return np.concatenate([np.empty(0, dtype=int), *(self.indices[name][: self.tested[name]] for name in names)])

    def adjust_for(self, known: Sequence[str], kept: Sequence[str]) -> Moments:
        """Of the `kept` columns, less what the `known` ones predict of them."""
        taken, left = self.get_indices(known), self.get_indices(kept)
        across = self.covariance[taken][:, left]
        solved = np.linalg.solve(self.covariance[taken][:, taken], np.column_stack([across, self.difference[taken]]))
        return Moments(
            covariance=self.covariance[left][:, left] - across.T @ solved[:, :-1],
            difference=self.difference[left] - across.T @ solved[:, -1],
            indices=_assign_indices({name: len(self.indices[name]) for name in kept}),
            tested=self.tested,
            rows=self.rows,
            balance=self.balance,
            inflation=self.inflation + self.balance * float(self.difference[taken] @ solved[:, -1]),
        )

    def compute_z_scores(self, *names: str) -> Floats:
        """A z score for each feature of these columns given those before it, as if the regressions were exact."""
        own = self.get_aspect_indices(names)
        root = np.linalg.cholesky(self.covariance[own][:, own])
        return np.asarray(sqrt(self.rows) * np.linalg.solve(root, self.difference[own]))

    def measure_signal(self, *names: str) -> Signal:
        squares = self.compute_z_scores(*names) ** 2
        return Signal(_as_square(squares), _as_square(squares / self.inflation))

    def compute_correlations(self, first: Ints, second: Ints) -> Floats:
        spreads = np.sqrt(self.covariance.diagonal())
        return np.asarray(self.covariance[first][:, second] / np.outer(spreads[first], spreads[second]))

    def find_most_related(self, names: Sequence[str], to: Sequence[str], limit: int) -> list[str]:
        """Those of the names that go with some of the others, beyond chance."""
        if not names or not to:
            return []
        closest = np.abs(self.compute_correlations(self.get_indices(names), self.get_indices(to))).max(axis=1)
        ends = np.cumsum([0, *(len(self.indices[name]) for name in names[:-1])])
        closeness = np.maximum.reduceat(closest, ends)
        noise = 3 * sqrt(self.balance / self.rows)
        return [names[index] for index in np.argsort(-closeness, kind="stable")[:limit] if closeness[index] > noise]


@dataclass(frozen=True)
class Signal:
    """The evidence of a shift as a squared z score: at `face` value, and `net` of the regressions' error."""

    face: float
    net: float

    def is_unexplained(self, bar: float, before: float) -> bool:
        """Columns without overlap make every test given them weak, which must not pass for an explanation."""
        if self.face < KEPT * before:
            return self.net > MOSTLY_EXPLAINED * bar
        return self.net > bar or min(before, self.face) > bar


def _as_square(squares: Floats) -> float:
    """Of the clearest feature, or of all together by the normal score of Wilson and Hilferty."""
    count, spread = len(squares), 2 / (9 * len(squares))
    together = (float(squares.mean()) ** (1 / 3) - 1 + spread) / sqrt(spread)
    clearest = float(squares.max()) - 2 * log(count)
    return max(clearest, max(together, 0) ** 2, float(squares.sum()) - 10 * count, 0)


def _assign_indices(sizes: dict[str, int]) -> dict[str, Ints]:
    ends = np.cumsum(list(sizes.values()), dtype=int)
    return {name: np.arange(end - size, end) for (name, size), end in zip(sizes.items(), ends, strict=True)}


def _select_most_shifted(samples: PooledSamples, columns: dict[str, Column]) -> dict[str, Column]:
    if sum(len(column.features) for column in columns.values()) <= MAX_FEATURES:
        return columns
    source, target = samples.sides
    moved = {
        name: np.abs(column.features[:, target].mean(axis=1) - column.features[:, source].mean(axis=1)).max()
        for name, column in columns.items()
    }
    ranked = sorted(columns, key=lambda name: -moved[name])
    fits = np.cumsum([len(columns[name].features) for name in ranked]) <= MAX_FEATURES
    return {name: columns[name] for name in sorted(np.array(ranked)[fits].tolist())}
