"""The sections on what the harm costs a ward, and on who is hurt."""

from __future__ import annotations

from typing import Literal

from shiftaudit.records.parts import Compared, Figure, Part, Verdict


class WardCost(Part):
    """Against the source's rates, at the target's volume."""

    per: Literal["a week", "per 1,000 patients"]
    missed: Figure | None
    """More outcomes without an alert."""
    missed_unforeseen: Figure | None
    """Those of them that the scores do not foresee."""
    alerts: Figure | None
    """More alerts."""


class Cost(Part):
    cost: WardCost | None = None


class GroupResult(Part):
    """Its intervals allow for the search that found it."""

    rule: str
    text: str
    verdict: Verdict
    history: Literal["new", "worsened", "old"]
    listed: bool
    along: str | None
    """The input along which the departure grows, if the rule only marks its far end."""
    rows: list[int | None]
    effect: Figure | None
    """The odds ratio against the other patients, or for a number the difference. For an old flaw it is the source's,
    and otherwise its change since the source."""
    mechanism: str | None
    metrics: dict[str, Compared | None]


class Groups(Part):
    groups: list[GroupResult] | None = None
    """Those that are hurt since the source, the clearest first. None where there were no labels to search with."""
    old_flaws: list[GroupResult] = []
