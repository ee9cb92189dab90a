"""One fetch of a database feed: the whole result as the new snapshot or, with `:since`, an upsert of recent rows."""

from __future__ import annotations

import shlex
from datetime import datetime, timedelta

import pyarrow as pa
from pydantic import BaseModel

from shiftaudit.config.feeds import Feed
from shiftaudit.config.file_format import normalize_header
from shiftaudit.config.windows import get_current_time, to_local_naive
from shiftaudit.data.tables.layout import Part
from shiftaudit.errors import AuditError, InputError
from shiftaudit.integrations import partition_writer
from shiftaudit.integrations.changes import lock_changes
from shiftaudit.integrations.incremental_table import IncrementalTable
from shiftaudit.integrations.ingestion.contract import FetchOptions, IngestionResult, build_identity
from shiftaudit.integrations.ingestion.guards import check_erased_columns, list_filled_columns
from shiftaudit.integrations.ingestion.loss_guard import check_losses
from shiftaudit.integrations.ingestion.row_identity import RowIdentity, describe_versions, select_distinct_rows
from shiftaudit.integrations.ingestion.sql_source import EARLIEST_TIME, read_query
from shiftaudit.integrations.ingestion.upsert import UpsertBatch
from shiftaudit.integrations.partition_writer import Version
from shiftaudit.records.number_format import join_names
from shiftaudit.storage.atomic_files import read_state, write_atomically
from shiftaudit.storage.fingerprint import compute_fingerprint

FULL_FETCH_INTERVAL = timedelta(days=30)  # to apply the deletions and corrections that `:since` cannot see
MIN_OVERLAP = timedelta(days=1)  # `:since` has no time zone, and the database's may differ from the site's


class Cursor(BaseModel):
    """When the feed was last fetched. It holds only while the tables have these DVC `hashes`."""

    hashes: list[str | None] = []
    fetched: datetime | None = None
    fetched_whole: datetime | None = None


def ingest_query(feed: Feed, tables: list[IncrementalTable], options: FetchOptions) -> IngestionResult:
    """Run the query once, and store its result in each of `tables`. Without a cursor, all rows are fetched."""
    workspace, started_at = tables[0].workspace, get_current_time()
    name = compute_fingerprint([feed.url, feed.sql, feed.files, feed.key, [table.place for table in tables]])
    cursor_path = workspace.get_private_directory("feeds") / f"{name}.json"
    cursor, hashes = read_state(cursor_path, Cursor, Cursor()), _get_hashes(tables)
    since = EARLIEST_TIME
    is_valid = feed.is_incremental and cursor.hashes == hashes and not options.replace
    if is_valid and cursor.fetched and cursor.fetched_whole and started_at - cursor.fetched_whole < FULL_FETCH_INTERVAL:
        start = cursor.fetched - max(timedelta(days=feed.overlap_days), MIN_OVERLAP)
        since = min(to_local_naive(start, zone) for zone in (tables[0].settings.zone, "UTC"))
    rows = read_query(workspace, feed, since)
    if since == EARLIEST_TIME and not rows.num_rows:
        raise AuditError("The query gave no rows.")
    result = IngestionResult(rows.num_rows)
    with lock_changes(workspace):
        versions = [_build_version(table, feed, rows, since == EARLIEST_TIME, options, result) for table in tables]
        for table, version in zip(tables, versions, strict=True):
            table.store_version(version)
    fetched_whole = started_at if since == EARLIEST_TIME else cursor.fetched_whole
    cursor = Cursor(hashes=_get_hashes(tables), fetched=started_at, fetched_whole=fetched_whole)
    write_atomically(cursor_path, cursor.model_dump_json())
    result.stored_count = versions[0].index.rows if versions[0] and cursor.hashes != hashes else None
    return result


def select_latest_rows(rows: pa.Table, identity: RowIdentity) -> pa.Table:
    """Return one row of a query's result for each key, or all of its rows if there is no key."""
    if not (identity.key and rows.num_rows):
        return rows
    try:
        versions = select_distinct_rows(describe_versions(rows, identity), identity.key)
    except InputError as error:
        raise InputError(f"The query's result cannot be used: {error}") from None
    latest = versions.sort_values("updated_at", kind="stable").drop_duplicates("key", keep="last")
    return rows if len(latest) == rows.num_rows else rows.take(latest.index.sort_values().to_numpy())


def _get_hashes(tables: list[IncrementalTable]) -> list[str | None]:
    return [pinned.md5 if pinned else None for pinned in (table.pin_newest() for table in tables)]


def _build_version(
    table: IncrementalTable, feed: Feed, rows: pa.Table, is_full: bool, options: FetchOptions, result: IngestionResult
) -> Version | None:
    identity = build_identity(table.settings, feed, table.form, feed.key)
    rows = select_latest_rows(rows, identity)
    batch = None if options.replace else UpsertBatch(table, table.pin_newest())
    try:
        if batch and batch.row_count:
            _check_result(rows, table, batch, identity, is_full, feed.is_incremental)
    except InputError as error:
        command = f"shiftaudit fetch {shlex.quote(table.deployment)} --replace"
        raise AuditError(f"The query's result was not stored: {error} If it is right, run `{command}`.") from None
    if batch and not is_full:
        batch.upsert_rows(rows, identity)
        return batch.build_version()
    base = partition_writer.load_newest_partitions(table.workspace, table.snapshot)
    stored_count = batch.row_count if batch else base.index.rows if base else 0
    if rows.num_rows < stored_count:
        result.notes.append(
            f"{table.snapshot.path} goes from {stored_count:,} rows to {rows.num_rows:,}, as the database has."
        )
    return Version.from_export(Part.from_rows(rows), table.time, table.form, base)


def _check_result(
    rows: pa.Table, table: IncrementalTable, batch: UpsertBatch, identity: RowIdentity, is_full: bool, uses_since: bool
) -> None:
    newest = batch.read_newest()
    present = set(map(normalize_header, rows.column_names))
    if uses_since and (
        absent := [name for name in list_filled_columns(newest) if normalize_header(name) not in present]
    ):
        raise InputError(f"it has no column {join_names(absent[:5])}, which the snapshot has. Restore that name.")
    if not is_full:
        batch.check_times(rows)
        if rows.num_rows:
            check_erased_columns(batch.read_matches(identity.hash_keys(rows), identity), rows, identity)
        return
    table.check_columns(list_filled_columns(newest), list_filled_columns(rows))
    if uses_since:
        check_erased_columns(newest, rows, identity)
    check_losses(rows, table, batch.row_count, batch.base)
