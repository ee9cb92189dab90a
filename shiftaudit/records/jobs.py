"""Long work that was requested through the web application, and proposals to change a baseline or a model."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from shiftaudit.records.actions import Actor
from shiftaudit.records.parts import Part

DEPLOYED = "the deployed model"  # in a comparison, in place of its URI or column


class AuditRequest(Part):
    kind: Literal["audit"] = "audit"
    incident: str | None = None
    reason: str | None = None

    def __str__(self) -> str:
        return ": ".join(filter(None, [f"Audit for {self.incident}" if self.incident else "Audit", self.reason]))


class RemedyRequest(Part):
    kind: Literal["remedy"] = "remedy"
    model_name: str | None = None

    def __str__(self) -> str:
        return "Try remedies" + (f", and register the choice as {self.model_name}" if self.model_name else "")


class ComparisonRequest(Part):
    kind: Literal["compare"] = "compare"
    models: list[str]

    def __str__(self) -> str:
        return f"Compare {' with '.join(self.models)}"


class BaselineRequest(Part):
    """The options of `baseline`. `audit_id` is the audit whose finding the proposer saw."""

    kind: Literal["propose"] = "propose"
    audit_id: str
    reason: str
    window: str | None = None
    model: str | None = None
    threshold: float | None = None

    @property
    def title(self) -> str:
        threshold = "" if self.threshold is None else f" at the threshold {self.threshold:g}"
        return (f"a switch to {self.model}" if self.model else "a new baseline") + threshold

    def __str__(self) -> str:
        return f"Propose {self.title}: {self.reason}"


class ApprovalRequest(Part):
    kind: Literal["approve"] = "approve"
    proposal_id: str

    def __str__(self) -> str:
        return f"Carry out the proposal {self.proposal_id}"


JobRequest = AuditRequest | RemedyRequest | ComparisonRequest | BaselineRequest | ApprovalRequest


class BackgroundJob(Part):
    """`message` is the result, the cause of a failure, or the step under way. `problems` did not stop the job."""

    id: str
    deployment: str
    actor: Actor
    created: str
    request: JobRequest = Field(discriminator="kind")
    state: Literal["queued", "running", "finished", "failed"] = "queued"
    attempt_count: int = 0
    message: str = ""
    problems: list[str] = []
    record_id: str | None = None
    proposal_id: str | None = None

    @property
    def is_final(self) -> bool:
        return self.state in ("finished", "failed")


class Evidence(Part):
    title: str
    text: str
    record_id: str | None = None


class Proposal(Part):
    """`change` has its window, model version and threshold resolved.

    `settings_hash` and `trial` stand for the deployment's settings and the model's trial when it was made. `job_id` is
    the job that carries it out.
    """

    id: str
    deployment: str
    proposer: Actor
    created: str
    change: BaselineRequest
    settings_hash: str | None
    trial: str | None
    evidence: list[Evidence]
    previous_threshold: float | None = None
    has_custom_threshold: bool = False
    state: Literal["open", "approved", "rejected", "withdrawn", "void", "applied"] = "open"
    reviewer: Actor | None = None
    comment: str = ""
    job_id: str | None = None
