"""What the application keeps between requests."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import httpx2
from fastapi import Request

from shiftaudit.config.web import Web
from shiftaudit.errors import AuditError, InputError
from shiftaudit.integrations.servers.consoles import Consoles
from shiftaudit.records.jobs import BackgroundJob
from shiftaudit.storage.workspace import Workspace
from shiftaudit.web.throttle import SignInThrottle


@dataclass
class AppState:
    """`settings` are those at the start. `dispatch_job` has a stored job run."""

    root: Path
    settings: Web
    consoles: Consoles
    dispatch_job: Callable[[BackgroundJob], None]
    throttle: SignInThrottle = field(default_factory=SignInThrottle)
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _cached: tuple[bytes, Workspace] | None = None

    @cached_property
    def console_clients(self) -> dict[str, httpx2.AsyncClient]:
        """For the workspace's own servers, by name."""
        return {
            name: httpx2.AsyncClient(
                base_url=server.url, auth=server.login.partition(":")[::2], timeout=120, trust_env=False
            )
            for name, server in self.consoles
            if server and server.login
        }

    def load_workspace(self) -> Workspace:
        """Return the workspace with its current settings, which are parsed once for each edit."""
        with self._lock:
            workspace = Workspace(self.root)
            content = workspace.params.read_bytes()
            if self._cached is None or self._cached[0] != content:
                try:
                    workspace.get_deployments()
                except InputError:  # Its message can name any deployment.
                    raise AuditError("params.yaml is invalid. `shiftaudit history` on the server says why.") from None
                self._cached = content, workspace
            return self._cached[1]


def get_state(request: Request) -> AppState:
    state: AppState = request.app.state.shiftaudit
    return state
