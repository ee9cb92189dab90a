"""A ward's dated log, in which a change begins on a known day."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from shiftaudit.simulation.wards import Ward

FIRST_DAY = pd.Timestamp("2025-01-01")


@dataclass(frozen=True)
class Year:
    """From day `onset` until day `until`, patients are those of `after`; over `ramp` days, a growing share of them.

    `winter` is the case mix of midwinter, which comes and goes through the year.
    """

    daily: float
    after: Ward | None = None
    before: Ward = field(default_factory=Ward)
    onset: int = 150
    ramp: int = 1
    until: int = 10**6
    days: int = 365
    winter: Mapping[str, float] = field(default_factory=dict)
    source_rows: int = 8000

    def tables(self, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The source, and the log with its `scored_at`."""
        rng = np.random.default_rng([seed, 3])
        day = np.repeat(np.arange(self.days), rng.poisson(self.daily, self.days))
        is_changed = (rng.random(len(day)) < (day + 1 - self.onset) / self.ramp) & (day < self.until)
        is_wintry = bool(self.winter) & (rng.random(len(day)) < np.cos(np.pi * day / 365) ** 2)
        kind, parts = 2 * (is_changed & bool(self.after)) + is_wintry, []
        for code in np.unique(kind):
            ward = self.after if self.after and code >= 2 else self.before
            ward = Ward({**ward.mix, **(self.winter if code % 2 else {})}, ward.added, ward.feed)
            rows = np.flatnonzero(kind == code)
            parts.append(ward.patients(len(rows), 5 * seed + int(code)).set_index(rows))
        times = FIRST_DAY + pd.to_timedelta(np.sort(day + rng.random(len(day))), "D").floor("min")
        return self.before.patients(self.source_rows, 5 * seed + 4), pd.concat(parts).sort_index().assign(
            scored_at=times
        )

    def date(self, day: int) -> pd.Timestamp:
        return FIRST_DAY + pd.Timedelta(days=day)
