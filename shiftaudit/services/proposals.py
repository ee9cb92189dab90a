"""Proposals to change a baseline or a model: their review by a second owner, and when they are void."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from pathlib import Path

from shiftaudit.errors import AuditError, ConflictError
from shiftaudit.records.accounts import Account
from shiftaudit.records.jobs import ApprovalRequest, BackgroundJob, Proposal
from shiftaudit.services.accounts import list_accounts
from shiftaudit.services.decisions import get_current_finding, normalize_reason
from shiftaudit.services.jobs import build_job, serialize_job
from shiftaudit.storage.account_store import normalize_name
from shiftaudit.storage.action_log import commit_files, lock_actions, log_action
from shiftaudit.storage.documents import DocumentStore
from shiftaudit.storage.workspace import Workspace


def open_proposals(workspace: Workspace) -> DocumentStore[Proposal]:
    return DocumentStore(workspace.get_private_directory("proposals"), Proposal)


def serialize_proposal(workspace: Workspace, proposal: Proposal, **changes: object) -> dict[Path, str]:
    return open_proposals(workspace).serialize_document(proposal.id, proposal.model_copy(update=changes))


def hash_settings(workspace: Workspace, name: str) -> str | None:
    deployment = workspace.settings.deployments.get(name)
    return hashlib.sha256(deployment.model_dump_json().encode()).hexdigest() if deployment else None


def find_void_reason(workspace: Workspace, proposal: Proposal) -> str | None:
    """Return what has changed since the evidence was gathered, if anything."""
    if hash_settings(workspace, proposal.deployment) != proposal.settings_hash:
        return "The deployment's settings have changed since it was proposed."
    try:
        latest = get_current_finding(workspace, proposal.deployment, proposal.change.audit_id)
    except (AuditError, ConflictError):
        return "The finding has changed since it was proposed."
    if proposal.trial and (latest.challenger and latest.challenger.key) != proposal.trial:
        return "The result of the challenger's trial has changed since it was proposed."
    return None


def read_proposal(workspace: Workspace, proposal_id: str) -> Proposal | None:
    """An open proposal that has become void is stored as void."""
    proposal = open_proposals(workspace).read_document(proposal_id)
    if proposal is None or proposal.state != "open" or not (reason := find_void_reason(workspace, proposal)):
        return proposal
    with lock_actions(workspace):
        # `workspace` may hold settings that are older than the proposal.
        current = open_proposals(workspace).read_document(proposal_id)
        if current == proposal and (reason := find_void_reason(Workspace(workspace.root), proposal)):
            commit_files(workspace, serialize_proposal(workspace, proposal, state="void", comment=reason))
        return open_proposals(workspace).read_document(proposal_id)


def iterate_open_proposals(workspace: Workspace) -> Iterator[Proposal]:
    for stored in open_proposals(workspace).iterate_documents([]):
        if stored.state == "open" and (proposal := read_proposal(workspace, stored.id)) and proposal.state == "open":
            yield proposal


def is_proposer(account: Account, proposal: Proposal) -> bool:
    """One name is one person, whether the account is local or from single sign-on."""
    proposer = proposal.proposer
    return account.id == proposer.account_id or normalize_name(account.name) == normalize_name(proposer.name)


def list_second_owners(workspace: Workspace, proposal: Proposal) -> list[Account]:
    """Return the deployment's other owners. While there is one, the proposer cannot approve."""
    if not workspace.settings.web.second_approval:
        return []
    return [
        account
        for account in list_accounts(workspace)
        if not is_proposer(account, proposal)
        and any(
            grant.role == "owner" and proposal.deployment in (grant.deployments or [proposal.deployment])
            for grant in account.grants
        )
    ]


def approve_proposal(workspace: Workspace, account: Account, proposal_id: str) -> BackgroundJob:
    """Return the queued job that carries the proposal out. The caller has checked the role of `account`."""
    with lock_actions(workspace):
        proposal, actor = _get_open_proposal(workspace, proposal_id), account.to_actor()
        is_own = is_proposer(account, proposal)
        if is_own and list_second_owners(workspace, proposal):
            raise ConflictError("You made this proposal, so another owner has to approve it.")
        job = build_job(actor, proposal.deployment, ApprovalRequest(proposal_id=proposal.id))
        files = serialize_proposal(
            workspace, proposal, state="approved", reviewer=None if is_own else actor, job_id=job.id
        )
        text = f"{'Confirmed their own' if is_own else 'Approved the'} proposal {proposal.id}"
        log_action(workspace, actor, "approve", [proposal.deployment], text, files | serialize_job(workspace, job))
    return job


def reject_proposal(workspace: Workspace, account: Account, proposal_id: str, comment: str) -> None:
    """The proposer's own rejection withdraws it."""
    comment = normalize_reason(comment)
    with lock_actions(workspace):
        proposal, actor = _get_open_proposal(workspace, proposal_id), account.to_actor()
        state = "withdrawn" if is_proposer(account, proposal) else "rejected"
        files = serialize_proposal(workspace, proposal, state=state, reviewer=actor, comment=comment)
        log_action(
            workspace, actor, "reject", [proposal.deployment], f"Proposal {proposal.id} {state}: {comment}", files
        )


def _get_open_proposal(workspace: Workspace, proposal_id: str) -> Proposal:
    proposal = read_proposal(workspace, proposal_id)
    if proposal is None or proposal.state != "open":
        detail = f"is {proposal.state}. {proposal.comment}" if proposal else "does not exist."
        raise ConflictError(f"The proposal {detail}".strip())
    return proposal
