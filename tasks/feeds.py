"""Fetching the deployments' feeds, each once however many of them share it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from shiftaudit.config.feeds import Feed
from shiftaudit.errors import AuditError, InputError
from shiftaudit.integrations.incremental_table import IncrementalTable
from shiftaudit.integrations.ingestion.contract import FetchOptions, IngestionResult
from shiftaudit.integrations.ingestion.fetching import fetch_feed
from shiftaudit.steps import Run
from shiftaudit.storage.workspace import Workspace

MAX_LISTED = 3  # paths or failures, in a message


@dataclass(frozen=True)
class FeedReport:
    """One fetch of one feed. `readers` are the deployments that read any of its `paths`."""

    paths: list[str]
    readers: list[str]
    result: IngestionResult

    @property
    def failures(self) -> list[str]:
        failures = self.result.failures
        more = [f"{len(failures) - MAX_LISTED} more files were refused."] if failures[MAX_LISTED:] else []
        return [f"The feed of {self._title} failed. {failure}" for failure in (*failures[:MAX_LISTED], *more)]

    @property
    def _title(self) -> str:
        return ", ".join(self.paths[:MAX_LISTED])

    @property
    def lines(self) -> list[str]:
        result = self.result
        if result.stored_count is not None:
            summary = f"{result.fetched_count:,} rows came, and a new snapshot has {result.stored_count:,}"
            return [f"{self._title}: {summary}.", *result.notes]
        return result.notes if result.failures else [f"{self._title}: nothing new.", *result.notes]


def fetch_feeds(workspace: Workspace, names: Iterable[str], run: Run, options: FetchOptions) -> Iterator[FeedReport]:
    """Fetch the feeds of the tables that the deployments `names` read, whichever deployment has the setting."""
    readers: dict[tuple[str, str], list[str]] = {}
    for name in names:
        for snapshot in workspace.get_deployment(name).growing:
            readers.setdefault((snapshot.repo, snapshot.path), []).append(name)
    for feed, tables in _group_tables_by_feed(workspace):
        if feed_readers := [name for table in tables for name in readers.get(table.place, [])]:
            try:
                result = run("fetch", fetch_feed, feed, tables, options)
            except (AuditError, InputError) as error:
                result = IngestionResult(failures=[str(error)])
            yield FeedReport([table.snapshot.path for table in tables], feed_readers, result)


def _group_tables_by_feed(workspace: Workspace) -> list[tuple[Feed, list[IncrementalTable]]]:
    """Outcomes come last, so that no stay is seen to close before its event is seen."""
    tables: dict[tuple[str, str], IncrementalTable] = {}
    for name, deployment in workspace.get_deployments().items():
        for snapshot in (snapshot for snapshot in deployment.growing if snapshot.feed):
            tables.setdefault((snapshot.repo, snapshot.path), IncrementalTable(workspace, name, deployment, snapshot))
    feeds: dict[str, tuple[Feed, list[IncrementalTable]]] = {}
    for table in sorted(tables.values(), key=lambda table: table.is_outcomes):
        feed = table.snapshot.feed
        assert feed is not None
        feeds.setdefault(feed.model_dump_json(), (feed, []))[1].append(table)
    return list(feeds.values())
