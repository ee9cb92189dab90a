"""The login of `serve`'s servers: made on first use, and readable by the workspace's owner alone."""

from __future__ import annotations

import secrets
from pathlib import Path

from shiftaudit.storage.atomic_files import write_atomically
from shiftaudit.storage.workspace import Workspace

USER = "shiftaudit"


def get_login_path(workspace: Workspace) -> Path:
    return workspace.get_private_directory() / "login"


def read_login(workspace: Workspace) -> str:
    """As `user:password`."""
    path = get_login_path(workspace)
    with workspace.get_lock("login"):
        if not path.exists() or not path.read_bytes().partition(b":")[2].strip():
            write_atomically(path, f"{USER}:{secrets.token_urlsafe(18)}\n", 0o600)
        return path.read_text().strip()
