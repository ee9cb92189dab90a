"""Fixtures for tests that run flows."""

import os
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from shiftaudit.integrations.mlflow import mlflow_store
from shiftaudit.services.prefect_session import connect_to_prefect
from shiftaudit.simulation.hospital import patients
from shiftaudit.storage.workspace import Workspace
from workspaces import Site


@pytest.fixture(scope="session")
def shared_state(tmp_path_factory):
    """One real Prefect server for every command run in this process, and an empty MLflow database to copy."""
    workspace = Workspace(tmp_path_factory.mktemp("servers"))
    os.environ.pop("PREFECT_API_URL", None)
    with connect_to_prefect(workspace):
        mlflow_store.get_client(workspace)
        yield workspace.get_private_directory()


@pytest.fixture
def make_site(tmp_path, shared_state):
    def create_site(targets=None, **options):
        site = Site.create(tmp_path / "work", targets or {"north": patients(1500, 1, excess=1)}, **options)
        shutil.copy(shared_state / "mlflow.db", site.workspace.get_private_directory())
        return site

    return create_site


@pytest.fixture
def command(shared_state, capfd, monkeypatch):
    from shiftaudit.cli import run

    def run_command(site, *arguments, status=0):
        monkeypatch.chdir(site.root if isinstance(site, Site) else site)
        monkeypatch.setattr(sys, "argv", ["shiftaudit", *map(str, arguments)])
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            run()
        out, err = capfd.readouterr()
        assert stop.value.code in np.ravel(status), out + err
        assert "Traceback" not in out + err
        return SimpleNamespace(out=out, err=err)

    return run_command
