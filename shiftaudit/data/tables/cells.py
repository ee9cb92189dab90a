"""One column of one table: its cells as they were typed, and the number that each would be."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shiftaudit.config.file_format import MISSING, PLAIN, Decimal, FileFormat
from shiftaudit.parallel import unlocked_cached_property
from shiftaudit.stats.arrays import Flags, Floats, Ints

TRUTHS = {"true": 1.0, "yes": 1.0, "y": 1.0, "t": 1.0, "false": 0.0, "no": 0.0, "n": 0.0, "f": 0.0}
LARGEST_EXACT = 2**53  # of the integers that a float can hold
SAMPLED = 2000  # cells of a sample, on which patterns are tried

_USUALLY_MISSING = pa.array([*MISSING, *map(str.upper, MISSING)], pa.large_string())


@dataclass(frozen=True)
class Spellings:
    """A column as its distinct cells. `codes` indexes them for each row, and is -1 where the cell is missing."""

    codes: Ints
    texts: pd.Series

    def expand_to_rows(self, values: np.ndarray, missing: object = np.nan) -> np.ndarray:
        """From a value for each spelling to one for each row."""
        return np.append(values, np.array([missing], dtype=values.dtype))[self.codes]


@dataclass(frozen=True)
class Numbers:
    """`values` is NaN where a cell is missing or `unread`. `doubtful` says that commas could be read in two ways."""

    values: Floats
    unread: Flags
    doubtful: bool = False


@dataclass(frozen=True)
class RawColumn:
    values: pd.Series
    name: str
    side: str = "table"
    form: FileFormat = PLAIN

    @classmethod
    def from_values(cls, values: Iterable[object]) -> RawColumn:
        """Values from the settings or from a model, to be compared with a column's."""
        return cls(pd.Series([None if pd.isna(value) else str(value) for value in values], dtype=str), "")

    def __len__(self) -> int:
        return len(self.values)

    def take_rows(self, rows: Ints | slice) -> RawColumn:
        return replace(self, values=self.values.iloc[rows])

    @property
    def description(self) -> str:
        return f"Column {self.name!r} of the {self.side}"

    def locate_first(self, rows: Flags) -> str:
        """Where the first of these rows is, for a message."""
        index = self.values.index
        is_numbered = index.name in ("line", "stored row")
        return f"{index.name} {index[rows.argmax()]:,}" if is_numbered else f"data row {rows.argmax() + 1:,}"

    @property
    def stored_as_numbers(self) -> bool:
        return self.values.dtype.kind in "biuf"

    @unlocked_cached_property
    def nested(self) -> bool:
        """Whether the cells are lists or mappings."""
        may_be = self.values.dtype.kind == "O" and not isinstance(self.values.dtype, pd.StringDtype)
        first = self.values.dropna().head(1) if may_be else ()
        return any(isinstance(cell, list | tuple | dict | set | np.ndarray) for cell in first)

    @unlocked_cached_property
    def sample(self) -> pd.Series:
        """Cells from all over the column, as text."""
        return self.values.iloc[:: len(self) // SAMPLED + 1].astype(str)

    @unlocked_cached_property
    def spellings(self) -> Spellings:
        codes, distinct = pd.factorize(self.values.map(str, na_action="ignore") if self.nested else self.values)
        texts = (
            _format_numbers(pd.Series(distinct))
            if self.stored_as_numbers
            else normalize_text(pd.Series(distinct).astype(str))
        )
        absent = texts.isin(MISSING).to_numpy()
        if listed := self.form.list_missing_values(self.name):
            absent = (
                absent
                | texts.isin(normalize_text(pd.Series(listed))).to_numpy()
                | self._is_listed(_parse_numbers(texts, "."))
            )
        codes = np.r_[np.where(absent, -1, np.cumsum(~absent) - 1), -1][codes]
        return Spellings(codes, texts[~absent].reset_index(drop=True))

    @unlocked_cached_property
    def numbers(self) -> Numbers:
        if (plain := self.plain_numbers) is not None:
            return Numbers(self._without_listed(plain), np.zeros(len(self), dtype=bool))
        cells = self.spellings
        # Numbers held as objects, such as a database's decimals, are spelled with a point whatever the file's mark.
        held = pd.api.types.infer_dtype(self.values) in ("decimal", "floating", "mixed-integer-float")
        mark = "." if held else self.form.decimal or _detect_decimal_mark(cells.texts)
        values = _parse_numbers(cells.texts, mark or ".")
        unread = np.isnan(values) & (cells.texts != "none").to_numpy()
        return Numbers(
            cells.expand_to_rows(self._without_listed(values)), cells.expand_to_rows(unread, False), mark is None
        )

    @unlocked_cached_property
    def plain_numbers(self) -> Floats | None:
        """The quick way, for a column that holds nothing but numbers as programs write them."""
        if self.stored_as_numbers:
            return np.asarray(self.values.to_numpy(dtype=float, na_value=np.nan))
        return None if self.form.decimal == "," else self.cast_text(pa.float64())

    def cast_text(self, kind: pa.DataType) -> np.ndarray | None:
        """Text as Arrow reads it, unless some cell is not of that type as programs write it."""
        if isinstance(self.values.dtype, pd.StringDtype):
            texts = pa.array(self.values).cast(pa.large_string())
            with suppress(pa.ArrowInvalid):
                _without_missing(texts[:100]).cast(kind)  # Failing on all the rows of a text column takes far longer.
                with suppress(pa.ArrowInvalid):
                    texts[:100].cast(kind)
                    return np.asarray(texts.cast(kind).to_numpy(zero_copy_only=False))
                return np.asarray(_without_missing(texts).cast(kind).to_numpy(zero_copy_only=False))
        return None

    def _without_listed(self, numbers: Floats) -> Floats:
        numbers = numbers.copy()
        numbers[self._is_listed(numbers)] = np.nan
        return numbers

    def _is_listed(self, numbers: Floats) -> Flags:
        listed = [text.replace(",", ".") for text in self.form.list_missing_values(self.name)]
        return np.isin(numbers, pd.to_numeric(listed, errors="coerce") if listed else [])


def _without_missing(texts: pa.Array) -> pa.Array:
    is_missing = pc.is_in(texts, _USUALLY_MISSING)
    return pc.if_else(is_missing, None, texts) if pc.any(is_missing).as_py() else texts


def normalize_text(texts: pd.Series) -> pd.Series:
    """Text without regard to case, spacing or Unicode form."""
    if texts.str.fullmatch(r"([!-~]+( [!-~]+)*)?").all():
        return texts.str.lower()
    return texts.str.normalize("NFKC").str.replace(r"\s+", " ", regex=True).str.strip().str.casefold()


def _format_numbers(numbers: pd.Series) -> pd.Series:
    return numbers.astype(str).str.lower().str.removesuffix(".0")


def _strip_symbols(texts: pd.Series) -> pd.Series:
    """Without a bound's sign, spaces or apostrophes, so that `<0.5` counts as 0.5."""
    return texts.str.replace(r"^[<>≤≥]=?|[\s'’]", "", regex=True).str.replace("−", "-")


def _parse_numbers(texts: pd.Series, decimal: Decimal) -> Floats:
    """Each spelling's number, or NaN."""
    bare = _strip_symbols(texts)
    percent = bare.str.endswith("%").to_numpy()
    bare = bare.str.removesuffix("%")
    grouping = "," if decimal == "." else "."
    grouped = bare.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(\{grouping}\d{{3}})+([^\d{grouping}]\d+)?")
    bare = bare.where(~grouped, bare.str.replace(grouping, "")).str.replace(decimal, ".")
    readable = bare.where(bare.str.fullmatch(r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity)"))
    numbers = pa.array(readable).cast(pa.float64()).to_numpy(zero_copy_only=False)
    if (words := texts.isin(TRUTHS).to_numpy()).any():
        numbers = np.where(words, texts.map(TRUTHS).to_numpy(dtype=float), numbers)
    return np.asarray(numbers / np.where(percent, 100, 1))


def _detect_decimal_mark(texts: pd.Series) -> Decimal | None:
    """None where every comma could as well mark thousands."""
    bare = _strip_symbols(texts).str.removesuffix("%")
    numeric = bare[bare.str.fullmatch(r"[-+]?[\d.,]*\d(e[-+]?\d+)?")]
    commas = numeric[numeric.str.contains(",")]
    if not commas.str.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?").all():
        return ","
    return None if len(commas) and not numeric.str.contains(r"\.|,.*,").any() else "."
