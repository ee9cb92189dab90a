"""Where people reach the web application, for links in messages."""

from __future__ import annotations

from pathlib import Path

from shiftaudit.integrations.servers.prefect_server import LOOPBACK, read_server_settings
from shiftaudit.storage.atomic_files import read_state
from shiftaudit.storage.workspace import Workspace

WEB_PORT = 8400
DEFAULT_WEB_URL = f"http://{LOOPBACK}:{WEB_PORT}"


def get_web_url_path(workspace: Workspace) -> Path:
    return workspace.get_private_directory() / "web-url.json"


def find_web_url(workspace: Workspace) -> str | None:
    """Return `web.url` or else, while `serve` runs, its address on loopback."""
    if workspace.settings.web.url or not read_server_settings(workspace):
        return workspace.settings.web.url
    return read_state(get_web_url_path(workspace), str, None)
