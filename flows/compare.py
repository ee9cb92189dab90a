"""The flow that compares model versions on one deployment's rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from prefect import flow

from shiftaudit.audit.assessment import merge_fields
from shiftaudit.audit.comparison.model_comparison import ScoredModel, compare_models
from shiftaudit.audit.window import AuditRunContext
from shiftaudit.config.request import choose_model, get_system_user
from shiftaudit.config.windows import get_current_time, to_local
from shiftaudit.data.predictions import list_score_columns
from shiftaudit.data.scored_cohort import MIN_JUDGED
from shiftaudit.data.typed_cohort import TypedCohort
from shiftaudit.errors import AuditError, InputError, restore_secrets, without_secrets
from shiftaudit.flows.audit import Results, finish_run
from shiftaudit.flows.crash_recovery import mark_running
from shiftaudit.flows.run_presentation import RunPresenter
from shiftaudit.integrations.mlflow.models import PinnedModel
from shiftaudit.integrations.mlflow.tracking import log_pending
from shiftaudit.records.comparison import ComparisonRecord
from shiftaudit.reporting.pages import render_comparison
from shiftaudit.storage.archive import Archive, generate_id
from shiftaudit.storage.workspace import Workspace
from shiftaudit.tasks.loading.challenger import find_unseen_stays
from shiftaudit.tasks.loading.deployment_inputs import DeploymentInputs, load_inputs
from shiftaudit.tasks.loading.loader import DeploymentLoader
from shiftaudit.tasks.pages import write_pages
from shiftaudit.tasks.steps import Steps, sanitize_errors


@dataclass(frozen=True)
class PublishedComparison:
    record: ComparisonRecord
    report: Path
    problems: list[str]


@flow(name="compare", persist_result=False)
def compare(
    workspace: str, deployment: str, models: list[str], thresholds: list[float] | None = None, by: str | None = None
) -> PublishedComparison:
    """Audit each model on the same rows, and report its paired differences from the first."""
    opened_workspace = Workspace.from_directory(workspace)
    console, steps = (
        RunPresenter.start_run(opened_workspace, deployment, "comparison"),
        Steps(opened_workspace, deployment),
    )
    with mark_running(opened_workspace), opened_workspace.lock_snapshots():
        record = sanitize_errors(
            lambda: _build_comparison(
                opened_workspace,
                steps,
                deployment,
                list(map(restore_secrets, models)),
                thresholds or [],
                by or get_system_user(),
            )
        )()
    report, results = steps.run_uncached("report", _publish_comparison, opened_workspace, record), Results()
    results.try_step(steps, "pages", write_pages, opened_workspace)
    results.try_step(steps, "mlflow", log_pending, opened_workspace, console.logged)
    console.finish_comparison(record)
    finish_run(steps)
    return PublishedComparison(record, report, results.problems)


def _build_comparison(
    workspace: Workspace, steps: Steps, name: str, references: list[str], thresholds: list[float], actor: str
) -> ComparisonRecord:
    deployment = workspace.get_deployment(name)
    as_of = to_local(get_current_time(), deployment.zone)
    loader = DeploymentLoader(workspace, name, deployment, as_of, steps, steps.run_uncached)
    used = [choose_model(deployment.model, reference) for reference in references]
    inputs = load_inputs(loader, other_scores=[column for model in used for column in list_score_columns(model.score)])
    inputs.validate_tables(used)
    pinned = [loader.pin_model(model.uri) if model.uri else None for model in used]
    prepared = _select_unseen_rows(inputs, _select_audited_rows(inputs), list(filter(None, pinned)))
    uri, entrants = deployment.model.uri, {}
    deployed = uri and loader.pin_model(uri).digest
    for number, (reference, model) in enumerate(zip(references, used, strict=True), start=1):
        label = without_secrets(reference) + (f" ({number})" if reference in references[: number - 1] else "")
        scores, origin = inputs.score_cohort(prepared, model, f"model-{number}-score")
        is_deployed = origin.digest == deployed if model.uri else model.score == deployment.model.score
        own_threshold = own.threshold if (own := pinned[number - 1]) and not is_deployed else None
        entrants[label] = ScoredModel(
            model=model,
            scores=scores,
            origin=origin,
            threshold=thresholds[number - 1] if thresholds else None if deployment.threshold is None else own_threshold,
            is_deployed=is_deployed,
            rescore=inputs.build_rescorer(model, f"model-{number}-corrected-score"),
        )
    comparison = compare_models(prepared, entrants, inputs.complete_occasion(AuditRunContext(as_of)), steps)
    failed = (
        [f"Check failed: {finding.text}" for finding in loader.trail.validation.findings]
        if loader.trail.validation
        else []
    )
    occasion = {
        "id": generate_id(),
        "deployment": name,
        "as_of": as_of.isoformat(timespec="seconds"),
        "by": actor,
        "warnings": comparison.warnings + loader.trail.notes + failed,
        "settings": loader.trail.settings,
        "provenance": loader.trail.provenance,
        "validation": loader.trail.validation,
        "tasks": steps.states,
    }
    return ComparisonRecord.model_validate(merge_fields(comparison) | occasion)


def _select_unseen_rows(inputs: DeploymentInputs, prepared: TypedCohort, models: list[PinnedModel]) -> TypedCohort:
    """A registered remedy is judged only on the patients who came after it was fitted."""
    for model in models:
        unseen = find_unseen_stays(
            model.fitted, inputs.deployment, inputs.pinned["target"], prepared, inputs.loader.run
        )
        if unseen.all():
            continue
        name, prepared = without_secrets(model.uri), prepared.select_stays(unseen, "used to fit a model")
        if np.isfinite(prepared.cohort.target.outcomes.labels).sum() < MIN_JUDGED:
            raise InputError(
                f"{name} was fitted on the target's patients, and fewer than {MIN_JUDGED} later ones have a label. "
                "Compare it once they do. `shiftaudit remedy` shows its gain on held-out patients."
            )
        inputs.loader.trail.notes.append(f"The target is the patients who came after {name} was fitted.")
    return prepared


def _select_audited_rows(inputs: DeploymentInputs) -> TypedCohort:
    """While an alarm stands, the rows since its onset. Those before it would water down what is wrong now."""
    prepared = inputs.prepared
    if not (inputs.deployment.time and inputs.deployment.label):
        return prepared
    try:
        scores, _ = inputs.score_cohort(prepared, inputs.deployment.model)
        audited = inputs.build_timeline(scores, AuditRunContext(inputs.loader.as_of))
    except (AuditError, InputError):  # The deployed model need not be among those compared, nor still run.
        return prepared
    if audited.audited_from is None:
        return prepared
    inputs.loader.trail.notes.append(f"As in the audit, the target is the rows from {audited.audited_from} on.")
    return replace(audited.window.scored.typed_cohort, settings=prepared.settings)


def _publish_comparison(workspace: Workspace, record: ComparisonRecord) -> Path:
    """Write the comparison and its page."""
    files = {"comparison.json": record.to_json(), "report.html": render_comparison(record)}
    return Archive(workspace).publish_record(record.deployment, record.id, files) / "report.html"
