"""Writing snapshots to a DVC repository."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from shiftaudit.config.file_format import PLAIN, FileFormat
from shiftaudit.data.tables.files import get_extension, read_table, write_table
from shiftaudit.errors import InputError
from shiftaudit.integrations import dvc_internals, git
from shiftaudit.integrations.changes import Journal, lock_changes, read_text, write_journal
from shiftaudit.integrations.partition_writer import Version
from shiftaudit.integrations.snapshots import configure_dvc
from shiftaudit.storage.atomic_files import write_atomically
from shiftaudit.storage.workspace import Workspace

Content: TypeAlias = Path | pd.DataFrame | Version


def create_repository(workspace: Workspace, directory: Path, when: datetime | None = None) -> None:
    """Make the directory a git and DVC repository, unless it is one."""
    configure_dvc(workspace)
    with lock_changes(workspace):
        if (directory / ".dvc").exists():
            return
        directory.mkdir(parents=True, exist_ok=True)
        with write_journal(workspace, Journal(repository=os.path.relpath(directory, workspace.root), creating=True)):
            git.run_git(directory, "init", "--quiet", "--initial-branch", "main")
            dvc_internals.initialize_repo(directory)
            tracked = [directory / name for name in (".dvc/config", ".dvc/.gitignore", ".dvcignore")]
            git.commit_paths(directory, tracked, "Set up DVC", when)


def add_snapshots(
    workspace: Workspace,
    directory: Path,
    tables: Mapping[str, Content],
    message: str,
    form: FileFormat = PLAIN,
    when: datetime | None = None,
) -> str:
    """Version each table under its path in the repository, and give the commit."""
    configure_dvc(workspace)
    for path in tables:
        if not (directory / path).resolve().is_relative_to(directory.resolve()):
            raise InputError(f"{path} lies outside the repository. Correct `path`.")
    with lock_changes(workspace):
        pointers = [file for path in tables for file in _list_pointer_files(directory, directory / path)]
        _check_not_ignored(directory, pointers)
        journal = Journal(
            repository=os.path.relpath(directory, workspace.root),
            head=git.run_git(directory, "rev-parse", "HEAD"),
            undo={str(file.relative_to(directory)): read_text(file) for file in pointers if file.suffix == ".dvc"},
        )
        with write_journal(workspace, journal), dvc_internals.open_repo(directory) as repo:
            for path, table in tables.items():
                _store_table(repo, directory, table, directory / path, form)
                dvc_internals.track_path(repo, directory / path)
            return git.commit_paths(directory, pointers, message, when)


def _list_pointer_files(directory: Path, path: Path) -> list[Path]:
    """The files that git keeps for a snapshot. Inside a directory that DVC tracks whole, they are the directory's."""
    above = [parent for parent in path.parents if parent.is_relative_to(directory) and parent != directory]
    tracked = next((parent for parent in above if Path(f"{parent}.dvc").exists()), path)
    return [Path(f"{tracked}.dvc"), tracked.with_name(".gitignore")]


def _check_not_ignored(directory: Path, pointers: list[Path]) -> None:
    """DVC refuses a `.dvc` file that git ignores, since no commit could hold the snapshot."""
    names = [str(file.relative_to(directory)) for file in pointers]
    for line in git.run_git(
        directory, "check-ignore", "--verbose", "--non-matching", "--", *names, statuses=(0, 1)
    ).split("\n"):
        rule, _, name = line.partition("\t")
        if rule != "::" and not rule.split(":", 2)[-1].startswith("!") and name:
            raise InputError(
                f"git ignores {name}, by {rule}, so no snapshot can be committed. Remove that rule: the file holds "
                "only a hash, and DVC keeps the rows themselves out of git."
            )


def _store_table(repo: Any, directory: Path, table: Content, destination: Path, form: FileFormat) -> None:
    """Put the table in the cache and then at its path, so that whatever is at that path can be replaced later."""
    if isinstance(table, Path) and table.resolve() == destination.resolve():
        dvc_internals.store_object(repo, destination)
        return
    if destination.exists():
        if not dvc_internals.is_known(repo, destination):
            raise InputError(
                f"{destination} holds data that no snapshot has. Move it away, or snapshot that file first."
            )
        dvc_internals.store_object(repo, destination)  # It may be the last good copy.
    scratch = dvc_internals.get_scratch_directory(directory)
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(mode=0o700, parents=True)
    try:
        staged = _stage_table(table, scratch / destination.name, destination, form)
        dvc_internals.store_object(repo, staged)
        destination.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if Path(f"{destination}.dvc") in _list_pointer_files(directory, destination):
            add_to_gitignore(destination)
        if destination.exists() and (destination.is_dir() or staged.is_dir()):
            destination.rename(scratch / ".replaced")
        shutil.move(staged, destination)
    finally:
        shutil.rmtree(scratch)


def add_to_gitignore(path: Path) -> None:
    """Before the rows are there, or a kill would leave them for `git add` to find."""
    listing, entry = path.with_name(".gitignore"), "/" + re.sub(r"([\[\]!*#?])", r"\\\1", path.name)
    if entry not in (lines := (read_text(listing) or "").splitlines()):
        write_atomically(listing, "\n".join([*lines, entry, ""]))


def _stage_table(table: Content, staged: Path, current: Path, form: FileFormat) -> Path:
    """A private copy, converted if the path is of another format."""
    if isinstance(table, Version):
        table.write_directory(staged, current)
    elif isinstance(table, pd.DataFrame):
        write_table(table, staged, form)
    elif get_extension(table) != (get_extension(staged) or get_extension(table)):
        write_table(read_table(table, form).frame, staged, form)
    else:
        (shutil.copytree if table.is_dir() else shutil.copyfile)(table, staged)
    staged.chmod(0o700 if staged.is_dir() else 0o600)
    return staged


def list_other_hashes(directory: Path, paths: set[str]) -> set[str]:
    """Every hash that the repository needs besides the past of these paths: other files' history, and branch tips."""
    own = [f":(exclude,literal){path}.dvc" for path in paths]
    tracked = ["--no-ext-diff", "--no-textconv", "--", "*.dvc", "*dvc.lock"]
    history = git.run_git(directory, "log", "--all", "--patch", "--format=", *tracked, *own)
    tips = git.run_git(directory, "for-each-ref", "--format=%(objectname)", "refs/heads").split()
    nothing = git.run_git(directory, "hash-object", "-t", "tree", "--stdin")
    current = [git.run_git(directory, "diff", nothing, *tip, *tracked) for tip in ([], *([tip] for tip in tips))]
    return set(re.findall(r"md5: ([0-9a-f]{32}(?:\.dir)?)", "\n".join([history, *current])))
