"""The stages of `dvc.yaml`: `python -m shiftaudit.services.dvc_stages simulate|train|publish`, in the checkout."""

from __future__ import annotations

import hashlib
import pickle
import sys
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from shiftaudit.simulation import demo
from shiftaudit.storage.workspace import Workspace

TABLES, MODELS = Path("demo/tables"), Path("demo/models")


def simulate_tables() -> None:
    for tag, tables in demo.revisions().items():
        (TABLES / tag).mkdir(parents=True, exist_ok=True)
        for name, table in tables.items():
            table.to_parquet(TABLES / tag / name)


def train_models() -> None:
    MODELS.mkdir(parents=True, exist_ok=True)
    for alias, model in demo.models().items():
        (MODELS / f"{alias}.pickle").write_bytes(pickle.dumps(model, protocol=5))


def publish_demo() -> None:
    """Hand the tables to DVC and the models to MLflow, as a hospital's own jobs would. Once for each version."""
    from shiftaudit.services import demo as flow

    workspace = Workspace.from_directory(".")

    def publish_tables() -> None:
        revisions = {tag: {path.name: pd.read_parquet(path) for path in (TABLES / tag).iterdir()} for tag in demo.TAGS}
        flow.publish_tables(workspace, revisions)

    def publish_models() -> None:
        flow.register_models(
            workspace, {alias: pickle.loads((MODELS / f"{alias}.pickle").read_bytes()) for alias in demo.ALIASES}
        )

    _run_once(workspace, TABLES, publish_tables, anyway=not Path("simulated").exists())
    _run_once(workspace, MODELS, publish_models)


def _run_once(workspace: Workspace, directory: Path, work: Callable[[], None], anyway: bool = False) -> None:
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(directory.rglob("*.*")))).hexdigest()
    last = workspace.get_private_directory("published") / directory.name
    if anyway or not last.exists() or last.read_text() != digest:
        work()
        last.write_text(digest)


if __name__ == "__main__":
    {"simulate": simulate_tables, "train": train_models, "publish": publish_demo}[sys.argv[1]]()
