"""The demo's workspace: simulated hospitals under DVC, and two models in MLflow's registry."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from datetime import timedelta
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd

from shiftaudit.config.windows import get_current_time
from shiftaudit.errors import InputError
from shiftaudit.integrations import git, versioning
from shiftaudit.integrations.mlflow import mlflow_store
from shiftaudit.integrations.mlflow.registry import register_model
from shiftaudit.simulation import demo
from shiftaudit.storage.workspace import Workspace

MODEL = "mortality"


def create_workspace(directory: Path) -> Workspace:
    workspace, settings = (
        Workspace(directory.resolve()),
        (files("shiftaudit.services") / "templates/demo.yaml").read_text(),
    )
    if not workspace.params.exists():
        workspace.root.mkdir(parents=True, exist_ok=True)
        workspace.params.write_text(settings)
    elif not workspace.params.read_text().startswith(settings.partition(" at ")[0]):
        raise InputError(f"{directory} is a workspace of your own. Give the demo another folder.")
    return workspace


def build_demo(workspace: Workspace) -> None:
    """Whatever an earlier demo in this directory has not built yet."""
    if not (workspace.root / "simulated").exists():
        publish_tables(workspace, demo.revisions())
    registered = len(mlflow_store.get_client(workspace).search_model_versions(f"name = '{MODEL}'"))
    if registered < len(demo.ALIASES):
        register_models(workspace, dict(list(demo.models().items())[registered:]))


def publish_tables(workspace: Workspace, revisions: Mapping[str, Mapping[str, pd.DataFrame]]) -> None:
    """A repository of its own, with a tagged commit for each revision, a day apart and ending now."""
    directory, partial = workspace.root / "simulated", workspace.get_private_directory("scratch") / "simulated"
    shutil.rmtree(partial, ignore_errors=True)
    first = get_current_time() - timedelta(days=len(revisions) - 1)
    versioning.create_repository(workspace, partial, first)
    for number, (tag, tables) in enumerate(revisions.items()):
        versioning.add_snapshots(workspace, partial, tables, f"Simulate {tag}", when=first + timedelta(days=number))
        git.run_git(partial, "tag", tag)
    shutil.rmtree(directory, ignore_errors=True)
    partial.rename(directory)


def add_night(workspace: Workspace) -> None:
    directory = workspace.root / "simulated"
    number = len(git.run_git(directory, "tag", "--list", "night-*").split()) + 1
    versioning.add_snapshots(workspace, directory, demo.night(number), f"Simulate night-{number}")
    git.run_git(directory, "tag", f"night-{number}")


def register_models(workspace: Workspace, by_alias: Mapping[str, Any]) -> None:
    for alias, model in by_alias.items():
        register_model(workspace, MODEL, model, alias)
