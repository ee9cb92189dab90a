"""Rows that are in both samples, which would make a change look smaller than it is."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from shiftaudit.data.tables.cells import LARGEST_EXACT, RawColumn
from shiftaudit.data.tables.table import Table
from shiftaudit.data.tables.typed import Sides, as_keys
from shiftaudit.stats.arrays import Ints

PREVIEW_ROWS = 300  # rows, which tell a measurement from a flag


def find_shared_rows(source: Table, target: Table, names: Sequence[str]) -> Ints:
    """The positions of the target's rows that equal one of the source's in these columns, however each was saved."""
    rows = [np.arange(len(source)), np.arange(len(target))]
    hashes = [np.zeros(len(side), np.uint64) for side in rows]
    head = source.select_rows(slice(PREVIEW_ROWS))
    # Few rows are left after the most varied columns, so the rest are hardly read.
    for name in sorted(names, key=lambda name: -head[name].values.astype(str).nunique()):
        if not len(rows[1]):
            break
        keys = _make_comparable([source[name].take_rows(rows[0]), target[name].take_rows(rows[1])])
        hashes = [
            pd.util.hash_array(so_far ^ pd.util.hash_array(key)) for so_far, key in zip(hashes, keys, strict=True)
        ]
        matched = [pd.Series(hashes[index]).isin(hashes[1 - index]).to_numpy() for index in (0, 1)]
        rows = [side[kept] for side, kept in zip(rows, matched, strict=True)]
        hashes = [side[kept] for side, kept in zip(hashes, matched, strict=True)]
    return rows[1] if names else rows[1][:0]


def hash_rows(table: Table, names: Sequence[str]) -> Ints:
    """Equal for the rows of one table that are alike in these columns."""
    hashes = np.zeros(len(table), np.uint64)
    for name in names:
        hashes = pd.util.hash_array(hashes ^ pd.util.hash_array(_read_exact_values(table[name])))
    return hashes


def _read_exact_values(cells: RawColumn) -> np.ndarray:
    """As floats, long ids would run together."""
    (keys,) = _make_comparable([cells])
    return keys if np.abs(keys[np.isfinite(keys)]).max(initial=0) < LARGEST_EXACT else as_keys(cells)[0]


def measure_duplicate_share(table: Table, names: Sequence[str]) -> float:
    keys = pd.DataFrame({name: table[name].spellings.codes for name in names})
    return float(keys.duplicated().mean())


def _make_comparable(sides: Sides) -> list[np.ndarray] | list[Ints]:
    if any(cells.values.dtype.kind in "mM" or cells.numbers.unread.any() for cells in sides):
        return as_keys(*sides)
    return [np.nan_to_num(cells.numbers.values, nan=np.inf) for cells in sides]
