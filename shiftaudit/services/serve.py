"""The `serve` command: the servers and the runner, each a child that ends with this process."""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import IO

from filelock import Timeout

from shiftaudit.errors import AuditError, without_secrets
from shiftaudit.integrations.mlflow import mlflow_store
from shiftaudit.integrations.servers import prefect_server
from shiftaudit.integrations.servers.consoles import CONSOLES_VARIABLE, Consoles, ConsoleServer
from shiftaudit.integrations.servers.credentials import get_login_path, read_login
from shiftaudit.integrations.servers.mlflow_app import LOGIN_VARIABLE
from shiftaudit.integrations.servers.process_supervisor import supervise_process
from shiftaudit.integrations.servers.web_address import WEB_PORT, get_web_url_path
from shiftaudit.services.authentication import create_setup_secret
from shiftaudit.services.prefect_session import QUIET
from shiftaudit.storage.atomic_files import write_atomically
from shiftaudit.storage.workspace import Workspace

PREFECT_PORT = 4200
MLFLOW_PORT = 5000
MLFLOW_START_PAGE = f"#/experiments{mlflow_store.VIEW}"
RUNNER_STARTUP_SECONDS = 60
RECONNECT_SECONDS = 5


@dataclass(frozen=True)
class Ports:
    """A port that is None is the usual one, or any free one if that is taken."""

    web: int | None
    prefect: int | None
    mlflow: int | None


def serve_workspace(workspace: Workspace, ports: Ports, print_line: Callable[[str], None]) -> None:
    """Run until stopped."""
    published = workspace.get_private_directory() / "server.json"
    with ExitStack() as stack:
        try:
            stack.enter_context(workspace.get_lock("serving").acquire(timeout=2))
        except Timeout:
            raise AuditError(f"`serve` is already running in {workspace.root}. Stop that one first.") from None
        published.unlink(missing_ok=True)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        web_listener = stack.enter_context(_open_listener(ports.web, WEB_PORT))
        web_url = f"http://{prefect_server.LOOPBACK}:{web_listener.getsockname()[1]}"
        write_atomically(get_web_url_path(workspace), json.dumps(web_url))
        ready, children, tracking = None, [], mlflow_store.EXTERNAL
        if not tracking:
            port = _choose_port(ports.mlflow, MLFLOW_PORT)
            tracking = f"http://{prefect_server.LOOPBACK}:{port}"
        mlflow = without_secrets(tracking).rstrip("/")
        if not os.environ.get("PREFECT_API_URL"):
            ready = stack.enter_context(
                prefect_server.start_server(workspace, _choose_port(ports.prefect, PREFECT_PORT), mlflow)
            )
        if not mlflow_store.EXTERNAL:
            log = workspace.get_private_directory("logs") / "mlflow.log"
            children.append(
                stack.enter_context(_start_mlflow_server(workspace, port, stack.enter_context(log.open("ab"))))
            )
        prefect = without_secrets(os.environ["PREFECT_API_URL"]).removesuffix("/api")
        web = stack.enter_context(
            _start_web_server(workspace, web_listener, _describe_consoles(workspace, prefect, mlflow))
        )
        web_listener.close()
        if ready:
            children.append(ready())
        names = ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING", prefect_server.OWN)
        write_atomically(published, json.dumps({name: os.environ[name] for name in names if name in os.environ}), 0o600)
        if not mlflow_store.EXTERNAL:
            prefect_server.wait_until_up(f"{tracking}/health", read_login(workspace), children[0], f"See {log}.")
        prefect_server.wait_until_up(f"{web_url}/sign-in", "", web, "See the lines above.")
        public_url = workspace.settings.web.url or web_url
        print_line(f"Web      {web_url}" + f", behind {public_url}" * (public_url != web_url))
        if secret := create_setup_secret(workspace):
            print_line(f"Create the first admin, once, at {public_url}/welcome/{secret}")
        print_line(f"Prefect  {prefect}")
        print_line(f"MLflow   {mlflow}/{MLFLOW_START_PAGE}")
        print_line(f"Reports  {workspace.reports / 'index.html'}" + (f" or {prefect}/reports/" if ready else ""))
        if children:
            print_line(f"Login    for those three, run `shiftaudit login`, or read {get_login_path(workspace)}")
        print_line(f"For `prefect` commands: export PREFECT_API_URL={without_secrets(os.environ['PREFECT_API_URL'])}")
        _supervise_runner(workspace, [*children, web], "own" if ready else "shared")


def _describe_consoles(workspace: Workspace, prefect: str, mlflow: str) -> Consoles:
    has_own_prefect = os.environ.get(prefect_server.OWN) == str(workspace.root)
    mlflow_login = None if mlflow_store.EXTERNAL else read_login(workspace)
    return Consoles(
        prefect=ConsoleServer(url=prefect, login=os.environ["PREFECT_API_AUTH_STRING"] if has_own_prefect else None),
        mlflow=ConsoleServer(url=mlflow, login=mlflow_login, start_page=MLFLOW_START_PAGE)
        if mlflow.startswith("http")
        else None,
    )


def _build_child_environment() -> dict[str, str]:
    # MLflow points this variable at the workspace's own store once that is opened.
    environment = {k: v for k, v in os.environ.items() if k != "MLFLOW_TRACKING_URI" or mlflow_store.EXTERNAL}
    return environment | {"PYTHONSAFEPATH": "1"}


def _start_web_server(
    workspace: Workspace, listener: socket.socket, consoles: Consoles
) -> AbstractContextManager[subprocess.Popen[bytes]]:
    command = [sys.executable, "-P", "-m", "shiftaudit.web", str(listener.fileno()), str(workspace.root)]
    environment = QUIET | _build_child_environment() | {CONSOLES_VARIABLE: consoles.model_dump_json()}
    return supervise_process(command, env=environment, cwd=workspace.root, pass_fds=[listener.fileno()])


def _supervise_runner(workspace: Workspace, children: list[subprocess.Popen[bytes]], server: str) -> None:
    # Prefect's runner creates a directory of a fixed name in TMPDIR, which only its first user can write to.
    environment = _build_child_environment() | {"TMPDIR": str(workspace.get_private_directory("runner"))}
    command = [sys.executable, "-P", "-m", "shiftaudit.flows.schedules", str(workspace.root), server]
    while True:
        started_at = time.monotonic()
        with supervise_process(command, grace=10, env=environment, cwd=workspace.root) as runner:
            while all(child.poll() is None for child in (*children, runner)):
                time.sleep(0.5)
        # Prefect's runner gives up on a server that stays away. One that fails as it starts would only fail again.
        has_served = time.monotonic() - started_at > RUNNER_STARTUP_SECONDS
        if server == "own" or not (has_served or _is_api_down()) or any(one.poll() is not None for one in children):
            raise AuditError(
                f"A server or the runner stopped. See the lines above and {workspace.get_private_directory('logs')}."
            )
        print("The runner stopped. It starts again once Prefect's server answers.", file=sys.stderr, flush=True)
        while _is_api_down():
            time.sleep(RECONNECT_SECONDS)


def _is_api_down() -> bool:
    from shiftaudit.flows.orchestration import check_api

    try:
        check_api()
    except AuditError:
        return True
    return False


def _open_listener(requested_port: int | None, usual_port: int) -> socket.socket:
    try:
        return prefect_server.open_listener(usual_port if requested_port is None else requested_port)
    except AuditError:
        if requested_port is not None:
            raise
        return prefect_server.open_listener()


def _choose_port(requested_port: int | None, usual_port: int) -> int:
    with _open_listener(requested_port, usual_port) as listener:
        return int(listener.getsockname()[1])


def _start_mlflow_server(
    workspace: Workspace, port: int, output: IO[bytes]
) -> AbstractContextManager[subprocess.Popen[bytes]]:
    mlflow_store.get_client(workspace)
    options = {
        "--backend-store-uri": mlflow_store.get_tracking_uri(workspace),
        "--default-artifact-root": workspace.get_private_directory("artifacts").as_uri(),
        "--host": prefect_server.LOOPBACK,
        "--port": str(port),
        "--workers": "1",
        "--app-name": "shiftaudit",
    }
    command = [sys.executable, "-P", "-m", "mlflow", "server", *(f"{key}={value}" for key, value in options.items())]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", LOGIN_VARIABLE: read_login(workspace)}
    return supervise_process(
        command, env=environment, cwd=workspace.get_private_directory(), stdout=output, stderr=output
    )
