"""A growing table as a directory of Parquet parts, most of which stay the same from one version to the next."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from shiftaudit.data.tables.cells import RawColumn
from shiftaudit.data.tables.times import is_day_first, parse_local_times
from shiftaudit.stats.arrays import Ints

INDEX = "_parts.json"  # Readers of Parquet directories pass over a name that starts so.
UNDATED = "undated.parquet"
WEEK, MONDAY = 7, np.datetime64("1970-01-05")
MIN_ROWS, MAX_SMALL_PARTS = 250, 60  # A sparse log gets longer parts, or it would be thousands of tiny files.
UNTIMED_ROWS = 10_000  # in each part of a table that has no time
ZONE_SLACK = timedelta(days=1)  # Parts are cut in UTC, and read in a site's own time zone.


class Entry(BaseModel):
    """`digest` is of the rows, so that a part that is unchanged need not be encoded to find that out."""

    rows: int
    digest: str
    first: date | None = None


class Index(BaseModel):
    """Each part holds `days` days by the column `time`. `day_first` is what the whole export showed of its dates."""

    format: int = 1
    time: str | None = None
    days: int = WEEK
    day_first: bool | None = None
    skipped: dict[str, int] = {}
    is_short: bool = False
    parts: dict[str, Entry] = {}

    @property
    def rows(self) -> int:
        return sum(entry.rows for entry in self.parts.values())

    def get_row_indices(self, names: Sequence[str]) -> Ints:
        """Of these parts' rows, counted through all the parts."""
        ends = dict(zip(self.parts, np.cumsum([entry.rows for entry in self.parts.values()]), strict=True))
        return np.concatenate(
            [np.arange(0), *(1 + np.arange(ends[name] - self.parts[name].rows, ends[name]) for name in names)]
        )

    def list_parts_between(self, start: datetime, end: datetime) -> list[str]:
        """The parts that may have rows of these times."""
        longest = timedelta(days=self.days) + ZONE_SLACK
        return [
            name
            for name, entry in self.parts.items()
            if entry.first and start.date() - entry.first <= longest and entry.first - end.date() <= ZONE_SLACK
        ]


@dataclass(frozen=True)
class Piece:
    rows: pa.Table
    first: date | None = None

    @property
    def entry(self) -> Entry:
        digest = hashlib.sha256(str(self.rows.schema).encode())
        for column in self.rows.columns:
            for chunk in _iterate_bytes(column.combine_chunks()):
                digest.update(chunk)
        return Entry(rows=self.rows.num_rows, digest=digest.hexdigest()[:32], first=self.first)


def _iterate_bytes(cells: pa.Array) -> Iterator[Any]:
    """Bytes that depend on the cells alone. Arrow's buffers also hold their neighbours, and anything in the gaps."""
    if cells.null_count:
        yield cells.is_null().to_numpy(zero_copy_only=False)
        cells = cells.drop_null()
    if len(cells) and cells.type in (pa.string(), pa.large_string()):
        texts = cells.cast(pa.large_string())
        ends = np.frombuffer(texts.buffers()[1], np.int64)[texts.offset : texts.offset + len(texts) + 1]
        yield np.diff(ends)
        yield (texts.buffers()[2] or b"")[ends[0] : ends[-1]]
    elif (values := cells.to_numpy(zero_copy_only=False)).dtype != object:
        yield values.view(np.uint8)
    else:
        yield repr(cells.to_pylist()).encode()


def index_for(column: RawColumn | None) -> tuple[Index, np.ndarray | None]:
    """An empty index for a table with this column of times; and the times."""
    if column is None:
        return Index(), None
    times = parse_local_times(column, None)
    days, numbers = WEEK, _to_day_numbers(times[~np.isnat(times)])
    while len(pd.unique(numbers // days)) > max(MAX_SMALL_PARTS, len(numbers) / MIN_ROWS):
        days *= 4
    return Index(time=column.name, days=days, day_first=is_day_first(column)), times


def _to_day_numbers(times: np.ndarray) -> Ints:
    return np.asarray((times.astype("datetime64[D]") - MONDAY).astype(np.int64))


def partition_by_time(rows: pa.Table, times: np.ndarray, days: int) -> dict[str, Piece]:
    """Each part keeps its rows in the order that they came in."""
    last = np.iinfo(np.int64).max
    numbers = np.where(np.isnat(times), last, _to_day_numbers(times) // days)
    if (numbers[1:] < numbers[:-1]).any():
        order = np.argsort(numbers, kind="stable")
        rows, numbers = rows.take(order), numbers[order]
    pieces = {}
    for number, start, count in zip(*np.unique(numbers, return_index=True, return_counts=True), strict=True):
        first = None if number == last else max(MONDAY + number * days, np.datetime64(date.min)).item()
        pieces[f"{first}.parquet" if first else UNDATED] = Piece(rows.slice(start, count), first)
    return pieces or {UNDATED: Piece(rows)}


def partition_by_position(rows: pa.Table) -> dict[str, Piece]:
    starts = range(0, max(rows.num_rows, 1), UNTIMED_ROWS)
    return {f"{number:05}.parquet": Piece(rows.slice(start, UNTIMED_ROWS)) for number, start in enumerate(starts)}


def decode_dictionaries(rows: pa.Table) -> pa.Table:
    """Or every part would hold the whole of each column's dictionary."""
    plain = [one.cast(one.type.value_type) if pa.types.is_dictionary(one.type) else one for one in rows.columns]
    return pa.table(plain, rows.column_names)
