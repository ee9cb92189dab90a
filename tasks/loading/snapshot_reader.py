"""Which parts of a deployment's snapshots hold the rows of a period, with their whole stays and their outcomes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np

from shiftaudit.config.file_format import FileFormat
from shiftaudit.config.sections import Deployment, Period
from shiftaudit.config.windows import resolve_span
from shiftaudit.data.tables.parts import UNDATED
from shiftaudit.data.tables.table import Table
from shiftaudit.data.tables.typed import hash_loosely
from shiftaudit.integrations import partitioned_snapshot, snapshots
from shiftaudit.integrations.partitioned_snapshot import PartitionedSnapshot, PartitionSelection, build_partition_index
from shiftaudit.integrations.snapshots import Pinned
from shiftaudit.stats.arrays import Flags, Ints
from shiftaudit.steps import Run
from shiftaudit.storage.fingerprint import compute_fingerprint, register_fingerprint

Selection = Pinned | PartitionSelection


@dataclass
class SnapshotReader:
    """`now` is the audit's time on the site's clocks. A snapshot that is not in parts is always chosen whole."""

    deployment: Deployment
    now: datetime
    run: Run
    run_uncached: Run
    _pulled: dict[str, Table] = field(default_factory=dict)

    def select_partitions(
        self, pinned: Mapping[str, Pinned], target: Period, is_newest: bool = True
    ) -> dict[str, Selection]:
        """For each of the pinned sides. With `is_newest`, the target also tells how far the log has got."""
        logs = {
            "source": self.select_log(pinned["source"], self.deployment.source.period),
            "target": self.select_log(pinned["target"], target, is_newest),
        }
        of_outcomes = {"outcomes": logs, "source_outcomes": {"source": logs["source"]}}
        reviews: dict[str, Selection] = {"reviews": pinned["reviews"]} if "reviews" in pinned else {}
        return (
            logs
            | reviews
            | {side: self.select_outcomes(pinned[side], own) for side, own in of_outcomes.items() if side in pinned}
        )

    def get_time_partitioned(self, pinned: Pinned) -> PartitionedSnapshot | None:
        whole = PartitionedSnapshot.from_pinned(pinned)
        return whole if whole and whole.is_by(self.deployment.time, self._get_format(pinned)) else None

    def select_log(self, pinned: Pinned, period: Period, is_newest: bool = False) -> Selection:
        if (whole := self.get_time_partitioned(pinned)) is None:
            return self._select_all(pinned)
        start, end = resolve_span(period.window, period.last_days, self.deployment.zone, self.now)
        names = whole.index.list_parts_between(start, min(end, self.now))
        if stays := self.deployment.encounters:
            of_stays = build_partition_index(whole, self._get_format(pinned), stays.id)
            names += of_stays.find_partitions(of_stays.list_ids(names))
        if is_newest:
            names += [UNDATED, *whole.index.list_parts_between(datetime.min, self.now)[-2:]]
        return whole.select_partitions(names, self._get_format(pinned))

    def select_outcomes(self, pinned: Pinned, logs: Mapping[str, Selection]) -> Selection:
        whole, join = PartitionedSnapshot.from_pinned(pinned), self.deployment.outcomes
        if whole is None or join is None or not any(isinstance(log, PartitionSelection) for log in logs.values()):
            return self._select_all(pinned)
        keys = np.concatenate([self._read_keys(side, log, join.key) for side, log in logs.items()])
        return whole.select_partitions(
            build_partition_index(whole, self._get_format(pinned), join.key).find_partitions(keys),
            self._get_format(pinned),
        )

    def flag_logged_events(self, side: str, log: Pinned, outcomes: Pinned) -> Flags:
        """Whether each event has a stay anywhere in the log, and not just in the parts that were read."""
        assert self.deployment.outcomes is not None
        key = self.deployment.outcomes.key
        events = self._read_keys("outcomes", self._select_all(outcomes), key)
        return np.isin(events, self._read_keys(side, self._select_all(log), key))

    def read_table(self, side: str, chosen: Selection) -> Table:
        """Parts are as quick to read as a cached copy would be, so none is kept."""
        key = compute_fingerprint(
            chosen if isinstance(chosen, PartitionSelection) else [chosen, self._get_format(chosen)]
        )
        if key not in self._pulled:
            if isinstance(chosen, PartitionSelection):
                self._pulled[key] = self.run_uncached(f"pull-{side}", partitioned_snapshot.pull_partitions, chosen)
            else:
                self._pulled[key] = self.run(f"pull-{side}", snapshots.pull_snapshot, chosen, self._get_format(chosen))
                register_fingerprint(self._pulled[key].frame, key)
        return replace(self._pulled[key], side=side.rpartition("_")[2])

    def keep_only(self, tables: Mapping[str, Table]) -> None:
        """Let go of the versions that were read only to count their rows."""
        retained = {id(table.frame) for table in tables.values()}
        self._pulled = {key: table for key, table in self._pulled.items() if id(table.frame) in retained}

    def _get_format(self, pinned: Pinned) -> FileFormat:
        return self.deployment.files.build_format(pinned.snapshot.files)

    def _select_all(self, pinned: Pinned) -> Selection:
        whole = PartitionedSnapshot.from_pinned(pinned)
        return whole.select_partitions(list(whole.index.parts), self._get_format(pinned)) if whole else pinned

    def _read_keys(self, side: str, chosen: Selection, column: str) -> Ints:
        if isinstance(chosen, PartitionSelection):
            return build_partition_index(chosen.whole, chosen.form, column).list_ids(chosen.names)
        return hash_loosely(self.read_table(side, chosen)[column])
