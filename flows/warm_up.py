"""Loading what an audit needs in the time that Prefect's server takes to start."""

from contextlib import suppress
from importlib import import_module

from shiftaudit.flows.workers import LIBRARIES, count_workers
from shiftaudit.integrations.mlflow import mlflow_store
from shiftaudit.storage.workspace import Workspace


def load_libraries(workspace: Workspace, deployments: int) -> None:
    """Nothing is loaded where workers will audit that many deployments."""
    with suppress(Exception):  # The run reports any failure.
        if not count_workers(workspace.settings.dask, deployments):
            _import_libraries(workspace)


def _import_libraries(workspace: Workspace) -> None:
    for name in LIBRARIES:
        import_module(name)
    if not mlflow_store.EXTERNAL and any(deployment.model.uri for deployment in workspace.get_deployments().values()):
        mlflow_store.get_client(workspace)
