"""Rows that a join has repeated, in a table with no id to tell by."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np
import pandas as pd

from shiftaudit.data.patients import Patients
from shiftaudit.parallel import map_in_parallel
from shiftaudit.stats.arrays import Floats, Ints, count_duplicates
from shiftaudit.stats.patient_counts import SMALL_CELL

MIN_PATTERNS = 30  # whose counts would not all share a factor by chance
COPIED_SHARE = 0.01  # of the rows; fewer copies do not move an interval
MAX_LEFT_OUT = 40  # numbers, of which each is tried as the one that the join added
SAME_LABEL = 0.45  # how often alike rows may differ in their label, against any two rows

NOTE = (
    "Rows are repeated, as by a join. Intervals count the copies of a row once, but the metrics count them all. "
    "Remove the copies, or set `patient`."
)

Hashes = dict[str, Ints]


def identify_patients_by_copy(
    columns: pd.DataFrame, labels: Floats | None, sources: int, given: Sequence[str]
) -> Patients:
    """`given` are the columns that follow from the others, such as the score, and so make a match no less likely."""
    if given and not _has_duplicates(
        _combine_hashes({name: _hash_column(name, columns[name]) for name in given}, given)
    ):
        return Patients()
    hashed = map_in_parallel(lambda name: _hash_column(str(name), columns[name]), columns, len(columns))
    hashes = dict(zip(columns, hashed, strict=True))
    numbers = [str(name) for name, kind in columns.dtypes.items() if kind.kind == "f"]
    outcomes = np.split(np.full(len(columns), np.nan) if labels is None else labels, [sources])
    for names in _iterate_column_sets(hashes, numbers, given):
        sides = np.split(_combine_hashes(hashes, names), [sources])
        free = [np.split(hashes[name], [sources]) for name in names if name not in given]
        found = [
            _find_copies(sides[index], sides[1 - index], outcomes[index], [column[index] for column in free])
            for index in (0, 1)
        ]
        if any(copies is not None for copies in found):
            # Rows that stand alone get a number each, from their content so that their order has no effect.
            source, target = (
                side + _count_occurrences(side) if copies is None else copies
                for side, copies in zip(sides, found, strict=True)
            )
            return Patients(np.r_[source, ~target], NOTE)
    return Patients()


def _hash_column(name: str, column: pd.Series) -> Ints:
    salt = pd.util.hash_array(np.array([name], dtype=object))
    return np.asarray(pd.util.hash_array(pd.util.hash_pandas_object(column, index=False).to_numpy() ^ salt))


def _combine_hashes(hashes: Hashes, names: Sequence[str]) -> Ints:
    return reduce(np.add, (hashes[name] for name in names))


def _iterate_column_sets(hashes: Hashes, numbers: list[str], given: Sequence[str]) -> Iterator[list[str]]:
    """The columns in which copies could be equal. A join may add categories, or a number such as a line's."""
    free = [name for name in numbers if name not in given]
    # Copies that differ in one number are equal in the other half, which is far quicker to rule out.
    for half in (free[::2], free[1::2]) if 1 < len(free) <= MAX_LEFT_OUT else ():
        if _has_duplicates(_combine_hashes(hashes, [*half, *given])):
            yield from ([name for name in numbers if name != added] for added in free if added not in half)
    if numbers:
        yield numbers
    if 0 < len(hashes) != len(numbers):
        yield list(hashes)


def _has_duplicates(contents: Ints) -> bool:
    return count_duplicates(contents) >= max(SMALL_CELL, COPIED_SHARE * len(contents))


def _find_copies(own: Ints, other: Ints, labels: Floats, columns: list[Ints]) -> Ints | None:
    """Each row's original, if rows are alike within this side far more often than chance makes them."""
    if not _has_duplicates(own) or len(counts := pd.Series(own).value_counts(sort=False)) < MIN_PATTERNS:
        return None
    with_labels = own + pd.util.hash_array(labels)
    if (factor := np.gcd.reduce(pd.Series(with_labels).value_counts(sort=False).to_numpy())) > 1:
        return with_labels + _count_occurrences(with_labels) // np.uint64(factor)
    within = _match_rate(own)
    # Copies share their label, and patients who are merely alike do not.
    if 1 - _match_rate(with_labels) / within > SAME_LABEL * (1 - _match_rate(pd.util.hash_array(labels))):
        return None
    by_chance = counts.mul(pd.Series(other).value_counts(sort=False)).sum() / len(own) / max(len(other), 1)
    # The columns too say how often rows match by chance, unless the score rests on much more than these.
    if len(counts) < 2 * len(pd.DataFrame(dict(enumerate(columns))).drop_duplicates()):
        by_chance = max(by_chance, np.prod([_match_rate(column) for column in columns]))
    return with_labels if len(other) and within > 2 * by_chance and by_chance * len(own) < 1 else None


def _match_rate(values: Ints) -> float:
    """The probability that two different rows have the same value."""
    counts = pd.Series(values).value_counts(sort=False).to_numpy(dtype=float)
    return float(counts @ (counts - 1) / len(values) / (len(values) - 1))


def _count_occurrences(values: Ints) -> Ints:
    return np.asarray(pd.Series(values).groupby(values).cumcount(), dtype=np.uint64)


def hash_distinct_rows(table: pd.DataFrame) -> Ints:
    """Return a different hash for each row, from its content so that the order of the rows has no effect."""
    contents = pd.util.hash_pandas_object(table, index=False).to_numpy()
    return np.asarray(contents + _count_occurrences(contents))
