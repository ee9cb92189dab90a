"""From a log's scores over time to each stay's alerts: how many fire, and how long before the onset."""

from __future__ import annotations

import numpy as np
import pandas as pd

from shiftaudit.config.sections import Alerts, Analysis
from shiftaudit.data.cohort import Cohort, CohortSample
from shiftaudit.stats.arrays import Flags, Floats, Ints, sum_by_code
from shiftaudit.stats.stay_courses import StayCourses

TIME_TOLERANCE = 1e-6  # hours; under it two times are equal


def build_stay_courses(cohort: Cohort, scores: Floats, settings: Analysis, keep: str) -> StayCourses | None:
    """Return the courses of both samples' stays, or None unless stays have several scores. `scores` is `(rows,)`."""
    if scores.ndim > 1 or not cohort.has_repeated_scores:
        return None
    parts = [
        _build_sample_courses(sample, own, settings, keep)
        for sample, own in zip(cohort.sides.values(), np.split(scores, [len(cohort.source.rows)]), strict=True)
    ]
    pairs = zip(*(vars(part).values() for part in parts), strict=True)
    return StayCourses(*(None if first is None or second is None else np.r_[first, second] for first, second in pairs))  # type: ignore[arg-type]


def measure_scoring_interval(stay: Ints, hours: Floats) -> float:
    """Return the median hours between two scores of one stay, or 1 if no stay has two."""
    gaps = np.diff(hours)[(np.diff(stay) == 0) & (np.diff(hours) > 0)]
    return float(np.median(gaps)) if len(gaps) else 1.0


def silence_alerts(stay: Ints, hours: Floats, is_high: Flags, silence_hours: float) -> Flags:
    """Return which of the rows that are `is_high` fire. The rows are sorted by `stay` and then by `hours`."""
    rows = np.flatnonzero(is_high)
    if not silence_hours or not len(rows):
        return is_high
    silence_hours = min(silence_hours, hours.max() + 1)
    # On this clock each stay starts after the silence of the one before has ended.
    clock = stay[rows] * (hours.max() + silence_hours + 1) + hours[rows]
    following = np.searchsorted(clock, clock + silence_hours - TIME_TOLERANCE).tolist()
    is_fired, index = np.zeros(len(stay), dtype=bool), 0
    while index < len(rows):
        is_fired[rows[index]], index = True, max(following[index], index + 1)
    return is_fired


def _build_sample_courses(sample: CohortSample, scores: Floats, settings: Analysis, keep: str) -> StayCourses:
    assert sample.times is not None
    stay, hours, count, alerts = sample.stay, sample.times.hours, sample.stay_count, settings.alerts or Alerts()
    spans = pd.Series(hours).groupby(stay).max().to_numpy() + measure_scoring_interval(stay, hours)
    input_scores = sample.reduce_scores(scores, "last" if keep == "last" else "first")
    score_counts = sum_by_code(stay, np.isfinite(scores), count)
    if settings.threshold is None:
        return StayCourses(input_scores, score_counts, spans)
    is_fired = silence_alerts(stay, hours, scores >= settings.threshold, alerts.silence_hours)
    alert_counts = sum_by_code(stay, is_fired, count)
    if sample.times.onsets is None:
        return StayCourses(input_scores, score_counts, spans, alert_counts)
    # An onset that is only a date lies before the first score of that day.
    leads = np.maximum(sample.times.onsets[stay] - hours, 0)
    is_in_window = (leads >= alerts.min_lead_hours - TIME_TOLERANCE) & (
        leads <= (alerts.max_lead_hours or np.inf) + TIME_TOLERANCE
    )
    lead_hours = pd.Series(leads).where(is_fired & is_in_window).groupby(stay).max().to_numpy()
    timeliness = None
    if alerts.has_lead_window:
        is_timely = ~np.isnan(lead_hours) if keep == "highest" else sample.reduce_scores(1.0 * is_in_window, keep)
        is_known = ~np.isnan(sample.times.onsets) & (sample.outcomes.labels == 1)
        is_known &= sample.reduce_scores(scores, keep) >= settings.threshold
        timeliness = np.where(is_known, is_timely, is_timely[is_known].mean() if is_known.any() else 1.0)
    return StayCourses(input_scores, score_counts, spans, alert_counts, lead_hours, timeliness)
