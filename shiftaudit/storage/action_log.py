"""The append-only log of actions. Each entry is a file that is written once, in one transaction with its effect."""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from shiftaudit.config.windows import get_current_time
from shiftaudit.records.actions import Action, Actor
from shiftaudit.storage.atomic_files import read_state, to_json, write_atomically
from shiftaudit.storage.documents import DocumentStore
from shiftaudit.storage.workspace import Workspace


def _open_log(workspace: Workspace) -> DocumentStore[Action]:
    return DocumentStore(workspace.get_private_directory("actions"), Action)


def _get_journal_path(workspace: Workspace) -> Path:
    return workspace.get_private_directory() / "action.json"


def serialize_action(
    workspace: Workspace, actor: Actor, kind: str, deployments: Sequence[str], text: str
) -> dict[Path, str]:
    """Return a new entry's path and content, for a transaction."""
    moment = get_current_time()
    action = Action(
        id=f"{moment:%Y%m%dT%H%M%S%f}Z-{secrets.token_hex(4)}",
        at=moment.isoformat(timespec="seconds"),
        actor=actor,
        kind=kind,
        deployments=list(deployments),
        text=text,
    )
    return _open_log(workspace).serialize_document(action.id, action)


@contextmanager
def lock_actions(workspace: Workspace) -> Iterator[None]:
    """Hold the lock on decisions, accounts, jobs and proposals, after completing a transaction that was killed."""
    with workspace.get_lock("actions"):
        _replay_journal(workspace)
        yield


def commit_files(workspace: Workspace, files: Mapping[Path, str | None]) -> None:
    """Write all the `files` in their order, even if the process is killed after the first. None deletes a file."""
    with lock_actions(workspace):
        journal = {str(path.relative_to(workspace.root)): text for path, text in files.items()}
        write_atomically(_get_journal_path(workspace), to_json(journal))
        _replay_journal(workspace)


def _replay_journal(workspace: Workspace) -> None:
    path = _get_journal_path(workspace)
    for index, (name, text) in enumerate(read_state(path, dict[str, str | None], {}).items()):
        try:
            if text is None:
                (workspace.root / name).unlink(missing_ok=True)
            else:
                write_atomically(workspace.root / name, text)
        except OSError:
            if index == 0:  # Nothing has changed yet, and the journal must not block later actions.
                path.unlink()
            raise
    path.unlink(missing_ok=True)


def log_action(
    workspace: Workspace,
    actor: Actor,
    kind: str,
    deployments: Sequence[str],
    text: str,
    files: Mapping[Path, str | None] | None = None,
) -> None:
    """Append an entry, and write the `files` that are the action's effect."""
    commit_files(workspace, {**(files or {}), **serialize_action(workspace, actor, kind, deployments, text)})


def iterate_actions(workspace: Workspace, damaged: list[str]) -> Iterator[Action]:
    """Newest first. Why an entry cannot be read is added to `damaged`."""
    with lock_actions(workspace):
        return _open_log(workspace).iterate_documents(damaged)
