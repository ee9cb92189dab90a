"""Where a record came from, and who asked for it."""

from __future__ import annotations

from typing import Literal

from pydantic import Field, JsonValue

from shiftaudit.records.actions import Actor
from shiftaudit.records.parts import Part

FORMAT = 1


class SnapshotOrigin(Part):
    repo: str
    path: str
    rev: str
    commit: str
    committed: str | None = None
    md5: str


class ModelOrigin(Part):
    label: str
    score: str | dict[str, str] | None = None
    uri: str | None = None
    name: str | None = None
    version: str | None = None
    model_id: str | None = None
    digest: str | None = None


class Fitted(Part):
    """What a registered remedy was fitted on, which it carries with it."""

    deployment: str
    audit_id: str
    path: str
    commit: str
    committed: str
    md5: str
    through: str | None
    """The end of the last day with a labelled patient, in the site's time."""
    threshold: float | None = None
    """The one that it was judged at."""


class Provenance(Part):
    code: str
    libraries: dict[str, str]
    source: SnapshotOrigin | None = None
    target: SnapshotOrigin | None = None
    outcomes: SnapshotOrigin | None = None
    source_outcomes: SnapshotOrigin | None = None
    """An earlier version of the outcomes, if the newest has lost some of the source's."""
    reviews: SnapshotOrigin | None = None
    model: ModelOrigin | None = None

    @property
    def snapshots(self) -> dict[str, SnapshotOrigin]:
        return {side: origin for side, origin in self if isinstance(origin, SnapshotOrigin)}


class FailedExpectation(Part):
    side: str
    expectation: str
    column: str | None
    structural: bool
    """It is blocking, and stopped the audit."""
    success: bool
    text: str


class Validation(Part):
    success: bool
    checked: int
    findings: list[FailedExpectation]


class Incident(Part):
    id: str | None
    reason: str | None
    by: str


class SignedEvent(Part):
    at: str
    by: str
    actor: Actor | None = None
    """Who was authenticated, and how. Where it is absent, `by` is not verified."""

    @property
    def author(self) -> str:
        return str(self.actor or f"{self.by} (unverified)")


class BaselineChange(SignedEvent):
    reason: str
    window: str
    commit: str
    previous: dict[str, JsonValue]
    """The settings of the source before."""
    model: str | None = None
    """The one that is audited from then on, if that changed too."""
    threshold: float | None = None
    previous_threshold: float | None = None
    approver: Actor | None = None
    proposal_id: str | None = None

    def describe_change(self) -> str:
        model = f" with {self.model}" if self.model else ""
        if self.threshold not in (None, self.previous_threshold):
            previous = "none" if self.previous_threshold is None else f"{self.previous_threshold:g}"
            model += f" and the threshold {self.threshold:g} (it was {previous})"
        approval = f", approved by {self.approver}" if self.approver else ""
        return f"To {self.window}{model}, by {self.author}{approval}: {self.reason}"

    def is_in_force(self, window: str | None, rev: str) -> bool:
        """For a source with this window or, if it has none, at this revision."""
        return self.window == window if window else self.commit == rev


class Decision(SignedEvent):
    """Who saw an audit's finding, and what they decided."""

    reason: str
    audit_id: str
    status: str
    finding: str
    disparities: list[tuple[str, str]] = []
    """The column and the group of each disparity that the finding was about."""


class Registration(Part):
    """An audit's remedy, registered as the challenger."""

    at: str
    by: str
    uri: str
    audit_id: str


class Pruning(Part):
    at: str
    by: str
    md5: list[str]


class Stored(Part):
    """What every record in a workspace has."""

    id: str = Field(pattern=r"^[\w-]+$")
    deployment: str
    as_of: str = Field(pattern=r"^\d{4}-\d\d-\d\dT")
    by: str
    settings: dict[str, JsonValue]
    """As they were, without secrets."""
    provenance: Provenance
    validation: Validation | None = None
    tasks: dict[str, Literal["computed", "cached"]]
