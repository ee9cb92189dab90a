"""What every analysis is given."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shiftaudit.audit.estimation import Estimates, compute_estimates
from shiftaudit.audit.window import Timeline
from shiftaudit.config.sections import Analysis
from shiftaudit.data.scored_cohort import ScoredCohort
from shiftaudit.data_quality.daily_inputs import is_daily_input
from shiftaudit.stats.arrays import Flags, Floats


@dataclass(frozen=True)
class Challenger:
    """`scores` are for the cohort's rows, and `later` marks the target's stays that came after it was fitted.

    With no `threshold` of its own, it alerts as often as the deployed model.
    """

    label: str
    scores: Floats
    later: Flags
    threshold: float | None = None


@dataclass(frozen=True, kw_only=True)
class AuditState(Timeline):
    """A timeline with its estimates, which are None if it has too few rows. `daily_inputs` have one value a day."""

    daily_inputs: set[str]
    estimates: Estimates | None
    challenger: Challenger | None = None

    @property
    def settings(self) -> Analysis:
        return self.window.settings

    @property
    def scored(self) -> ScoredCohort:
        return self.window.scored

    @property
    def labelled_estimates(self) -> Estimates | None:
        """The estimates, if the labels could be used."""
        return self.estimates if self.window.labelled else None


def build_state(timeline: Timeline, challenger: Challenger | None = None, use_threads: bool = False) -> AuditState:
    daily_inputs = _find_daily_inputs(timeline)
    estimates = compute_estimates(timeline, daily_inputs, use_threads)
    return AuditState(**vars(timeline), daily_inputs=daily_inputs, estimates=estimates, challenger=challenger)


def _find_daily_inputs(timeline: Timeline) -> set[str]:
    log = timeline.log or timeline.window
    if not log.settings.time:
        return set()
    source = log.scored.cohort.source
    days = log.days if source.start is None else np.r_[source.days, log.days]
    table = log.scored.samples.table[source.stay_count if source.start is None else 0 :]
    # A few rows of one day rule nearly every column out.
    last_day = table[days == days.max()] if len(days) else table
    return {str(name) for name in table if last_day[name].nunique() <= 1 and is_daily_input(table[name], days)}
