"""Findings: the reasons for a verdict. The first gives the headline, the top cause and the next step."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

from shiftaudit.messages import actions
from shiftaudit.messages.catalogue import Message
from shiftaudit.monitoring.change_point import ChangePoint
from shiftaudit.records.parts import VERDICTS, Part, Verdict


class Kind(Enum):
    """In order of priority within a verdict. A broken feed comes first, since it would explain the rest."""

    FEED = auto()
    NO_SCORES = auto()
    BACKWARDS = auto()
    UNRELATED_LABELS = auto()
    DEAD_FEED = auto()
    EVENT_GAP = auto()
    DETECTION = auto()
    SUSPECT_INPUT = auto()
    LABELS = auto()
    EXPOSURE = auto()
    TOO_FEW_ROWS = auto()
    EVENT_TIMING = auto()
    ALERTS = auto()
    ONE_GROUP = auto()
    METRIC = auto()
    GROUP = auto()
    ALARM = auto()
    SUSPECTED = auto()
    RETRACTED = auto()
    PROXY = auto()
    BAD_MODEL = auto()
    NET_HARM = auto()
    DISPARITY = auto()
    BETTER = auto()
    FORESEEN = auto()
    NO_OVERLAP = auto()
    NO_UNTREATED = auto()
    UNSURE = auto()
    FEW_LABELS = auto()
    VOLUME = auto()
    NEWEST_SCORES = auto()
    RECOVERED = auto()
    TOO_EARLY = auto()


# Under these, the labels or an input cannot be trusted to judge any model.
INCOMPLETE_LABELS = (Kind.LABELS, Kind.EVENT_TIMING, Kind.NO_UNTREATED)
DOUBTS = (Kind.UNRELATED_LABELS, Kind.SUSPECT_INPUT, Kind.EXPOSURE, *INCOMPLETE_LABELS)


@dataclass(frozen=True)
class Finding:
    """One reason for a verdict.

    Attributes:
        kind: Its rank among findings of one verdict. `strength` ranks those of one kind.
        message: What was found, as a code with parameters.
        action: What to check or do about it.
        nodes: The graph's nodes behind it, the main one first.
        blames_feed: It may be a fault in the data and not a change in the patients.
        columns: The inputs that it is about, if it is about some.
        began: Its onset, if the newest rows date it.
    """

    kind: Kind
    verdict: Verdict
    message: Message
    action: Message
    nodes: tuple[str, ...] = ()
    strength: tuple[float, ...] = ()
    blames_feed: bool = False
    columns: tuple[str, ...] = ()
    began: ChangePoint | None = None

    @property
    def next_step(self) -> Message:
        return actions.forbid_update(self.action, self.kind in INCOMPLETE_LABELS) if self.blames_feed else self.action

    @property
    def rules_out_fitting(self) -> bool:
        """A mere doubt about the feed does so only where it is behind a worsening."""
        return self.blames_feed and (self.verdict == "act" or self.kind in (Kind.METRIC, *DOUBTS))

    @property
    def priority(self) -> tuple[float, ...]:
        return VERDICTS.index(self.verdict), -self.kind.value, *self.strength


def build_feed_finding(
    kind: Kind, message: Message, nodes: tuple[str, ...] = (), verdict: Verdict = "act", column: str | None = None
) -> Finding:
    return Finding(
        kind, verdict, message, actions.CHECK_FEED, nodes, blames_feed=True, columns=(column,) if column else ()
    )


@dataclass(frozen=True)
class Result:
    """What an analysis gives: its section of the record, its findings, and limits on trust."""

    section: Part | None = None
    findings: tuple[Finding, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Advice:
    section: Part | None = None
    next_step: str | None = None


def sort_findings(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.priority, reverse=True)
