"""Running one background job, through the same services as the commands."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict

from prefect import tags

from shiftaudit.errors import AuditError, InputError, TransientError, explain_failure
from shiftaudit.flows.audit import PartialFailureError, Results
from shiftaudit.flows.crash_recovery import JOB_TAG
from shiftaudit.records import jobs
from shiftaudit.services.audits import run_audits, run_comparison, run_remedy
from shiftaudit.services.jobs import find_incident_audit, update_job
from shiftaudit.services.proposal_work import apply_proposal, create_proposal
from shiftaudit.storage.workspace import Workspace


class JobResult(TypedDict, total=False):
    """The fields of a `BackgroundJob` that running it sets."""

    state: str
    message: str
    problems: list[str]
    record_id: str
    proposal_id: str


def run_job(root: Path, job: jobs.BackgroundJob) -> None:
    """Store the job's result. After a failure that may pass, it stays unfinished for another attempt."""
    workspace = Workspace(root)
    try:
        with tags(JOB_TAG), _report_progress(workspace, job):
            result = JobResult(state="finished") | _run_request(workspace, job)
    except PartialFailureError as error:
        result = JobResult(state="finished") | _describe_audit(error.results)
    except Exception as error:
        is_final = isinstance(error, AuditError | InputError) and not isinstance(error, TransientError)
        result = JobResult(state="failed" if is_final else "queued", message=explain_failure(error))
    update_job(workspace, job, result)


def _run_request(workspace: Workspace, job: jobs.BackgroundJob) -> JobResult:
    name, actor = job.deployment, job.actor.name
    match job.request:
        case jobs.AuditRequest(incident=incident, reason=reason):
            if incident and (audit := find_incident_audit(workspace, name, incident)):
                return JobResult(message=audit.summary, record_id=audit.id)
            return _describe_audit(run_audits(workspace, actor, [name], {"incident": incident, "reason": reason}))
        case jobs.RemedyRequest(model_name=model_name):
            return _run_remedy(workspace, job, model_name)
        case jobs.ComparisonRequest(models=models):
            deployed = workspace.get_deployment(name).model
            references = [str(deployed.uri or deployed.score) if model == jobs.DEPLOYED else model for model in models]
            done = run_comparison(workspace, actor, name, references, None)
            return JobResult(message=" ".join(done.record.sentences), record_id=done.record.id, problems=done.problems)
        case jobs.BaselineRequest() as request:
            return JobResult(message="The proposal is ready.", proposal_id=create_proposal(workspace, job, request).id)
        case jobs.ApprovalRequest(proposal_id=proposal_id):
            problems = list(filter(None, [apply_proposal(workspace, proposal_id)]))
            return JobResult(message="The change is in the settings.", proposal_id=proposal_id, problems=problems)


def _describe_audit(results: Results) -> JobResult:
    if not results.records:
        return JobResult(state="failed", message="The audit could not write its record.", problems=results.problems)
    (record,) = results.records
    result = JobResult(message=record.summary, record_id=record.id, problems=results.problems)
    return result | JobResult(state="failed") if record.failure else result


def _run_remedy(workspace: Workspace, job: jobs.BackgroundJob, model_name: str | None) -> JobResult:
    done = run_remedy(workspace, job.actor.name, job.deployment, model_name)
    (record,) = done.results.records
    sentences = [
        record.remedies.advice if record.remedies else f"No remedy could be tried. {record.summary}",
        done.refusal and f"Nothing was registered. {done.refusal}",
        done.registered and f"Registered {done.registered} as the challenger. What is deployed has not changed.",
    ]
    return _describe_audit(done.results) | JobResult(message=" ".join(filter(None, sentences)))


class ProgressHandler(logging.Handler):
    def __init__(self, workspace: Workspace, job: jobs.BackgroundJob) -> None:
        super().__init__()
        self.workspace, self.job = workspace, job

    def emit(self, record: logging.LogRecord) -> None:
        update_job(self.workspace, self.job, {"message": record.getMessage()})


@contextmanager
def _report_progress(workspace: Workspace, job: jobs.BackgroundJob) -> Iterator[None]:
    """Make each slow step's notice the job's message."""
    logger, handler = logging.getLogger("shiftaudit.steps"), ProgressHandler(workspace, job)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
