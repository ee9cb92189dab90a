"""How a column's values recur. Codes are shared by strangers in every period; an id stays with one patient."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from shiftaudit.stats.arrays import Floats, Ints

MANY = 20  # values; fewer are a short list of choices, whatever they look like
ENOUGH_ROWS = 100  # for a lack of repeats to mean anything
TURNOVER = 0.3  # of a sample's rows with values new to the other sample, beyond what rare values explain


@dataclass(frozen=True)
class Recurrence:
    """`sides` number each row's value, with -1 for none. `lifelong` is each row's age or the like, if known."""

    sides: list[Ints]
    lifelong: Floats | None = None

    @cached_property
    def counts(self) -> Ints:
        """`(sides, values)`, for the samples that have any."""
        size = max(codes.max(initial=0) for codes in self.sides) + 1
        counts = np.array([np.bincount(codes[codes >= 0], minlength=size) for codes in self.sides])
        return counts[counts.any(axis=1)] if counts.any() else counts

    @cached_property
    def effective(self) -> float:
        """The number of equally common values that would coincide as often as these do."""
        totals = self.counts.sum(axis=0).astype(float)
        return float(totals.sum() ** 2 / max((totals**2).sum(), 1))

    @property
    def largest_side(self) -> int:
        return int(self.counts.sum(axis=1).max())

    @property
    def many(self) -> bool:
        return self.effective >= MANY

    @property
    def very_many(self) -> bool:
        return self.effective >= 2.5 * MANY

    @property
    def flat(self) -> bool:
        """No values stand out, as the common diagnoses do among codes."""
        return self.effective >= int(np.count_nonzero(self.counts.sum(axis=0))) / 2

    @property
    def never_repeat(self) -> bool:
        return self.largest_side >= ENOUGH_ROWS and self.counts.max() == 1

    @property
    def mostly_single(self) -> bool:
        totals = self.counts.sum(axis=0)
        return self.never_repeat or bool(totals.sum() >= ENOUGH_ROWS and (totals == 1).sum() > totals.sum() / 2)

    @property
    def apart(self) -> bool:
        """The sides have no value in common."""
        return len(self.counts) > 1 and not self.counts.all(axis=0).any()

    @property
    def recur(self) -> bool:
        """Nearly every row has a value that comes up again and again, on every side."""
        totals = self.counts.sum(axis=0)
        return (
            bool(totals[self.counts.all(axis=0) & (totals >= 3)].sum() > 0.9 * totals.sum()) and not self.follow_people
        )

    @property
    def turn_over(self) -> bool:
        """Values repeat within a sample, yet are new to the other. A side's singles say how many new ones to expect."""
        if len(self.counts) < 2:
            return False
        first, last = self.counts[0], self.counts[-1]
        excess = [
            other[own == 0].sum() / other.sum() - (own == 1).sum() / own.sum()
            for own, other in ((first, last), (last, first))
        ]
        return bool(min(excess) > TURNOVER)

    @cached_property
    def follow_people(self) -> bool:
        """Rows with one value have one age, or come in unbroken runs of one length."""
        codes, present = self.sides[0], self.sides[0] >= 0
        counts = np.bincount(codes[present])
        counts = counts[counts > 0]
        if not len(counts) or counts.mean() < 1.2:
            return False
        runs = 1 + np.count_nonzero(np.diff(codes[present]))
        if runs == len(counts) and counts.var() < counts.mean() / 4:
            return True
        if self.lifelong is None:
            return False
        ages = pd.Series(self.lifelong[present]).groupby(codes[present]).agg(["min", "max", "count"]).query("count > 1")
        return bool(ages["min"].nunique() >= 5 and ((ages["max"] - ages["min"]) <= 1).mean() > 0.9)
