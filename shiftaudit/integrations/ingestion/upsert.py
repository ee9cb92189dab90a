"""Upsert into a partitioned snapshot. Only the partitions that the new rows touch are read and rewritten."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from shiftaudit.config.file_format import normalize_header
from shiftaudit.config.windows import get_current_time
from shiftaudit.data.tables.files import read_column
from shiftaudit.data.tables.joining import concatenate_parts
from shiftaudit.data.tables.parts import (
    UNDATED,
    Index,
    Piece,
    decode_dictionaries,
    index_for,
    partition_by_position,
    partition_by_time,
)
from shiftaudit.data.tables.times import parse_local_times
from shiftaudit.errors import InputError
from shiftaudit.integrations import snapshots
from shiftaudit.integrations.incremental_table import IncrementalTable
from shiftaudit.integrations.ingestion.row_identity import RowIdentity
from shiftaudit.integrations.partition_writer import Version
from shiftaudit.integrations.partitioned_snapshot import PartitionedSnapshot
from shiftaudit.stats.arrays import Ints

MAX_CLOCK_SKEW = np.timedelta64(1, "D")
MAX_SWAP_SHIFT = np.timedelta64(366, "D")  # Swapping the day and the month moves a date by less.


class UpsertBatch:
    """Pending changes to the newest snapshot of `table`.

    The rows are the changed partitions in `pieces`, and the partitions of `base` that `index` still lists. A table
    with no time column is held as one partition. `index` is None while the table has no rows.
    """

    def __init__(self, table: IncrementalTable, pinned: snapshots.Pinned | None) -> None:
        self.time_column, self.form = table.time, table.form
        self._declared_form = table.form
        self.base = PartitionedSnapshot.from_pinned(pinned) if pinned else None
        self.index: Index | None = None
        self.pieces: dict[str, Piece] = {}
        self._key_hashes: dict[tuple[RowIdentity, str], Ints] = {}
        self._stored_partitions: dict[str, pa.Table] = {}
        if self.base and self.base.is_by(table.time, self.form):
            self.index, self.form = self.base.index.model_copy(deep=True), self.base.resolve_format(self.form)
        elif self.base:
            self.replace_all(self.base.select_partitions(list(self.base.index.parts), self.form).read_rows())
        elif pinned:
            self.replace_all(decode_dictionaries(snapshots.fetch_rows(pinned, self.form).rows))

    @property
    def partition_names(self) -> list[str]:
        return sorted({*self.index.parts, *self.pieces}) if self.index else []

    @property
    def row_count(self) -> int:
        return (self.index.rows if self.index else 0) + sum(piece.rows.num_rows for piece in self.pieces.values())

    def read_all(self) -> pa.Table:
        return self._read_partitions(self.partition_names)

    def read_newest(self) -> pa.Table:
        """Return the rows of the latest partition, which has the table's current columns."""
        dated_names = [name for name in self.partition_names if name != UNDATED]
        return self._read_partitions(dated_names[-1:] or self.partition_names)

    def read_neighbours(self, rows: pa.Table) -> pa.Table:
        """Return the stored rows of the partitions that `rows` fall in, and of those next to them."""
        if self.index is None:
            return pa.table({})
        names = set(self._partition_rows(rows, self.index))
        ordered = sorted({*self.partition_names, *names})
        positions = [position for position, name in enumerate(ordered) if name in names]
        return self._read_partitions(name for index in positions for name in ordered[max(index - 1, 0) : index + 2])

    def read_matches(self, keys: Ints, identity: RowIdentity) -> pa.Table:
        """Return the stored rows whose key hash is in `keys`."""
        matches = [self._read_partition(name).filter(flags) for name, flags in self._match_keys(keys, identity).items()]
        return concatenate_parts(matches, self.form) if matches else pa.table({})

    def check_times(self, rows: pa.Table) -> None:
        """Refuse unreadable times. Swapped days and months show only by falling outside the table's period."""
        if (cells := read_column(rows, self.time_column, self.form)) is None:
            return
        times = parse_local_times(cells, None)
        if self.index is None or self.index.day_first is None:
            return
        ahead = times - np.datetime64(get_current_time().replace(tzinfo=None))
        if ((ahead > MAX_CLOCK_SKEW) & (ahead < MAX_SWAP_SHIFT)).any():
            first = "day" if self.index.day_first else "month"
            raise InputError(f"read with the {first} first, as the earlier rows are, it has dates in the future.")
        starts = [entry.first for entry in self.index.parts.values() if entry.first]
        starts += [piece.first for piece in self.pieces.values() if piece.first]
        is_earlier = starts and (times < np.datetime64(min(starts))).any()
        if is_earlier and (own_cells := read_column(rows, self.time_column, self._declared_form)) is not None:
            parse_local_times(own_cells, None)  # Raises if the file's own dates are ambiguous.

    def replace_all(self, rows: pa.Table) -> None:
        self.index = index_for(read_column(rows, self.time_column, self.form))[0]
        if self.form.day_first is None:
            self.form = replace(self.form, day_first=self.index.day_first)
        self.pieces, self._key_hashes = self._partition_rows(rows, self.index), {}

    def upsert_rows(self, rows: pa.Table, identity: RowIdentity) -> None:
        """Add `rows`, in place of the stored rows that have their keys. With no key, only add them."""
        if not rows.num_rows:
            return
        if self.index is None or not self.row_count:
            self.replace_all(rows)
            return
        stored_names = {normalize_header(name): name for name in self.read_newest().column_names}
        rows = rows.rename_columns([stored_names.get(normalize_header(name), name) for name in rows.column_names])
        matches = self._match_keys(identity.hash_keys(rows), identity) if identity.key else {}
        added = self._partition_rows(rows, self.index)
        for name in {*matches, *added}:
            is_stored = name in self.pieces or name in self.index.parts
            stored = [self._read_partition(name)] if is_stored else []
            kept = [part.filter(~matches[name]) for part in stored] if name in matches else stored
            first_day = (added.get(name) or self.pieces.get(name) or self.index.parts[name]).first
            merged = concatenate_parts([*kept, added[name].rows] if name in added else kept, self.form)
            self.index.parts.pop(name, None)
            self.pieces.pop(name, None)
            self._key_hashes = {entry: hashes for entry, hashes in self._key_hashes.items() if entry[1] != name}
            if merged.num_rows:
                self.pieces[name] = Piece(merged, first_day)

    def build_version(self) -> Version | None:
        if self.index is None:
            return None
        pieces = self.pieces if self.index.time else partition_by_position(self.pieces[UNDATED].rows)
        return Version.from_pieces(self.index, pieces, self.base)

    def _partition_rows(self, rows: pa.Table, index: Index) -> dict[str, Piece]:
        cells = read_column(rows, index.time, self.form)
        return (
            {UNDATED: Piece(rows)}
            if cells is None
            else partition_by_time(rows, parse_local_times(cells, None), index.days)
        )

    def _match_keys(self, keys: Ints, identity: RowIdentity) -> dict[str, np.ndarray]:
        """Return, for each partition that has any of `keys`, which of its rows do."""
        lookup = pd.Index(keys).unique()
        flags = {name: lookup.get_indexer(self._hash_partition(name, identity)) >= 0 for name in self.partition_names}
        return {name: is_match for name, is_match in flags.items() if is_match.any()}

    def _hash_partition(self, name: str, identity: RowIdentity) -> Ints:
        if (identity, name) not in self._key_hashes:
            if name in self.pieces or self.base is None:
                hashes = identity.hash_keys(self.pieces[name].rows)
            else:
                hashes = self.base.compute_cached(name, ["key hashes", identity], identity.hash_keys)
            self._key_hashes[identity, name] = hashes
        return self._key_hashes[identity, name]

    def _read_partition(self, name: str) -> pa.Table:
        if name in self.pieces or self.base is None:
            return self.pieces[name].rows
        if name not in self._stored_partitions:
            self._stored_partitions[name] = self.base.read_rows(name)
        return self._stored_partitions[name]

    def _read_partitions(self, names: Iterable[str]) -> pa.Table:
        parts = [self._read_partition(name) for name in sorted(set(names) & set(self.partition_names))]
        return concatenate_parts(parts, self.form) if parts else pa.table({})
