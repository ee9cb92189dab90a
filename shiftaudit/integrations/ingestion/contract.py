"""What a deployment's settings declare about the rows of a feed, and what a fetch is asked for and reports."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import pandas as pd
import pyarrow as pa

from shiftaudit.config.feeds import Feed
from shiftaudit.config.file_format import FileFormat, normalize_header
from shiftaudit.config.sections import Analysis
from shiftaudit.data.tables.names import parse_hints
from shiftaudit.integrations.incremental_table import IncrementalTable
from shiftaudit.integrations.ingestion.row_identity import MISSING_HASH, RowIdentity


@dataclass(frozen=True)
class FetchOptions:
    """The options of `shiftaudit fetch`. A routine audit uses the defaults."""

    replace: bool = False
    accept: tuple[str, ...] = ()
    retract: tuple[str, ...] = ()
    is_confirmed: bool = False


@dataclass
class IngestionResult:
    """One fetch of one feed.

    Attributes:
        fetched_count: The rows that came from the feed.
        stored_count: The rows of the new snapshot, or None if the table is unchanged.
        notes: What was done besides adding rows.
        failures: Why the feed, or some of its files, could not be ingested.
        resolved_names: The files of `accept` and `retract` that this feed has.
    """

    fetched_count: int = 0
    stored_count: int | None = None
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    resolved_names: list[str] = field(default_factory=list)


def build_identity(settings: Analysis, feed: Feed, form: FileFormat, key: Iterable[str]) -> RowIdentity:
    stays, outcomes = settings.encounters, settings.outcomes
    times = [
        settings.time,
        settings.outcome_time,
        stays and stays.before,
        outcomes and outcomes.closed,
        feed.updated_at,
    ]
    # A year or a month is declared a time too, but is no date.
    times += [name for name, kind in settings.columns.items() if kind == "time" and "period" not in parse_hints(name)]
    time_columns = frozenset(normalize_header(name) for name in times if name)
    return RowIdentity(tuple(key), feed.updated_at, time_columns, settings.zone, form)


def get_declared_key(table: IncrementalTable, feed: Feed) -> list[str]:
    """Return `feed.key` or, for a table of outcomes, its join column, its `where` columns and `label_time`."""
    settings = table.settings
    if feed.key or not (settings.outcomes and table.is_outcomes):
        return feed.key
    return [settings.outcomes.key, *settings.outcomes.where, *filter(None, [settings.outcome_time])]


def list_id_columns(settings: Analysis) -> list[str]:
    """Return the declared ids that could be a key. A patient's or a stay's id repeats, and a row number restarts."""
    repeating = {normalize_header(settings.patient), normalize_header(settings.encounters and settings.encounters.id)}
    ids = [name for name, kind in settings.columns.items() if kind == "id"]
    return [name for name in ids if normalize_header(name) not in repeating and "index" not in parse_hints(name)]


def select_unique_column(rows: pa.Table, columns: Sequence[str], identity: RowIdentity) -> list[str]:
    """Return the one of `columns` that has a different value in every row, or nothing if none or several do."""
    hashes = {name: identity.hash_column(rows, name) for name in columns}
    unique = [name for name, cells in hashes.items() if pd.Index(cells).is_unique and MISSING_HASH not in cells]
    return unique if len(unique) == 1 else []


def list_compared_columns(table: IncrementalTable, feed: Feed, columns: Iterable[str]) -> list[str]:
    """Return `columns` without those that describe the export: row numbers, `updated_at` and ignored columns."""
    ignored = [name for name, kind in table.settings.columns.items() if kind == "ignore"]
    excluded = {normalize_header(name) for name in (*ignored, feed.updated_at) if name}
    return [name for name in columns if normalize_header(name) not in excluded and "index" not in parse_hints(name)]


def list_stable_columns(table: IncrementalTable, feed: Feed, first: pa.Table, second: pa.Table) -> list[str]:
    """Return the compared columns of both tables, without those that are filled in after a row is scored."""
    settings = table.settings
    stays, outcomes = settings.encounters, settings.outcomes
    late = [
        settings.label,
        settings.duration,
        settings.proxy_label,
        settings.outcome_time,
        stays and stays.before,
        outcomes and outcomes.closed,
    ]
    shared = set(map(normalize_header, second.column_names)) - {normalize_header(name) for name in late if name}
    return [name for name in list_compared_columns(table, feed, first.column_names) if normalize_header(name) in shared]
