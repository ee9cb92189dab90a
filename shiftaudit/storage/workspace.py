"""A directory with a `params.yaml`, and the paths of everything in it."""

from __future__ import annotations

import fcntl
import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import BaseFileLock, FileLock

from shiftaudit.config.params import read_settings
from shiftaudit.config.sections import Deployment, Settings
from shiftaudit.errors import InputError, suggest_name


def to_slug(name: str) -> str:
    """A name that is safe as a directory and as an MLflow key. Different names stay different."""
    safe = re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:60]
    return safe if safe == name and name else f"{safe or 'x'}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def from_directory(cls, directory: Path | str) -> Workspace:
        workspace = cls(Path(directory).resolve())
        if not workspace.params.is_file():
            raise InputError(
                f"{workspace.root} has no params.yaml. Give --workspace, or make one with `shiftaudit init`."
            )
        return workspace

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @cached_property
    def settings(self) -> Settings:
        return read_settings(self.params)

    def get_deployments(self, names: Sequence[str] = ()) -> dict[str, Deployment]:
        """The named deployments, or all of them."""
        known = self.settings.deployments
        for name in names:
            if name not in known:
                raise InputError(f"There is no deployment {name!r} in {self.params}. {suggest_name(name, known)}")
        return {name: known[name] for name in names or known}

    def get_deployment(self, name: str) -> Deployment:
        return self.get_deployments([name])[name]

    def get_private_directory(self, *parts: str) -> Path:
        """A directory of private state, which only its owner can enter and git ignores."""
        state = self.root / ".shiftaudit"
        if not (ignored := state / ".gitignore").exists() or not ignored.stat().st_size:
            state.mkdir(parents=True, exist_ok=True)
            state.chmod(0o700)
            ignored.write_text("*\n")
        state.joinpath(*parts).mkdir(mode=0o700, parents=True, exist_ok=True)
        return state.joinpath(*parts)

    def get_lock(self, name: str) -> BaseFileLock:
        """An operating-system lock, which ends with its process however that ends. Its holder may take it again."""
        return FileLock(self.get_private_directory("locks") / name, mode=0o600, is_singleton=True)

    @contextmanager
    def lock_snapshots(self, exclusively: bool = False) -> Iterator[None]:
        """Audits hold the snapshots together until they are on record. `prune` holds them alone."""
        # On NFS a shared lock needs a file that is open for reading, and an exclusive lock one open for writing.
        with (self.get_private_directory("locks") / "snapshots").open("a+") as file:
            fcntl.flock(file, fcntl.LOCK_EX if exclusively else fcntl.LOCK_SH)
            yield
