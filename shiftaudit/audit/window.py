"""The scored rows that an audit or the monitor is about, and the occasion of the audit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property

import numpy as np

from shiftaudit.audit.fault_diagnosis import Rescore
from shiftaudit.audit.timeline.log_history import LogHistory
from shiftaudit.audit.verdict import ONCE_ALARMED, Limits, compute_nightly_level
from shiftaudit.config.sections import Analysis
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.data.scoring import Scores
from shiftaudit.monitoring.sequential_monitor import SequentialMonitor
from shiftaudit.records.summary import Summary
from shiftaudit.stats.arrays import Flags
from shiftaudit.steps import Run, run_directly

AMPLE = 20_000  # stays, several times a usual source


@dataclass(frozen=True)
class AuditRunContext:
    """When and why the audit runs. `live` says that the target runs up to `as_of`.

    `snapshot` is the target's hash in a routine audit, and `earlier` are the deployment's audits so far.
    `is_at_baseline` says that the newest snapshot has just become the source. With `is_of_files`, the target's last
    days are its newest, whenever they were. `acknowledged` has the column and the group of disparities on which a
    decision is on record.
    """

    as_of: datetime
    live: bool = True
    is_of_files: bool = False
    incident: bool = False
    scheduled: bool = False
    requests_remedies: bool = False
    is_at_baseline: bool = False
    snapshot: str | None = None
    earlier: tuple[Summary, ...] = ()
    feed_failures: tuple[str, ...] = ()
    acknowledged: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class EventGap:
    """A table of events has hardly any from `first` to `last`, or ever since. Stays of the `pending` days may lack one.

    Unless it `is_overdue`, they may only be slow to come.
    """

    first: date
    last: date | None
    pending: tuple[date, date]
    is_overdue: bool

    def contains_days(self, days: np.ndarray) -> Flags:
        return np.asarray((days >= np.datetime64(self.pending[0])) & (days <= np.datetime64(self.pending[1])))


@dataclass(frozen=True)
class Window:
    """The source, and the target's stays of one period.

    Attributes:
        run: Calls a step, and may cache it.
        rescore: Runs the model on other rows, if it can be run.
        earlier: For a long log, the summary of the stays before these.
    """

    scored: ScoredCohort
    scores: Scores
    occasion: AuditRunContext
    run: Run = run_directly
    rescore: Rescore | None = None
    earlier: LogHistory | None = None
    event_gaps: tuple[EventGap, ...] = ()

    @property
    def settings(self) -> Analysis:
        return self.scored.settings

    @cached_property
    def limits(self) -> Limits:
        dataset = self.dataset if self.labelled else None
        return Limits.from_source(self.settings, dataset.predictions[dataset.samples.sides[0]] if dataset else None)

    @cached_property
    def days(self) -> np.ndarray:
        """Of the target's stays, where there is a `time`."""
        return self.scored.cohort.target.days

    def select_since(self, first: date, reason: str) -> Window:
        """With the target's stays from this day on."""
        kept, cohort = self.days >= np.datetime64(first), self.scored.cohort
        if kept.all():
            return self
        values = self.scores.values[np.r_[np.ones(len(cohort.source.rows), dtype=bool), kept[cohort.target.stay]]]
        scored = ScoredCohort.from_scores(self.scored.typed_cohort.select_stays(kept, reason), values)
        return replace(self, scored=scored, scores=replace(self.scores, values=values))

    def extend_back(self, first: date) -> Window:
        """A long log with its earlier rows from this day on. Labels that were pending stay so."""
        if self.earlier is None or first >= self.earlier.end:
            return self
        if (longer := self.earlier.load_since(max(first, self.earlier.days.min().item()))) is None:
            return self
        last = np.r_[self.earlier.days, self.days[self.scored.cohort.target.outcomes.is_mature]].max()
        return longer.mark_pending_after(last).with_gaps(self.event_gaps)

    @property
    def is_ample(self) -> bool:
        """Whether a long log's recent rows are so many that earlier ones would add little to a judgement."""
        return len(self.days) >= AMPLE

    def mark_pending_after(self, last: np.datetime64) -> Window:
        """With the labels of later days pending."""
        return self._mark_pending(self.days > last)

    def with_gaps(self, gaps: tuple[EventGap, ...]) -> Window:
        """With the labels pending that these gaps leave unknown."""
        if not gaps:
            return self
        gapped = replace(self, event_gaps=gaps)
        return gapped._mark_pending(gapped.flag_gap_days(self.days))

    def flag_gap_days(self, days: np.ndarray) -> Flags:
        return np.asarray(
            np.any([np.zeros(len(days), bool), *(gap.contains_days(days) for gap in self.event_gaps)], axis=0)
        )

    def _mark_pending(self, stays: Flags) -> Window:
        prepared, cohort = self.scored.typed_cohort, self.scored.cohort
        matured = replace(
            prepared,
            cohort=replace(cohort, target=replace(cohort.target, outcomes=cohort.target.outcomes.mark_pending(stays))),
        )
        return replace(self, scored=ScoredCohort.from_scores(matured, self.scores.values))

    @cached_property
    def obstacle(self) -> str | None:
        """Why the labels cannot be used, if there should be any."""
        return self.scored.find_label_obstacle() if self.settings.label else None

    @property
    def labelled(self) -> bool:
        return self.settings.label is not None and self.obstacle is None

    @cached_property
    def source_is_labelled(self) -> bool:
        return self.scored.find_label_obstacle(sides=1) is None

    @cached_property
    def dataset(self) -> EvaluationDataset | None:
        """With labels if they can be used, or else of the inputs and scores if there are rows enough."""
        scored = self.scored
        if self.labelled:
            return scored.build_dataset(True)
        rows = np.ones(len(scored.samples), dtype=bool)
        if self.source_is_labelled:
            rows = (scored.samples.is_target == 1) | scored.is_evaluable
        return scored.build_dataset(False, rows) if scored.has_enough_rows(rows) else None

    @cached_property
    def label_free_dataset(self) -> EvaluationDataset | None:
        """Of every scored row, if some of those lack a label and so are not in `dataset`."""
        return self.scored.build_dataset(False) if self.labelled and self.scored.has_unlabelled_rows else None


@dataclass(frozen=True)
class Timeline:
    """The window to audit, and its position in the deployment's log.

    `log` has every stay since the baseline, or is None if the rows were not put in sequence, and `monitor` is the
    result on it. `audited_from` is the window's first day if an onset or a recovery set it. `labels_stopped` is the
    last day with all its labels, if later ones are overdue.
    """

    window: Window
    log: Window | None = None
    monitor: SequentialMonitor | None = None
    audited_from: date | None = None
    labels_stopped: date | None = None

    @property
    def level(self) -> float:
        """The significance level of `act` in this audit, for the metrics and again for the subgroups."""
        return (
            ONCE_ALARMED
            if self.monitor and self.monitor.result.open_episode
            else compute_nightly_level(self.monitor is not None)
        )
