"""One reading of a cron expression: crontab's. Prefect reads some differently, so it gets them spelled out."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime

from cronsim import CronSim, CronSimError

from shiftaudit.errors import InputError


@dataclass(frozen=True)
class ExpandedCron:
    """Five fields of plain lists. `day_or` says that either the day of the month or the weekday may match."""

    cron: str
    day_or: bool


def iterate_due_times(expression: str, before: datetime) -> Iterator[datetime]:
    """The times before this one, latest first."""
    return CronSim(" ".join(expression.split()[-5:]), before, reverse=True)


def expand_cron(expression: str) -> ExpandedCron:
    try:
        read = CronSim(expression, datetime(2026, 1, 1))
    except CronSimError as error:
        raise InputError(
            f"{expression!r} is not a cron expression ({error}). 02:00 every night is '0 2 * * *'."
        ) from None
    nth_weekdays = [weekday for weekday in read.weekdays if isinstance(weekday, tuple)]
    is_mixed = nth_weekdays and (len(nth_weekdays) < len(read.weekdays) or read.parts[3] != "*")
    if read.seconds != {0} or CronSim.LAST_WEEKDAY in read.days or is_mixed:
        raise InputError(
            f"Prefect cannot run the cron expression {expression!r}. Leave out seconds and LW, and use a weekday such "
            "as 5L or 1#2 with no other day."
        )
    days = {"L" if day == CronSim.LAST else day for day in read.days}
    weekdays = set(map(_format_weekday, read.weekdays))
    lists = [
        _format_field(read.minutes, 60),
        _format_field(read.hours, 24),
        _format_field(days, 31),
        _format_field(read.months, 12),
        _format_field(weekdays, 7),
    ]
    if not read.day_and and "*" in (lists[2], lists[4]):
        lists[2] = lists[4] = "*"
    return ExpandedCron(" ".join(lists), day_or=not read.day_and)


def _format_weekday(item: int | tuple[int, int]) -> int | str:
    if isinstance(item, int):
        return item % 7
    weekday, nth = item
    return f"L{weekday % 7}" if nth == CronSim.LAST else f"{weekday % 7}#{nth}"


def _format_field(values: Collection[object], size: int) -> str:
    numbers = sorted(value for value in values if isinstance(value, int))
    others = sorted(value for value in values if isinstance(value, str))
    return "*" if len(numbers) == size else ",".join([*map(str, numbers), *others])
