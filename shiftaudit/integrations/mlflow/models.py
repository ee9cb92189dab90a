"""Models from MLflow: pinned to a version, checked against the source, and run."""

from __future__ import annotations

import io
import sqlite3
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from shiftaudit.data.scoring import Scores, ScoringTask
from shiftaudit.data.tables.table import Table
from shiftaudit.errors import AuditError, InputError, TransientError, without_secrets
from shiftaudit.integrations.mlflow import mlflow_store
from shiftaudit.integrations.mlflow.model_files import FITTED, load_logged
from shiftaudit.records.provenance import Fitted, ModelOrigin
from shiftaudit.storage.workspace import Workspace

TRAINING = ("train", "training")


@dataclass(frozen=True)
class PinnedModel:
    """`digest` changes whenever a model is saved. `trained_on` holds the digests of its recorded training data."""

    digest: str
    uri: str = field(compare=False)
    name: str | None = field(compare=False)
    version: str | None = field(compare=False)
    model_id: str | None = field(compare=False)
    trained_on: frozenset[str] = field(compare=False)
    fitted: Fitted | None = field(compare=False)

    @property
    def threshold(self) -> float | None:
        """The one that a registered remedy was judged at."""
        return self.fitted.threshold if self.fitted else None

    def get_origin(self) -> ModelOrigin:
        uri = without_secrets(self.uri)
        return ModelOrigin(
            label=uri, uri=uri, name=self.name, version=self.version, model_id=self.model_id, digest=self.digest
        )


def pin_model(workspace: Workspace, uri: str) -> PinnedModel:
    """Resolve an alias or `latest` to the version that it stands for now."""
    from mlflow.exceptions import MlflowException
    from mlflow.models import Model

    name = version = None
    try:
        store = mlflow_store.get_client(workspace)
        if ":/" not in uri:
            uri = str(workspace.root / uri)
        elif uri.startswith("models:/") and (found := _find_version(store, uri.removeprefix("models:/"))):
            name, version = found.name, str(found.version)
            uri = f"models:/{name}/{version}"
        saved = Model.load(uri)
        fitted = (saved.metadata or {}).get(FITTED)
        return PinnedModel(
            saved.model_uuid or saved.to_json(),
            uri,
            name,
            version,
            saved.model_id,
            _list_training_digests(store, saved.run_id),
            Fitted.model_validate(fitted) if fitted else None,
        )
    except (MlflowException, OSError, sqlite3.Error) as error:
        if mlflow_store.get_auth_status(error) or isinstance(error, sqlite3.Error):
            raise AuditError(mlflow_store.describe_failure(workspace, error)) from None
        if getattr(error, "error_code", "") in ("INTERNAL_ERROR", "TEMPORARILY_UNAVAILABLE"):
            raise TransientError(
                f"MLflow could not be reached for the model {without_secrets(uri)}. Check the server."
            ) from None
        where = without_secrets(mlflow_store.get_tracking_uri(workspace))
        raise AuditError(
            f"There is no model {without_secrets(uri)} in {where}. Check its name and version or alias."
        ) from None


def _find_version(store: Any, reference: str) -> Any:
    name, separator, alias = reference.partition("@")
    if separator:
        return store.get_model_version_by_alias(name, alias)
    name, slash, version = reference.partition("/")
    if not slash or version.isdigit():
        return store.get_model_version(name, version) if slash else None
    latest = store.get_latest_versions(name, None if version == "latest" else [version])
    if not latest:
        raise FileNotFoundError
    return max(latest, key=lambda found: int(found.version))


def _list_training_digests(store: Any, run_id: str | None) -> frozenset[str]:
    from mlflow.exceptions import MlflowException

    try:
        inputs = store.get_run(run_id).inputs.dataset_inputs if run_id else []
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        inputs = []
    return frozenset(
        given.dataset.digest for given in inputs if any(tag.value.lower() in TRAINING for tag in given.tags)
    )


def reject_training_rows(model: PinnedModel, md5: str, tables: list[Table]) -> None:
    """The training data may be recorded under DVC's hash, or under MLflow's own digest of a frame."""
    if not model.trained_on:
        return
    from mlflow.data.pandas_dataset import from_pandas

    digests = {md5, *(from_pandas(frame).digest for table in tables for frame in _as_read_by_pandas(table))}
    if digests & model.trained_on:
        raise InputError(
            f"MLflow records the source as the training data of {without_secrets(model.uri)}, so overfitting would "
            "read as drift. Use rows that the model was not trained on."
        )


def _as_read_by_pandas(table: Table) -> list[pd.DataFrame]:
    """MLflow's digest depends on the types, and a text file's cells are still text here."""
    frame = table.frame.reset_index(drop=True)
    if table.frame.index.name != "line":
        return [frame]
    return [frame, pd.read_csv(io.StringIO(frame.to_csv(index=False)), low_memory=False)]


def list_inputs(model: PinnedModel) -> list[str]:
    """The inputs that a model names."""
    return [feature.name for feature in load_logged(model.uri, model.digest).named or ()]


def score_with(model: PinnedModel, task: ScoringTask) -> Scores:
    """Score both samples with an MLflow model."""
    return load_logged(model.uri, model.digest).score(task)
