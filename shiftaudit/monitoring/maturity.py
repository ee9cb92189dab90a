"""Which days' labels are complete enough to count. The labels that arrive first are seldom typical."""

from __future__ import annotations

import numpy as np

from shiftaudit.data.cohort import CohortSample
from shiftaudit.stats.arrays import Flags, Floats, Ints

KNOWN = 0.95  # of each outcome's labels; the rest could move the odds by less than matters
MORE_PENDING = 0.05  # of the rows, beyond the share that never get a label
OUTAGE, OUTAGE_DAYS = 0.15, 7  # more of the rows without a label, over a week
PLATEAU_DAYS, MAX_PLATEAU = 56, 0.5  # days with rows, and the share of them without a label
MAX_CLASSES = 20  # labels of more values are amounts


def estimate_label_delay(source: CohortSample) -> float:
    """The days within which nearly all the source's labels of each outcome came, where the tables say."""
    if (delays := source.outcomes.delay_days) is None:
        return 0
    labels = source.outcomes.labels
    known = ~np.isnan(delays + labels)
    values = np.unique(labels[known])
    groups = [known & (labels == value) for value in values] if len(values) <= MAX_CLASSES else [known]
    return max((float(np.quantile(delays[group], KNOWN)) for group in groups), default=0.0)


def find_complete_days(days: np.ndarray, is_pending: Flags, never_labelled: float, limit: float) -> np.ndarray:
    """Return those of `days` that count.

    `never_labelled` is the source's missing share, and `limit` caps the log's own.
    """
    if not len(days):
        return days
    distinct, day = np.unique(days, return_inverse=True)
    rows, pending = np.bincount(day), np.bincount(day, is_pending)
    older = slice(0, (len(rows) + 1) // 2)
    usual = max(never_labelled, min(limit, pending[older].sum() / rows[older].sum()))
    complete_count = _count_complete_days(rows, pending, usual)
    if plateau := _find_plateau(rows[complete_count:], pending[complete_count:]):
        usual = plateau
        complete_count += _count_complete_days(rows[complete_count:], pending[complete_count:], usual)
    counts = np.arange(len(rows)) < complete_count
    weekly = [np.convolve(daily, np.ones(OUTAGE_DAYS))[: len(rows)] for daily in (pending, rows)]
    in_outage = (weekly[0] > (usual + OUTAGE) * weekly[1]) | (pending > (usual + 3 * OUTAGE) * rows + 1)
    return np.asarray(distinct[counts & ~in_outage])


def _count_complete_days(row_counts: Ints, pending_counts: Ints | Floats, usual_share: float) -> int:
    """The newest days are left out as far back as their labels are, taken together, still arriving."""
    excess = np.r_[0, (pending_counts - (usual_share + MORE_PENDING) * row_counts)[::-1].cumsum()]
    return len(row_counts) - int(excess.argmax())


def _find_plateau(row_counts: Ints, pending_counts: Ints | Floats) -> float | None:
    """Return the share of rows without a label, if it does not grow towards the newest of many days.

    Labels that are still arriving are rarer the newer the day. A constant share is missing for good.
    """
    if len(row_counts) < PLATEAU_DAYS:
        return None
    quarters = np.array_split(np.arange(len(row_counts)), 4)[:3]
    sizes = np.array([row_counts[days].sum() for days in quarters])
    shares = np.array([pending_counts[days].sum() for days in quarters]) / sizes
    share = float(shares.mean())
    error = np.sqrt(share * (1 - share) * (1 / sizes[0] + 1 / sizes[2]))
    return share if share <= MAX_PLATEAU and shares[2] - shares[0] < MORE_PENDING + 2 * error else None
