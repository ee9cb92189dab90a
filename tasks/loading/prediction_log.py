"""The rows since the baseline that `last_days` leaves out.

A long log's past quarters are summarized once, and cached.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta

import numpy as np

from shiftaudit.audit.timeline.log_history import LogHistory, Quarter
from shiftaudit.audit.timeline.window_selection import summarize_quarter
from shiftaudit.audit.window import Window
from shiftaudit.config.sections import Analysis, Deployment, Period
from shiftaudit.config.windows import parse_window, resolve_span, to_midnight
from shiftaudit.data.tables.cells import RawColumn
from shiftaudit.data.tables.times import parse_local_times
from shiftaudit.errors import AuditError, InputError
from shiftaudit.integrations.partitioned_snapshot import PartitionedSnapshot, PartitionSelection
from shiftaudit.integrations.snapshots import Pinned
from shiftaudit.monitoring.sequential_monitor import SpanSummary
from shiftaudit.steps import Run, prefix_steps, run_directly
from shiftaudit.storage.fingerprint import compute_fingerprint
from shiftaudit.tasks.loading.snapshot_reader import Selection, SnapshotReader

LONG = 50_000  # rows; a shorter log is quicker to tally whole
RECENT = timedelta(days=64)  # at least, so that the early warning has eight usual weeks before the newest

Scorer = Callable[[dict[str, Selection], Period, Run], Window]


@dataclass(frozen=True)
class QuarterTask:
    """All that a quarter's summary depends on. `past_counts` counts the times in its tables that have passed."""

    chosen: dict[str, Selection]
    period: Period
    settings: object
    past_counts: list[int]
    returning: str
    scored: Scorer = field(compare=False)
    earlier: list[SpanSummary] = field(compare=False)


def compute_quarter(span: QuarterTask) -> Quarter:
    """Summarize a past quarter's rows for the monitor."""
    return summarize_quarter(span.scored(span.chosen, span.period, run_directly), span.earlier)


@dataclass(frozen=True)
class PredictionLog:
    """`scored` makes a context of some rows, and `model` identifies its scores. Faults become `notes`."""

    window: Window
    deployment: Deployment
    pinned: dict[str, Pinned]
    reader: SnapshotReader
    scored: Scorer
    model: object
    notes: list[str]

    def load_window(self) -> Window | None:
        """Of the rows since the source's last, or of the recent ones with the rest as `earlier`."""
        target, zone = self.deployment.target, self.deployment.zone
        if not (target.last_days and self.deployment.label):
            return None
        start, end = resolve_span(target.window, target.last_days, zone, self.reader.now)
        if self._first >= min(start, end):
            return None
        cutoff = _get_quarter_start(min(start, end, self.reader.now - RECENT))
        if (whole := self._get_long_log()) is None or cutoff <= self._first:
            return self._load_from(self._first, "log")
        if (recent := self._load_from(cutoff, "log")) is None:
            return None
        earlier = LogHistory.from_quarters(list(self._iterate_quarters(whole, cutoff)), cutoff.date(), self._load_since)
        return replace(recent, earlier=earlier if len(earlier.days) else None)

    @property
    def _first(self) -> datetime:
        first = parse_window(self.deployment.target.window or "..", self.deployment.zone)[0]
        if (starts := self.window.scored.cohort.source.start) is None:
            return first
        last: datetime = starts.max().astype("datetime64[s]").item()
        return max(first, last + timedelta(seconds=1))

    def _get_long_log(self) -> PartitionedSnapshot | None:
        """Outcomes that are stored whole are new every night, and so would every quarter be.

        Follow-up and reviews reach across quarters, so such a log is read whole.
        """
        if self.deployment.hides_labels:
            return None
        whole = self.reader.get_time_partitioned(self.pinned["target"])
        is_parted = "outcomes" not in self.pinned or PartitionedSnapshot.from_pinned(self.pinned["outcomes"])
        return whole if whole and whole.index.rows >= LONG and is_parted else None

    def _build_period(self, first: datetime, end: datetime = datetime.max) -> Period:
        target = self.deployment.target
        end = min(end, parse_window(target.window or "..", self.deployment.zone)[1])
        return target.period.model_copy(update={"window": f"{first.isoformat()}..{end.isoformat()}", "last_days": None})

    def _load_from(self, first: datetime, branch: str) -> Window | None:
        period = self._build_period(first)
        try:
            return self.scored(
                self.reader.select_partitions(self.pinned, period), period, prefix_steps(self.window.run, branch)
            )
        except (AuditError, InputError) as error:
            self.notes.append(
                f"Only the last {self.deployment.target.last_days} days were read. In earlier rows: {error}"
            )
            return None

    def _load_since(self, first: date) -> Window | None:
        return self._load_from(max(to_midnight(first), self._first), "since")

    def _iterate_quarters(self, whole: PartitionedSnapshot, cutoff: datetime) -> Iterator[Quarter]:
        ledgers, returning = list[SpanSummary](), ""
        # Not the snapshots' revisions, which a backfill names anew for each night.
        analysis = [getattr(self.deployment, name) for name in Analysis.model_fields]
        settings = [
            analysis,
            self.deployment.source.period,
            self.window.scored.typed_cohort.columns.declarations,
            self.model,
        ]
        for start in _list_quarters(whole, self._first, cutoff):
            period = self._build_period(max(start, self._first), _get_quarter_start(start + timedelta(days=92)))
            try:
                chosen = self.reader.select_partitions(self.pinned, period, is_newest=False)
                span = QuarterTask(
                    chosen, period, settings, self._count_past_times(chosen), returning, self.scored, ledgers
                )
                quarter = self.window.run(f"quarter-{start:%Y-%m}", compute_quarter, span)
            except (AuditError, InputError) as error:
                self.notes.append(f"The quarter from {start:%B %Y} was not watched. {error}")
                continue
            if quarter.summary:
                ledgers.append(quarter.summary)
                if quarter.summary.counted[0].patients is not None:
                    returning = compute_fingerprint([returning, quarter.summary.counted])
            yield quarter

    def _count_past_times(self, chosen: dict[str, Selection]) -> list[int]:
        """A label that is dated after the audit's time is pending, so the same parts can give another tally later."""
        settings, counts = self.deployment, []
        stays, join = settings.encounters, settings.outcomes
        dated = [stays and settings.time, stays and stays.before, settings.outcome_time, join and join.closed]
        now = np.datetime64(self.reader.now)
        for excerpt in (one for one in chosen.values() if isinstance(one, PartitionSelection)):
            for column in (name for name in dated if isinstance(name, str)):
                of_parts = excerpt.whole.reduce_partitions(excerpt.form, column, _list_times, settings.zone)
                counts.append(sum(int(np.searchsorted(of_parts[name], now, "right")) for name in excerpt.names))
        return counts


def _list_times(cells: RawColumn, zone: str) -> np.ndarray:
    return np.unique(parse_local_times(cells, zone))


def _get_quarter_start(day: date) -> datetime:
    return datetime(day.year, day.month - (day.month - 1) % 3, 1)


def _list_quarters(whole: PartitionedSnapshot, first: datetime, cutoff: datetime) -> list[datetime]:
    """The starts of those that may have rows."""
    index = whole.index
    firsts = [entry.first for entry in index.parts.values() if entry.first and date.min < entry.first <= cutoff.date()]
    days = [one + timedelta(days=later) for one in firsts for later in (*range(-1, index.days, 28), index.days)]
    return sorted({start for start in map(_get_quarter_start, days) if _get_quarter_start(first) <= start < cutoff})
