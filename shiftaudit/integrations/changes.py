"""Changes to a workspace and its repositories, one at a time. The next command recovers one that was killed."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from shiftaudit.config.params import has_secrets
from shiftaudit.errors import AuditError, without_secrets
from shiftaudit.integrations import dvc_internals, git
from shiftaudit.storage.atomic_files import read_state, write_atomically
from shiftaudit.storage.workspace import Workspace

ORPHAN_SECONDS = 2  # for a git that outlived its killed parent to finish


class Edit(BaseModel):
    """A file's text. `before` is None if it did not exist."""

    before: str | None
    after: str


class Journal(BaseModel):
    """What is under way, with paths from the workspace.

    After a kill, `undo` is put back unless a commit has followed `head`, and `redo` is carried out.
    """

    repository: str = "."
    creating: bool = False
    head: str = ""
    undo: dict[str, str | None] = {}
    redo: dict[str, Edit] = {}
    message: str = ""


def _get_journal_path(workspace: Workspace) -> Path:
    return workspace.get_private_directory() / "change.json"


@contextmanager
def lock_changes(workspace: Workspace) -> Iterator[None]:
    """Hold the workspace's lock on changes, after recovering any interrupted change."""
    with workspace.get_lock("changes"):
        if _get_journal_path(workspace).exists():
            journal = read_state(_get_journal_path(workspace), Journal, Journal())
            _clear_locks(workspace.root / journal.repository)
            _recover_change(workspace, journal)
        yield


def recover_interrupted_change(workspace: Workspace) -> None:
    if _get_journal_path(workspace).exists():
        with lock_changes(workspace):
            pass


@contextmanager
def write_journal(workspace: Workspace, journal: Journal) -> Iterator[None]:
    """Use inside `lock_changes`. If the block does not reach its end, for whatever reason, the journal is recovered."""
    write_atomically(_get_journal_path(workspace), journal.model_dump_json(), 0o600)
    try:
        yield
    except Exception:
        _recover_change(workspace, journal)
        raise
    _get_journal_path(workspace).unlink()


def read_text(path: Path) -> str | None:
    return path.read_bytes().decode() if path.exists() else None


def save_settings(workspace: Workspace, files: dict[Path, str], message: str) -> str | None:
    """Inside `lock_changes`: write `params.yaml` and the other files, all or none. Returns why no commit was made."""
    edits = {
        str(path.relative_to(workspace.root)): Edit(before=read_text(path), after=text) for path, text in files.items()
    }
    journal = Journal(redo=edits, message=message)
    write_atomically(_get_journal_path(workspace), journal.model_dump_json(), 0o600)
    return _recover_change(workspace, journal)


def _recover_change(workspace: Workspace, journal: Journal) -> str | None:
    directory = workspace.root / journal.repository
    if journal.creating:
        shutil.rmtree(directory / ".dvc", ignore_errors=True)
    if journal.undo and git.run_git(directory, "rev-parse", "HEAD") == journal.head:
        for name, text in journal.undo.items():
            if text is None:
                (directory / name).unlink(missing_ok=True)
            else:
                write_atomically(directory / name, text)
    if journal.undo:
        git.run_git(directory, "reset", "--quiet", "--", *journal.undo, env={"GIT_LITERAL_PATHSPECS": "1"})
    for name, edit in journal.redo.items():
        # Unless someone has edited it since.
        if read_text(workspace.root / name) == edit.before:
            write_atomically(workspace.root / name, edit.after)
    uncommitted = _commit_settings(workspace, journal.message) if journal.redo else None
    _get_journal_path(workspace).unlink()
    return uncommitted


def _commit_settings(workspace: Workspace, message: str) -> str | None:
    if not (workspace.root / ".dvc").is_dir():
        return None
    if has_secrets(workspace.params):
        return "params.yaml was not committed, since it holds a password or a `notify` address."
    try:
        git.commit_paths(workspace.root, [workspace.params], message)
    except AuditError as error:
        return f"params.yaml was not committed. {without_secrets(str(error))}"
    return None


def _clear_locks(directory: Path) -> None:
    deadline = time.monotonic() + ORPHAN_SECONDS
    while git.list_lock_files(directory) and time.monotonic() < deadline:
        time.sleep(0.05)
    for stale in git.list_lock_files(directory):
        stale.unlink(missing_ok=True)
    dvc_internals.clear_locks(directory)
