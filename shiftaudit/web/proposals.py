"""A proposal's page, and its approval or rejection."""

from __future__ import annotations

from fastapi import APIRouter, HTTPException, Response

from shiftaudit.config.web import Role
from shiftaudit.errors import InputError
from shiftaudit.records.jobs import Proposal
from shiftaudit.services import proposals
from shiftaudit.services.jobs import open_jobs
from shiftaudit.web.access import Caller, FormFields, SignedIn
from shiftaudit.web.rendering import get_job_path, redirect_to, render_form
from shiftaudit.web.state import get_state

router = APIRouter(prefix="/proposals/{proposal_id}")


def _get_proposal(caller: Caller, proposal_id: str, role: Role) -> Proposal:
    if (proposal := proposals.read_proposal(caller.workspace, proposal_id)) is None:
        caller.require_role(role, proposal_id)  # A limited account cannot tell a missing one from another site's.
        raise HTTPException(404, "There is no such proposal.")
    caller.require_role(role, proposal.deployment)
    return proposal


def _render_proposal(caller: Caller, proposal_id: str, error: InputError | None = None) -> Response:
    proposal, workspace = _get_proposal(caller, proposal_id, "viewer"), caller.workspace
    return render_form(
        caller.request,
        "proposal",
        error,
        proposal=proposal,
        job=open_jobs(workspace, proposal.deployment).read_document(proposal.job_id or ""),
        can_act=caller.account.has_role("owner", proposal.deployment),
        is_own=proposals.is_proposer(caller.account, proposal),
        second_owners=proposals.list_second_owners(workspace, proposal),
    )


@router.get("")
def show_proposal(caller: SignedIn, proposal_id: str) -> Response:
    return _render_proposal(caller, proposal_id)


@router.post("/approve")
def approve_proposal(caller: SignedIn, proposal_id: str, _: FormFields) -> Response:
    _get_proposal(caller, proposal_id, "owner")
    try:
        job = proposals.approve_proposal(caller.workspace, caller.account, proposal_id)
    except InputError as error:
        return _render_proposal(caller, proposal_id, error)
    get_state(caller.request).dispatch_job(job)
    return redirect_to(get_job_path(job))


@router.post("/reject")
def reject_proposal(caller: SignedIn, proposal_id: str, fields: FormFields) -> Response:
    _get_proposal(caller, proposal_id, "owner")
    try:
        proposals.reject_proposal(caller.workspace, caller.account, proposal_id, fields.get("reason", ""))
    except InputError as error:
        return _render_proposal(caller, proposal_id, error)
    return redirect_to(f"/proposals/{proposal_id}")
