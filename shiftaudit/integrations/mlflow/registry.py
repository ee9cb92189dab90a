"""Putting a model in MLflow's registry."""

from __future__ import annotations

import copy
import io
from contextlib import redirect_stderr
from importlib.metadata import packages_distributions, version
from typing import Any

from shiftaudit.data.features import list_libraries
from shiftaudit.data.model_outputs import is_lifelines_model
from shiftaudit.integrations.mlflow import mlflow_store
from shiftaudit.integrations.mlflow.model_files import NOTES
from shiftaudit.storage.workspace import Workspace


def register_model(
    workspace: Workspace, name: str, model: Any, alias: str | None = None, notes: tuple[str, ...] = ()
) -> str:
    """Add a fitted model as the next version of `name`, and give its URI. Its audits will carry the `notes`."""
    import mlflow

    store = mlflow_store.get_client(workspace)
    options = {
        "name": "model",
        "registered_model_name": name,
        "pip_requirements": _list_requirements(model),
        "metadata": {NOTES: list(notes)} if notes else None,
    }
    experiment = mlflow_store.ensure_experiment(workspace, store, "models")
    with mlflow.start_run(experiment_id=experiment, run_name=name), redirect_stderr(io.StringIO()):
        if type(model).__name__ == "Booster":
            flavor = getattr(mlflow, type(model).__module__.partition(".")[0])
            logged = flavor.log_model(model, **options)
        else:
            # XGBoost's own format would drop an estimator's `missing`.
            logged = mlflow.sklearn.log_model(_drop_training_rows(model), serialization_format="cloudpickle", **options)
    if alias:
        store.set_registered_model_alias(name, alias, logged.registered_model_version)
    return f"models:/{name}/{logged.registered_model_version}"


def _drop_training_rows(model: Any) -> Any:
    """A lifelines fitter keeps each training patient's follow-up and prediction, which its predictions do not need."""
    if not is_lifelines_model(model):
        return model
    model = copy.deepcopy(model)
    row_count = len(model.durations)
    for fitter in (model, *filter(is_lifelines_model, vars(model).values())):
        for name, value in vars(fitter).items():
            if getattr(value, "shape", ())[:1] == (row_count,) and not name.startswith("baseline"):
                setattr(fitter, name, None)
    return model


def _list_requirements(model: Any) -> list[str]:
    installed = packages_distributions()
    modules = list_libraries(model) | {"sklearn", "pandas", "cloudpickle"}
    names = {name for module in modules for name in installed.get(module, [])[:1]}
    return sorted(f"{name.removesuffix('-cpu').removesuffix('_cpu')}=={version(name)}" for name in names)
