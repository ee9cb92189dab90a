"""The models that a person may name in the browser. A path or a URL could load any code, so it is never one."""

from __future__ import annotations

import re

from shiftaudit.config.request import choose_model
from shiftaudit.errors import InputError
from shiftaudit.integrations.mlflow import mlflow_store
from shiftaudit.records.accounts import Account
from shiftaudit.records.provenance import BaselineChange, Registration
from shiftaudit.storage.archive import Archive
from shiftaudit.storage.workspace import Workspace


def list_model_choices(workspace: Workspace, account: Account, name: str) -> list[str]:
    """Return the URIs of all registered versions or, for a limited account, of the models that `name` has used."""
    versions = mlflow_store.list_model_versions(workspace)
    if not account.has_role("owner"):
        deployment, archive = workspace.get_deployment(name), Archive(workspace)
        used = [deployment.model.uri, deployment.challenger]
        used += [event.uri for event in archive.read_events(name, Registration)]
        used += [event.model for event in archive.read_events(name, BaselineChange)]
        names = {match[1] for uri in used if (match := re.match(r"models:/([^/@]+)", uri or ""))}
        versions = [(model, version) for model, version in versions if model in names]
    return [f"models:/{model}/{version}" for model, version in versions]


def check_model_choice(workspace: Workspace, account: Account, name: str, reference: str) -> str:
    """Return `reference` if it is one of the choices, or the name of a column of scores."""
    is_uri = choose_model(workspace.get_deployment(name).model, reference).uri is not None
    if is_uri and reference not in list_model_choices(workspace, account, name):
        raise InputError("Choose a version from the list, or give the name of a column of scores.")
    return reference
