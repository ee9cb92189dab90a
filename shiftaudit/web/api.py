"""The HTTP API, for other systems. It takes bearer tokens only, so a browser's cookie cannot be used against it."""

from __future__ import annotations

from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from shiftaudit.config.windows import get_current_time
from shiftaudit.records.jobs import BackgroundJob
from shiftaudit.records.provenance import Decision
from shiftaudit.services.decisions import acknowledge_finding
from shiftaudit.services.jobs import build_audit_request, open_jobs, submit_job
from shiftaudit.storage.account_store import find_account
from shiftaudit.storage.history import Overview
from shiftaudit.storage.workspace import Workspace, to_slug
from shiftaudit.web.access import Caller
from shiftaudit.web.rendering import get_deployment_path
from shiftaudit.web.state import get_state

router = APIRouter(
    prefix="/api/deployments",
    dependencies=[Depends(HTTPBearer(auto_error=False))],  # for the OpenAPI document
    responses={401: {"description": "No valid token"}, 403: {"description": "The account's role is too small"}},
)


class DecisionBody(BaseModel):
    model_config = ConfigDict(extra="forbid")

    reason: str = Field(description="What was decided, and why. Name no patient.")
    audit_id: str | None = Field(None, description="The audit that was read. If its finding has changed, you get 409.")


class AuditBody(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    incident: str = Field(pattern=r"\S", description="The incident's id. Each is audited once at each deployment.")
    reason: str | None = Field(None, description="Why the audit is needed. Name no patient.")


class DeploymentView(BaseModel):
    name: str
    status: str = Field(description="ok, watch, cannot-assess, act, failed, too early or never audited")
    is_overdue: bool
    audit_id: str | None
    as_of: str | None
    summary: str | None
    next_step: str | None
    decision: Decision | None
    page: str = Field(description="The path of the deployment's page")


class JobView(BaseModel):
    id: str
    state: str = Field(description="queued, running, finished or failed")
    message: str = Field(description="The finding, or the cause of the failure")
    audit_id: str | None
    report: str | None = Field(description="The path of the report")
    url: str = Field(description="The path to poll")


def authenticate_token(request: Request) -> Caller:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    account = find_account(Workspace(get_state(request).root), "token", secret.strip())
    if scheme.lower() != "bearer" or account is None:
        raise HTTPException(401, "Send a valid token as `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"})
    return Caller(request, account)


TokenCaller = Annotated[Caller, Depends(authenticate_token)]


def authorize_owner(caller: TokenCaller, name: str) -> Caller:
    """As a dependency, it runs before the body is validated."""
    caller.require_deployment("owner", name)
    return caller


OwnerCaller = Annotated[Caller, Depends(authorize_owner)]


@router.get("")
def list_deployments(caller: TokenCaller) -> list[DeploymentView]:
    """List the deployments that the token's account may see, each with its current finding."""
    overview = Overview(caller.workspace, get_current_time())
    names = [name for name in caller.workspace.settings.deployments if caller.account.has_role("viewer", name)]
    return [_describe_deployment(overview, name) for name in names]


def _describe_deployment(overview: Overview, name: str) -> DeploymentView:
    status = overview.get_status(name)
    latest = status.latest
    return DeploymentView(
        name=name,
        status=status.badge,
        is_overdue=status.overdue,
        audit_id=latest.id if latest else None,
        as_of=latest.as_of if latest else None,
        summary=latest.summary if latest else None,
        next_step=latest.next_step if latest else None,
        decision=status.decision,
        page=get_deployment_path(name),
    )


@router.post("/{name:path}/decisions", status_code=201, responses={409: {"description": "No finding, or another"}})
def create_decision(caller: OwnerCaller, name: str, body: DecisionBody) -> Decision:
    """Acknowledge the deployment's current finding. It needs the role owner."""
    actor = caller.account.to_actor(uses_token=True)
    return acknowledge_finding(caller.workspace, actor, name, body.reason, body.audit_id)


@router.post("/{name:path}/audits", status_code=202)
def start_audit(caller: OwnerCaller, name: str, body: AuditBody, response: Response) -> JobView:
    """Queue an incident's audit. It needs the role owner. A repeat returns the same job, unless that one failed."""
    request = build_audit_request(body.incident, body.reason)
    job = submit_job(caller.workspace, caller.account.to_actor(uses_token=True), name, request)
    get_state(caller.request).dispatch_job(job)
    view = _describe_job(job)
    response.headers["Location"] = view.url
    return view


@router.get("/{name:path}/jobs/{job_id}")
def get_job(caller: TokenCaller, name: str, job_id: str) -> JobView:
    """Return a job's state and, once it has finished, its finding."""
    caller.require_deployment("viewer", name)
    if (job := open_jobs(caller.workspace, name).read_document(job_id)) is None:
        raise HTTPException(404, "There is no such job.")
    return _describe_job(job)


def _describe_job(job: BackgroundJob) -> JobView:
    return JobView(
        id=job.id,
        state=job.state,
        message=job.message,
        audit_id=job.record_id,
        report=job.record_id and f"/reports/{to_slug(job.deployment)}/{job.record_id}/report.html",
        url=f"{router.prefix}/{quote(job.deployment, safe='')}/jobs/{job.id}",
    )
