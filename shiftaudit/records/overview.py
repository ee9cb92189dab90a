"""What the index, a deployment's page and the history say of each deployment."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

from shiftaudit.records.harm import WardCost
from shiftaudit.records.parts import Part
from shiftaudit.records.provenance import Decision
from shiftaudit.records.summary import Summary

EventKind = Literal[
    "audit",
    "failed",
    "other audit",
    "incident",
    "comparison",
    "validation",
    "decision",
    "remedy proposed",
    "remedy registered",
    "challenger",
    "model changed",
    "baseline changed",
]


@dataclass(frozen=True)
class StatusPeriod:
    """Audits in a row with one finding: how many, and the time and id of the last."""

    audits: int
    until: str
    last: str


@dataclass(frozen=True)
class Event:
    """`record` is the id of its page. `is_undecided` says that it was `act` at the time, and nobody acknowledged it."""

    time: str
    kind: EventKind
    text: str
    status: str | None = None
    record: str | None = None
    is_undecided: bool = False
    cost: WardCost | None = None
    spell: StatusPeriod | None = None


@dataclass(frozen=True)
class Gap:
    """Nights in a row on which an audit was due and none ran. Nobody missed those from before the first audit ran."""

    first: date
    last: date
    nights: int
    is_before_start: bool

    def __str__(self) -> str:
        return f"{self.first} to {self.last}" if self.nights > 1 else str(self.first)


class Past(Part):
    """A deployment over some dates. `counts` are of its audits by status, and `status` is the last routine one's."""

    name: str
    models: list[str]
    status: str | None
    counts: dict[str, int]
    events: list[Event]
    unreadable: int

    def select_events(self, *kinds: EventKind) -> list[Event]:
        return [event for event in self.events if event.kind in kinds]


@dataclass(frozen=True)
class History:
    """`folder` holds the deployment's pages. One that `is_retired` has left the settings."""

    folder: str
    owner: str | None
    is_retired: bool
    past: Past
    gaps: list[Gap]
    has_page: bool

    @property
    def missed(self) -> int:
        return sum(gap.nights for gap in self.gaps if not gap.is_before_start)


@dataclass(frozen=True)
class DeploymentStatus:
    """`trend` is the time and status of the latest nights, and `decision` is the one on today's finding.

    `news` are the recent incidents, and what was done after the latest audit. `stamp` changes with the records.
    """

    stamp: str
    history: History
    latest: Summary | None
    decision: Decision | None
    news: list[Event]
    trend: list[tuple[str, str]]
    overdue: bool
    age: timedelta

    @property
    def name(self) -> str:
        return self.history.past.name

    @property
    def awaits_audit(self) -> bool:
        return any(event.kind == "baseline changed" for event in self.news)

    @property
    def badge(self) -> str:
        if self.latest is None:
            return "never audited"
        return "too early" if self.latest.is_too_early else self.latest.status
