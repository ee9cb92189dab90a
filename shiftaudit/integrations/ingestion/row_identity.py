"""Row identity: hashes of typed values, so that a row compares equal however its file was formatted.

A cell's hash depends on that cell and its column's declared type alone. Hashes of different files and partitions are
therefore comparable, and can be cached.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from shiftaudit.config.file_format import FileFormat, normalize_header
from shiftaudit.data.tables.cells import LARGEST_EXACT, RawColumn
from shiftaudit.data.tables.files import as_table, read_column
from shiftaudit.data.tables.layout import Part
from shiftaudit.data.tables.times import convert_to_wall_clock, parse_local_times
from shiftaudit.errors import InputError
from shiftaudit.stats.arrays import Floats, Ints

MISSING_HASH = np.uint64(0)
FLOAT_DIGITS = 15
NUMBER_PATTERN = r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]\d+)?"
ISO_TIME_PATTERN = r"\d{4}-\d\d-\d\d([t ]\d\d:\d\d(:\d\d(\.\d+)?)?(z|[-+]\d\d(:?\d\d)?)?)?"
# Spreadsheets write integers of 12 digits or more in this form, and drop their last digits.
ROUNDED_ID_PATTERN = r"\d([.,]\d+)?e\+(1[1-9]|[2-9]\d)"


@dataclass(frozen=True)
class RowIdentity:
    """How the rows of one table are identified and compared.

    Attributes:
        key: The columns that identify a row. Empty for an append-only table.
        updated_at: The column that orders the versions of a row.
        time_columns: The `normalize_header` of each column that is declared to hold times.
        timezone: The zone of timestamps that have no offset.
    """

    key: tuple[str, ...]
    updated_at: str | None
    time_columns: frozenset[str]
    timezone: str
    form: FileFormat

    def hash_keys(self, rows: pa.Table) -> Ints:
        """Return one hash per row. Raise an InputError if a key column is absent or a key is unusable."""
        hashes = np.zeros(rows.num_rows, np.uint64)
        for name in self.key:
            cells = self._require_column(rows, name, "key")
            if cells.sample.str.lower().str.fullmatch(ROUNDED_ID_PATTERN).any():
                raise InputError(f"key column {name!r} holds ids in scientific notation. Export it as text.")
            hashes += _salt_hashes(self._hash_cells(cells), name)
        if self.key and (hashes == MISSING_HASH).any():
            raise InputError(f"some rows have no {' or '.join(self.key)}. `feed.key` must identify every row.")
        return hashes

    def hash_rows(self, rows: pa.Table) -> Ints:
        """Return one hash per row. Column order has no effect, and an absent column equals an empty one."""
        hashes = np.zeros(rows.num_rows, np.uint64)
        for name in rows.column_names:
            hashes += self.hash_column(rows, name)
        return hashes

    def hash_column(self, rows: pa.Table, name: str, decimals: int | None = None) -> Ints:
        """Return one hash per cell, which is MISSING_HASH if the cell or the column is missing.

        With `decimals`, numbers are rounded to that many and times are truncated to the minute, as by a spreadsheet.
        """
        if (cells := read_column(rows, name, self.form)) is None:
            return np.zeros(rows.num_rows, np.uint64)
        try:
            return _salt_hashes(self._hash_cells(cells, decimals), name)
        except InputError:  # An unreadable time is reported by the audit, if the audit reads that column.
            return _salt_hashes(self._hash_untyped_cells(cells, decimals), name)

    def find_precision(self, rows: pa.Table, name: str) -> int | None:
        """Return the `decimals` that column `name` is written to, for `hash_column`. None if it is not rounded."""
        if (cells := read_column(rows, name, self.form)) is None:
            return None
        if self._has_times(cells):
            with suppress(InputError):
                times = parse_local_times(cells, None)
                return 0 if np.array_equal(times, times.astype("datetime64[m]"), equal_nan=True) else None
        numbers = cells.numbers.values
        counts = () if np.isnan(numbers).all() else range(FLOAT_DIGITS)
        return next((count for count in counts if np.array_equal(numbers.round(count), numbers, equal_nan=True)), None)

    def hash_rounded_rows(self, rows: pa.Table, precisions: dict[str, int | None]) -> Ints:
        """Return one hash per row, of the columns in `precisions`, each rounded to its number of decimals."""
        columns = (self.hash_column(rows, name, decimals) for name, decimals in precisions.items())
        return sum(columns, np.zeros(rows.num_rows, np.uint64))

    def read_update_times(self, rows: pa.Table) -> Ints:
        """Return integers that increase with `updated_at`. A missing time is the earliest."""
        if self.updated_at is None:
            return np.zeros(rows.num_rows, np.int64)
        cells = self._require_column(rows, self.updated_at, "updated_at")
        return _encode_times(cells, self.timezone)

    def _require_column(self, rows: pa.Table, name: str, setting: str) -> RawColumn:
        table = as_table(Part.from_rows(rows.slice(0, 1)), self.form, "feed")
        if (cells := read_column(rows, name, self.form)) is None:
            raise InputError(f"{table.describe_missing_column(name)} `feed.{setting}` names it.")
        return cells

    def _has_times(self, cells: RawColumn) -> bool:
        return cells.values.dtype.kind == "M" or normalize_header(cells.name) in self.time_columns

    def _hash_cells(self, cells: RawColumn, decimals: int | None = None) -> Ints:
        if self._has_times(cells):
            return self._hash_times(cells, decimals)
        return self._hash_untyped_cells(cells, decimals)

    def _hash_times(self, cells: RawColumn, decimals: int | None) -> Ints:
        if decimals is None:
            encoded = _encode_times(cells, self.timezone)
        else:
            encoded = parse_local_times(cells, self.timezone).astype("datetime64[m]").view(np.int64)
        return np.where(encoded == np.iinfo(np.int64).min, MISSING_HASH, pd.util.hash_array(~encoded))

    def _hash_untyped_cells(self, cells: RawColumn, decimals: int | None) -> Ints:
        """Each cell is a number, an ISO 8601 time or else text."""
        is_text = not cells.stored_as_numbers
        # Arrow would read the hexadecimal id 12e34 as a number.
        numbers = None if is_text and cells.values.str.contains(r"[eE]\d").any() else cells.plain_numbers
        if numbers is not None and not (np.abs(numbers) >= LARGEST_EXACT).any():
            return _hash_numbers(numbers, decimals)
        texts = cells.spellings.texts.replace({"true": "1", "false": "0"})
        numbers = texts.where(texts.str.fullmatch(NUMBER_PATTERN)).str.replace(",", ".").astype(float).to_numpy()
        digits = texts.str.replace(r"^0*(\d+)(?:\.0+)?$", r"\1", regex=True).to_numpy(dtype=object)
        hashes = np.where(
            np.abs(numbers) < LARGEST_EXACT,
            _hash_numbers(numbers, decimals),
            pd.util.hash_array(digits, categorize=False),
        )
        if (is_time := texts.str.fullmatch(ISO_TIME_PATTERN).to_numpy(copy=True)).any():
            with suppress(InputError):
                hashes[is_time] = self._hash_times(RawColumn(texts[is_time].str.upper(), cells.name), decimals)
        return cells.spellings.expand_to_rows(hashes, MISSING_HASH)


def _hash_numbers(numbers: Floats, decimals: int | None) -> Ints:
    rounded = numbers if decimals is None else numbers.round(decimals)
    # Adding 0.0 turns -0.0 into 0.0. The bits are inverted since `hash_array` maps 0 to 0, which is MISSING_HASH.
    return np.where(np.isnan(numbers), MISSING_HASH, pd.util.hash_array(~(rounded + 0.0).view(np.uint64)))


def _encode_times(cells: RawColumn, timezone: str) -> Ints:
    """Return wall-clock microseconds, doubled, and less one in the first occurrence of a repeated DST hour."""
    wall_clock = parse_local_times(cells, timezone)
    hour_later = pd.Series(parse_local_times(cells, None) + np.timedelta64(1, "h")).dt.tz_localize("UTC")
    is_first_occurrence = convert_to_wall_clock(hour_later, timezone) == wall_clock
    microseconds = wall_clock.view(np.int64)
    return np.where(np.isnat(wall_clock), microseconds, 2 * microseconds - is_first_occurrence)


def _salt_hashes(hashes: Ints, column_name: str) -> Ints:
    """Make `hashes` specific to their column, so that they can be summed over columns."""
    salt = pd.util.hash_array(np.array([normalize_header(column_name)], dtype=object))
    return np.where(hashes == MISSING_HASH, MISSING_HASH, pd.util.hash_array(hashes ^ salt))


def select_distinct_rows(versions: pd.DataFrame, key: tuple[str, ...]) -> pd.DataFrame:
    """Drop exact duplicates from one batch, and refuse rows that its `key` and `updated_at` do not tell apart.

    Args:
        versions: The result of `describe_versions` for the batch.
    """
    distinct = versions.drop_duplicates("content")
    if distinct.duplicated(["key", "updated_at"]).any():
        raise InputError(
            f"different rows have the same {' and '.join(key)}. Set `feed.key` to columns that identify a row, "
            "or `feed.updated_at` if they are versions of one row."
        )
    return distinct


def describe_versions(rows: pa.Table, identity: RowIdentity) -> pd.DataFrame:
    """Return each row's `key` hash, `content` hash and `updated_at`, indexed by its position in `rows`."""
    return pd.DataFrame(
        {
            "key": identity.hash_keys(rows),
            "content": identity.hash_rows(rows),
            "updated_at": identity.read_update_times(rows),
        }
    )
