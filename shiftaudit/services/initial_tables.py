"""A new deployment's first tables: two files, or a query."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypedDict

import numpy as np
import pyarrow as pa

from shiftaudit.config.feeds import Feed
from shiftaudit.config.sections import Analysis, Period
from shiftaudit.config.windows import get_current_time, parse_window, to_local_naive
from shiftaudit.data.input_files import File
from shiftaudit.data.selection import select_period
from shiftaudit.data.tables.files import as_table, get_extension, read_rows
from shiftaudit.data.tables.layout import Part
from shiftaudit.data.tables.table import Table
from shiftaudit.data.tables.times import parse_local_times
from shiftaudit.errors import InputError
from shiftaudit.integrations.incremental_table import MIN_PARTITIONED_ROWS, partition_export
from shiftaudit.integrations.ingestion.contract import build_identity
from shiftaudit.integrations.partition_writer import Version
from shiftaudit.integrations.versioning import Content
from shiftaudit.storage.workspace import Workspace, to_slug

LAST_DAYS = 90  # of a live log that are audited: enough patients at most sites, and the rest are still watched


class SnapshotEntry(TypedDict, total=False):
    """A `source` or a `target`, as it is written to `params.yaml`."""

    repo: str
    path: str
    rev: str
    window: str
    last_days: int
    files: dict[str, object]
    feed: dict[str, object]


@dataclass(frozen=True)
class InitialTables:
    """`tables` are to be checked, `snapshots` stored by their paths, and `sides` written to the settings.

    `target_rows` are all the rows of the target's snapshot, also those outside its window.
    """

    tables: dict[str, Table]
    snapshots: dict[str, Content]
    sides: dict[str, SnapshotEntry]
    target_rows: pa.Table | None

    def __or__(self, other: InitialTables) -> InitialTables:
        rows = other.target_rows if self.target_rows is None else self.target_rows
        return InitialTables(
            self.tables | other.tables, self.snapshots | other.snapshots, self.sides | other.sides, rows
        )


def from_file(name: str, side: str, file: File, settings: Analysis) -> InitialTables:
    form = settings.files.build_format(file.files)
    export, path = read_rows(file.path, form, side), f"data/{to_slug(name)}-{side}{get_extension(file.path)}"
    is_log = side == "target" and settings.time and export.rows.num_rows >= MIN_PARTITIONED_ROWS
    parts = partition_export(export, settings.time, form) if is_log else None
    own = file.files.model_dump(exclude_defaults=True) if file.files else {}
    entry = SnapshotEntry(repo=".", path=path, rev="HEAD")
    if own:
        entry["files"] = own
    tables = {side: as_table(export, form, f"{side} ({file.path})")}
    return InitialTables(tables, {path: parts or file.path}, {side: entry}, export.rows if side == "target" else None)


def from_query(workspace: Workspace, name: str, feed: Feed, window: str | None, settings: Analysis) -> InitialTables:
    """With a `window`, those days of the result are the source, and the later ones the target."""
    from shiftaudit.integrations.ingestion.sql_ingestion import select_latest_rows
    from shiftaudit.integrations.ingestion.sql_source import read_query

    feed, form, path = _make_persistent(feed), settings.files.build_format(), f"data/{to_slug(name)}.parquet"
    result = Part.from_rows(
        select_latest_rows(read_query(workspace, feed), build_identity(settings, feed, form, feed.key))
    )
    log = as_table(result, form, "target (the query)")
    if not len(log):
        raise InputError("The query gave no rows. Check --sql.")
    tables, sides = {"target": log}, {"target": SnapshotEntry(repo=".", path=path, rev="HEAD")}
    if window and settings.time:
        end = parse_window(window, settings.zone)[1]
        if end == datetime.max:
            raise InputError("Give --source-window an end, since the rows after it are the target.")
        periods = {"source": window, "target": f"{end.isoformat().removesuffix('T00:00:00')}.."}
        tables = {
            side: log.select_rows(select_period(log, settings.time, Period(window=own), settings.zone))
            for side, own in periods.items()
        }
        tables = {side: replace(table, side=f"{side} (the query's {periods[side]})") for side, table in tables.items()}
        sides = {side: sides["target"] | {"window": own} for side, own in periods.items()}
    if settings.time and _is_live(log, settings.time, settings.zone):
        sides["target"]["last_days"] = LAST_DAYS
    sides["target"]["feed"] = feed.model_dump(exclude_defaults=True)
    return InitialTables(tables, {path: Version.from_export(result, settings.time, form, None)}, sides, result.rows)


def _is_live(log: Table, time: str, zone: str) -> bool:
    recently = np.datetime64(to_local_naive(get_current_time(), zone) - timedelta(days=LAST_DAYS / 3))
    return bool((parse_local_times(log[time], zone) > recently).any())


def _make_persistent(feed: Feed) -> Feed:
    """As it can be written to the settings, and read from any directory."""
    url = str(feed.url)
    if re.search(r"://[^/:@]*:(?!\$\{\w+\}@).*@|(password|pwd|token)(=|%3D)(?!\$\{)", url, re.I):
        raise InputError(
            "--url holds a password, which would be written to params.yaml. "
            "Put the URL in an environment variable, and give '${NAME}' in single quotes."
        )
    if relative := re.fullmatch(r"(sqlite[+\w]*:///)([^/$].*)", url):
        return feed.model_copy(update={"url": f"{relative[1]}{Path(relative[2]).resolve()}"})
    return feed
