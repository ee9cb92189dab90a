"""Events that only come earlier or later than in the source look like more or fewer, until the horizon has passed."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date

import numpy as np

from shiftaudit.incomplete_labels.follow_up import Status
from shiftaudit.monitoring.likelihood_ratios import DailyLogLikelihoodRatios
from shiftaudit.monitoring.partial_follow_up import EvidenceHistory

CLEAR_Z_SCORE = 3.0
DECISIVE_EVIDENCE = 3.0  # a log likelihood ratio of 20 to 1, from mature labels alone


@dataclass(frozen=True)
class TimingChange:
    """It could explain the `alarm`. With `is_retracted` it does, since mature labels show no such harm."""

    alarm: date
    is_earlier: bool
    is_retracted: bool


def find_timing_change(
    history: EvidenceHistory, latest: DailyLogLikelihoodRatios, hypothesis: int, onset: int, alarm: int
) -> TimingChange | None:
    """Return None if events since the day `onset` are timed as in the source, or mature labels confirm the alarm.

    Given an event within its follow-up, the share of that follow-up's risk that had passed is uniform, whatever the
    change in the odds. `hypothesis` indexes those of `latest`.
    """
    rows = slice(int(np.searchsorted(history.rows.starts, onset)), None)
    followed_days, status = history.rows.compute_followed_days(rows, len(latest.days) - 1)
    at_event, at_end = (
        history.rows.timing.interpolate_shares(rows, days)[0][status == Status.EVENT]
        for days in (history.rows.follow_up.days[rows], followed_days)
    )
    z_score = np.sum(0.5 - at_event / np.maximum(at_end, 1e-12)) / np.sqrt(max(len(at_event), 1) / 12)
    is_mature = history.flag_mature_days() & (np.arange(len(latest.days)) >= onset)
    evidence = latest.evidence[hypothesis][:, is_mature].sum(axis=1).max()
    if abs(z_score) < CLEAR_Z_SCORE or evidence > DECISIVE_EVIDENCE:
        return None
    return TimingChange(latest.days[alarm].item(), bool(z_score > 0), bool(evidence < -DECISIVE_EVIDENCE))
