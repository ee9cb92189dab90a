"""The durable queue of long work. A job is on disk before its request is answered, so no outage loses it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

from shiftaudit.config.windows import get_current_time
from shiftaudit.errors import InputError
from shiftaudit.records.actions import Actor
from shiftaudit.records.jobs import AuditRequest, BackgroundJob, JobRequest
from shiftaudit.records.summary import Summary
from shiftaudit.services.decisions import normalize_reason
from shiftaudit.storage.action_log import commit_files, lock_actions, log_action
from shiftaudit.storage.archive import Archive, generate_id
from shiftaudit.storage.documents import DocumentStore
from shiftaudit.storage.workspace import Workspace, to_slug

MAX_INCIDENT_LENGTH = 200  # characters; the id becomes a tag and part of a run's name


def open_jobs(workspace: Workspace, name: str) -> DocumentStore[BackgroundJob]:
    return DocumentStore(workspace.get_private_directory("jobs") / to_slug(name), BackgroundJob)


def serialize_job(workspace: Workspace, job: BackgroundJob) -> dict[Path, str]:
    return open_jobs(workspace, job.deployment).serialize_document(job.id, job)


def build_job(actor: Actor, name: str, request: JobRequest) -> BackgroundJob:
    created = get_current_time().isoformat(timespec="seconds")
    return BackgroundJob(id=generate_id(), deployment=name, actor=actor, created=created, request=request)


def submit_job(workspace: Workspace, actor: Actor, name: str, request: JobRequest) -> BackgroundJob:
    """Queue `request` at the deployment `name`, or return the job that already covers it."""
    with lock_actions(workspace):
        for job in open_jobs(workspace, name).iterate_documents([]):
            if _is_duplicate(job, request):
                return job
        job = build_job(actor, name, request)
        log_action(workspace, actor, request.kind, [name], str(request), serialize_job(workspace, job))
    return job


def _is_duplicate(job: BackgroundJob, request: JobRequest) -> bool:
    if isinstance(request, AuditRequest) and isinstance(job.request, AuditRequest) and request.incident:
        return _is_same_incident(job.request.incident, request.incident) and job.state != "failed"
    return job.request == request and not job.is_final


def _is_same_incident(known_id: str | None, incident: str) -> bool:
    return known_id is not None and known_id.casefold() == incident.casefold()


def build_audit_request(incident: str | None, reason: str | None) -> AuditRequest:
    incident = " ".join((incident or "").split())
    if len(incident) > MAX_INCIDENT_LENGTH:
        raise InputError(f"Keep the incident's id within {MAX_INCIDENT_LENGTH} characters.")
    return AuditRequest(
        incident=incident or None, reason=normalize_reason(reason) if reason and reason.strip() else None
    )


def find_incident_audit(workspace: Workspace, name: str, incident: str) -> Summary | None:
    """Return the latest audit of the deployment `name`, as it runs, that was completed for `incident`."""
    audits = reversed(Archive(workspace).read_summaries(name))
    return next(
        (
            audit
            for audit in audits
            if audit.incident and _is_same_incident(audit.incident.id, incident) and audit.routine and not audit.failed
        ),
        None,
    )


def update_job(workspace: Workspace, job: BackgroundJob, changes: Mapping[str, object]) -> BackgroundJob:
    """Apply `changes` to the stored version of `job`."""
    with lock_actions(workspace):
        updated = (open_jobs(workspace, job.deployment).read_document(job.id) or job).model_copy(update=changes)
        commit_files(workspace, serialize_job(workspace, updated))
    return updated


def iterate_unfinished_jobs(workspace: Workspace) -> Iterator[BackgroundJob]:
    """Each deployment's oldest first."""
    with lock_actions(workspace):
        directories = sorted(workspace.get_private_directory("jobs").iterdir())
    for directory in directories:
        jobs = DocumentStore(directory, BackgroundJob).iterate_documents([])
        yield from reversed([job for job in jobs if not job.is_final])
