"""The threshold that a model takes when it becomes the deployed one."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from shiftaudit.config.request import choose_model
from shiftaudit.config.sections import Model
from shiftaudit.data.predictions import list_score_columns
from shiftaudit.errors import AuditError, InputError, without_secrets
from shiftaudit.integrations.mlflow.models import PinnedModel
from shiftaudit.model_updates.thresholds import match_alert_rate
from shiftaudit.records.audit import AuditRecord
from shiftaudit.stats.arrays import Floats
from shiftaudit.storage.archive import Archive, read_record
from shiftaudit.tasks.loading.deployment_inputs import load_inputs
from shiftaudit.tasks.loading.loader import DeploymentLoader


def find_threshold(loader: DeploymentLoader, reference: str, deployed_threshold: float) -> float:
    """Return the threshold of the latest comparison or trial of the model `reference`, or the one those would use."""
    model = choose_model(loader.deployment.model, reference)
    pinned = loader.pin_model(model.uri) if model.uri else None
    recorded = _list_recorded_thresholds(loader, reference, pinned)
    candidates = [*(recorded[key] for key in sorted(recorded, reverse=True)), pinned.threshold if pinned else None]
    known = [threshold for threshold in candidates if threshold is not None]
    return known[0] if known else _match_deployed_rate(loader, model, deployed_threshold)


def _list_recorded_thresholds(
    loader: DeploymentLoader, reference: str, pinned: PinnedModel | None
) -> dict[str, float | None]:
    """Return the model's threshold by record id, in every comparison and in the latest audit's challenger trial."""
    archive = Archive(loader.workspace)
    thresholds = {
        record.id: result.threshold
        for record in archive.read_comparisons(loader.name, [])
        for result in record.models.values()
        if (result.provenance.digest == pinned.digest if pinned else result.provenance.score == reference)
    }
    if pinned and (paths := archive.list_audit_paths(loader.name)):
        with suppress(AuditError):
            record = read_record(max(paths), AuditRecord)
            trial = record.challenger
            if trial and trial.label == without_secrets(pinned.uri) and trial.gains and trial.gains.at_threshold:
                thresholds[record.id] = trial.gains.at_threshold.threshold
    return thresholds


def check_threshold(loader: DeploymentLoader, reference: str | None, threshold: float) -> None:
    """Raise unless `threshold` separates the target's scores from the model `reference` or the deployed one."""
    deployed = loader.deployment.model
    (scores,) = _score_target(loader, choose_model(deployed, reference) if reference else deployed)
    is_alert = scores[np.isfinite(scores)] >= threshold
    if len(is_alert) and (is_alert.all() or not is_alert.any()):
        raise InputError(
            f"At a threshold of {threshold:g}, {'every' if is_alert.all() else 'no'} patient would have an alert. "
            "Give it on the scores' own scale, such as 0.2 for a risk of 20%."
        )


def _score_target(loader: DeploymentLoader, *models: Model) -> list[Floats]:
    """Return each model's score for each of the target's stays."""
    inputs = load_inputs(loader, other_scores=list_score_columns(models[-1].score))
    prepared = inputs.prepared
    target = slice(prepared.cohort.source.stay_count, None)
    return [
        prepared.cohort.reduce_scores(inputs.score_cohort(prepared, model)[0].values, prepared.keep)[target]
        for model in models
    ]


def _match_deployed_rate(loader: DeploymentLoader, model: Model, deployed_threshold: float) -> float:
    deployed, other = _score_target(loader, loader.deployment.model, model)
    if not (is_scored := np.isfinite(deployed + other)).any():
        raise InputError("No row of the target has both models' scores. Give the new model's --threshold.")
    return match_alert_rate(other[is_scored], float(np.mean(deployed[is_scored] >= deployed_threshold)))
