"""The directions in which outcomes could drift from the scores, all specified from the source alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import log
from typing import Literal

import numpy as np
import pandas as pd

from shiftaudit.residuals.candidate_features import BROAD, BinnedFeature
from shiftaudit.stats.arrays import Floats
from shiftaudit.stats.formula import Condition, Rule, Term

Shape = Literal["level", "slope", "trend", "mark", "tail"]

# The prior of each shape. A change for everyone is by far the commonest in published studies of drift.
PRIOR: dict[Shape, float] = {"level": 0.5, "slope": 0.1, "trend": 0.2, "mark": 0.14, "tail": 0.06}
TAIL = 0.2  # of the source's rows, at either end of a number
MAX_TAIL_COLUMNS = 60  # columns; the tails of more would cost time, and each have next to no prior
PER_DEVIATION = 0.8  # units; the odds of the patients at either end then move by more than a unit
OF_GROUP = 0.7  # of the logarithm of a group's tolerance, so that the least size that is looked for is above it


@dataclass(frozen=True)
class Material:
    """The odds ratios from which a change matters, for everyone and in a group."""

    overall: float
    in_group: float

    def get_unit(self, shape: Shape) -> float:
        """In log odds. Changes are looked for from two units up."""
        if shape in ("mark", "tail"):
            return OF_GROUP * log(self.in_group)
        return log(self.overall) * (1 if shape == "level" else PER_DEVIATION)


@dataclass(frozen=True)
class Direction:
    """`name` is the same at sites whose sources differ. `term` is None for the level and the slope."""

    shape: Shape
    name: str
    term: Term | None = None

    def compute_values(self, table: pd.DataFrame, linear_predictor: Floats, weights: Floats) -> Floats:
        """A slope or trend is standardised on the source, whose rows come first and have the `weights`."""
        if self.shape == "level":
            return np.ones(len(table))
        values = linear_predictor if self.term is None else self.term.compute_values(table)
        if isinstance(self.term, Rule):
            return values
        centred = values - np.average(values[: len(weights)], weights=weights)
        return centred / (np.sqrt(np.average(centred[: len(weights)] ** 2, weights=weights)) or 1)


LEVEL, SLOPE = Direction("level", "level"), Direction("slope", "slope")


def build_directions(binned_features: list[BinnedFeature]) -> list[Direction]:
    found = [LEVEL, SLOPE]
    for binned_feature in binned_features:
        shares = (
            binned_feature.masks
            @ np.bincount(binned_feature.bins, minlength=binned_feature.masks.shape[1])
            / len(binned_feature.bins)
        )
        # A condition that most patients meet says next to the same as the level.
        narrow = {
            condition: share
            for condition, share in zip(binned_feature.conditions, shares, strict=True)
            if share <= BROAD
        }
        found += [Direction("mark", str(one), Rule((one,))) for one in narrow if one.test in ("=", "is missing")]
        if binned_feature.trend:
            found.append(Direction("trend", binned_feature.name, binned_feature.trend))
        if len(binned_features) <= MAX_TAIL_COLUMNS:
            found += _build_tail_directions(narrow)
    return found


def _build_tail_directions(shares: dict[Condition, float]) -> Iterator[Direction]:
    for test in ("<", "≥"):
        if options := [condition for condition in shares if condition.test == test]:
            nearest = min(options, key=lambda condition: abs(shares[condition] - TAIL))
            yield Direction("tail", f"{nearest.column} {test}", Rule((nearest,)))
