"""Writing a table as a new version of a snapshot in parts. Only the parts that changed are new to DVC."""

from __future__ import annotations

import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from shiftaudit.config.file_format import FileFormat
from shiftaudit.config.sections import Snapshot
from shiftaudit.data.tables.files import read_column
from shiftaudit.data.tables.layout import Part
from shiftaudit.data.tables.parts import (
    INDEX,
    Entry,
    Index,
    Piece,
    decode_dictionaries,
    index_for,
    partition_by_position,
    partition_by_time,
)
from shiftaudit.errors import AuditError
from shiftaudit.integrations import dvc_internals, snapshots
from shiftaudit.integrations.partitioned_snapshot import PartitionedSnapshot
from shiftaudit.storage.workspace import Workspace


@dataclass(frozen=True)
class Version:
    """Its parts are the `pieces`, and those of the version before, `base`, that its index still lists.

    `attachments` are the contents of any further files, by name.
    """

    index: Index
    pieces: dict[str, Piece]
    base: PartitionedSnapshot | None = None
    attachments: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def from_export(cls, export: Part, time: str | None, form: FileFormat, base: PartitionedSnapshot | None) -> Version:
        """Of all the rows. Where they lack the column `time`, they are parted in the order that they came in."""
        rows = decode_dictionaries(export.rows)
        index, times = index_for(read_column(rows, time, form))
        index = index.model_copy(update={"skipped": dict(export.skipped), "is_short": export.is_short})
        return cls.from_pieces(
            index, partition_by_position(rows) if times is None else partition_by_time(rows, times, index.days), base
        )

    @classmethod
    def from_pieces(cls, index: Index, pieces: dict[str, Piece], base: PartitionedSnapshot | None) -> Version:
        entries = index.parts | {name: piece.entry for name, piece in pieces.items()}
        # A query gives its rows in any order. Were that a change, a feed that has stopped would never look stale.
        groups = [[name] for name in pieces] if index.time else [list(pieces)]
        kept = {
            name: base.index.parts[name]
            for names in groups
            if base and _is_reordered(base, {name: entries[name] for name in names}, pieces)
            for name in names
        }
        entries |= kept
        pieces = {name: piece for name, piece in pieces.items() if name not in kept}
        return cls(index.model_copy(update={"parts": dict(sorted(entries.items()))}), pieces, base)

    def write_directory(self, staged: Path, current: Path) -> None:
        """Write the directory `staged`. `current` is where the version before may lie."""
        from pyarrow.parquet import write_table

        staged.mkdir()
        (staged / INDEX).write_text(self.index.model_dump_json(indent=1))
        for name, content in self.attachments.items():
            (staged / name).write_bytes(content)
        for name, entry in self.index.parts.items():
            base = self.base if self.base and self.base.index.parts.get(name) == entry else None
            if base and (current / name).is_file() and dvc_internals.compute_md5(current / name) == base.hashes[name]:
                shutil.copyfile(current / name, staged / name)
            elif base and name not in self.pieces:
                (staged / name).write_bytes(base.read_bytes(name))
            else:
                write_table(self.pieces[name].rows, staged / name, compression="zstd")


def _is_reordered(base: PartitionedSnapshot, entries: dict[str, Entry], pieces: dict[str, Piece]) -> bool:
    """Whether these pieces differ from the base's parts of the same names, but only in the order of their rows."""
    before = {name: base.index.parts[name] for name in entries if name in base.index.parts}
    if before == entries or [one.rows for one in before.values()] != [one.rows for one in entries.values()]:
        return False
    with suppress(AuditError, pa.ArrowException):  # The part is out of reach, or has cells that cannot be sorted.
        old, new = [base.read_rows(name) for name in entries], [pieces[name].rows for name in entries]
        return _build_sorted_entry(old) == _build_sorted_entry(new)
    return False


def _build_sorted_entry(parts: list[pa.Table]) -> Entry:
    rows = pa.concat_tables(parts).replace_schema_metadata()
    return Piece(rows.sort_by([(name, "ascending") for name in rows.column_names])).entry


def load_newest_partitions(workspace: Workspace, snapshot: Snapshot) -> PartitionedSnapshot | None:
    """For a whole new version, which needs the one before only to save work."""
    with suppress(AuditError):
        return PartitionedSnapshot.from_pinned(snapshots.pin_snapshot(workspace, snapshot))
    return None
