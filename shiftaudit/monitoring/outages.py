"""The days on which a table of only the events has hardly any. Its stays would pass for free of them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import log

import numpy as np

from shiftaudit.stats.arrays import Floats, Ints

QUIET = 0.2  # of the events, under which a fall is an outage and no real change
STRAGGLERS = 0.01  # of the events, in a typical outage; with it the CUSUM rises on the days under `QUIET`
MISSED_SO_FAR = 7  # expected events, of which none comes by chance once in a thousand times
MISSED_BEFORE = 12  # the same for an outage that has ended, since a log has many places for one
RECENT_EVENTS = 50  # expected before an outage, from which their rate is taken


@dataclass(frozen=True)
class Outage:
    """By the days' positions, with `end` past the last."""

    first: int
    end: int


@dataclass(frozen=True)
class Events:
    """`began` and `recorded` are the positions of each event's stay, and of the day on which it counts.

    `due` are the events that each day's stays should have, and `delays` their shares by the days until they count.
    """

    began: Ints
    recorded: Ints
    due: Floats
    delays: Floats

    @cached_property
    def listed(self) -> Floats:
        return np.bincount(self.recorded, minlength=len(self.due)).astype(float)

    @cached_property
    def expected(self) -> Floats:
        """None on the last day, which is seldom whole."""
        return np.append(np.convolve(self.due, self.delays)[: len(self.due) - 1], 0)

    def compute_remaining_share(self, day: int) -> Floats:
        """Of the events of each day's stays, the share that usually counts on this day or later."""
        still_to_come = np.append(self.delays[::-1].cumsum()[::-1], 0)
        return np.asarray(still_to_come[np.clip(day - np.arange(len(self.due)), 0, len(self.delays))])


def find_outages(events: Events, usual_gap: float) -> list[Outage]:
    """Runs that last no longer than the `usual_gap`, or were mostly made up later, are batches."""
    listed, expected = events.listed, events.expected
    found: list[Outage] = []
    sound = np.ones(len(listed), dtype=bool)
    for first, end in _find_quiet_runs(expected * (1 - STRAGGLERS) + listed * log(STRAGGLERS)):
        rate = _estimate_recent_rate(listed[:first][sound[:first]], expected[:first][sound[:first]])
        missed = expected[first:end].sum() * min(rate, 1)
        is_clear = missed >= (MISSED_SO_FAR if end == len(listed) else MISSED_BEFORE)
        is_quiet = listed[first:end].sum() < QUIET * missed
        is_long = end - max(first, usual_gap) > usual_gap  # A log's first batch may be empty.
        if is_clear and is_quiet and is_long and not _is_backfilled(Outage(first, end), events, rate):
            found.append(Outage(first, end))
            sound[first:end] = False
    return found


def _is_backfilled(run: Outage, events: Events, rate: float) -> bool:
    """A later event counts by the probability that one of its stay's day is backlog, so a rise in events does not."""
    later, since_first = events.compute_remaining_share(run.end), events.compute_remaining_share(run.first)
    missed = since_first - later
    is_backlog = np.divide(missed, since_first, out=np.zeros(len(missed)), where=since_first > 0)
    came = is_backlog[events.began[events.recorded >= run.end]].sum()
    weights = events.due * is_backlog
    return bool(came - rate * (weights * later).sum() > min(rate, 1) * (weights * missed).sum() / 2)


def trim_outages(outages: list[Outage], listed: Floats, wait: int) -> list[Outage]:
    """Counted on their stays' days, events dwindle for `wait` days before an outage, and before the log's end.

    That is no outage of its own, and each begins on its first day with none.
    """
    kept: list[Outage] = []
    for outage in reversed(outages):
        following = kept[0].first if kept else len(listed)
        if outage.end == len(listed) or outage.first < following - wait:
            dwindling = int(np.argmax(listed[outage.first : outage.end] == 0))
            kept.insert(0, Outage(outage.first + min(dwindling, wait // 2), outage.end))
    return kept


def _find_quiet_runs(evidence: Floats) -> Iterator[tuple[int, int]]:
    """Each from where a CUSUM of the days' evidence left zero to its peak. What follows a peak is searched afresh."""
    first = 0
    while first < len(evidence):
        totals = evidence[first:].cumsum()
        above = int(np.argmax(np.r_[totals, 0] <= 0))
        length = above - int(totals[:above][::-1].argmax()) if above else 0
        if length:
            yield first, first + length
        first += length or 1


def _estimate_recent_rate(listed: Floats, expected: Floats) -> float:
    """Against the expected, over whole batches. One event is added to each, for where there are none yet."""
    is_earlier = expected[::-1].cumsum()[::-1] - expected >= RECENT_EVENTS
    first = np.flatnonzero(is_earlier & (listed > 0)).max(initial=-1) + 1
    return float((listed[first:].sum() + 1) / (expected[first:].sum() + 1))
