"""Accepting a shift, by moving the source."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from shiftaudit.config.params import Changes, with_changes
from shiftaudit.config.request import Request, choose_model, get_system_user
from shiftaudit.config.sections import Deployment
from shiftaudit.config.windows import get_current_time, parse_window, to_local_naive
from shiftaudit.data.predictions import list_score_columns
from shiftaudit.data.scored_cohort import MIN_JUDGED
from shiftaudit.errors import InputError, without_secrets
from shiftaudit.integrations.changes import lock_changes, save_settings
from shiftaudit.integrations.mlflow.models import pin_model
from shiftaudit.integrations.mlflow.remedy_registration import ALIAS
from shiftaudit.records.actions import Actor
from shiftaudit.records.jobs import Proposal
from shiftaudit.records.provenance import BaselineChange
from shiftaudit.services.model_threshold import check_threshold, find_threshold
from shiftaudit.stats.arrays import Flags
from shiftaudit.storage.action_log import serialize_action
from shiftaudit.storage.archive import Archive
from shiftaudit.storage.workspace import Workspace
from shiftaudit.tasks.loading.deployment_inputs import load_inputs
from shiftaudit.tasks.loading.loader import DeploymentLoader
from shiftaudit.tasks.pages import write_pages


@dataclass(frozen=True)
class BaselinePlan:
    """`window` is None where a snapshot becomes the source. `changes` are those to the deployment's settings."""

    window: str | None
    commit: str
    model: str | None
    threshold: float | None
    changes: Changes

    @property
    def source(self) -> str:
        return self.window or f"the snapshot {self.commit[:12]}"


def plan_baseline(
    workspace: Workspace, name: str, window: str | None, model: str | None, threshold: float | None
) -> BaselinePlan:
    """Plan to make a window of the target's log the source or, without a `time`, its newest snapshot.

    `model` is the one that is deployed from then on, with `threshold` or else the one that it was judged at.
    """
    deployment, moment = workspace.get_deployment(name), get_current_time()
    switch, uri = _build_model_change(workspace, deployment, model) if model else ({}, None)
    loader = DeploymentLoader(workspace, name, deployment, moment)
    if threshold is not None:
        check_threshold(loader, model, threshold)
    elif model and deployment.threshold is not None:
        threshold = find_threshold(loader, model, deployment.threshold)
    switch |= {} if threshold is None else {"threshold": threshold}
    if deployment.time or window:
        window = window or _find_window_after_remedy(workspace, name, model, moment)
        changes, commit = _to_window(workspace, name, window, moment)
    else:
        changes, commit = _to_snapshot(workspace, name, moment)
    with_changes(workspace.params, name, changes | switch)  # Raises if the settings would be invalid.
    return BaselinePlan(window, commit, uri, threshold, changes | switch)


def move_baseline(
    workspace: Workspace,
    actor: Actor,
    name: str,
    window: str | None,
    reason: str,
    model: str | None = None,
    threshold: float | None = None,
    proposal: Proposal | None = None,
) -> tuple[BaselinePlan, str | None]:
    """Carry out `plan_baseline`, for `proposal` if there is one. Returns the plan, and why no commit was made."""
    with lock_changes(workspace):
        workspace = Workspace(workspace.root)
        plan, source = plan_baseline(workspace, name, window, model, threshold), workspace.get_deployment(name).source
        event = BaselineChange(
            at=get_current_time().isoformat(timespec="seconds"),
            by=actor.name,
            actor=actor,
            reason=reason,
            window=plan.source,
            commit=plan.commit,
            previous=source.model_dump(mode="json") | {"repo": without_secrets(source.repo)},
            model=plan.model and without_secrets(plan.model),
            threshold=plan.threshold,
            previous_threshold=workspace.get_deployment(name).threshold,
            approver=proposal.reviewer if proposal else None,
            proposal_id=proposal.id if proposal else None,
        )
        log, events = Archive(workspace).with_event(name, event)
        files = {workspace.params: with_changes(workspace.params, name, plan.changes), log: events}
        files |= serialize_action(workspace, actor, "baseline", [name], event.describe_change())
        uncommitted = save_settings(workspace, files, f"Move the baseline of {name} to {plan.source}")
    write_pages(Workspace(workspace.root))
    return plan, uncommitted


def _build_model_change(workspace: Workspace, deployment: Deployment, reference: str) -> tuple[Changes, str]:
    """A challenger is held at its version, or the next remedy to be registered would take its place unseen."""
    chosen = choose_model(deployment.model, reference)
    if chosen.uri is None:
        return {"model": {"score": reference, "uri": None}, "challenger": None}, reference
    pinned = pin_model(workspace, reference)
    uri = pinned.uri if reference.endswith(f"@{ALIAS}") else reference
    changes: Changes = {"model": {"uri": uri, "score": None, "output": None}, "challenger": None}
    if logged := list_score_columns(deployment.model.score):
        changes["columns"] = dict.fromkeys(logged, "ignore")
    return changes, uri


def _find_window_after_remedy(workspace: Workspace, name: str, model: str | None, moment: datetime) -> str:
    """The mature days whose patients played no part in fitting it. The log's last day may not be whole yet."""
    deployment = workspace.get_deployment(name)
    fitted = pin_model(workspace, model).fitted if model and choose_model(deployment.model, model).uri else None
    if fitted is None or fitted.through is None:
        raise InputError("Give --window, the mature dates of the target's log that are to be the source.")
    first = datetime.fromisoformat(fitted.through) + timedelta(days=1)
    last = to_local_naive(moment, deployment.zone) - timedelta(days=(deployment.horizon_days or 0) + 1)
    starts = load_inputs(DeploymentLoader(workspace, name, deployment, moment)).prepared.cohort.target.start
    if starts is not None and len(starts):
        last = min(last, starts.max().astype("datetime64[s]").item() - timedelta(days=1))
    if last.date() < first.date():
        raise InputError("No patient who came after the remedy has a mature label yet. Wait for later ones.")
    return f"{first:%Y-%m-%d}..{last:%Y-%m-%d}"


def _to_snapshot(workspace: Workspace, name: str, moment: datetime) -> tuple[Changes, str]:
    deployment = workspace.get_deployment(name)
    inputs = load_inputs(DeploymentLoader(workspace, name, deployment, moment))
    _check_labels(
        inputs.prepared.cohort.target.outcomes.is_estimable, deployment, "The newest snapshot has", "Wait for more."
    )
    commit = inputs.pinned["target"].commit
    return {"source": _copy_target_settings(deployment) | {"rev": commit}}, commit


def _copy_target_settings(deployment: Deployment) -> dict[str, object]:
    target = deployment.target
    own = target.model_dump(include={"repo", "path", "files", "where"}, exclude_defaults=True)
    return {"files": None, "where": {}, **own} | (
        {"repo": target.repo} if target.repo != deployment.source.repo else {}
    )


def _check_labels(is_labelled: Flags, deployment: Deployment, subject: str, advice: str) -> None:
    if len(is_labelled) < MIN_JUDGED or (deployment.label and np.mean(~is_labelled) > deployment.max_unlabelled):
        raise InputError(f"{subject} too few labelled rows for a baseline. {advice}")


def _to_window(workspace: Workspace, name: str, window: str, moment: datetime) -> tuple[Changes, str]:
    """The target is kept to the rows after it."""
    deployment = workspace.get_deployment(name)
    end = parse_window(window, deployment.zone)[1]
    mature_until = to_local_naive(moment, deployment.zone) - timedelta(days=deployment.horizon_days or 0)
    if end > mature_until:
        last = mature_until - timedelta(days=1)
        raise InputError(
            f"The window {window} includes immature rows, whose labels are biased. End it by {last:%Y-%m-%d}."
        )
    after = f"..{window.rpartition('..')[2]}"
    request = Request(
        moment, get_system_user(), source_window=window, source_from_target=True, target_window=f"{end.isoformat()}.."
    )
    inputs = load_inputs(DeploymentLoader(workspace, name, request.apply_to(deployment), moment))
    _check_labels(
        inputs.prepared.cohort.source.outcomes.is_estimable,
        deployment,
        f"The window {window} has",
        "Choose a longer or earlier one.",
    )
    commit, target = inputs.pinned["source"].commit, deployment.target
    earlier = {
        f"..{event.window.rpartition('..')[2]}" for event in Archive(workspace).read_events(name, BaselineChange)
    }
    excluded = [dates for dates in target.exclude if dates not in earlier]
    source = _copy_target_settings(deployment) | {
        "rev": commit,
        "window": window,
        "last_days": None,
        "exclude": excluded,
    }
    return {"source": source, "target": {"exclude": [*excluded, after]}}, commit
