"""Inputs whose link with the outcome changed in a way that care does not explain, but recording does."""

from __future__ import annotations

from dataclasses import dataclass
from math import log
from typing import Literal

import numpy as np

from shiftaudit.data.pooled_samples import PooledSamples
from shiftaudit.residuals.search import SubgroupEffect
from shiftaudit.stats.arrays import Flags
from shiftaudit.stats.estimates import Z95
from shiftaudit.stats.features import standardize_values
from shiftaudit.stats.formula import Condition, to_logit
from shiftaudit.stats.patient_counts import SMALL_CELL

# Changes in care that have been published, and those planted by benchmarks/real_models.py, are odds ratios up to 5.
IMPLAUSIBLE_EFFECT = log(10), log(5)  # the estimate, and the end of its interval that is nearer to no change
CERTAIN_OUTCOME = 0.98  # of a group's patients
# The odds ratio of meeting a condition. The bands of a number also move with the case mix, so they need more.
MOVED_CATEGORY, MOVED_NUMBER = log(1.5), log(3)
CLEAR_ERRORS = 4.0
MAX_UNCHANGED_Z = 2.5
MIN_LEAKED_SHIFT = 0.2  # standard deviations
# The deviance by which a leak must fit better than a change in care. A leak leaves the number of events as it was,
# which care does only by coincidence, so where that is seen a tie favours the leak.
CLEAR_DEVIANCE, TIED_DEVIANCE = 8.0, -2.0


@dataclass(frozen=True)
class SuspectInput:
    """`implausible`: its link with the outcome changed too much. `redefined`: its distribution changed with it."""

    column: str
    reason: Literal["implausible", "redefined"]


def find_suspect_inputs(
    effect_test: SubgroupEffect, members: Flags, samples: PooledSamples, events: Flags | None
) -> list[SuspectInput]:
    """Return the columns of a subgroup's rule that are to be checked as a data fault.

    Args:
        members: The rows of `samples` that meet the rule.
        events: The rows with the outcome, or None if it is a number. Its effects are in standard deviations.
    """
    source, target = samples.sides
    if effect_test.is_of_ranking or not members[source].any():
        return []
    conditions = effect_test.rule.conditions
    moved = [
        condition.column
        for condition in conditions
        if _has_moved(condition, samples)
        or (events is not None and _has_gained_only_events(condition, samples, events))
    ]
    size = abs(effect_test.effect)
    is_implausible = size > IMPLAUSIBLE_EFFECT[0] and size - 2 * effect_test.error > IMPLAUSIBLE_EFFECT[1]
    if events is not None:
        before, after = (events[side][members[side]].mean() for side in (source, target))
        is_implausible |= bool(after > CERTAIN_OUTCOME > 0.8 > before)
    if is_implausible:
        return [SuspectInput(column, "implausible") for column in dict.fromkeys(moved or effect_test.rule.columns)]
    return [SuspectInput(column, "redefined") for column in dict.fromkeys(moved)]


def find_leaking_numbers(samples: PooledSamples, events: Flags) -> list[SuspectInput]:
    """Return the numeric columns whose mean moved among the patients with the outcome, and among no others.

    A change in care leaves a column's overall mean as it was, so it moves the two classes in opposite directions.
    """
    found = []
    for name, column in samples.table.select_dtypes(float).items():
        values = column.to_numpy()
        is_known = ~np.isnan(values)
        cells = (2 * samples.is_target.astype(int) + events)[is_known]
        if len(np.unique(values[:1000])) <= 3 or (sizes := np.bincount(cells, minlength=4)).min() <= SMALL_CELL:
            continue
        sums, sizes = np.bincount(cells, standardize_values(values[is_known])).reshape(2, 2), sizes.reshape(2, 2)
        # Among the rows without the outcome, those with it, and all.
        sums, sizes = (np.c_[part, part.sum(axis=1)] for part in (sums, sizes))
        changes = np.diff(sums / sizes, axis=0)[0]
        among_others, among_events, overall = changes / np.sqrt((1 / sizes).sum(axis=0) / samples.inverse_design_effect)
        is_clear = abs(among_events) > CLEAR_ERRORS and abs(changes[1]) > MIN_LEAKED_SHIFT
        if (
            is_clear
            and abs(among_others) < MAX_UNCHANGED_Z
            and np.sign(among_events) * overall > np.hypot(among_others, 2)
        ):
            found.append(SuspectInput(str(name), "redefined"))
    return found


def _has_moved(condition: Condition, samples: PooledSamples) -> bool:
    change, error = _measure_change(condition.select_rows(samples.table), samples, np.ones(len(samples), dtype=bool))
    return bool(abs(change) > max(MOVED_NUMBER if condition.test in "<≥" else MOVED_CATEGORY, CLEAR_ERRORS * error))


def _has_gained_only_events(condition: Condition, samples: PooledSamples, events: Flags) -> bool:
    """Whether the condition became commoner or rarer because patients with the outcome crossed it, and no others.

    A change in care moves patients between the outcomes instead, and leaves the condition's frequency as it was.
    """
    meets = condition.select_rows(samples.table)
    overall, among_others, among_events = _compute_z_scores(meets, events, samples)
    if abs(among_others) > MAX_UNCHANGED_Z:
        return False
    deviance = overall**2 - among_others**2
    if condition.test not in "<≥" and _has_exchanged_events(meets, events, samples):
        return deviance > TIED_DEVIANCE
    return deviance > CLEAR_DEVIANCE and overall * among_events > 0


def _has_exchanged_events(meets: Flags, events: Flags, samples: PooledSamples) -> bool:
    """Whether the event rate rose on one side of a condition and fell on the other, and held overall."""
    overall, outside, inside = _compute_z_scores(events, meets, samples)
    return inside * outside < 0 and abs(overall) < MAX_UNCHANGED_Z and min(abs(inside), abs(outside)) > Z95


def _compute_z_scores(flags: Flags, strata: Flags, samples: PooledSamples) -> list[float]:
    """Return the z score of the change in the frequency of `flags`: in all rows, outside `strata` and inside."""
    changes = (_measure_change(flags, samples, rows) for rows in (np.ones(len(samples), dtype=bool), ~strata, strata))
    return [change / error for change, error in changes]


def _measure_change(flags: Flags, samples: PooledSamples, rows: Flags) -> tuple[float, float]:
    """Return the change in the log odds of `flags` among `rows`, and its standard error."""
    counts, sizes = (np.array([mask[side].sum() for side in samples.sides]) + 0.5 for mask in (flags & rows, rows))
    shares = counts / (sizes + 0.5)
    error = np.sqrt((1 / (sizes * shares * (1 - shares))).sum() / samples.inverse_design_effect)
    return float(np.diff(to_logit(shares))[0]), float(error)
