"""The days of a long log before its recent ones, as far as the monitor needs them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING

import numpy as np

from shiftaudit.monitoring.sequential_monitor import SpanSummary
from shiftaudit.stats.arrays import Floats

if TYPE_CHECKING:
    from shiftaudit.audit.window import Window


@dataclass(frozen=True)
class Quarter:
    """`days`, `labels` and `recorded_dates` are each stay's. `summary` is None if no stay has a label and a score."""

    days: np.ndarray
    labels: Floats
    recorded_dates: np.ndarray
    summary: SpanSummary | None


@dataclass(frozen=True)
class LogHistory:
    """The stays before the day `end`. `load_since` reads the rows from a day on, if they are needed after all."""

    days: np.ndarray
    labels: Floats
    recorded_dates: np.ndarray
    summaries: list[SpanSummary]
    end: date
    load_since: Callable[[date], Window | None]

    @classmethod
    def from_quarters(
        cls, quarters: Sequence[Quarter], end: date, reach: Callable[[date], Window | None]
    ) -> LogHistory:
        days = np.concatenate([np.zeros(0, "datetime64[D]"), *(quarter.days for quarter in quarters)])
        labels = np.concatenate([np.zeros(0), *(quarter.labels for quarter in quarters)])
        recorded_dates = np.concatenate([days[:0], *(quarter.recorded_dates for quarter in quarters)])
        return cls(
            days, labels, recorded_dates, [quarter.summary for quarter in quarters if quarter.summary], end, reach
        )

    def select_since(self, first: date) -> LogHistory | None:
        kept = self.days >= np.datetime64(first)
        return (
            replace(self, days=self.days[kept], labels=self.labels[kept], recorded_dates=self.recorded_dates[kept])
            if kept.any()
            else None
        )
