"""Starting and finding the workspace's own Prefect server."""

from __future__ import annotations

import base64
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from filelock import Timeout

from shiftaudit.errors import AuditError
from shiftaudit.integrations.servers.credentials import read_login as own_login
from shiftaudit.integrations.servers.process_supervisor import supervise_process
from shiftaudit.storage.atomic_files import read_state
from shiftaudit.storage.workspace import Workspace

LOOPBACK = "127.0.0.1"
OWN = "SHIFTAUDIT_OWN_SERVER"  # the workspace whose own server is in use
UI_BASE = "/prefect"  # the path of Prefect's UI, on its own server and behind the web application
STARTUP_SECONDS = 180  # a first start migrates a database, on what may be a busy machine
# By default these poll every 5 to 20 seconds, which is much of what an idle server does.
POLLING_INTERVALS = (
    "PREFECT_SERVER_SERVICES_CANCELLATION_CLEANUP_LOOP_SECONDS",
    "PREFECT_SERVER_SERVICES_CLEANUP_RECONCILER_LOOP_SECONDS",
    "PREFECT_SERVER_SERVICES_FOREMAN_LOOP_SECONDS",
    "PREFECT_SERVER_SERVICES_LATE_RUNS_LOOP_SECONDS",
    "PREFECT_SERVER_SERVICES_PAUSE_EXPIRATIONS_LOOP_SECONDS",
    "PREFECT_SERVER_SERVICES_REPOSSESSOR_LOOP_SECONDS",
)


def open_listener(port: int = 0) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port), backlog=256)
    except OSError:
        raise AuditError(f"Port {port} is in use. Choose another, or 0 for any free one.") from None


def wait_until_up(url: str, login: str, process: subprocess.Popen[bytes], advice: str) -> None:
    address, deadline = urlsplit(url), time.monotonic() + STARTUP_SECONDS
    credentials = base64.b64encode(login.encode()).decode()
    while process.poll() is None and time.monotonic() < deadline:
        connection = HTTPConnection(address.netloc, timeout=STARTUP_SECONDS)
        with suppress(OSError, HTTPException), closing(connection):
            connection.request("GET", address.path, headers={"Authorization": f"Basic {credentials}"})
            if connection.getresponse().status == 200:
                return
        time.sleep(0.1)
    raise AuditError(f"A server did not start. Check that the disk is not full. {advice}")


@contextmanager
def start_server(
    workspace: Workspace, port: int | None = None, mlflow: str = ""
) -> Iterator[Callable[[], subprocess.Popen[bytes]]]:
    """Start Prefect's server and point this process at it. With a port it has the UI and the scheduler,
    and links to the reports and to the address `mlflow`.

    Yields at once, with a function that waits until it is up, so that the caller's imports overlap with its start.
    """
    home, log = workspace.get_private_directory("prefect"), workspace.get_private_directory("logs") / "prefect.log"
    with ExitStack() as stack:
        starting = stack.enter_context(ExitStack())
        starting.enter_context(workspace.get_lock("prefect-database"))
        if (home / "ready").exists():
            starting.close()
        else:
            # A start that was cut short can leave half a database.
            shutil.rmtree(home)
            workspace.get_private_directory("prefect")
        with open_listener(port or 0) as listener, log.open("ab") as output:
            origin = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
            os.environ.update(PREFECT_API_URL=f"{origin}/api", PREFECT_HOME=str(home))
            os.environ[OWN] = str(workspace.root)
            bypass_proxies()
            login = os.environ["PREFECT_API_AUTH_STRING"] = os.environ.get("PREFECT_API_AUTH_STRING") or own_login(
                workspace
            )
            has_ui = port is not None
            settings = {
                "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": origin,
                "PREFECT_SERVER_UI_ENABLED": str(has_ui),
                # Only the UI's catalogue needs the blocks. Even the check whether they changed loads every plugin.
                "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": str(has_ui),
                "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": str(has_ui),
                # These run users' automations, and there are none until the UI has been served.
                "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": str(has_ui or (home / "ui").exists()),
                "PREFECT_SERVER_UI_SERVE_BASE": UI_BASE,
                "PREFECT_UI_STATIC_DIRECTORY": str(home / "ui"),
                "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
                # Prefect takes the whole part of this, so a fraction is a busy loop.
                "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
                "PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS": "20",
                "PREFECT_SERVER_EVENTS_PROACTIVE_GRANULARITY": "PT60S",
                **dict.fromkeys(POLLING_INTERVALS, "60"),
                "PREFECT_SERVER_API_AUTH_STRING": login,
            }
            command = [
                sys.executable,
                "-P",
                "-m",
                "shiftaudit.integrations.servers.prefect_app",
                str(listener.fileno()),
            ]
            command += [str(workspace.reports), mlflow] if has_ui else []
            process = stack.enter_context(
                supervise_process(
                    command, env=os.environ | settings, pass_fds=[listener.fileno()], stdout=output, stderr=output
                )
            )

        advice = f"If {log} says that the database is damaged, delete {home}; only Prefect's history goes with it."
        # What every client asks first. The server builds its routes to answer it, which is best done meanwhile too.
        up = ThreadPoolExecutor(1).submit(wait_until_up, f"{origin}/api/admin/version", login, process, advice)

        def wait_until_ready() -> subprocess.Popen[bytes]:
            up.result()
            (home / "ready").touch()
            starting.close()
            return process

        yield wait_until_ready


def bypass_proxies() -> None:
    os.environ["no_proxy"] = ",".join(
        filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), LOOPBACK])
    )


def read_server_settings(workspace: Workspace) -> dict[str, str]:
    """The settings that reach `serve`'s Prefect server, if it is running."""
    with suppress(Timeout), workspace.get_lock("serving").acquire(timeout=0.1, poll_interval=0.01):
        return {}
    return read_state(workspace.get_private_directory() / "server.json", dict[str, str], {})
