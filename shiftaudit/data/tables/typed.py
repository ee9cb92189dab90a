"""A column of several tables as numbers or as categories, so that they agree however each was saved."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from shiftaudit.config.file_format import ColumnType
from shiftaudit.data.tables.cells import TRUTHS, RawColumn
from shiftaudit.errors import InputError
from shiftaudit.stats.arrays import Floats, Ints

Sides = Sequence[RawColumn]

PADDED = r"0\d"


def as_numbers(sides: Sides, advice: str = "") -> Floats:
    """The sides' numbers, one sample after another. Infinities are missing. `advice` follows a refusal of text."""
    for cells in sides:
        if cells.values.dtype.kind in "mM":
            raise InputError(f"{cells.description} holds times, not numbers.")
        if cells.numbers.doubtful:
            raise InputError(
                f"{cells.description} has commas that could mark decimals or thousands. "
                "Set `files.decimal` (--decimal) to ',' or '.'."
            )
        if (unread := cells.numbers.unread).any():
            remedy = "Correct those cells, or list that text under `files.missing` (--missing)."
            if np.isnan(cells.numbers.values).all():
                remedy = "Code them alike in both tables."
            place = cells.locate_first(unread)
            raise InputError(
                f"{cells.description} holds text where numbers are expected, first in {place}. {remedy}{advice}"
            )
    numbers = np.concatenate([cells.numbers.values for cells in sides])
    if any(is_single(cells.numbers.values) for cells in sides):
        # Or the last digits alone would tell the samples apart.
        numbers = numbers.astype(np.float32).astype(float)
    numbers[np.isinf(numbers)] = np.nan
    return numbers


def is_single(numbers: Floats) -> bool:
    """Whether the numbers have been through single precision, in which 0.12 is 0.1199999973."""
    with np.errstate(over="ignore"):
        fits = all(np.array_equal(part.astype(np.float32), part, equal_nan=True) for part in (numbers[:100], numbers))
    # Whole numbers, halves and quarters fit without having been rounded.
    return fits and bool((numbers * 2**8 > np.floor(numbers * 2**8)).any())


def as_categories(sides: Sides) -> pd.Categorical:
    """The sides' cells, one sample after another. Each category goes by its first spelling, in lower case."""
    names = [_get_names(cells) for cells in sides]
    keys = _build_keys(sides, names)
    numbered, _ = pd.factorize(pd.concat(keys), sort=True)
    first = np.unique(numbered, return_index=True)[1]
    of_side = np.split(numbered, np.cumsum([len(part) for part in keys])[:-1])
    codes = np.concatenate([cells.spellings.expand_to_rows(own, -1) for cells, own in zip(sides, of_side, strict=True)])
    return pd.Categorical.from_codes(codes, pd.Index(pd.concat(names).iloc[first]), validate=False)


def as_keys(*sides: RawColumn) -> list[Ints]:
    """For each sample, numbers that are equal where the cells are the same id, and -1 where they are missing."""
    return np.split(as_categories(sides).codes.astype(np.int64), np.cumsum([len(cells) for cells in sides])[:-1])


def hash_loosely(cells: RawColumn) -> Ints:
    """Of the distinct cells. Any two that `as_keys` takes for one id have the same, and so may a few others."""
    names = _get_names(cells)
    respelled = names.str.match(r"-?0\d|.*[.,]")
    names = names.where(~respelled, _normalize_names(names[respelled]))
    return np.unique(pd.util.hash_array(names.to_numpy(dtype=object), categorize=False))


def match_values(cells: RawColumn, values: Iterable[object]) -> Ints:
    """Which of the values each cell is, or -1."""
    own, expected = as_keys(cells, RawColumn.from_values(values))
    positions = np.full(len(own), -1)
    for position, key in enumerate(expected):
        positions[own == key] = position
    return positions


def as_type(sides: Sides, kind: ColumnType, advice: str = "") -> Floats | pd.Categorical:
    return as_numbers(sides, advice) if kind == "number" else as_categories(sides)


def _get_names(cells: RawColumn) -> pd.Series:
    names = cells.spellings.texts.str.removesuffix(".")
    # A gap among integers makes programs write them all as 3.0. Beside 250.83, though, 250.0 is a code.
    whole = names.str.fullmatch(r"-?\d+[.,]0+")
    if whole.any() and whole.sum() == names.str.fullmatch(r"-?\d+[.,]\d+").sum():
        return names.where(~whole, names.str.replace(r"[.,]0+$", "", regex=True))
    return names


def _build_keys(sides: Sides, names: list[pd.Series]) -> list[pd.Series]:
    """The names, or their plain values where one sample was saved in a way that respelled them.

    `0389` is not `389`, but a spreadsheet or a numeric column turns the first into the second throughout.
    """
    if all(own.isin([*TRUTHS, "0", "1"]).all() for own in names):
        return [own.map(lambda name: f"{TRUTHS[name]:.0f}" if name in TRUTHS else name).astype(str) for own in names]
    if not any(own.str.match(r"-?\d").any() for own in names):
        return names
    filled = [own for own in names if len(own)]
    if len(filled) < 2 or all(own.str.match(PADDED).any() for own in filled):
        return names
    plain = list(map(_normalize_names, names))
    runs_together = any(after.nunique() < before.nunique() for before, after in zip(names, plain, strict=True))
    return names if runs_together and not any(cells.stored_as_numbers for cells in sides) else plain


def _normalize_names(names: pd.Series) -> pd.Series:
    unpadded = names.str.replace(r"^(-?)0+(\d+(?:[.,]\d+)?)$", r"\1\2", regex=True)
    trimmed = unpadded.str.replace(r"^(-?\d+)[.,](\d*?)0*$", r"\1.\2", regex=True)
    return trimmed.str.removesuffix(".")
