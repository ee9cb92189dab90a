"""What `monitor` returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pandas as pd

from shiftaudit.audit.publishing.episodes import publish_episode
from shiftaudit.monitoring.sequential_monitor import SequentialMonitor
from shiftaudit.notebook import render_html
from shiftaudit.records.monitoring import EpisodeResult
from shiftaudit.stats.arrays import sum_by_code


@dataclass(frozen=True)
class Monitoring:
    """The dates are of the first harm, or None. `alarm` is the last day of rows that its alarm needed.

    The onset and its 95% interval are as known from the whole log. `daily` has a row for each day that counted:
    its rows, the events observed and expected, and the evidence, which raises an alarm at 1.
    """

    episodes: list[EpisodeResult]
    daily: pd.DataFrame = field(repr=False, compare=False)
    alarm: date | None = None
    onset: date | None = None
    onset_low: date | None = None
    onset_high: date | None = None
    recovery: date | None = None

    @classmethod
    def from_monitor(cls, found: SequentialMonitor, classes: list[str] | None) -> Monitoring:
        counted, days = found.counted, pd.DatetimeIndex(found.likelihood_ratios.days, name="day")
        columns = {
            "rows": np.bincount(found.day, minlength=len(days)),
            "observed": sum_by_code(found.day, counted.happened, len(days)),
            "expected": sum_by_code(found.day, counted.expected, len(days)),
            "evidence": found.result.evidence,
        }
        episodes, daily = [publish_episode(one, classes) for one in found.result.episodes], pd.DataFrame(columns, days)
        if not episodes:
            return cls(episodes, daily)
        first, onset = episodes[0], episodes[0].onset
        recovery = next((one.recovery.day for one in episodes if one.recovery and not one.gave_way), None)
        return cls(episodes, daily, first.alarm, onset.day, onset.low, onset.high, recovery)

    @property
    def is_standing(self) -> bool:
        """Whether harm still goes on at the log's end."""
        return any(episode.recovery is None for episode in self.episodes)

    def to_frame(self) -> pd.DataFrame:
        """One row an episode."""
        rows = [
            (one.text, one.onset.day, one.onset.low, one.onset.high, one.alarm, one.recovery and one.recovery.day)
            for one in self.episodes
        ]
        return pd.DataFrame(rows, columns=["finding", "onset", "onset_low", "onset_high", "alarm", "recovery"])

    def _format_heading(self) -> str:
        if self.daily.empty:
            return "No day has its labels yet"
        state = "an alarm stands" if self.is_standing else "recovered" if self.episodes else "no alarm"
        return f"Watched from {self.daily.index[0]:%Y-%m-%d} to {self.daily.index[-1]:%Y-%m-%d}: {state}"

    def _repr_html_(self) -> str:
        return render_html(self._format_heading(), self.to_frame(), ())

    def __str__(self) -> str:
        return "\n".join([self._format_heading(), *([self.to_frame().to_string(index=False)] if self.episodes else [])])
