"""The forms with which an owner acts on a deployment, and the page that follows a job."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal

from fastapi import APIRouter, HTTPException, Response

from shiftaudit.config.windows import get_current_time, parse_window
from shiftaudit.errors import AuditError, InputError
from shiftaudit.records import jobs
from shiftaudit.services.decisions import acknowledge_finding, get_current_finding, normalize_reason
from shiftaudit.services.jobs import build_audit_request, open_jobs, submit_job
from shiftaudit.services.model_choices import check_model_choice, list_model_choices
from shiftaudit.storage.history import Overview
from shiftaudit.storage.workspace import to_slug
from shiftaudit.web.access import Caller, FormFields, SignedIn
from shiftaudit.web.rendering import get_deployment_path, get_job_path, redirect_to, render_form, render_page
from shiftaudit.web.state import get_state

FormName = Literal["decision", "audit", "remedy", "compare", "propose"]
Fields = dict[str, str]

router = APIRouter(prefix="/deployments/{slug}")


@router.get("/jobs/{job_id}")
def show_job(caller: SignedIn, slug: str, job_id: str) -> Response:
    caller.require_role("viewer", name := caller.resolve_slug(slug))
    if (job := open_jobs(caller.workspace, name).read_document(job_id)) is None:
        raise HTTPException(404, "There is no such job.")
    if job.proposal_id and job.state == "finished" and not job.problems:
        return redirect_to(f"/proposals/{job.proposal_id}")
    can_act = caller.account.has_role("owner", name)
    return render_page(caller.request, "job", job=job, can_act=can_act, is_limited=caller.is_limited)


@router.get("/{form}")
def show_form(caller: SignedIn, slug: str, form: FormName, remedy: bool = False) -> Response:
    """With `remedy`, the newest version of the deployment's remedy is selected."""
    caller.require_deployment("owner", name := caller.resolve_slug(slug))
    choices = list_model_choices(caller.workspace, caller.account, name) if remedy else []
    remedies = [uri for uri in choices if uri.startswith(f"models:/{_get_remedy_name(name)}/")]
    return _render_deployment_form(caller, name, form, {"model": remedies[-1]} if remedies else {}, None)


@router.post("/{form}")
def submit_form(caller: SignedIn, slug: str, form: FormName, fields: FormFields) -> Response:
    caller.require_deployment("owner", name := caller.resolve_slug(slug))
    workspace, actor = caller.workspace, caller.account.to_actor()
    try:
        if form == "decision":
            acknowledge_finding(workspace, actor, name, fields.get("reason", ""), fields.get("audit_id", ""))
            return redirect_to(get_deployment_path(name))
        job = submit_job(workspace, actor, name, REQUEST_PARSERS[form](caller, name, fields))
    except InputError as error:
        return _render_deployment_form(caller, name, form, fields, error)
    get_state(caller.request).dispatch_job(job)
    return redirect_to(get_job_path(job))


def _render_deployment_form(caller: Caller, name: str, form: str, fields: Fields, error: InputError | None) -> Response:
    workspace, models, registry_failure = caller.workspace, [], None
    if form in ("compare", "propose"):
        try:
            models = list_model_choices(workspace, caller.account, name)
        except AuditError as failure:
            registry_failure = failure
    return render_form(
        caller.request,
        f"{form}_form",
        error,
        fields=fields,
        name=name,
        deployment=workspace.get_deployment(name),
        finding=Overview(workspace, get_current_time()).get_digest(name).latest,
        models=models,
        registry_failure=registry_failure,
        remedy_name=_get_remedy_name(name),
    )


def _get_remedy_name(name: str) -> str:
    """It is not the user's to choose, since registering under another site's name would replace its challenger."""
    return f"{to_slug(name)}-remedy"


def _parse_audit(_: Caller, __: str, fields: Fields) -> jobs.JobRequest:
    return build_audit_request(fields.get("incident"), fields.get("reason"))


def _parse_remedy(_: Caller, name: str, fields: Fields) -> jobs.JobRequest:
    return jobs.RemedyRequest(model_name=_get_remedy_name(name) if fields.get("register") else None)


def _parse_model(caller: Caller, name: str, fields: Fields, key: str) -> str | None:
    version, column = fields.get(key, ""), fields.get(f"{key}_column", "").strip()
    if version and column:
        raise InputError("Choose a version or give a column of scores, but not both.")
    return check_model_choice(caller.workspace, caller.account, name, version or column) if version or column else None


def _parse_comparison(caller: Caller, name: str, fields: Fields) -> jobs.JobRequest:
    models = [_parse_model(caller, name, fields, key) or jobs.DEPLOYED for key in ("first", "second")]
    if models[0] == models[1]:
        raise InputError("Choose two different models.")
    return jobs.ComparisonRequest(models=models)


def _parse_proposal(caller: Caller, name: str, fields: Fields) -> jobs.JobRequest:
    first, last = fields.get("first_day", "").strip(), fields.get("last_day", "").strip()
    if bool(first) != bool(last):
        raise InputError("Give both the first and the last day of the new baseline.")
    window, model = f"{first}..{last}" if first else None, _parse_model(caller, name, fields, "model")
    if window:
        parse_window(window)
    elif not model and caller.workspace.get_deployment(name).time:
        raise InputError("Give the first and the last day of the new baseline.")
    return jobs.BaselineRequest(
        audit_id=get_current_finding(caller.workspace, name, fields.get("audit_id", "")).id,
        reason=normalize_reason(fields.get("reason", "")),
        window=window,
        model=model,
        threshold=_parse_threshold(fields.get("threshold", "").strip()),
    )


def _parse_threshold(text: str) -> float | None:
    try:
        if not text or math.isfinite(float(text)):
            return float(text) if text else None
    except ValueError:
        pass
    raise InputError("The threshold must be a number, such as 0.2.")


REQUEST_PARSERS: dict[str, Callable[[Caller, str, Fields], jobs.JobRequest]] = {
    "audit": _parse_audit,
    "remedy": _parse_remedy,
    "compare": _parse_comparison,
    "propose": _parse_proposal,
}
