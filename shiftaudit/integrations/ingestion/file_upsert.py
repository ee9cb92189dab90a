"""Adding one file's rows to a table and its ledger, under the table's row identity."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from shiftaudit.config.feeds import Feed
from shiftaudit.config.file_format import normalize_header
from shiftaudit.data.labels import find_denied_events
from shiftaudit.data.selection_rules import Rules
from shiftaudit.data.tables.files import read_column
from shiftaudit.data.tables.joining import concatenate_parts
from shiftaudit.integrations.incremental_table import IncrementalTable
from shiftaudit.integrations.ingestion import guards
from shiftaudit.integrations.ingestion.contract import get_declared_key, list_compared_columns, list_stable_columns
from shiftaudit.integrations.ingestion.guards import HeldBackError, format_row_count
from shiftaudit.integrations.ingestion.ledger import SNAPSHOT_NAME, FileRecord, Ledger, select_current_versions
from shiftaudit.integrations.ingestion.row_identity import (
    MISSING_HASH,
    RowIdentity,
    describe_versions,
    select_distinct_rows,
)
from shiftaudit.integrations.ingestion.upsert import UpsertBatch
from shiftaudit.stats.arrays import Ints

NEW_VERSION = -1
MIN_ROUNDED_ROWS = 10  # Fewer, or a minority of the changed rows, may be corrections that happen to be round numbers.


@dataclass(frozen=True)
class FileUpsert:
    """One file's `rows`. If `is_accepted`, no guard holds them back."""

    table: IncrementalTable
    feed: Feed
    ledger: Ledger
    batch: UpsertBatch
    identity: RowIdentity
    record: FileRecord
    rows: pa.Table
    is_accepted: bool

    def apply(self) -> int:
        """Return the number of rows that lost to newer stored versions. If this raises, nothing has changed."""
        self.table.check_columns(self.batch.read_newest().column_names, self.rows.column_names)
        self.batch.check_times(self.rows)
        version_ids, winners, outdated_count = self._resolve_versions() if self.identity.key else self._append_rows()
        self.batch.upsert_rows(winners, self.identity)
        self.record.columns = self.rows.column_names
        self.record.encode_versions(version_ids)
        self.ledger.files.append(self.record)
        return outdated_count

    def _append_rows(self) -> tuple[Ints, pa.Table, int]:
        if not self.is_accepted:
            stored = self.batch.read_neighbours(self.rows)
            columns = list_stable_columns(self.table, self.feed, self.rows, stored)
            repeat_count = guards.count_exact_repeats(self.rows, stored, columns, self.identity)
            if repeat_count := repeat_count or guards.count_near_repeats(self.rows, stored, columns, self.identity):
                raise HeldBackError(
                    f"it repeats {format_row_count(repeat_count)} of the table, and a feed with no key is append-only. "
                    "Set `feed.key` to the columns that identify a row; accepting the file stores those rows again."
                )
        return self.ledger.append_versions(self.rows), self.rows, 0

    def _resolve_versions(self) -> tuple[Ints, pa.Table, int]:
        """Return the ids of the file's versions, its rows that change the table, and the count of outdated rows."""
        incoming = select_distinct_rows(describe_versions(self.rows, self.identity), self.identity.key)
        history = self.ledger.find_versions(self.identity, incoming["key"].to_numpy())
        current = select_current_versions(history)
        incoming = self._ignore_rounding(incoming, current)
        rank = self.ledger.compute_rank(self.record, len(self.ledger.files))
        candidates = [current.assign(position=NEW_VERSION), incoming.assign(rank=rank, position=incoming.index)]
        winners = select_current_versions(pd.concat(candidates))
        is_stored = winners["content"].isin(current["content"])
        changes = winners[~is_stored].sort_values("position")
        changed_rows = self.rows.take(changes["position"].to_numpy())
        if not self.is_accepted:
            self._check_changes(changes, changed_rows, history, current)

        known = history.drop_duplicates("content")
        version_ids = np.append(known.index, NEW_VERSION)[pd.Index(known["content"]).get_indexer(incoming["content"])]
        is_new = version_ids == NEW_VERSION
        version_ids[is_new] = self.ledger.append_versions(self.rows.take(incoming.index[is_new].to_numpy()))
        return version_ids, changed_rows, int((~winners["content"].isin(incoming["content"])).sum())

    def _ignore_rounding(self, incoming: pd.DataFrame, current: pd.DataFrame) -> pd.DataFrame:
        """Return `incoming`, in which a row that only rounds its `current` version stands for that version."""
        matches = pd.Index(current["key"]).get_indexer(incoming["key"])
        is_changed = (matches >= 0) & ~incoming["content"].isin(current["content"]).to_numpy()
        if not is_changed.any():
            return incoming
        changed, replaced = incoming[is_changed], current.iloc[matches[is_changed]]
        old_rows = self.ledger.read_versions(replaced.index.to_numpy())
        names = {normalize_header(name): name for name in (*old_rows.column_names, *self.rows.column_names)}.values()
        precisions = {name: self.identity.find_precision(self.rows, name) for name in names}
        new_hashes, old_hashes = (
            self.identity.hash_rounded_rows(rows, precisions)
            for rows in (self.rows.take(changed.index.to_numpy()), old_rows)
        )
        is_rounded = new_hashes == old_hashes
        if is_rounded.sum() < max(MIN_ROUNDED_ROWS, len(changed) / 2):
            return incoming
        originals = replaced[is_rounded].set_axis(changed.index[is_rounded])[incoming.columns]
        return pd.concat([incoming.drop(originals.index), originals]).sort_index()

    def _check_changes(
        self, changes: pd.DataFrame, changed_rows: pa.Table, history: pd.DataFrame, current: pd.DataFrame
    ) -> None:
        matches = pd.Index(current["key"]).get_indexer(changes["key"])
        self._check_new_keys(changed_rows.filter(matches < 0))
        replaced, changes = current.iloc[matches[matches >= 0]], changes[matches >= 0]
        new_rows, old_rows = changed_rows.filter(matches >= 0), self.ledger.read_versions(replaced.index.to_numpy())
        guards.check_erased_columns(old_rows, self.rows, self.identity)
        self._check_reused_ids(new_rows, old_rows)
        # A later `updated_at` settles which version is newer. Otherwise the values themselves are checked.
        is_tied = changes["updated_at"].to_numpy() == replaced["updated_at"].to_numpy()
        if not is_tied.any():
            return
        replaced, new_rows, old_rows = replaced[is_tied], new_rows.filter(is_tied), old_rows.filter(is_tied)
        columns = list_compared_columns(self.table, self.feed, self.rows.column_names)
        superseded = history[history["key"].isin(replaced["key"]) & ~history.index.isin(replaced.index)]
        positions = pd.Index(replaced["key"]).get_indexer(superseded["key"])
        superseded_rows = self.ledger.read_versions(superseded.index.to_numpy())
        guards.check_reverted_values(new_rows, old_rows, superseded_rows, positions, columns, self.identity)
        self._check_erased_labels(new_rows, old_rows)
        is_adopted = replaced["rank"].to_numpy() == 0
        self._check_adopted_rows(new_rows.filter(is_adopted), old_rows.filter(is_adopted), columns)

    def _check_new_keys(self, new_rows: pa.Table) -> None:
        """A key that was corrected or reformatted would store its row twice."""
        if not new_rows.num_rows:
            return
        if self.table.is_outcomes:
            self._check_new_outcomes(new_rows)
            return
        stored = self.batch.read_neighbours(new_rows)
        columns = list_stable_columns(self.table, self.feed, new_rows, stored)
        if repeat_count := guards.count_near_repeats(new_rows, stored, columns, self.identity):
            raise HeldBackError(
                f"it repeats {format_row_count(repeat_count)} of the table under other values of "
                f"{' and '.join(self.identity.key)}. Choose a `feed.key` that never changes."
            )

    def _check_new_outcomes(self, new_rows: pa.Table) -> None:
        """The default key of outcomes includes `label_time`, so a row with another time replaces nothing."""
        settings = self.table.settings
        if self.feed.key or not (settings.outcomes and settings.outcome_time):
            return
        join, time = settings.outcomes.key, settings.outcome_time
        by_join = replace(self.identity, key=(join,))
        keys = pd.Series(by_join.hash_keys(new_rows))
        stored = self.batch.read_matches(keys.to_numpy(), by_join)
        if not stored.num_rows:
            return
        columns = list_compared_columns(self.table, self.feed, new_rows.column_names)
        precisions = {name: by_join.find_precision(self.rows, name) for name in columns}
        new_hashes, stored_hashes = (by_join.hash_rounded_rows(rows, precisions) for rows in (new_rows, stored))
        if row_count := pd.Series(new_hashes).isin(stored_hashes).sum():
            raise HeldBackError(f"it repeats {format_row_count(row_count)} of the table with {time} rounded.")
        labels = read_column(concatenate_parts([stored, new_rows], by_join.form), settings.label, by_join.form)
        if not self.table.lists_events or labels is None:
            return
        was_denied, is_denied = np.split(
            find_denied_events(labels, Rules.from_settings(settings).event), [stored.num_rows]
        )
        if row_count := keys[is_denied].isin(by_join.hash_keys(stored)[~was_denied]).sum():
            raise HeldBackError(
                f"{format_row_count(row_count)} say no where an event is stored for the same {join}. Set `feed.key` "
                f"to {join} if they are corrections, or to [{join}, {time}] if the events stand."
            )

    def _check_reused_ids(self, new_rows: pa.Table, old_rows: pa.Table) -> None:
        """An id that has been unique so far may be a patient's, whose next visit must not replace the last."""
        if get_declared_key(self.table, self.feed) or not (time := self.table.time):
            return
        stable = list_stable_columns(self.table, self.feed, new_rows, old_rows)
        others = [name for name in stable if normalize_header(name) != normalize_header(time)]
        has_new_time, has_new_values = (
            guards.find_overwritten_rows(new_rows, old_rows, columns, self.identity) for columns in ([time], others)
        )
        if row_count := (has_new_time & has_new_values).sum():
            raise HeldBackError(
                f"{format_row_count(row_count)} have a stored {self.identity.key[0]} with another time and other "
                "values, so they may be new visits. Set `feed.key` to the columns that identify a row."
            )

    def _check_erased_labels(self, new_rows: pa.Table, old_rows: pa.Table) -> None:
        """Every label was missing before it was known, whether or not that version was ingested."""
        if label := self.table.settings.label:
            new_cells, old_cells = (self.identity.hash_column(rows, label) for rows in (new_rows, old_rows))
            if row_count := ((new_cells == MISSING_HASH) & (old_cells != MISSING_HASH)).sum():
                raise HeldBackError(f"it would erase {label} from {format_row_count(row_count)}.")

    def _check_adopted_rows(self, new_rows: pa.Table, old_rows: pa.Table, columns: list[str]) -> None:
        """The earlier versions of an adopted snapshot's rows are unknown, so an old file could revert any value."""
        may_be_older = any(
            (record.name == SNAPSHOT_NAME and record.modified_at > self.record.modified_at)
            or (record.name == self.record.name and record.status == "absorbed")
            for record in self.ledger.files
        )
        if may_be_older and (count := guards.find_overwritten_rows(new_rows, old_rows, columns, self.identity).sum()):
            raise HeldBackError(f"it may be older than the snapshot, and would change {format_row_count(count)} of it.")
