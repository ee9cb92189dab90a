"""Spans of time, written `A..B`."""

from __future__ import annotations

import re
from calendar import monthrange
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

from shiftaudit.errors import InputError

Span = tuple[datetime, datetime]


def parse_window(text: str, timezone: str = "UTC") -> Span:
    """Local start and exclusive end. A date as the end includes that day, and an end left out is open."""
    first, dots, last = (part.strip() for part in text.partition(".."))
    last = last if dots else first
    try:
        start = to_local_naive(datetime.fromisoformat(first), timezone) if first else datetime.min
        end = to_local_naive(datetime.fromisoformat(last), timezone) if last else datetime.max
    except ValueError:
        raise InputError(f"{text!r} is not a window. Write it as 2026-01-01..2026-01-31.") from None
    if last and len(last) <= len("2026-01-31"):
        end += min(timedelta(days=1), datetime.max - end)
    if start >= end:
        raise InputError(f"The window {text!r} ends before it starts.")
    return start, end


def parse_quarter(text: str) -> str:
    found = re.fullmatch(r"([12]\d{3})[- ]?q([1-4])", text.strip().lower())
    if not found:
        raise InputError(f"{text!r} is not a quarter. Write it as 2026-Q1.")
    year, last_month = int(found[1]), 3 * int(found[2])
    return f"{date(year, last_month - 2, 1)}..{date(year, last_month, monthrange(year, last_month)[1])}"


def resolve_span(window: str | None, last_days: int | None, timezone: str, now: datetime) -> Span:
    """The part of a window that is within the last days."""
    start, end = parse_window(window or "..", timezone)
    return max(start, to_midnight(now) - timedelta(days=last_days)) if last_days else start, end


def parse_moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{text!r} is not a time. Write it as 2026-01-31 or 2026-01-31T02:00.") from None


def to_local_naive(moment: datetime, timezone: str) -> datetime:
    """What clocks in the time zone showed. A time without an offset is taken to be that already."""
    return moment.astimezone(ZoneInfo(timezone)).replace(tzinfo=None) if moment.tzinfo else moment


def to_local(moment: datetime, timezone: str) -> datetime:
    return moment.astimezone(ZoneInfo(timezone)) if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(timezone))


def to_midnight(day: date) -> datetime:
    return datetime(day.year, day.month, day.day)


def get_current_time() -> datetime:
    return datetime.now(UTC)
