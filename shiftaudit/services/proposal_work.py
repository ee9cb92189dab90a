"""The steps of a proposal that read patients' rows: resolving it with its evidence, and carrying it out."""

from __future__ import annotations

from collections.abc import Iterator

from shiftaudit.config.request import choose_model
from shiftaudit.errors import AuditError, ConflictError, InputError, TransientError
from shiftaudit.integrations.changes import lock_changes
from shiftaudit.integrations.mlflow.models import pin_model
from shiftaudit.records.jobs import BackgroundJob, BaselineRequest, Evidence, Proposal
from shiftaudit.records.provenance import BaselineChange, Registration
from shiftaudit.records.summary import Summary
from shiftaudit.services.baseline import move_baseline, plan_baseline
from shiftaudit.services.decisions import get_current_finding
from shiftaudit.services.proposals import find_void_reason, hash_settings, open_proposals, serialize_proposal
from shiftaudit.storage.action_log import commit_files
from shiftaudit.storage.archive import Archive
from shiftaudit.storage.workspace import Workspace
from shiftaudit.tasks.pages import write_pages


def create_proposal(workspace: Workspace, job: BackgroundJob, request: BaselineRequest) -> Proposal:
    """Resolve the model's version, the window and the threshold, so that what is approved is what is applied."""
    if existing := open_proposals(workspace).read_document(job.id):
        return existing
    name, model = job.deployment, request.model
    finding = get_current_finding(workspace, name, request.audit_id)
    if model and choose_model(workspace.get_deployment(name).model, model).uri:
        model = pin_model(workspace, model).uri
    plan = plan_baseline(workspace, name, request.window, model, request.threshold)
    trial = (
        finding.challenger if model and finding.challenger and finding.challenger.key.startswith(f"{model} ") else None
    )
    evidence = [Evidence(title=f"The finding: {finding.status}", text=_describe_finding(finding), record_id=finding.id)]
    evidence += [Evidence(title="Trial on later patients", text=trial.text, record_id=finding.id)] if trial else []
    proposal = Proposal(
        id=job.id,
        deployment=name,
        proposer=job.actor,
        created=job.created,
        change=request.model_copy(update={"window": plan.window, "model": plan.model, "threshold": plan.threshold}),
        settings_hash=hash_settings(workspace, name),
        previous_threshold=workspace.get_deployment(name).threshold,
        has_custom_threshold=request.threshold is not None,
        trial=trial.key if trial else None,
        evidence=[*evidence, *(_iterate_model_evidence(Archive(workspace), name, model) if model else ())],
    )
    commit_files(workspace, serialize_proposal(workspace, proposal))
    return proposal


def _describe_finding(finding: Summary) -> str:
    return f"{finding.summary} Next: {finding.next_step}"


def _iterate_model_evidence(archive: Archive, name: str, model: str) -> Iterator[Evidence]:
    """The audit that `model` was fitted in, and the latest comparison that included it."""
    fitted_in = {event.audit_id for event in archive.read_events(name, Registration) if event.uri == model}
    for audit in archive.read_summaries(name):
        if audit.id in fitted_in and audit.remedy:
            yield Evidence(title="The remedy, on held-out patients", text=audit.remedy.text, record_id=audit.id)
    comparisons = [
        record
        for record in archive.read_comparisons(name, [])
        if any(model in (result.provenance.uri, result.provenance.score) for result in record.models.values())
    ]
    for record in comparisons[-1:]:
        yield Evidence(title=f"Comparison of {record.as_of[:10]}", text=" ".join(record.sentences), record_id=record.id)


def apply_proposal(workspace: Workspace, proposal_id: str) -> str | None:
    """Move the baseline as approved, once only. Returns why `params.yaml` was not committed."""
    with lock_changes(workspace):
        workspace, uncommitted = Workspace(workspace.root), None
        proposal = open_proposals(workspace).read_document(proposal_id)
        assert proposal is not None
        name, change = proposal.deployment, proposal.change
        try:
            if any(event.proposal_id == proposal.id for event in Archive(workspace).read_events(name, BaselineChange)):
                write_pages(workspace)
            elif reason := find_void_reason(workspace, proposal):
                raise ConflictError(reason)
            else:
                _, uncommitted = move_baseline(
                    workspace,
                    proposal.proposer,
                    name,
                    change.window,
                    change.reason,
                    change.model,
                    change.threshold,
                    proposal,
                )
        except TransientError:
            raise
        except (AuditError, InputError) as error:
            commit_files(workspace, serialize_proposal(workspace, proposal, state="void", comment=str(error)))
            raise
        commit_files(workspace, serialize_proposal(workspace, proposal, state="applied"))
    return uncommitted
