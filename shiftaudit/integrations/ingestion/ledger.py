"""The ingestion ledger of a file feed: every version of every row, and which file contained which versions.

It is a DVC-tracked directory beside the table, and both are committed together. The table is a function of the
ledger: for each key, the version with the latest `updated_at`, and among those the one from the latest file.
"""

from __future__ import annotations

import base64
import zlib
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel, TypeAdapter

from shiftaudit.config.file_format import FileFormat, normalize_header
from shiftaudit.data.tables.joining import concatenate_parts
from shiftaudit.data.tables.parts import UNTIMED_ROWS, Index, Piece
from shiftaudit.errors import AuditError
from shiftaudit.integrations.ingestion.row_identity import RowIdentity, describe_versions
from shiftaudit.integrations.partition_writer import Version
from shiftaudit.integrations.partitioned_snapshot import PartitionedSnapshot
from shiftaudit.stats.arrays import Flags, Ints

FORMAT = 1
HEADER_NAME = "ledger.json"
FILES_PER_BLOCK = 50  # A night rewrites only the last block of file records.
SEQUENCE_BITS = 24  # of a rank, below the modification time
INACTIVE_RANK = -1
VERSION_TYPES = {"key": np.uint64, "content": np.uint64, "updated_at": np.int64}
SNAPSHOT_NAME = ""  # of the record that stands for rows which were stored before the ledger began


class LedgerHeader(BaseModel):
    """`table_digest` is that of the table which this ledger produced.

    `id_columns` are the declared ids among which `key` was chosen, if the settings gave no key.
    """

    format: int = FORMAT
    table_digest: str | None = None
    key: list[str] = []
    id_columns: list[str] | None = None
    updated_at: str | None = None


class FileRecord(BaseModel):
    """One content of one file.

    Attributes:
        name: The path from the directory of `feed.files`.
        modified_at: Unix seconds, when it was first seen. Later changes of that time have no effect.
        status: `absorbed` if its rows are part of a snapshot that the ledger has adopted.
        first_version: The version id of the first bit of `version_bitmap`, which is zlib-compressed and in base64.
    """

    name: str
    sha256: str
    modified_at: int
    status: Literal["ingested", "retracted", "absorbed"] = "ingested"
    columns: list[str] = []
    first_version: int = 0
    version_bitmap: str = ""

    def encode_versions(self, version_ids: Ints) -> None:
        if len(version_ids):
            self.first_version = int(version_ids.min())
            flags = np.bincount(version_ids - self.first_version) > 0
            self.version_bitmap = base64.b64encode(zlib.compress(np.packbits(flags).tobytes())).decode()

    def decode_versions(self) -> Flags:
        """Return a flag for each version id from `first_version` on. Up to 7 false flags pad the end."""
        packed = zlib.decompress(base64.b64decode(self.version_bitmap)) if self.version_bitmap else b""
        return np.unpackbits(np.frombuffer(packed, np.uint8)).view(bool)


RECORD_LIST = TypeAdapter(list[FileRecord])


class Ledger:
    """A version's id is its position in an append-only table, which is stored in partitions of UNTIMED_ROWS."""

    def __init__(self, base: PartitionedSnapshot | None, form: FileFormat) -> None:
        self.base, self.form = base, form
        self.header, self.files = LedgerHeader(), list[FileRecord]()
        self._index = base.index.model_copy(deep=True) if base else Index()
        self._partitions: dict[str, pa.Table] = {}
        self._changed_names: set[str] = set()
        self._descriptions: dict[tuple[RowIdentity, str], pd.DataFrame] = {}
        self.version_count = self._index.rows
        if base:
            self.header = LedgerHeader.model_validate_json(base.read_bytes(HEADER_NAME))
            if self.header.format > FORMAT:
                raise AuditError(f"{base.pinned.called} was written by a later shiftaudit. Upgrade to read it.")
            for name in sorted(name for name in base.hashes if name.startswith("files-")):
                self.files += RECORD_LIST.validate_json(base.read_bytes(name))

    @property
    def active_files(self) -> list[FileRecord]:
        return [record for record in self.files if record.status == "ingested"]

    def compute_rank(self, record: FileRecord, sequence: int) -> int:
        """Order files by modification time, then by arrival. An adopted snapshot comes before every file."""
        return 0 if record.name == SNAPSHOT_NAME else 1 + (max(record.modified_at, 0) << SEQUENCE_BITS) + sequence

    def rank_versions(self) -> Ints:
        """Return, by version id, the highest rank of the active files that contained it, or INACTIVE_RANK."""
        ranks = np.full(self.version_count + 7, INACTIVE_RANK)
        active = [
            (self.compute_rank(one, index), one) for index, one in enumerate(self.files) if one.status == "ingested"
        ]
        for rank, record in sorted(active, key=lambda pair: pair[0]):
            flags = record.decode_versions()
            ranks[record.first_version :][: len(flags)][flags] = rank
        return ranks[: self.version_count]

    def find_versions(self, identity: RowIdentity, keys: Ints | None = None) -> pd.DataFrame:
        """Return `describe_versions` and the `rank` of the active versions with these key hashes, indexed by id."""
        ranks, lookup = self.rank_versions(), None if keys is None else pd.Index(keys).unique()
        found = [pd.DataFrame(columns=list(VERSION_TYPES)).astype(VERSION_TYPES)]
        for start in range(0, self.version_count, UNTIMED_ROWS):
            is_active = ranks[start : start + UNTIMED_ROWS] != INACTIVE_RANK
            if is_active.any():
                versions = self._describe_partition(start, is_active, identity)
                found.append(versions if lookup is None else versions[lookup.get_indexer(versions["key"]) >= 0])
        selected = pd.concat(found)
        return selected.assign(rank=ranks[selected.index.to_numpy(np.int64)])

    def read_versions(self, version_ids: Ints) -> pa.Table:
        """Return the rows of `version_ids`, in that order."""
        numbers, offsets = np.divmod(version_ids, UNTIMED_ROWS)
        parts = [
            self._read_partition(number * UNTIMED_ROWS).take(offsets[numbers == number])
            for number in np.unique(numbers)
        ]
        order = np.argsort(np.argsort(numbers, kind="stable"))
        return concatenate_parts(parts, self.form).take(order) if parts else pa.table({})

    def append_versions(self, rows: pa.Table) -> Ints:
        """Store `rows` as new versions, and return their ids."""
        version_ids = self.version_count + np.arange(rows.num_rows)
        while rows.num_rows:
            used_count = self.version_count % UNTIMED_ROWS
            start, added = self.version_count - used_count, rows.slice(0, UNTIMED_ROWS - used_count)
            name = _format_partition_name(start)
            self._partitions[name] = (
                concatenate_parts([self._read_partition(start), added], self.form) if used_count else added
            )
            self._changed_names.add(name)
            self._descriptions = {entry: value for entry, value in self._descriptions.items() if entry[1] != name}
            self.version_count += added.num_rows
            rows = rows.slice(added.num_rows)
        return version_ids

    def build_table(self, identity: RowIdentity) -> pa.Table:
        """Return the current version of every row, with the columns of the active files."""
        if identity.key:
            version_ids = np.sort(select_current_versions(self.find_versions(identity)).index.to_numpy(np.int64))
        else:
            version_ids = np.flatnonzero(self.rank_versions() != INACTIVE_RANK)
        rows = self.read_versions(version_ids)
        active_columns = {normalize_header(name) for record in self.active_files for name in record.columns}
        return rows.select([name for name in rows.column_names if normalize_header(name) in active_columns])

    def build_version(self) -> Version:
        pieces = {name: Piece(self._partitions[name]) for name in self._changed_names}
        entries = self._index.parts | {name: piece.entry for name, piece in pieces.items()}
        attachments = {HEADER_NAME: self.header.model_dump_json(indent=1).encode()}
        for number, start in enumerate(range(0, len(self.files), FILES_PER_BLOCK)):
            attachments[f"files-{number:05}.json"] = RECORD_LIST.dump_json(self.files[start : start + FILES_PER_BLOCK])
        return Version(Index(parts=dict(sorted(entries.items()))), pieces, self.base, attachments)

    def _read_partition(self, start: int) -> pa.Table:
        if (name := _format_partition_name(start)) not in self._partitions and self.base:
            self._partitions[name] = self.base.read_rows(name)
        return self._partitions[name]

    def _describe_partition(self, start: int, is_active: Flags, identity: RowIdentity) -> pd.DataFrame:
        """Only active versions are described, since a retracted file need not have the key's columns."""
        name = _format_partition_name(start)

        def describe_active(rows: pa.Table) -> pd.DataFrame:
            return describe_versions(rows.filter(is_active), identity).set_axis(start + np.flatnonzero(is_active))

        known = self._descriptions.get((identity, name))
        if known is None or not np.array_equal(known.index, start + np.flatnonzero(is_active)):
            if self.base and name not in self._changed_names:
                known = self.base.compute_cached(name, ["versions", identity, start, is_active], describe_active)
            else:
                known = describe_active(self._partitions[name])
            self._descriptions[identity, name] = known
        return known


def select_current_versions(versions: pd.DataFrame) -> pd.DataFrame:
    """Return the winning row of `versions` for each key. Of two versions in one file, the later row wins."""
    return versions.sort_values(["updated_at", "rank"], kind="stable").drop_duplicates("key", keep="last")


def _format_partition_name(start: int) -> str:
    return f"{start // UNTIMED_ROWS:05}.parquet"
