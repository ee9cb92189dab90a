"""Each deployment's saved suite, where a Great Expectations project in the workspace looks for it."""

from __future__ import annotations

from pathlib import Path
from uuid import uuid4

from pydantic import BaseModel, ConfigDict

from shiftaudit.errors import AuditError
from shiftaudit.integrations.validation.expectations import Expectation
from shiftaudit.storage.atomic_files import write_atomically
from shiftaudit.storage.workspace import Workspace, to_slug


class Suite(BaseModel):
    model_config = ConfigDict(extra="allow")

    name: str
    id: str | None = None
    expectations: list[Expectation] = []


def get_suite_path(workspace: Workspace, deployment: str) -> Path:
    return workspace.root / "gx" / "expectations" / f"{to_slug(deployment)}.json"


def merge_suite(workspace: Workspace, deployment: str, made: list[Expectation], save: bool) -> list[Expectation]:
    """Those just made, with the users' own from the saved suite. One of ours that they edited stays as they left it."""
    path = get_suite_path(workspace, deployment)
    with workspace.get_lock("suites"):
        saved = _read_suite(path) if path.exists() else Suite(name=to_slug(deployment), id=str(uuid4()))
        theirs = [expectation for expectation in saved.expectations if not expectation.is_ours]
        edited = {(own.type, own.column) for own in theirs if "shiftaudit" in own.meta}
        ours = [expectation for expectation in made if (expectation.type, expectation.column) not in edited]
        had = [expectation.meta["shiftaudit"] for expectation in saved.expectations if expectation.is_ours]
        if save and had != [expectation.meta["shiftaudit"] for expectation in ours]:
            # Great Expectations finds an expectation to update by its id.
            saved.expectations = [*theirs, *(own.model_copy(update={"id": str(uuid4())}) for own in ours)]
            write_atomically(path, saved.model_dump_json(indent=1))
    return [*ours, *theirs]


def _read_suite(path: Path) -> Suite:
    try:
        return Suite.model_validate_json(path.read_bytes())
    except ValueError:
        raise AuditError(
            f"{path} is not a suite of expectations. Fix it, or move it away to have a new one made."
        ) from None
