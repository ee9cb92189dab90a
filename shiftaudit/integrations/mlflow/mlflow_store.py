"""Opening MLflow: the server named by MLFLOW_TRACKING_URI, or else the workspace's own SQLite file."""

from __future__ import annotations

import logging
import os
import re
import secrets
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from shiftaudit.errors import AuditError, without_secrets
from shiftaudit.storage.workspace import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient

# Read once, because MLflow writes these variables itself.
EXTERNAL = os.environ.get("MLFLOW_TRACKING_URI")
EXTERNAL_REGISTRY = os.environ.get("MLFLOW_REGISTRY_URI")
VIEW = "?workflowType=machine_learning"  # or MLflow opens on its pages for language models

# MLflow's defaults wait for minutes on a server that is down, and draw progress bars.
for _name, _value in {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",
}.items():
    os.environ.setdefault(_name, _value)

KIND = {"mlflow.experimentKind": "custom_model_development"}  # or the UI opens on traces, of which there are none
STORED_PATHS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)


def get_tracking_uri(workspace: Workspace) -> str:
    return EXTERNAL or f"sqlite:///{workspace.get_private_directory() / 'mlflow.db'}"


def get_client(workspace: Workspace) -> MlflowClient:
    """A client, with MLflow's own functions pointed at the same store."""
    import mlflow

    _create_database(workspace)
    mlflow.set_tracking_uri(get_tracking_uri(workspace))
    mlflow.set_registry_uri(EXTERNAL_REGISTRY or get_tracking_uri(workspace))
    return mlflow.MlflowClient()


@cache
def _create_database(workspace: Workspace) -> None:
    """Built aside and moved into place: a race or a kill during its creation leaves a file that never opens."""
    from mlflow import MlflowClient

    logging.getLogger("alembic").setLevel(logging.CRITICAL)
    database = workspace.get_private_directory() / "mlflow.db"
    with workspace.get_lock("mlflow-database"):
        if not EXTERNAL and not database.exists():
            partial = workspace.get_private_directory("scratch") / f"mlflow-{secrets.token_hex(4)}.db"
            MlflowClient(f"sqlite:///{partial}").search_experiments()
            with closing(sqlite3.connect(partial)) as connection:
                connection.execute("VACUUM INTO ?", [f"{partial}.whole"])
            os.replace(f"{partial}.whole", database)
            partial.unlink()
        elif not EXTERNAL:
            _update_artifact_paths(database, workspace.get_private_directory("artifacts").as_uri())


def _update_artifact_paths(database: Path, artifacts: str) -> None:
    """MLflow stores absolute paths, so a copied workspace would go on using the original's artifacts."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        locations = {location for (location,) in connection.execute("SELECT artifact_location FROM experiments")}
        for old in (
            old for old in locations - {artifacts} if re.fullmatch(r"file:.*/\.shiftaudit/artifacts", old or "")
        ):
            for table, column in STORED_PATHS:
                connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", [old, artifacts])


def describe_failure(workspace: Workspace, error: Exception) -> str:
    """Why MLflow could not be used, without its own message, which can quote credentials."""
    where = f"MLflow at {without_secrets(get_tracking_uri(workspace))}"
    if isinstance(error, ModuleNotFoundError):
        return f"{where} needs the module {error.name}, which is not installed. Install it beside shiftaudit."
    if status := get_auth_status(error):
        return (
            f"{where} refused the login or lacks a permission ({status}). Check MLFLOW_TRACKING_USERNAME and "
            "MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN."
        )
    if not EXTERNAL and re.search("malformed|not a database|no such table", str(error)):
        return (
            f"{workspace.get_private_directory() / 'mlflow.db'} is damaged. Restore it from a "
            "backup, or move it away to start anew."
        )
    return f"{where} could not be used ({type(error).__name__})."


def get_auth_status(error: Exception) -> int | None:
    """401 or 403, from MLflow's own server or from a proxy before it."""
    codes = {"UNAUTHENTICATED": 401, "CUSTOMER_UNAUTHORIZED": 401, "PERMISSION_DENIED": 403}
    quoted = re.search(r"error code (40[13]) != 200", str(error))
    return int(quoted[1]) if quoted else codes.get(getattr(error, "error_code", ""))


def ensure_experiment(workspace: Workspace, store: MlflowClient, name: str) -> str:
    if found := store.get_experiment_by_name(name):
        if found.lifecycle_stage == "deleted":
            # It keeps its name, so no other could take its place.
            store.restore_experiment(found.experiment_id)
        return str(found.experiment_id)
    # Without a server, MLflow would put artifacts in whatever directory the command was run from.
    location = (
        None
        if get_tracking_uri(workspace).startswith("http")
        else workspace.get_private_directory("artifacts").as_uri()
    )
    return str(store.create_experiment(name, location, KIND))


def list_model_versions(workspace: Workspace) -> list[tuple[str, int]]:
    """Return the name and the number of the registry's newest 1,000 versions, in order."""
    try:
        versions = get_client(workspace).search_model_versions(max_results=1000)
    except Exception as error:
        raise AuditError(describe_failure(workspace, error)) from None
    return sorted((version.name, int(version.version)) for version in versions)
