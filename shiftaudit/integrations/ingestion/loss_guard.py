"""A query's whole result against the snapshot. Old rows may expire, but lost events would read as good outcomes."""

from __future__ import annotations

from datetime import date

import numpy as np
import pyarrow as pa

from shiftaudit.data.tables.files import read_column
from shiftaudit.data.tables.times import parse_local_times
from shiftaudit.errors import InputError
from shiftaudit.integrations.incremental_table import IncrementalTable
from shiftaudit.integrations.ingestion.guards import format_row_count
from shiftaudit.integrations.partitioned_snapshot import PartitionedSnapshot
from shiftaudit.stats.arrays import Ints

MIN_KEPT_SHARE = 2 / 3  # of a snapshot's rows, for a full result to replace it; a rolling export varies less
MIN_WEEKLY_SHARE = 0.9  # of some weeks' rows; a loss of fewer events is half of observed/expected's default tolerance
ALLOWED_DELETIONS = 5  # rows more, since a small site's week has only a few
OUTLIER_SHARE = 0.01  # of a result's rows, which may be dated before the weeks that it covers


def check_losses(
    result: pa.Table, table: IncrementalTable, stored_count: int, base: PartitionedSnapshot | None
) -> None:
    """Refuse a full `result` that lacks too many of the `stored_count` rows, overall or in some weeks of `base`."""
    min_count = MIN_KEPT_SHARE * stored_count
    if table.lists_events and not table.time:  # They have no weeks to be compared by.
        min_count = max(min_count, MIN_WEEKLY_SHARE * stored_count - ALLOWED_DELETIONS)
    counts = f"{format_row_count(result.num_rows)} against {format_row_count(stored_count)}"
    if result.num_rows < min_count:
        raise InputError(f"it has far fewer rows than the snapshot has ({counts}).")
    if base and (day := _find_first_loss(result, table, base)):
        raise InputError(f"it has fewer rows than the snapshot has for some weeks, from about {day} ({counts} in all).")


def _find_first_loss(result: pa.Table, table: IncrementalTable, base: PartitionedSnapshot) -> date | None:
    column = read_column(result, table.time, base.resolve_format(table.form))
    if column is None or not base.is_by(table.time, table.form):
        return None
    parts = [entry for entry in base.index.parts.values() if entry.first]
    # The last two count as one with all later rows, since a stay's only row may move on whenever it is scored.
    firsts = np.array([entry.first for entry in parts[:-1]], "datetime64[us]")
    if not len(firsts):
        return None
    before = np.add.reduceat([entry.rows for entry in parts], np.arange(len(firsts)))
    times = parse_local_times(column, None)
    after = np.bincount(firsts.searchsorted(times[~np.isnat(times)], "right"), minlength=len(firsts) + 1)[1:]
    index = find_loss_start(before, after)
    return None if index is None else parts[index].first


def find_loss_start(before: Ints, after: Ints) -> int | None:
    """Of each part's rows, oldest first: where the run of parts that lost the most begins, if that is too many."""
    covered = np.flatnonzero(after.cumsum() > OUTLIER_SHARE * after.sum())[1:]  # The first part may be cut anywhere.
    short = MIN_WEEKLY_SHARE * before[covered] - after[covered]
    # Rows that expire by another time, such as the discharge, leave the oldest parts little by little.
    oldest = short[: int(len(short) * (1 - MIN_KEPT_SHARE))]
    oldest[np.logical_and.accumulate(oldest > 0)] = -1
    totals = np.r_[0, short.cumsum()]
    lost = totals - np.minimum.accumulate(totals)
    return int(covered[totals[: lost.argmax()].argmin()]) if lost.max() > ALLOWED_DELETIONS else None
