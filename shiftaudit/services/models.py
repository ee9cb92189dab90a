"""Opening a model that a command is given, and adding one to the registry."""

from __future__ import annotations

from pathlib import Path

from shiftaudit.data.scoring import Scorer
from shiftaudit.integrations.mlflow import mlflow_store, model_files, models, registry
from shiftaudit.storage.workspace import Workspace


def register_model_file(workspace: Workspace, name: str, path: Path, alias: str | None) -> tuple[str, tuple[str, ...]]:
    """Add the model saved at `path` as the next version of `name`. Returns its URI and its loading warnings."""
    loaded = model_files.load_file(path)
    return registry.register_model(workspace, name, loaded.model, alias, loaded.notes), loaded.notes


def open_model(reference: str, directory: Path) -> Scorer:
    """A saved file, an MLflow model's directory, or a URI in the registry of the workspace in `directory`."""
    if ":/" not in reference:
        return (
            model_files.load_logged(reference) if Path(reference).is_dir() else model_files.load_file(Path(reference))
        )
    workspace = Workspace(directory.resolve()) if mlflow_store.EXTERNAL else Workspace.from_directory(directory)
    return model_files.load_logged(models.pin_model(workspace, reference).uri)
