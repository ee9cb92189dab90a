"""Validating a model on a file. Without a workspace, none of the workspace's libraries is loaded."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from shiftaudit.audit.first_validation.report import validate_source
from shiftaudit.config.sections import Analysis
from shiftaudit.data.input_files import File
from shiftaudit.data.table_inputs import TableInputs
from shiftaudit.records.first_validation import FirstValidation
from shiftaudit.reporting.pages import render_first_validation
from shiftaudit.storage.workspace import Workspace


@dataclass(frozen=True)
class PublishedValidation:
    """`page` is its HTML, and `report` is where a workspace keeps that. `problems` did not stop it."""

    record: FirstValidation
    page: str
    report: Path | None = None
    problems: list[str] = field(default_factory=list)


def validate_file(
    workspace: Workspace | None, actor: str, files: Mapping[str, File], settings: Analysis, independent_censoring: bool
) -> PublishedValidation:
    """Judge the model on the source among `files`. A `workspace` keeps the record, and logs it to MLflow."""
    scorer, name = None, files["source"].path.name
    if settings.model.uri:
        from shiftaudit.services.models import open_model

        scorer = open_model(settings.model.uri, workspace.root if workspace else Path())
    inputs = TableInputs.from_files(files, settings, scorer)
    assert inputs.scores is not None
    record = validate_source(inputs.typed_cohort, inputs.scores, independent_censoring).record
    if files["source"].path.is_file():
        with files["source"].path.open("rb") as file:
            record = record.model_copy(update={"file_sha256": hashlib.file_digest(file, "sha256").hexdigest()})
    if workspace is None:
        return PublishedValidation(record, render_first_validation(record, name, settings.model.uri))
    from shiftaudit.services.first_validation import publish_file_validation

    return publish_file_validation(workspace, actor, record, name, settings)
