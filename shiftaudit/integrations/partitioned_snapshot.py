"""Reading a snapshot that is stored in parts, a few parts at a time."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import PurePath
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from shiftaudit.config.file_format import FileFormat, normalize_header
from shiftaudit.data.tables.cells import RawColumn
from shiftaudit.data.tables.files import as_table, read_column
from shiftaudit.data.tables.joining import concatenate_parts
from shiftaudit.data.tables.layout import Part
from shiftaudit.data.tables.limits import check_size
from shiftaudit.data.tables.parquet import read_parquet
from shiftaudit.data.tables.parts import INDEX, Index
from shiftaudit.data.tables.table import Table
from shiftaudit.data.tables.typed import hash_loosely
from shiftaudit.errors import InputError
from shiftaudit.integrations import snapshots
from shiftaudit.stats.arrays import Ints
from shiftaudit.steps import T
from shiftaudit.storage.cache import StepCache
from shiftaudit.storage.code_version import get_code_version
from shiftaudit.storage.fingerprint import compute_fingerprint, register_fingerprint


@dataclass(frozen=True)
class PartitionedSnapshot:
    """`hashes` are DVC's, of each file in the snapshot's directory."""

    pinned: snapshots.Pinned
    index: Index = field(compare=False)
    hashes: dict[str, str] = field(compare=False)

    @staticmethod
    def from_pinned(pinned: snapshots.Pinned) -> PartitionedSnapshot | None:
        """None for a snapshot that is stored whole."""
        return _read_index(pinned, pinned.folder, pinned.commit) if pinned.md5.endswith(".dir") else None

    def is_by(self, time: str | None, form: FileFormat) -> bool:
        """Whether the parts were cut by this column, read in this way."""
        is_read_alike = None in (form.day_first, self.index.day_first) or form.day_first == self.index.day_first
        return time is not None and normalize_header(time) == normalize_header(self.index.time) and is_read_alike

    def read_bytes(self, name: str) -> bytes:
        return snapshots.read_member(self.pinned, name, self.hashes[name])

    def read_rows(self, name: str) -> pa.Table:
        return read_parquet(io.BytesIO(self.read_bytes(name)), PurePath(name)).rows

    def resolve_format(self, form: FileFormat) -> FileFormat:
        """A few days alone may not show whether the day or the month comes first."""
        return form if form.day_first is not None else replace(form, day_first=self.index.day_first)

    def select_partitions(self, names: Sequence[str], form: FileFormat) -> PartitionSelection:
        """Of these parts, in the snapshot's own order."""
        requested = set(names)
        chosen = tuple(name for name in self.index.parts if name in requested)
        return PartitionSelection(tuple(self.hashes[name] for name in chosen), self.resolve_format(form), chosen, self)

    def reduce_partitions(
        self, form: FileFormat, column: str, reduce: Callable[..., np.ndarray], *more: str
    ) -> dict[str, np.ndarray]:
        """What `reduce` makes of each part's column. That is kept, since a part is in many versions."""
        return _reduce_cached(self, self.resolve_format(form), column, reduce, *more)

    def compute_cached(self, name: str, cache_key: list[object], compute: Callable[[pa.Table], T]) -> T:
        """Return `compute` of partition `name`. `cache_key` must stand for `compute` and all else that it reads."""
        key = compute_fingerprint([get_code_version(), self.hashes[name], *cache_key])
        if not (cached := self._cache.load(key)):
            cached = [compute(self.read_rows(name))]
            self._cache.save(key, cached[0])
        return cast(T, cached[0])

    @cached_property
    def _cache(self) -> StepCache:
        return StepCache(self.pinned.workspace.get_private_directory("cache"))

    def hash_ids(self, form: FileFormat, column: str) -> dict[str, Ints]:
        """For each part, hashes of the column's values."""
        return dict(self.reduce_partitions(form, column, hash_loosely))


# Sites that share a log ask the same of it, one after another.
@lru_cache(maxsize=8)
def _read_index(pinned: snapshots.Pinned, *place: object) -> PartitionedSnapshot | None:
    if INDEX not in (hashes := snapshots.list_members(pinned)):
        return None
    return PartitionedSnapshot(
        pinned, Index.model_validate_json(snapshots.read_member(pinned, INDEX, hashes[INDEX])), hashes
    )


@lru_cache(maxsize=16)
def _reduce_cached(
    whole: PartitionedSnapshot, form: FileFormat, column: str, reduce: Callable[..., np.ndarray], *more: str
) -> dict[str, np.ndarray]:
    def reduce_column(rows: pa.Table) -> np.ndarray:
        cells = read_column(rows, column, form)
        return reduce(RawColumn.from_values([]) if cells is None else cells, *more)

    cache_key = [reduce.__qualname__, form, column, *more]
    return {name: whole.compute_cached(name, cache_key, reduce_column) for name in whole.index.parts}


@dataclass(frozen=True)
class PartitionIndex:
    """Which parts have which values of a column. `held` is `(distinct, parts)`."""

    ids: dict[str, Ints]
    distinct: pd.Index
    held: sparse.csr_array

    def list_ids(self, names: Sequence[str]) -> Ints:
        return np.concatenate([np.zeros(0, np.uint64), *(self.ids[name] for name in names)])

    def find_partitions(self, ids: Ints) -> list[str]:
        names, found = list(self.ids), self.distinct.get_indexer(ids)
        return [names[index] for index in np.unique(self.held[found[found >= 0]].indices)]


@lru_cache(maxsize=8)
def build_partition_index(whole: PartitionedSnapshot, form: FileFormat, column: str) -> PartitionIndex:
    ids = whole.hash_ids(form, column)
    codes, distinct = pd.factorize(np.concatenate(list(ids.values())))
    parts = np.repeat(np.arange(len(ids)), [len(own) for own in ids.values()])
    held = sparse.csr_array((np.ones(len(codes), dtype=bool), (codes, parts)), shape=(len(distinct), len(ids)))
    return PartitionIndex(ids, pd.Index(distinct), held)


@dataclass(frozen=True)
class PartitionSelection:
    """Some of a snapshot's parts. Those with the same hashes are the same to the cache, whatever their version."""

    hashes: tuple[str, ...]
    form: FileFormat
    names: tuple[str, ...] = field(compare=False)
    whole: PartitionedSnapshot = field(compare=False)

    def read_rows(self) -> pa.Table:
        """With no part chosen, there are still the columns."""
        whole, entries = self.whole, self.whole.index.parts
        parts = [whole.read_rows(name) for name in self.names] or [whole.read_rows(next(reversed(entries))).slice(0, 0)]
        return concatenate_parts(parts, self.form)

    def read_table(self) -> Table:
        index, called = self.whole.index, self.whole.pinned.called
        numbers = index.get_row_indices(self.names)
        try:
            check_size(len(numbers))
        except InputError as error:
            raise InputError(f"{called}, in the days that are read: {error}") from None
        table = as_table(Part.from_rows(self.read_rows()), self.form, f"table ({called})")
        table.frame.index = pd.Index(numbers, name="stored row")
        return table


def pull_partitions(selection: PartitionSelection) -> Table:
    """Fetch some of a snapshot's parts through DVC, verify them against DVC's hashes, and read them."""
    index = selection.whole.index
    return replace(_read_once(selection), skipped=index.skipped, is_short=index.is_short)


@lru_cache(maxsize=8)
def _read_once(selection: PartitionSelection) -> Table:
    table = selection.read_table()
    register_fingerprint(table.frame, compute_fingerprint(selection))
    return table
