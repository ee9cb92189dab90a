"""One deployment's audit, from its snapshots to its published record. It ends in a record even when it fails."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from shiftaudit.audit.assessment import merge_fields
from shiftaudit.audit.window import AuditRunContext
from shiftaudit.config.request import Request
from shiftaudit.config.sections import Deployment
from shiftaudit.config.windows import get_current_time, to_local
from shiftaudit.errors import AuditError, explain_failure, is_debugging
from shiftaudit.integrations.mlflow.models import pin_model
from shiftaudit.monitoring.sequential_monitor import SequentialMonitor
from shiftaudit.records.audit import Assessment, AuditRecord
from shiftaudit.records.provenance import FORMAT, BaselineChange, Decision, Incident
from shiftaudit.records.summary import Summary
from shiftaudit.reporting.pages import render_audit
from shiftaudit.storage.archive import Archive, read_record
from shiftaudit.storage.workspace import Workspace, to_slug
from shiftaudit.tasks.loading.deployment_inputs import load_inputs
from shiftaudit.tasks.loading.loader import DeploymentLoader
from shiftaudit.tasks.loading.snapshot_pinning import pin_snapshots
from shiftaudit.tasks.network import save_for_network
from shiftaudit.tasks.steps import Steps


@dataclass(frozen=True)
class Job:
    """With a `failure`, it is only put on record."""

    root: Path
    name: str
    deployment: Deployment
    request: Request
    feed_failures: tuple[str, ...] = ()
    audit_id: str = ""
    failure: str | None = None


@dataclass(frozen=True)
class Published:
    """`problems` did not stop the audit."""

    record: AuditRecord
    report: Path
    problems: list[str]


def audit_deployment(job: Job) -> Published:
    workspace, problems = Workspace(job.root), list[str]()
    archive, steps = Archive(workspace), Steps(workspace, job.name)
    with workspace.lock_snapshots():
        earlier = archive.read_summaries(job.name, problems)
        for path in archive.list_deferred(job.name):
            _publish_record(archive, read_record(path, AuditRecord), earlier)
            path.unlink(missing_ok=True)
        record = _build_record(job, steps, earlier, problems)
        return Published(record, steps.run_uncached("report", _publish_record, archive, record, earlier), problems)


def defer_record(job: Job) -> None:
    """Keep the record of `job.failure` in the private state, until `reports/` can be written again."""
    workspace = Workspace(job.root)
    Archive(workspace).defer_record(_build_record(job, Steps(workspace, job.name), [], []))


def _build_record(job: Job, steps: Steps, earlier: list[Summary], problems: list[str]) -> AuditRecord:
    request, deployment = job.request, job.deployment
    as_of = to_local(request.as_of, deployment.zone)
    loader = DeploymentLoader(steps.workspace, job.name, deployment, as_of, steps, steps.run_uncached)
    trail, failure = loader.trail, None
    try:
        assessment, monitor = _assess_job(loader, job, earlier)
        if monitor and request.routine:
            steps.keys.add(save_for_network(steps.workspace, job.audit_id, monitor))
        if deployment.time and request.routine:
            # What last night's audit of a dated log alone used will never be asked for again.
            listing = steps.workspace.get_private_directory("used", "current" if request.current else "past") / to_slug(
                job.name
            )
            steps.store.replace_keys(listing, steps.keys)
    except Exception as error:
        if is_debugging():
            raise
        failure = " ".join([*job.feed_failures, explain_failure(error)])
        assessment = build_failed_assessment(failure, deployment)
        if deployment.model.uri and not (trail.model or job.failure):
            with suppress(AuditError):  # A failed audit is still one of that version.
                trail.model = pin_model(steps.workspace, deployment.model.uri).get_origin()
        steps.report_failure(
            "validation-failed" if trail.validation and not trail.validation.success else "failed", failure
        )
    asked = request.incident or request.reason
    moved = Archive(steps.workspace).try_read_events(job.name, BaselineChange, problems)
    record_fields = {
        "id": job.audit_id,
        "deployment": job.name,
        "failure": failure,
        "as_of": as_of.isoformat(timespec="seconds"),
        "created": get_current_time().isoformat(timespec="seconds"),
        "by": request.by,
        "trigger": request.trigger,
        "routine": request.routine,
        "differs": request.differs,
        "incident": Incident(id=request.incident, reason=request.reason, by=request.by) if asked else None,
        "stale": assessment.stale,
        "baseline": moved[-1]
        if moved and moved[-1].is_in_force(deployment.source.window, deployment.source.rev)
        else None,
        "settings": trail.settings,
        "provenance": trail.provenance,
        "validation": trail.validation,
        "tasks": steps.states,
    }
    return AuditRecord.model_validate(merge_fields(assessment) | record_fields)


def _assess_job(
    loader: DeploymentLoader, job: Job, earlier: list[Summary]
) -> tuple[Assessment, SequentialMonitor | None]:
    if job.failure:
        raise AuditError(job.failure)
    request = job.request
    rewound = {"outcomes", "reviews"} if request.target_rev else {"outcomes", "reviews", "target"}
    inputs = load_inputs(loader, pin_snapshots(loader, frozenset(rewound if request.rewind else ())))
    inputs.validate_tables([inputs.deployment.model], save=request.current)
    run_context = AuditRunContext(
        loader.as_of,
        incident=bool(request.incident),
        scheduled=request.trigger == "schedule",
        requests_remedies=request.requests_remedies,
        snapshot=inputs.pinned["target"].md5 if request.routine else None,
        earlier=tuple(earlier),
        feed_failures=job.feed_failures,
        acknowledged=_list_acknowledged_disparities(loader),
    )
    return inputs.assess_deployment(run_context)


def _list_acknowledged_disparities(loader: DeploymentLoader) -> tuple[tuple[str, str], ...]:
    """Those decided by the audit's time, and since the baseline or the model last changed."""
    archive = Archive(loader.workspace)
    changes = [datetime.fromisoformat(one.at) for one in archive.try_read_events(loader.name, BaselineChange, [])]
    return tuple(
        key
        for decision in archive.try_read_events(loader.name, Decision, [])
        if (decided_at := datetime.fromisoformat(decision.at)) <= loader.as_of
        and not any(decided_at < changed_at <= loader.as_of for changed_at in changes)
        for key in decision.disparities
    )


def build_failed_assessment(message: str, deployment: Deployment) -> Assessment:
    return Assessment(
        format=FORMAT,
        verdict="cannot-assess",
        causes=[],
        summary=f"The audit could not run. {message}",
        next_step="Fix the cause and run the audit again. Until then, performance is unknown.",
        owner=deployment.owner,
        metrics={},
    )


def _publish_record(archive: Archive, record: AuditRecord, earlier: list[Summary]) -> Path:
    """Write the record and its page."""
    files = {"audit.json": record.to_json(), "report.html": render_audit(record, earlier)}
    return archive.publish_record(record.deployment, record.id, files) / "report.html"
