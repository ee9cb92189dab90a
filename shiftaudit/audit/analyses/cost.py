"""The change in a ward's terms: outcomes missed and extra alerts."""

from __future__ import annotations

import numpy as np

from shiftaudit.attribution.shares import estimate_change
from shiftaudit.audit.findings import Result
from shiftaudit.audit.state import AuditState
from shiftaudit.calibration.expected_performance import Split
from shiftaudit.data.evaluation_dataset import EvaluationDataset
from shiftaudit.records import disclosure
from shiftaudit.records.harm import Cost, WardCost
from shiftaudit.records.parts import Figure
from shiftaudit.stats.metrics import METRICS, MISSED, Metric

DAYS_A_WEEK = 7


def analyse_cost(audit: AuditState) -> Result:
    found = audit.estimates
    if found is None or MISSED.name not in found.diagnostics.splits:
        return Result()
    dataset, weekly = found.dataset, _count_weekly_stays(audit)
    times = weekly or 1000
    got_better = any(judgement.ground == "better" for judgement in found.judgements)
    return Result(
        Cost(
            cost=WardCost(
                per="a week" if weekly else "per 1,000 patients",
                missed=_publish_change(dataset, MISSED, times),
                missed_unforeseen=None
                if got_better
                else _publish_change(dataset, MISSED, times, found.diagnostics.splits[MISSED.name]),
                alerts=_publish_change(audit.window.label_free_dataset or dataset, METRICS["alert_rate"], times),
            )
        )
    )


def _count_weekly_stays(audit: AuditState) -> float | None:
    """Over the days that the target has rows for, since windows can be left out of it."""
    starts = audit.scored.cohort.target.start
    if starts is None:
        return None
    days = np.unique(starts.astype("datetime64[D]")).astype(int)
    gaps = np.diff(days)
    usual = max(DAYS_A_WEEK, 4 * np.median(gaps)) if len(gaps) else 1
    covered = np.where(gaps > usual, 1, gaps).sum() + (np.median(gaps) if len(gaps) else 1)
    return DAYS_A_WEEK * (disclosure.publish_count(len(starts)) or 0) / float(covered)


def _publish_change(
    dataset: EvaluationDataset, metric: Metric, times: float, split: Split | None = None
) -> Figure | None:
    if disclosure.is_disclosive(dataset, metric):
        return None
    change = estimate_change(dataset, metric).change.scale_by(times)
    return disclosure.Rounding.from_estimate(change, metric).publish_estimate(
        split.rest.scale_by(times) if split else change
    )
