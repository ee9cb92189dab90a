"""Checks that hold a batch of rows back. They only refuse: none of them decides which rows are the same."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import bdtrc

from shiftaudit.data.tables.names import parse_hints
from shiftaudit.errors import InputError
from shiftaudit.integrations.ingestion.row_identity import MISSING_HASH, RowIdentity
from shiftaudit.records import disclosure
from shiftaudit.records.number_format import join_names
from shiftaudit.stats.arrays import Flags, Ints

FALSE_REFUSAL_RATE = 1e-6  # per column and file, so that a daily feed of new rows is practically never held back
COMPARED_DECIMALS = 2  # which survive a spreadsheet's rounding
MAX_NAMED_COLUMNS = 5


class HeldBackError(InputError):
    """A batch is readable, but would change the table in a way that someone must accept."""


def format_row_count(row_count: int) -> str:
    """Messages reach records and notifications, so their counts pass disclosure control."""
    published = disclosure.publish_count(int(row_count))
    return "a few rows" if published is None else f"about {published:,} rows"


def list_filled_columns(rows: pa.Table) -> list[str]:
    columns = zip(rows.column_names, rows.columns, strict=True)
    return [name for name, column in columns if column.null_count < len(column)]


def check_erased_columns(replaced: pa.Table, batch: pa.Table, identity: RowIdentity) -> None:
    """Refuse a `batch` in which a column is absent or empty, if the `replaced` rows have values in it."""

    def has_values(rows: pa.Table, name: str) -> bool:
        return any(identity.hash_column(part, name).any() for part in (rows.slice(0, 100), rows))

    erased = [name for name in replaced.column_names if not has_values(batch, name) and has_values(replaced, name)]
    if erased:
        raise HeldBackError(
            f"it has no values of {join_names(erased[:MAX_NAMED_COLUMNS])}, and would erase them from stored rows. "
            "Restore the column under that name."
        )


def check_reverted_values(
    new: pa.Table, current: pa.Table, superseded: pa.Table, positions: Ints, columns: list[str], identity: RowIdentity
) -> None:
    """Refuse `new` rows that put a cell back to a superseded value, at the coarser precision of `new` and `current`.

    Args:
        current: The version that each row of `new` would replace.
        superseded: Older versions of those rows.
        positions: For each superseded version, the position of its row in `new`.
    """
    is_reverted, reverted_columns = np.zeros(new.num_rows, dtype=bool), []
    for name in columns if superseded.num_rows else ():
        precisions = [identity.find_precision(rows, name) for rows in (new, current)]
        decimals = min((count for count in precisions if count is not None), default=None)
        new_cells, current_cells, old_cells = (
            identity.hash_column(rows, name, decimals) for rows in (new, current, superseded)
        )
        is_match = (new_cells != current_cells)[positions] & (new_cells[positions] == old_cells)
        is_reverted[positions[is_match]] = True
        reverted_columns += [name] if is_match.any() else []
    if reverted_columns:
        raise HeldBackError(
            f"it would put {format_row_count(is_reverted.sum())} back to superseded values of "
            f"{join_names(reverted_columns[:MAX_NAMED_COLUMNS])}. Set `feed.updated_at` to have that column decide."
        )


def find_overwritten_rows(new: pa.Table, current: pa.Table, columns: list[str], identity: RowIdentity) -> Flags:
    """Return which rows of `new` change or erase a value that the same row of `current` has in `columns`."""
    is_overwritten = np.zeros(new.num_rows, dtype=bool)
    for name in columns:
        current_cells = identity.hash_column(current, name)
        is_overwritten |= (current_cells != MISSING_HASH) & (current_cells != identity.hash_column(new, name))
    return is_overwritten


def count_exact_repeats(new: pa.Table, stored: pa.Table, columns: Collection[str], identity: RowIdentity) -> int:
    """Return how many rows of `new` equal a row of `stored` in all of `columns`."""
    new_hashes, stored_hashes = (identity.hash_rounded_rows(rows, dict.fromkeys(columns)) for rows in (new, stored))
    return int(pd.Series(new_hashes).isin(stored_hashes).sum())


def count_near_repeats(new: pa.Table, stored: pa.Table, columns: Collection[str], identity: RowIdentity) -> int:
    """Return how many rows of `new` resemble rows of `stored`, or 0 if chance explains that many.

    Rows resemble each other if they differ in at most one of `columns` or, with no key, share an id. The probability
    of a chance match is the share of stored rows that match another stored row (the Good-Turing estimate).
    """
    if not (new.num_rows and stored.num_rows):
        return 0
    for hashes in _project_rows([new, stored], columns, identity):
        new_hashes, stored_hashes = (pd.Series(part) for part in np.split(hashes, [new.num_rows]))
        match_count = int(new_hashes.isin(stored_hashes).sum())
        if not match_count:
            continue
        match_probability = (stored_hashes.duplicated(keep=False).sum() + 1) / (stored.num_rows + 1)
        if bdtrc(match_count - 1, new.num_rows, match_probability) < FALSE_REFUSAL_RATE:
            return match_count
    return 0


def _project_rows(tables: list[pa.Table], columns: Collection[str], identity: RowIdentity) -> Iterator[Ints]:
    """Yield hashes of the concatenated `tables`, for each set of columns in which rows may resemble each other."""
    cells = {
        name: np.concatenate([identity.hash_column(rows, name, COMPARED_DECIMALS) for rows in tables])
        for name in columns
    }
    total = np.sum(list(cells.values()), axis=0, dtype=np.uint64)
    for name, hashes in cells.items():
        yield total - hashes
        if not identity.key and parse_hints(name) & {"patient", "serial", "key"}:
            yield hashes
