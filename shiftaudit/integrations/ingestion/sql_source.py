"""A query's result as typed columns, within `feed.timeout_minutes` on any database."""

from __future__ import annotations

import tempfile
import threading
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from shiftaudit.config.feeds import Feed
from shiftaudit.config.file_format import PLAIN, normalize_header
from shiftaudit.config.sql_syntax import SINCE_PARAMETER, split_at_since
from shiftaudit.data.tables.joining import concatenate_parts
from shiftaudit.data.tables.limits import check_size
from shiftaudit.data.tables.parquet import without_decimals
from shiftaudit.errors import InputError
from shiftaudit.integrations.ingestion.sql_connection import create_engine, open_connection, restrict_connection
from shiftaudit.integrations.ingestion.sql_errors import build_timeout_error, explain_query_error
from shiftaudit.storage.workspace import Workspace

BATCH_ROWS = 20_000  # held as Python objects at once
CANCEL_GRACE_SECONDS = 2  # for a cancelled query to end before its thread is abandoned
EARLIEST_TIME = datetime(1900, 1, 1)  # `:since` for a full fetch; SQL Server's DATETIME has no year 1


def read_query(workspace: Workspace, feed: Feed, since: datetime = EARLIEST_TIME) -> pa.Table:
    """Run `feed.sql` in a transaction that is rolled back.

    A server's own timeout restarts with each batch, and does not cover a stalled network. The query therefore runs
    in a thread that is cancelled, or else abandoned, at the deadline.
    """
    query = _RunningQuery(create_engine(workspace, feed), feed, since, workspace.get_private_directory("scratch"))
    threading.Thread(target=query.run, daemon=True).start()
    try:
        if not wait([query.result], 60 * feed.timeout_minutes).done:
            raise build_timeout_error(feed.timeout_minutes)
        return query.result.result()
    finally:
        if not query.result.done():
            threading.Thread(target=query.cancel, daemon=True).start()
            wait([query.result], CANCEL_GRACE_SECONDS)


class _RunningQuery:
    def __init__(self, engine: sa.Engine, feed: Feed, since: datetime, scratch_directory: Path) -> None:
        self.engine, self.feed, self.scratch_directory = engine, feed, scratch_directory
        self.statement = _build_statement(str(feed.sql), since)
        self.result: Future[pa.Table] = Future()
        self._is_cancelled = False
        self._driver_connection: Any = None

    def run(self) -> None:
        try:
            with open_connection(self.engine) as connection:
                self._driver_connection = connection.connection.driver_connection
                rows = self._read_rows(connection)
            self.result.set_result(rows)
        except Exception as error:
            self.result.set_exception(error)

    def cancel(self) -> None:
        """psycopg has `cancel` and sqlite3 `interrupt`. Other drivers stop at their own timeout or the next batch."""
        self._is_cancelled = True
        for method in ("cancel", "interrupt"):
            with suppress(Exception):
                getattr(self._driver_connection, method)()

    def _read_rows(self, connection: sa.Connection) -> pa.Table:
        """Batches are spilled to disk, so that a large result is never all in memory."""
        try:
            restrict_connection(connection, 60 * self.feed.timeout_minutes)
            result = connection.execution_options(stream_results=True).execute(self.statement)
            names, batches, row_count = list(result.keys()), list[pa.Table](), 0
            if repeated := [name for name, count in Counter(map(normalize_header, names)).items() if count > 1]:
                raise InputError(f"it has two columns named {repeated[0]!r}. Rename one, or leave it out.")
            with tempfile.TemporaryDirectory(dir=self.scratch_directory) as directory:
                for batch in result.partitions(BATCH_ROWS):
                    if self._is_cancelled:
                        raise build_timeout_error(self.feed.timeout_minutes)
                    check_size(row_count := row_count + len(batch), len(names))
                    columns = [_convert_cells(cells) for cells in zip(*batch, strict=True)]
                    batches.append(_spill_batch(pa.table(columns, names), Path(directory, str(row_count))))
            return concatenate_parts(batches or [pa.table([pa.nulls(0)] * len(names), names)], PLAIN)
        except DBAPIError as error:
            raise explain_query_error(error, self.feed.timeout_minutes) from None
        except InputError as error:
            raise InputError(f"The query's result cannot be used: {error}") from None


def _build_statement(sql: str, since: datetime) -> sa.TextClause:
    """SQLAlchemy would take any other colon for a parameter, and would miss the one in `:since::date`."""
    pieces = [piece.replace(":", r"\:") for piece in split_at_since(sql)]
    statement = sa.text(f":{SINCE_PARAMETER} ".join(pieces).strip())
    return statement.bindparams(sa.bindparam(SINCE_PARAMETER, since, sa.DateTime())) if pieces[1:] else statement


def _convert_cells(cells: Sequence[Any]) -> pa.ChunkedArray:
    """Keep the database's type where Parquet has it. The rest, and SQLite's columns of mixed types, are text."""
    with suppress(pa.ArrowException, OverflowError, TypeError):
        column = pa.chunked_array([pa.array(cells)])
        if pa.types.is_timestamp(column.type) and column.type.tz:
            return column.cast(pa.timestamp("us", "UTC"))
        is_structured = pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType)
        if not (is_structured or pa.types.is_binary(column.type)):
            return without_decimals(column)
    return pa.chunked_array([[None if cell is None else str(cell) for cell in cells]], pa.string())


def _spill_batch(batch: pa.Table, path: Path) -> pa.Table:
    with pa.ipc.new_file(str(path), batch.schema) as file:
        file.write_table(batch)
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()
