"""One fetch of a file feed: retractions, then new files, committed to DVC together with the ledger."""

from __future__ import annotations

import hashlib
import shlex
import time
from pathlib import Path

import pyarrow as pa
from pydantic import BaseModel

from shiftaudit.config.feeds import Feed
from shiftaudit.config.file_format import normalize_header
from shiftaudit.data.tables.parts import Index
from shiftaudit.errors import AuditError, InputError
from shiftaudit.integrations import snapshots
from shiftaudit.integrations.incremental_table import IncrementalTable
from shiftaudit.integrations.ingestion import contract
from shiftaudit.integrations.ingestion.contract import FetchOptions, IngestionResult
from shiftaudit.integrations.ingestion.file_source import ExportFile, FileStamp
from shiftaudit.integrations.ingestion.file_upsert import FileUpsert
from shiftaudit.integrations.ingestion.guards import HeldBackError
from shiftaudit.integrations.ingestion.ledger import SNAPSHOT_NAME, FileRecord, Ledger
from shiftaudit.integrations.ingestion.row_identity import RowIdentity
from shiftaudit.integrations.ingestion.upsert import UpsertBatch
from shiftaudit.integrations.partitioned_snapshot import PartitionedSnapshot
from shiftaudit.records.number_format import join_names
from shiftaudit.storage.atomic_files import read_state

MAX_NAMED_FILES = 5


class UnversionedFile(BaseModel):
    stamp: FileStamp
    second: int


class UnversionedProgress(BaseModel):
    """The private state in which a workspace without a ledger lists its ingested files, by absolute path."""

    hashes: list[str | None] = []
    files: dict[str, UnversionedFile] = {}


class FileIngestion:
    """A file that cannot be ingested does not keep the others out, and is tried again by the next fetch."""

    def __init__(self, table: IncrementalTable, feed: Feed, files: list[ExportFile], options: FetchOptions) -> None:
        self.table, self.feed, self.files, self.options = table, feed, files, options
        self.pinned, pinned_ledger = table.pin_newest(), table.pin_ledger()
        self.batch = UpsertBatch(table, self.pinned)
        self.ledger = Ledger(PartitionedSnapshot.from_pinned(pinned_ledger) if pinned_ledger else None, self.batch.form)
        self.result = IngestionResult()
        self._accepted_names: set[str] = set()
        self._removals: list[str] = []

    @property
    def identity(self) -> RowIdentity:
        return contract.build_identity(self.table.settings, self.feed, self.batch.form, self.ledger.header.key)

    def run(self) -> IngestionResult:
        if not self.files and (self.options.replace or not self.pinned):
            raise AuditError(f"No file matches {self.feed.files}. Check `feed.files`.")
        initial_count, initial_state = self.batch.row_count, self._dump_state()
        stored_digest = _hash_index(self.batch.base.index) if self.batch.base else self.pinned and self.pinned.md5
        if self.ledger.header.table_digest != stored_digest:
            self._adopt_snapshot()
        needs_rebuild = self._retract_files() | self._update_key()
        if needs_rebuild:
            self._rebuild_table()
        self._ingest_new_files()
        if self.options.replace and self.result.failures:
            raise AuditError(" ".join(["Nothing was replaced.", *self.result.failures]))
        if self._removals:
            self._confirm_removals(initial_count)
        if self._dump_state() != initial_state and self.ledger.files:
            self._commit_changes()
        return self.result

    def _dump_state(self) -> tuple[str, list[str]]:
        return self.ledger.header.model_dump_json(), [record.status for record in self.ledger.files]

    def _adopt_snapshot(self) -> None:
        """Start from the table as it is, since something other than this ledger stored it."""
        if self.pinned is None:
            self.ledger = Ledger(None, self.batch.form)
            return
        for record in self.ledger.active_files:
            record.status = "absorbed"
        absorbed = _read_unversioned_files(self.pinned, self.files)
        modified_at = max((one.modified_at for one in absorbed), default=int(self.pinned.committed.timestamp()))
        rows = self.batch.read_all()
        snapshot = FileRecord(
            name=SNAPSHOT_NAME, sha256=self.pinned.md5, modified_at=modified_at, columns=rows.column_names
        )
        snapshot.encode_versions(self.ledger.append_versions(rows))
        self.ledger.files += [*absorbed, snapshot]
        self.ledger.header.key, self.ledger.header.id_columns = [], None

    def _retract_files(self) -> bool:
        """Apply `--retract`, `--accept` and `--replace` to the ledger. Return whether any rows were withdrawn."""
        withdrawn = [record for name in self.options.retract if (record := self._find_retraction(name))]
        if withdrawn:
            self._removals.append(f"Retracting {_list_names(withdrawn)}")
        if self.options.replace:
            present = {(file.name, file.sha256) for file in self.files}
            if missing := [one for one in self.ledger.active_files if (one.name, one.sha256) not in present]:
                self._removals.append(f"Retracting what is no longer in the directory ({_list_names(missing)})")
            withdrawn += missing
        for record in withdrawn:
            record.status = "retracted"
        for name in self.options.accept:
            if matches := [file.name for file in self.files if _is_named(file.name, name)]:
                self._accepted_names.add(max(matches, key=len))
                self.result.resolved_names.append(name)
        return bool(withdrawn)

    def _find_retraction(self, name: str) -> FileRecord | None:
        """Return the record of the file's latest content. A file that was never ingested is only marked."""
        for file in self._list_new_files():
            if _is_named(file.name, name) and file.sha256:
                record = FileRecord(name=file.name, sha256=file.sha256, modified_at=file.modified_at)
                self.ledger.files.append(record.model_copy(update={"status": "retracted"}))
                self.result.notes.append(f"{file.name} will not be ingested, unless it changes.")
                self.result.resolved_names.append(name)
                return None
        for record in reversed(self.ledger.files):
            if _is_named(record.name, name) and record.status == "absorbed":
                raise InputError(
                    f"{record.name} is part of a snapshot that was stored without a ledger, so it cannot be retracted "
                    "alone. Remove it and use --replace, which needs the other files."
                )
            if _is_named(record.name, name) and record.status == "ingested":
                self.result.resolved_names.append(name)
                return record
        return None

    def _update_key(self) -> bool:
        """Follow the settings. Return whether the stored rows must be resolved again."""
        header, key = self.ledger.header, contract.get_declared_key(self.table, self.feed)
        id_columns = None if key else contract.list_id_columns(self.table.settings)
        if id_columns is not None and id_columns == header.id_columns:
            key = header.key
        elif id_columns and self.ledger.active_files:
            key = contract.select_unique_column(self.batch.read_all(), id_columns, self.identity)
        previous = (list(map(normalize_header, header.key)), header.updated_at)
        header.key, header.id_columns, header.updated_at = key, id_columns, self.feed.updated_at
        if previous == (list(map(normalize_header, key)), self.feed.updated_at) or not self.ledger.active_files:
            return False
        if self._build_table().num_rows != self.batch.row_count and not self._removals:
            self._removals.append(f"Identifying rows by {' and '.join(key) or 'no key'}")
        return True

    def _build_table(self) -> pa.Table:
        try:
            return self.ledger.build_table(self.identity)
        except InputError as error:
            raise InputError(f"The rows stored in {self.table.snapshot.path} cannot be identified: {error}") from None

    def _rebuild_table(self) -> None:
        rows = self._build_table()
        self.batch.replace_all(rows if rows.num_rows else self.batch.read_newest().slice(0, 0))

    def _list_new_files(self) -> list[ExportFile]:
        latest = {record.name: record for record in self.ledger.files}

        def is_new(file: ExportFile) -> bool:
            record = latest.get(file.name)
            if record is None or record.sha256 != file.sha256:
                return True
            if record.status == "retracted":
                return file.name in self._accepted_names
            return record.status == "absorbed" and self.options.replace

        return list(filter(is_new, self.files))

    def _ingest_new_files(self) -> None:
        first_seen = {
            (record.name, record.sha256): record for record in self.ledger.files if record.status != "ingested"
        }
        times = {
            file: first_seen.get((file.name, file.sha256 or ""), file).modified_at for file in self._list_new_files()
        }
        for file in sorted(times, key=lambda file: (times[file], file.name)):
            try:
                rows = file.read_rows(self.table.form)
            except InputError as error:
                self.result.failures.append(str(error))
                continue
            if rows is None:
                reports = self.result.failures if self.options.replace else self.result.notes
                reports.append(f"{file.name} is still being written, so it was left for later.")
                continue
            try:
                self._ingest_file(file, rows, times[file])
            except HeldBackError as error:
                fetch, name = f"shiftaudit fetch {shlex.quote(self.table.deployment)}", shlex.quote(file.name)
                self.result.failures.append(
                    f"{file.name} is held back: {error} To ingest it as it is, run `{fetch} --accept {name}`; "
                    f"to dismiss it, use `--retract {name}`."
                )
            except InputError as error:
                self.result.failures.append(f"{file.name}: {error}")

    def _ingest_file(self, file: ExportFile, rows: pa.Table, modified_at: int) -> None:
        if modified_at > time.time():  # From a clock that is ahead, it would outrank every file that follows it.
            modified_at = max((record.modified_at for record in self.ledger.files), default=0)
        record = FileRecord(name=file.name, sha256=str(file.sha256), modified_at=modified_at)
        header = self.ledger.header
        if not rows.num_rows:
            self.ledger.files.append(record)
            return
        if header.id_columns and not self.batch.row_count:
            header.key = contract.select_unique_column(rows, header.id_columns, self.identity)
        is_accepted = file.name in self._accepted_names
        upsert = FileUpsert(self.table, self.feed, self.ledger, self.batch, self.identity, record, rows, is_accepted)
        if outdated_count := upsert.apply():
            self.result.notes.append(f"{file.name} has {outdated_count:,} rows of which a newer version is stored.")
        self.result.fetched_count += rows.num_rows

    def _confirm_removals(self, initial_count: int) -> None:
        change = (
            f"{join_names(self._removals)} takes {self.table.snapshot.path} from {initial_count:,} rows to "
            f"{self.batch.row_count:,}, and undoes any corrections that came with it."
        )
        if not self.options.is_confirmed:
            raise AuditError(
                f"{change} Nothing was changed. To confirm, repeat the `shiftaudit fetch` command with --yes."
            )
        self.result.notes.append(change)

    def _commit_changes(self) -> None:
        version = self.batch.build_version()
        self.ledger.header.table_digest = _hash_index(version.index) if version else None
        is_changed = version is not None and (self.batch.base is None or version.index != self.batch.base.index)
        self.table.store_version(version if is_changed else None, self.ledger.build_version())
        self.result.stored_count = self.batch.row_count if is_changed else None


def _hash_index(index: Index) -> str:
    return hashlib.sha256(" ".join(entry.digest for entry in index.parts.values()).encode()).hexdigest()


def _is_named(file_name: str, argument: str) -> bool:
    """Whether `argument` is `file_name`, or a path that ends in it."""
    parts = Path(file_name).parts
    return bool(parts) and Path(argument).parts[-len(parts) :] == parts


def _list_names(records: list[FileRecord]) -> str:
    names = list(dict.fromkeys(record.name or "the rows stored before the ledger began" for record in records))
    more = [f"{len(names) - MAX_NAMED_FILES} more files"] if names[MAX_NAMED_FILES:] else []
    return join_names([*names[:MAX_NAMED_FILES], *more])


def _read_unversioned_files(pinned: snapshots.Pinned, files: list[ExportFile]) -> list[FileRecord]:
    """Migrate the list of files that produced `pinned`. A file that has since changed gets no checksum."""
    present = {str(file.path): file for file in files}
    for path in pinned.workspace.get_private_directory("feeds").glob("*.json"):
        progress = read_state(path, UnversionedProgress, UnversionedProgress())
        if pinned.md5 in progress.hashes:
            return [
                FileRecord(
                    name=file.name if (file := present.get(name)) else Path(name).name,
                    sha256=file.sha256 or "" if file and file.stamp == entry.stamp else "",
                    modified_at=min(entry.second, int(time.time())),
                    status="absorbed",
                )
                for name, entry in progress.files.items()
            ]
    return []
