"""Reading snapshots through DVC: pinned to a commit, and verified against DVC's hash."""

from __future__ import annotations

import errno
import hashlib
import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any

from shiftaudit.config.file_format import FileFormat
from shiftaudit.config.request import PREVIOUS
from shiftaudit.config.sections import Snapshot
from shiftaudit.data.tables.files import read_rows, read_table
from shiftaudit.data.tables.layout import Part
from shiftaudit.data.tables.limits import MAX_BYTES
from shiftaudit.data.tables.table import Table
from shiftaudit.errors import AuditError, InputError, TransientError, without_secrets
from shiftaudit.integrations import dvc_internals, git
from shiftaudit.integrations.dvc_internals import LEGACY, compute_md5
from shiftaudit.records.provenance import SnapshotOrigin
from shiftaudit.storage.workspace import Workspace


class UntrackedError(AuditError):
    """The path has no snapshot at that revision."""


@dataclass(frozen=True)
class Pinned:
    """Snapshots with the same hash and file name are the same to the cache, wherever they come from."""

    md5: str
    name: str
    snapshot: Snapshot = field(compare=False)
    commit: str = field(compare=False)
    folder: Path = field(compare=False)
    workspace: Workspace = field(compare=False)

    @property
    def committed(self) -> datetime:
        return git.get_commit_time(self.folder, self.commit)

    @property
    def called(self) -> str:
        return f"{self.snapshot.path} at {self.commit[:8]}"

    def get_origin(self) -> SnapshotOrigin:
        return SnapshotOrigin(
            repo=without_secrets(self.snapshot.repo),
            path=self.snapshot.path,
            rev=self.snapshot.rev,
            commit=self.commit,
            committed=self.committed.isoformat(),
            md5=self.md5,
        )


def configure_dvc(workspace: Workspace) -> None:
    # DVC's default for this is a directory that all the machine's users share.
    os.environ["DVC_SITE_CACHE_DIR"] = str(workspace.get_private_directory("dvc"))
    import dvc  # noqa: F401  Sets up the logging that the next line quiets.

    logging.getLogger("dvc").setLevel(logging.CRITICAL)


def _locate_snapshot(directory: Path, commit: str, path: str) -> tuple[Any, str]:
    """The files of a commit, and the snapshot's path among them. Its DVC project can be below git's top."""
    above = (directory / parent for parent in PurePosixPath(path).parents)
    project = next((parent for parent in above if (parent / ".dvc").is_dir()), directory)
    files, top = dvc_internals.open_filesystem(project, commit)
    return files, f"/{os.path.relpath(directory / path, top)}"


def _get_hash(directory: Path, commit: str, path: str) -> str | None:
    try:
        with dvc_internals.translate_errors():
            files, located = _locate_snapshot(directory, commit, path)
            info = files.info(located)
    except FileNotFoundError:
        return None
    except dvc_internals.MissingListingError:
        raise _build_unreachable_error(path, "the listing of its directory is not") from None
    return info.get("md5") or info.get(LEGACY)


def _build_unreachable_error(called: str, why: str) -> TransientError:
    return TransientError(
        f"{called} is in neither DVC's cache nor a remote that can be reached ({why}). "
        "Check the remote, and run `dvc push` where the data was added."
    )


def pin_at_commit(pinned: Pinned, commit: str) -> Pinned | None:
    """The same path at another commit, if that is in the repository and has it."""
    try:
        md5 = _get_hash(pinned.folder, commit, pinned.snapshot.path)
    except (dvc_internals.UnknownRevisionError, TransientError):
        return None
    return replace(pinned, md5=md5, commit=commit) if md5 else None


def pin_snapshot(workspace: Workspace, snapshot: Snapshot, as_of: datetime | None = None) -> Pinned:
    """Resolve the revision to a commit and the snapshot to its hash, as of `as_of` if it existed then."""
    if snapshot.rev.endswith(PREVIOUS):
        past = list_versions(workspace, snapshot.model_copy(update={"rev": snapshot.rev.removesuffix(PREVIOUS)}))
        if len(past) < 2:
            raise InputError(
                f"{snapshot.path} has no earlier snapshot. Give --source-window, or compare with the source."
            )
        return pin_snapshot(workspace, snapshot.model_copy(update={"rev": past[-2][0]}))
    configure_dvc(workspace)
    directory = git.ensure_local_copy(workspace, snapshot.repo)
    candidates = [git.resolve_commit(directory, snapshot.rev, snapshot.repo)]
    if as_of is not None:
        candidates[:0] = [
            commit for commit, time in git.list_commits(directory, candidates[0]).items() if time <= as_of
        ][:1]
    for commit in candidates:
        if md5 := _get_hash(directory, commit, snapshot.path):
            return Pinned(md5, PurePosixPath(snapshot.path).name, snapshot, commit, directory, workspace)
    raise UntrackedError(
        f"DVC tracks no {snapshot.path} at {snapshot.rev}. Check `path`, or add it with `shiftaudit snapshot`."
    )


def list_versions(
    workspace: Workspace, snapshot: Snapshot, since: str | None = None
) -> list[tuple[str, datetime, str]]:
    """The commit, time and hash of each version of the snapshot from the revision `since`, oldest first."""
    newest = pin_snapshot(workspace, snapshot)
    history = list(git.list_commits(newest.folder, newest.commit).items())[::-1]
    if since is not None:
        first, order = git.resolve_commit(newest.folder, since, snapshot.repo), [commit for commit, _ in history]
        if first not in order:
            raise InputError(f"{since} is not in the history of {snapshot.rev}. Give an earlier revision of it.")
        history = history[order.index(first) :]
    found: list[tuple[str, datetime, str]] = []
    for commit, time in history:
        if (pinned := pin_at_commit(newest, commit)) and (not found or pinned.md5 != found[-1][2]):
            found.append((commit, time, pinned.md5))
    return found


def pull_snapshot(pinned: Pinned, form: FileFormat) -> Table:
    """Fetch a snapshot through DVC, verify it against DVC's hash, and read it."""
    with _download_copy(pinned) as local:
        return read_table(local, form, name=pinned.called)


def fetch_rows(pinned: Pinned, form: FileFormat) -> Part:
    with _download_copy(pinned) as local:
        return read_rows(local, form, name=pinned.called)


def list_members(pinned: Pinned) -> dict[str, str]:
    """The hash of each file at the top of a snapshot that is a directory."""
    files, path = _locate_snapshot(pinned.folder, pinned.commit, pinned.snapshot.path)
    with _translate_errors(pinned):
        listed = files.ls(path, detail=True)
    return {PurePosixPath(info["name"]).name: info["md5"] for info in listed if info.get("md5")}


def read_member(pinned: Pinned, name: str, md5: str) -> bytes:
    """One of those files, verified."""
    files, path = _locate_snapshot(pinned.folder, pinned.commit, pinned.snapshot.path)
    with _translate_errors(pinned):
        content = bytes(files.read_bytes(f"{path}/{name}"))
    _verify_hash(pinned, hashlib.md5(content, usedforsecurity=False).hexdigest() == md5)
    return content


@contextmanager
def _download_copy(pinned: Pinned) -> Iterator[Path]:
    files, path = _locate_snapshot(pinned.folder, pinned.commit, pinned.snapshot.path)
    with tempfile.TemporaryDirectory(dir=pinned.workspace.get_private_directory("scratch")) as scratch:
        local = Path(scratch, pinned.name)
        info = files.info(path)
        if (info.get("size") or 0) > MAX_BYTES:
            raise InputError(
                f"{pinned.called} has more than {MAX_BYTES:,} bytes, which is the limit. Export a part of it."
            )
        with _translate_errors(pinned):
            files.get(path, str(local), recursive=pinned.md5.endswith(".dir"))
        _verify_hash(pinned, compute_md5(local, LEGACY if LEGACY in info else "md5") == pinned.md5)
        yield local


@contextmanager
def _translate_errors(pinned: Pinned) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise
        dvc_internals.open_filesystem.cache_clear()
        raise _build_unreachable_error(pinned.called, type(error).__name__) from None


def _verify_hash(pinned: Pinned, matches: bool) -> None:
    if not matches:
        raise AuditError(
            f"{pinned.called} does not match DVC's hash: it was altered or damaged. Restore it from a good copy."
        )
