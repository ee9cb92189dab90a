"""The geometry of the charts that run along a date axis."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import pairwise

from shiftaudit.records.monitoring import Stretch, Watched
from shiftaudit.records.summary import MetricSummary, Summary
from shiftaudit.reporting.charts import Scale, build_whisker

DAY = timedelta(days=1)
TREND_POINTS = 90  # nights, beyond which the points run together
MAX_TICKS = 4  # that fit on a phone
MONTH_STEPS = (1, 2, 3, 6, 12, 24, 60, 120, 1200)
RATIO_TICKS = (0.125, 0.25, 0.5, 0.7, 1, 1.5, 2, 4, 8)
MIN_RATIO_RANGE = 1.5  # times, up and down, so that noise does not fill the chart
LEFT, RIGHT = 11, 98  # percent of the width


@dataclass(frozen=True)
class DateAxis:
    """From the start of the `first` day to the end of the `last`."""

    first: date
    last: date

    def __call__(self, moment: date) -> float:
        """A day stands for its start."""
        within = (moment.hour + moment.minute / 60) / 24 if isinstance(moment, datetime) else 0
        return Scale(self.first.toordinal(), self.last.toordinal() + 1, LEFT, RIGHT)(moment.toordinal() + within)

    @property
    def ticks(self) -> dict[float, str]:
        """The first days of months or, over a few weeks, every few days. The first names its year."""
        days = [self.first + index * DAY for index in range((self.last - self.first).days + 1)]
        firsts = [day for day in days if day.day == 1]
        if len(firsts) < 3:
            chosen, form = days[:: math.ceil(len(days) / MAX_TICKS)], "%-d %b"
        else:
            step = next(step for step in MONTH_STEPS if len(firsts) <= step * MAX_TICKS)
            chosen, form = [day for day in firsts if (12 * day.year + day.month - 1) % step == 0], "%b"
        years = [None, *(day.year for day in chosen)]
        return {
            self(day): f"{day:{form}}" + f" {day.year}" * (day.year != year)
            for day, year in zip(chosen, years, strict=False)
        }


@dataclass(frozen=True)
class Mark:
    """`until` is the end of a span that starts at `x`."""

    kind: str
    x: float
    text: str
    until: float | None = None


def build_event_marks(audits: Sequence[Summary], x: DateAxis) -> list[Mark]:
    """Incidents, and changes of model or baseline, on the days that the axis has."""
    found = [("incident", audit, f"Incident {audit.incident.id or ''}") for audit in audits if audit.incident]
    for previous, audit in pairwise(audit for audit in audits if audit.routine and not audit.failed):
        if audit.has_other_source(previous):
            found.append(("new baseline", audit, "New baseline"))
        if audit.model != previous.model:
            found.append(("new model", audit, f"New model, {audit.model}"))
    return [
        Mark(kind, x(audit.time), f"{text.strip()}: {audit.time:%Y-%m-%d}")
        for kind, audit, text in found
        if x.first <= audit.time.date() <= x.last
    ]


@dataclass(frozen=True)
class Bar:
    """One stretch, in the chart's units. `whisker` is empty where its count is withheld, and `y` is then its most."""

    stretch: Stretch
    start: float
    end: float
    y: float
    whisker: tuple[float, ...]
    is_harmed: bool

    @property
    def middle(self) -> float:
        return round((self.start + self.end) / 2, 2)


@dataclass(frozen=True)
class Course:
    x: DateAxis
    bars: list[Bar]
    marks: list[Mark]
    ticks: dict[float, float]


def build_monitoring_chart(watched: Watched, audits: Sequence[Summary]) -> Course:
    """Observed over expected, on a scale of ratios. The axis runs on to tonight, unless the rows ended long before."""
    stretches = watched.stretches
    first, last = stretches[0].first, stretches[-1].last
    tonight = max((audit.time.date() for audit in audits), default=last)
    x = DateAxis(first, tonight if last < tonight < last + max(last - first, 30 * DAY) else last)
    ends = [
        end for one in stretches for end in ((one.ratio.low, one.ratio.high) if one.ratio else (_get_upper_bound(one),))
    ]
    scale = Scale.from_values(map(_clip_log, [MIN_RATIO_RANGE, 1 / MIN_RATIO_RANGE, *ends]), 140, 30)
    bars = [
        Bar(
            stretch=one,
            start=x(one.first),
            end=x(one.last + DAY),
            y=scale(_clip_log(one.ratio.value if one.ratio else _get_upper_bound(one))),
            whisker=(scale(_clip_log(one.ratio.low)), scale(_clip_log(one.ratio.high))) if one.ratio else (),
            is_harmed=_is_harmed(one, watched),
        )
        for one in stretches
    ]
    ticks = {tick: scale(_clip_log(tick)) for tick in RATIO_TICKS if scale.low <= _clip_log(tick) <= scale.high}
    return Course(x, bars, [*_build_episode_marks(watched, x), *build_event_marks(audits, x)], ticks)


def _get_upper_bound(stretch: Stretch) -> float:
    return 10 / stretch.expected


def _clip_log(ratio: float | None) -> float:
    return math.log(min(max(ratio or 0, RATIO_TICKS[0]), RATIO_TICKS[-1]))


def _is_harmed(stretch: Stretch, watched: Watched) -> bool:
    middle = stretch.first + (stretch.last - stretch.first) / 2
    return any(one.onset.day <= middle < (one.recovery.day if one.recovery else date.max) for one in watched.episodes)


def _build_episode_marks(watched: Watched, x: DateAxis) -> Iterator[Mark]:
    for one in watched.episodes:
        yield Mark("onset", x(one.onset.low), f"Onset: {one.onset}", x(one.onset.high + DAY))
        yield Mark("alarm", x(one.alarm + DAY), f"Alarm: with the rows through {one.alarm}")
        if (back := one.recovery) and not one.gave_way:
            yield Mark("recovery", x(back.low), f"Recovery: {back}", x(back.high + DAY))


@dataclass(frozen=True)
class Point:
    x: float
    night: Summary
    metric: MetricSummary
    whisker: tuple[float, ...]


@dataclass(frozen=True)
class Trend:
    """`bar` scales a cause's share."""

    x: DateAxis
    points: list[Point]
    marks: list[Mark]
    causes: list[str]
    y: Scale
    bar: Scale


def build_trend(nights: list[Summary], audits: Sequence[Summary], name: str) -> Trend:
    """One metric over the latest nights, with each cause's share below it on the same axis."""
    by_day = {night.time.date(): night for night in nights}
    # Several audits of one day would stand on one spot, unless that day is the whole axis.
    nights = (list(by_day.values()) if len(by_day) > 1 else nights)[-TREND_POINTS:]
    x = DateAxis(nights[0].time.date(), nights[-1].time.date())
    points = [
        Point(x(night.time), night, metric, build_whisker(metric.source, metric.low, metric.high))
        for night in nights
        if (metric := night.metrics.get(name)) and metric.source is not None and metric.target is not None
    ]
    y = Scale.from_values((value for point in points for value in (point.metric.source, *point.whisker)), 122, 30)
    largest = max((abs(share or 0) for point in points for share in point.metric.shares.values()), default=0)
    causes = list(dict.fromkeys(node for point in points for node in point.metric.shares))
    return Trend(x, points, build_event_marks(audits, x), causes, y, Scale(0, largest, 2, 18))


def find_first_baseline(nights: Sequence[Summary]) -> Summary | None:
    """The first night with figures, if the source has changed since."""
    measured = [night for night in nights if night.metrics]
    return measured[0] if measured and measured[-1].has_other_source(measured[0]) else None


def list_trended_metrics(nights: Sequence[Summary]) -> list[str]:
    """The metrics of the last night that had any."""
    return next((list(night.metrics) for night in reversed(nights) if night.metrics), [])
