"""Validations that a workspace keeps on record, and logs to MLflow against the model's version."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from shiftaudit.audit.assessment import merge_fields
from shiftaudit.audit.first_validation.report import validate_source
from shiftaudit.config.request import Request
from shiftaudit.config.sections import Analysis
from shiftaudit.config.windows import get_current_time, to_local
from shiftaudit.data.predictions import list_score_columns
from shiftaudit.errors import AuditError
from shiftaudit.integrations.mlflow import models
from shiftaudit.integrations.mlflow.tracking import log_pending
from shiftaudit.records.first_validation import FirstValidation, FirstValidationRecord
from shiftaudit.records.provenance import ModelOrigin, Provenance
from shiftaudit.reporting.pages import render_first_validation
from shiftaudit.services.file_validation import PublishedValidation
from shiftaudit.storage.archive import VALIDATION_PREFIX, Archive, generate_id
from shiftaudit.storage.code_version import get_code_version
from shiftaudit.storage.fingerprint import get_library_versions
from shiftaudit.storage.workspace import Workspace
from shiftaudit.tasks.loading.deployment_inputs import load_inputs
from shiftaudit.tasks.loading.loader import DeploymentLoader

OF_FILES = "validations"  # in the place of a deployment's name, as a directory and as an MLflow experiment


def validate_deployment(
    workspace: Workspace, actor: str, name: str, model: str | None = None, independent_censoring: bool = False
) -> PublishedValidation:
    """Judge the deployed model, or `model`, on the source of the deployment `name`."""
    request = Request(get_current_time(), actor, model=model)
    deployment = request.apply_to(workspace.get_deployment(name))
    loader = DeploymentLoader(workspace, name, deployment, to_local(request.as_of, deployment.zone))
    with workspace.lock_snapshots():
        inputs = load_inputs(loader, other_scores=list_score_columns(workspace.get_deployment(name).model.score))
        scores, loader.trail.model = inputs.score_cohort(inputs.prepared, deployment.model)
    record, trail = validate_source(inputs.prepared, scores, independent_censoring).record, loader.trail
    provenance = trail.provenance.model_copy(update={"target": None})
    fields = {"deployment": name, "settings": trail.settings, "provenance": provenance, "by": actor}
    return _publish_record(workspace, record, fields | {"as_of": loader.as_of.isoformat(timespec="seconds")})


def publish_file_validation(
    workspace: Workspace, actor: str, record: FirstValidation, file_name: str, settings: Analysis
) -> PublishedValidation:
    uri, score = settings.model.uri, settings.model.score
    if uri and ":/" in uri:
        origin = models.pin_model(workspace, uri).get_origin()
    else:
        origin = ModelOrigin(label=Path(uri).name if uri else f"column {', '.join(list_score_columns(score))}")
    fields = {
        "deployment": OF_FILES,
        "file": file_name,
        "by": actor,
        "as_of": get_current_time().isoformat(timespec="seconds"),
        "settings": settings.model_dump(mode="json", exclude={"model"}),
        "provenance": Provenance(code=get_code_version(), libraries=get_library_versions(), model=origin),
    }
    return _publish_record(workspace, record, fields)


def _publish_record(
    workspace: Workspace, validation: FirstValidation, fields: Mapping[str, object]
) -> PublishedValidation:
    stored = {"id": VALIDATION_PREFIX + generate_id(), "tasks": {}, **fields}
    record = FirstValidationRecord.model_validate(merge_fields(validation) | stored)
    page = render_first_validation(record, record.file or record.deployment)
    files = {"first_validation.json": record.to_json(), "validation.html": page}
    report = Archive(workspace).publish_record(record.deployment, record.id, files) / "validation.html"
    try:
        log_pending(workspace, {})
    except AuditError as error:
        return PublishedValidation(record, page, report, [str(error)])
    return PublishedValidation(record, page, report)
