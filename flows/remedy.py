"""The flow that tries the remedies at one deployment, and can register the choice as its challenger."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
from prefect import flow

from shiftaudit.config.params import with_changes
from shiftaudit.config.request import Request, get_system_user
from shiftaudit.config.windows import get_current_time
from shiftaudit.data.column_schema import ColumnSchema
from shiftaudit.data.predictions import list_score_columns
from shiftaudit.errors import InputError
from shiftaudit.flows.audit import Results, audit_all, finish_run, open_workspace
from shiftaudit.flows.crash_recovery import mark_running
from shiftaudit.integrations.changes import lock_changes, save_settings
from shiftaudit.integrations.mlflow.remedy_registration import ALIAS, RemedyArtifact, register_remedy
from shiftaudit.records.audit import AuditRecord
from shiftaudit.records.provenance import Fitted, Registration
from shiftaudit.stats.formula import Formula, apply_formulas, list_columns
from shiftaudit.storage.archive import Archive
from shiftaudit.storage.workspace import Workspace
from shiftaudit.tasks.loading.deployment_inputs import load_inputs
from shiftaudit.tasks.loading.loader import DeploymentLoader
from shiftaudit.tasks.loading.recorded_settings import read_recorded_settings
from shiftaudit.tasks.pages import write_pages
from shiftaudit.tasks.steps import Steps, sanitize_errors


@dataclass(frozen=True)
class Outcome:
    """`registered` is the challenger's URI. `refusal` says why there is none, if one was asked for."""

    results: Results
    registered: str | None = None
    refusal: str | None = None


@flow(name="remedy", persist_result=False)
def remedy(workspace: str, deployment: str, model_name: str | None = None, by: str | None = None) -> Outcome:
    """Audit a deployment now, and try the remedies whatever the verdict.

    Args:
        workspace: The folder with params.yaml.
        deployment: Its name.
        model_name: A name in MLflow's registry, under which to log the recommended remedy as the challenger.
        by: Your name, for the record.
    """
    opened_workspace = open_workspace(workspace)
    if model_name:
        reject_deployed_name(opened_workspace, model_name)
    results = audit_all(
        opened_workspace, [(deployment, Request(get_current_time(), by or get_system_user(), requests_remedies=True))]
    )
    (record,) = results.records
    if not model_name:
        return Outcome(results)
    if refusal := _describe_refusal(record):
        return Outcome(results, refusal=refusal)
    with mark_running(opened_workspace), opened_workspace.lock_snapshots():
        artifact = sanitize_errors(lambda: _build_artifact(opened_workspace, record))()
        steps = Steps(opened_workspace, deployment)
        uri = steps.run_uncached("register", register_remedy, opened_workspace, model_name, artifact)
    with lock_changes(opened_workspace):
        settings = with_changes(opened_workspace.params, deployment, {"challenger": f"models:/{model_name}@{ALIAS}"})
        event = Registration(
            at=get_current_time().isoformat(timespec="seconds"), by=record.by, uri=uri, audit_id=record.id
        )
        log, events = Archive(opened_workspace).with_event(deployment, event)
        uncommitted = save_settings(
            opened_workspace, {opened_workspace.params: settings, log: events}, f"Try {uri} at {deployment}"
        )
        results.add_problems(*filter(None, [uncommitted]))
    results.try_step(steps, "pages", write_pages, opened_workspace, results.network)
    finish_run(steps)
    return Outcome(results, uri)


def reject_deployed_name(workspace: Workspace, name: str) -> None:
    """A new version or a moved alias must not become what some deployment runs."""
    moving = {f"models:/{name}@{ALIAS}", f"models:/{name}/latest", f"models:/{name}/none"}
    for site, deployment in workspace.get_deployments().items():
        if (deployment.model.uri or "").lower() in {uri.lower() for uri in moving}:
            raise InputError(
                f"{site} runs {deployment.model.uri}, which this would change. Register it under another name."
            )


def _describe_refusal(record: AuditRecord) -> str | None:
    if record.remedies is None:
        return "No remedy could be tried."
    return {
        "none": "No remedy is recommended.",
        "feed": "A broken feed is corrected where it is made, and not in a model.",
        "threshold": "A new threshold is a setting, and needs no model.",
    }.get(record.remedies.best)


def _build_artifact(workspace: Workspace, record: AuditRecord) -> RemedyArtifact:
    """The recorded remedy, with the very rows and model that it was fitted to."""
    assert record.remedies is not None
    deployment = read_recorded_settings(workspace, record)
    inputs = load_inputs(
        DeploymentLoader(workspace, record.deployment, deployment, datetime.fromisoformat(record.as_of))
    )
    prepared, model = inputs.prepared, deployment.model
    target, snapshot = prepared.cohort.target, inputs.pinned["target"]
    before = inputs.score_cohort(prepared, model)[0].values[len(prepared.cohort.source.rows) :]
    chosen = record.remedies.candidates[record.remedies.best]
    formulas: dict[int, Formula] = chosen.formulas
    typed = ColumnSchema.from_table(prepared.columns.table, target.rows.form).convert_columns(
        target.rows.frame, list_columns(formulas)
    )
    fitted = Fitted(
        deployment=record.deployment,
        audit_id=record.id,
        path=snapshot.snapshot.path,
        commit=snapshot.commit,
        committed=snapshot.committed.isoformat(),
        md5=snapshot.md5,
        through=None if target.start is None else _format_end_of_day(target.start[target.outcomes.is_estimable].max()),
        threshold=deployment.threshold if chosen.threshold is None else chosen.threshold,
    )
    return RemedyArtifact(
        formulas=formulas,
        deployed=model.uri,
        score_columns=[] if model.uri else list_score_columns(model.score),
        task=replace(prepared.build_scoring_task(model), tables=[target.rows]),
        before=before,
        after=apply_formulas(formulas, before, typed),
        fitted=fitted,
        description=f"{record.remedies.advice} From audit {record.id} of {record.deployment}.",
    )


def _format_end_of_day(moment: np.datetime64) -> str:
    """The moment itself would be one patient's."""
    return str((moment.astype("datetime64[D]") + 1).astype("datetime64[s]") - 1)
