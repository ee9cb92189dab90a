"""Real workspaces, and the command line run on them in this process or in one of its own."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML

from shiftaudit.integrations import versioning
from shiftaudit.simulation import hospital
from shiftaudit.storage.archive import Archive
from shiftaudit.storage.workspace import Workspace, to_slug

COMMAND = [sys.executable, "-m", "shiftaudit"]


def build_user_environment(**added):
    """Without the servers and stores that tests in this process have pointed it at."""
    return {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_", "MLFLOW_", "DVC_"))} | added


def run_alone(*arguments, cwd, **added):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env=build_user_environment(**added),
        capture_output=True,
        text=True,
        timeout=240,
    )


def start_command(directory, arguments, says_ready):
    """In a process of its own."""
    from shiftaudit.cli import main

    os.setsid()
    os.chdir(directory)
    sys.argv = ["shiftaudit", *arguments]
    says_ready.send(True)
    main()


def find_unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return result


@dataclass
class Site:
    """A workspace whose deployments share `source.parquet`, and each have a target named after them."""

    root: Path

    @classmethod
    def initialize(cls, root):
        site = cls(root.resolve())
        versioning.create_repository(site.workspace, site.root)
        return site

    @classmethod
    def create(cls, root, targets, source=None, **defaults):
        site = cls.initialize(root)
        source = hospital.patients(1500, 0) if source is None else source
        site.commit({"source.parquet": source} | {f"{to_slug(name)}.parquet": table for name, table in targets.items()})
        shared = {
            "source": {"path": "source.parquet"},
            "model": {"score": "risk"},
            "label": "died",
            "graph": hospital.GRAPH,
        }
        deployments = {name: {"target": {"path": f"{to_slug(name)}.parquet"}} for name in targets}
        YAML().dump(
            {"defaults": shared | {"root_causes": "never"} | defaults, "deployments": deployments}, root / "params.yaml"
        )
        return site

    @property
    def workspace(self):
        return Workspace(self.root)

    @property
    def archive(self):
        return Archive(self.workspace)

    def commit(self, tables, when=None):
        return versioning.add_snapshots(self.workspace, self.root, tables, "Add snapshots", when=when)

    def set(self, deployment=None, top=None, **settings):
        content = YAML().load(self.root / "params.yaml")
        (content["deployments"].setdefault(deployment, {}) if deployment else content["defaults"]).update(settings)
        content.update(top or {})
        YAML().dump(content, self.root / "params.yaml")

    def records(self, name="north", kind="audit"):
        return [
            json.loads(path.read_text()) for path in sorted(self.root.glob(f"reports/{to_slug(name)}/*/{kind}.json"))
        ]

    def task_runs(self):
        with closing(sqlite3.connect(self.root / ".shiftaudit/prefect/prefect.db")) as database:
            return database.execute("select name, state_type, flow_run_id from task_run").fetchall()

    def mlflow_runs(self, name="north"):
        from mlflow import MlflowClient

        client = MlflowClient(f"sqlite:///{self.root}/.shiftaudit/mlflow.db")
        return client.search_runs([client.get_experiment_by_name(name).experiment_id], order_by=["start_time"])
