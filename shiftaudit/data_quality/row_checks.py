"""Whether rows that are repeated or lost, for one outcome only, could explain a change in the outcome rate."""

from __future__ import annotations

import numpy as np

from shiftaudit.stats.arrays import Flags, Floats

CLEAR_ERRORS = 4.0
MIN_DAYS = 14  # in each period, so that weekdays average out
MAX_UNCHANGED_Z = 2.5
EXPLAINED_PART = 0.5  # of the offset


def could_repeats_explain(is_repeat: Flags, is_event: Flags, source_count: int, offset: float) -> bool:
    """Whether events are repeated more than other rows, as by a join to several records of one event.

    Args:
        is_repeat: The row equals an earlier one of its sample. The source's `source_count` rows come first.
        offset: The rise in the log odds of the event since the source, given the scores.
    """
    (before, _), (after, error) = (
        _measure_inflation(is_repeat[rows], is_event[rows]) for rows in (slice(source_count), slice(source_count, None))
    )
    return after - max(before, 0) > max(EXPLAINED_PART * offset, CLEAR_ERRORS * error) and offset > 0


def _measure_inflation(is_repeat: Flags, is_event: Flags) -> tuple[float, float]:
    """Return what the repeats add to the log odds of the event, and its standard error."""
    sizes = np.bincount(is_event, minlength=2) + 1.0
    distinct = sizes - np.bincount(is_event[is_repeat], minlength=2)
    return float(np.diff(np.log(sizes / distinct))[0]), float(np.sqrt((1 / distinct - 1 / sizes).sum()))


def could_lost_rows_explain(days: list[np.ndarray], labels: list[Floats], offset: float) -> bool:
    """Whether the daily count of events held, and that of the other rows moved enough to explain `offset`.

    Args:
        days, labels: Each labelled row's, in an earlier period and in the audited one.
        offset: The change in the log odds of the event, given the scores.
    """
    if min(len(np.unique(period)) for period in days) < MIN_DAYS:
        return False
    counts = np.array([np.bincount(period.astype(int), minlength=2) + 0.5 for period in labels])
    durations = np.array([np.ptp(period).astype(int) + 1 for period in days])
    of_others, of_events = np.diff(np.log(counts / durations[:, None]), axis=0)[0]
    error_of_others, error_of_events = np.sqrt((1 / counts).sum(axis=0))
    has_moved = -np.sign(offset) * of_others > max(EXPLAINED_PART * abs(offset), CLEAR_ERRORS * error_of_others)
    return bool(has_moved and abs(of_events) < min(abs(of_others) / 2, MAX_UNCHANGED_Z * error_of_events))
