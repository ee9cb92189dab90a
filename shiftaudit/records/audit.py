"""The record of one audit."""

from __future__ import annotations

from typing import Literal

from shiftaudit.records.alerts import AlertTiming, DecisionCurve
from shiftaudit.records.causes import Causes
from shiftaudit.records.fairness import Fairness
from shiftaudit.records.harm import Cost, Groups
from shiftaudit.records.incomplete_labels import IncompleteLabels
from shiftaudit.records.monitoring import Monitored, TooEarly, When
from shiftaudit.records.origins import Origins
from shiftaudit.records.parts import Part, Reason, Verdict
from shiftaudit.records.provenance import BaselineChange, Incident, Stored
from shiftaudit.records.remedies import Challenged, Remedies
from shiftaudit.records.sections import Coverage, EarlyWarning, Expected, Freshness, Performance, RootCauses

Trigger = Literal["manual", "schedule", "backfill"]


class Conclusion(Part):
    """The first screen."""

    format: int
    verdict: Verdict
    causes: list[str]
    """Harmful causes for any metric, and nodes behind a warning. The summary's come first."""
    summary: str
    next_step: str
    about: list[str] = []
    """The inputs that the summary is about."""
    since: When | None = None
    """When what the summary says began, where the rows have times."""
    reasons: list[Reason] = []
    warnings: list[str] = []
    owner: str | None = None


# Pydantic lays the fields out from the last base to the first.
class Assessment(
    Freshness,
    EarlyWarning,
    RootCauses,
    Expected,
    Performance,
    Origins,
    Causes,
    Challenged,
    Remedies,
    Monitored,
    TooEarly,
    AlertTiming,
    DecisionCurve,
    Fairness,
    Groups,
    Cost,
    IncompleteLabels,
    Coverage,
    Conclusion,
):
    """What the analyses found. `explain` gives this much."""

    @property
    def also(self) -> str | None:
        """Harm that the summary does not tell of: an alarm with an onset of its own, or a hurt group."""
        for episode in self.monitoring.episodes[-1:] if self.monitoring else ():
            if self.since and not episode.recovery and episode.onset.high < self.since.low:
                return f"Since {episode.onset}: {episode.text}"
        hurt = [group.text for group in self.groups or () if group.verdict == "act"]
        return hurt[0] if hurt and self.summary not in hurt else None

    @property
    def is_too_early(self) -> bool:
        """Whether nothing but the want of patients keeps it from `ok`."""
        return self.too_early is not None and sum(reason.verdict != "ok" for reason in self.reasons) <= 1


class AuditRecord(Stored, Assessment):
    created: str
    trigger: Trigger
    routine: bool
    """It audits the deployment as its settings describe it, and so belongs in the trend."""
    differs: list[str] = []
    """Where it is not routine, what it took in place of the settings'."""
    failure: str | None
    incident: Incident | None
    baseline: BaselineChange | None

    @property
    def status(self) -> str:
        return "failed" if self.failure else self.verdict
