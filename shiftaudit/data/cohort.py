"""The stays that one audit holds, on each sample."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shiftaudit.data.outcomes import Outcomes
from shiftaudit.data.tables.cells import RawColumn
from shiftaudit.data.tables.table import Table
from shiftaudit.stats.arrays import Flags, Floats, Ints, select_optional

OUTSIDE, LATER = "outside the window", "after the audit's time"


@dataclass(frozen=True)
class ScoreTimes:
    """In hours from each stay's start: `hours` for each row, and `onsets` for each stay, NaN where it has none."""

    hours: Floats
    onsets: Floats | None


@dataclass(frozen=True)
class CohortSample:
    """The source or the target.

    Attributes:
        rows: The scores' rows, ordered by stay and then by time.
        stay: The index of each row's stay.
        start: Each stay's first time, where there are times.
        excluded: The count of rows that were left out, by reason.
        matched: Which stays have an outcome or, with a table of events only, which events have a stay.
        latest: The last time in the tables.
        event_attributes: For each stay, the categories that a table of events gives its event.
        times: With `encounters`, when each score and each onset came.
    """

    rows: Table
    stay: Ints
    outcomes: Outcomes
    start: np.ndarray | None
    excluded: dict[str, int]
    matched: Flags | None
    latest: np.datetime64 | None
    event_attributes: pd.DataFrame
    times: ScoreTimes | None = None

    @property
    def stay_count(self) -> int:
        return len(self.outcomes.labels)

    @property
    def days(self) -> np.ndarray:
        """Of each stay, where there are times."""
        assert self.start is not None
        return self.start.astype("datetime64[D]")

    def describe_future_dates(self, name: str, time_column: str | None) -> str | None:
        """Return why the sample `name` is empty, if all of its rows are dated after the audit."""
        if len(self.rows) or list(self.excluded.keys() - {"no time"}) != [LATER]:
            return None
        return (
            f"Every {time_column} of the {name} is later than the audit's time. If the dates were shifted into the "
            "future, shift them back or leave `time` out."
        )

    def list_events(self) -> pd.DataFrame:
        return self.event_attributes[self.outcomes.labels == 1]

    def select_stays(self, kept: Flags, reason: str) -> CohortSample:
        """Some of the stays. `reason` says why the others are left out."""
        rows = kept[self.stay]
        return replace(
            self,
            rows=self.rows.select_rows(rows),
            stay=pd.factorize(self.stay[rows])[0],
            outcomes=self.outcomes[kept],
            start=None if self.start is None else self.start[kept],
            event_attributes=self.event_attributes[kept],
            times=self.times and ScoreTimes(self.times.hours[rows], select_optional(self.times.onsets, kept)),
            excluded=self.excluded | {reason: self.excluded.get(reason, 0) + int((~kept).sum())},
        )

    def drop_window_counts(self, logged_events: Flags | None) -> CohortSample:
        """Where only some days of the log were read, a count of the rows outside the window would mean nothing."""
        excluded = {reason: rows for reason, rows in self.excluded.items() if reason not in (OUTSIDE, LATER)}
        return replace(self, excluded=excluded, matched=self.matched if logged_events is None else logged_events)

    def replace_labels(self, labels: Floats) -> CohortSample:
        return replace(self, outcomes=replace(self.outcomes, labels=labels))

    def select_stay_rows(self, keep: str) -> Table:
        """One row a stay, at a point that no model has a say in."""
        if len(self.rows) == self.stay_count:
            return self.rows
        return self.rows.select_rows(~pd.Series(self.stay).duplicated("last" if keep == "last" else "first").to_numpy())

    def reduce_scores(self, scores: Floats, keep: str) -> Floats:
        if len(scores) == self.stay_count:
            return scores
        reduced = pd.DataFrame(scores).groupby(self.stay).agg("max" if keep == "highest" else keep).to_numpy()
        return reduced if scores.ndim == 2 else reduced[:, 0]


@dataclass(frozen=True)
class Cohort:
    """`classes` are the label's values in the order of the scores' columns, should there be a score for each."""

    source: CohortSample
    target: CohortSample
    classes: list[str] | None
    labels_are_classes: bool
    notes: tuple[str, ...]

    @property
    def sides(self) -> dict[str, CohortSample]:
        return {"source": self.source, "target": self.target}

    @property
    def has_repeated_scores(self) -> bool:
        """Whether the source's stays have several scores, so that one of them has to stand for each stay."""
        return len(self.source.rows) > self.source.stay_count

    @property
    def rows(self) -> list[Table]:
        return [self.source.rows, self.target.rows]

    @property
    def labels(self) -> Floats:
        return np.concatenate([self.source.outcomes.labels, self.target.outcomes.labels])

    def select_stay_rows(self, keep: str) -> list[Table]:
        return [self.source.select_stay_rows(keep), self.target.select_stay_rows(keep)]

    def encode_classes(self) -> Cohort:
        """Labels such as 1, 2 and 3 could be amounts, until the model turns out to score each as a class."""
        if self.labels_are_classes or self.classes is None:
            return self
        numbers = pd.Index(RawColumn.from_values(self.classes).numbers.values)
        source, target = (
            side.replace_labels(np.where(side.outcomes.is_observed, numbers.get_indexer(side.outcomes.labels), np.nan))
            for side in (self.source, self.target)
        )
        return replace(self, source=source, target=target, labels_are_classes=True)

    def reduce_scores(self, scores: Floats, keep: str) -> Floats:
        """From a score for each of both samples' rows to one for each stay."""
        source, target = np.split(scores, [len(self.source.rows)])
        return np.concatenate([self.source.reduce_scores(source, keep), self.target.reduce_scores(target, keep)])
