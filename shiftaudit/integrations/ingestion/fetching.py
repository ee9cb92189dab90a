"""Fetching one feed into the tables that it fills."""

from __future__ import annotations

from shiftaudit.config.feeds import Feed
from shiftaudit.integrations.changes import lock_changes
from shiftaudit.integrations.incremental_table import IncrementalTable
from shiftaudit.integrations.ingestion.contract import FetchOptions, IngestionResult
from shiftaudit.integrations.ingestion.file_ingestion import FileIngestion
from shiftaudit.integrations.ingestion.file_source import list_export_files
from shiftaudit.storage.fingerprint import compute_fingerprint


def fetch_feed(feed: Feed, tables: list[IncrementalTable], options: FetchOptions) -> IngestionResult:
    """Ingest the feed's new rows, and version them in DVC."""
    workspace = tables[0].workspace
    with workspace.get_lock(f"feed-{compute_fingerprint([table.place for table in tables])[:8]}"):
        for table in tables:
            table.prepare_repository()
        if not feed.files:
            from shiftaudit.integrations.ingestion.sql_ingestion import ingest_query  # SQLAlchemy is slow to import.

            return ingest_query(feed, tables, options)
        files = list_export_files(workspace, feed.files)
        with lock_changes(workspace):
            first, *others = [FileIngestion(table, feed, files, options).run() for table in tables]
    first.failures = list(dict.fromkeys(failure for result in (first, *others) for failure in result.failures))
    first.notes = list(dict.fromkeys(note for result in (first, *others) for note in result.notes))
    return first
