"""Logging to MLflow from a process of its own, so that MLflow loads on a free core while the audits run.

For each line that `python -m … WORKSPACE` reads, it logs what is pending and answers with a line.
It ends with its input, and so with its parent.
"""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from functools import partial, wraps
from pathlib import Path
from typing import IO, cast

from shiftaudit.errors import AuditError, explain_failure, is_debugging
from shiftaudit.integrations.mlflow import mlflow_store
from shiftaudit.integrations.mlflow.tracking import log_pending
from shiftaudit.storage.workspace import Workspace

Logger = Callable[[Workspace, dict[str, str]], None]


@contextmanager
def start_logger(workspace: Workspace) -> Iterator[Logger]:
    """Yields a function that does what `log_pending` does."""
    if "mlflow" in sys.modules:
        yield log_pending
        return
    command = [sys.executable, "-P", "-m", __name__, str(workspace.root)]
    errors = None if is_debugging() else subprocess.DEVNULL
    with subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors) as process:
        try:
            yield wraps(log_pending)(partial(_request_logging, process))  # Its docstring describes the task in Prefect.
        finally:
            process.kill()


def _request_logging(process: subprocess.Popen[bytes], workspace: Workspace, logged: dict[str, str]) -> None:
    requests, answers = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)
    with suppress(BrokenPipeError):
        requests.write(b"\n")
    line = answers.readline()
    if not line.endswith(b"\n"):  # It was ended, as when memory runs out.
        log_pending(workspace, logged)
        return
    addresses, problem = json.loads(line)
    logged.update(addresses)
    if problem:
        raise AuditError(problem)


def _handle_request(workspace: Workspace) -> str:
    logged: dict[str, str] = {}
    try:
        log_pending(workspace, logged)
    except Exception as error:
        return json.dumps([logged, explain_failure(error)])
    return json.dumps([logged, None])


def _serve_requests(workspace: Workspace) -> None:
    answers = sys.stdout
    with redirect_stdout(sys.stderr):  # MLflow's plugins may print.
        with suppress(Exception):  # Logging reports any failure.
            mlflow_store.get_client(workspace)
        for _ in sys.stdin:
            print(_handle_request(workspace), file=answers, flush=True)


if __name__ == "__main__":
    _serve_requests(Workspace(Path(sys.argv[1])))
