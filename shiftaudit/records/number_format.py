"""Figures and lists as a reader sees them."""

from __future__ import annotations

import math
from collections.abc import Sequence

ABSENT = "–"


def format_number(value: float | None, like: float | None = None, sign: str = "") -> str:
    """The value to the decimals that give three digits of `like`, so that figures read side by side line up."""
    if value is None:
        return ABSENT
    size = abs(like or value) or 1
    decimals = min(8, max(0, 2 - math.floor(math.log10(size))))
    return f"{round(value, decimals) + 0.0:{sign},.{decimals}f}".replace("-", "−")


def format_signed(value: float | None, like: float | None = None) -> str:
    return format_number(value, like, "+")


def format_count(value: float | None, sign: str = "") -> str:
    """A number of patients, with a decimal only where it is small."""
    if value is None:
        return ABSENT
    return f"{round(value, 1 if abs(value) < 10 else 0) + 0.0:{sign},g}".replace("-", "−")


def format_percent(share: float | None, absent: str = "few") -> str:
    if share is None:
        return absent
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def join_names(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def join_some(names: Sequence[str], limit: int = 3) -> str:
    return join_names(names if len(names) <= limit else [*names[: limit - 1], f"{len(names) - limit + 1} more"])
