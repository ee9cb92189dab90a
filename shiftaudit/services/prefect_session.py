"""The Prefect API that a command's flows use: the user's own, the one under `serve`, or a temporary one."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from shiftaudit.errors import is_debugging
from shiftaudit.integrations.servers.prefect_server import bypass_proxies, read_server_settings, start_server
from shiftaudit.storage.workspace import Workspace

# A flow's own log goes to Prefect's UI, and nothing of Prefect's to the terminal.
QUIET = {
    "PREFECT_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_LOGGERS_PREFECT_FLOW_RUNS_LEVEL": "INFO",
}


@contextmanager
def connect_to_prefect(
    workspace: Workspace, meanwhile: Callable[[], None] | None = None, *, to_audit: int = 1
) -> Iterator[None]:
    """Make a Prefect API ready for flows. Enter this before anything imports Prefect, which reads its settings then.

    `to_audit` is how many deployments the caller will audit.
    """
    if not is_debugging() and "PREFECT_LOGGING_LEVEL" not in os.environ:
        os.environ.update(QUIET)
    with ExitStack() as stack:
        ready = None
        if not os.environ.get("PREFECT_API_URL"):
            if served := read_server_settings(workspace):
                os.environ.update(served, PREFECT_HOME=str(workspace.get_private_directory("prefect")))
                bypass_proxies()
            else:
                ready = stack.enter_context(start_server(workspace))
        from shiftaudit.flows import orchestration
        from shiftaudit.flows.warm_up import load_libraries

        if meanwhile:
            meanwhile()
        if ready:
            if to_audit:
                load_libraries(workspace, to_audit)
            ready()
            stack.callback(orchestration.wait_for_task_history)
        else:
            orchestration.check_api()
        yield
