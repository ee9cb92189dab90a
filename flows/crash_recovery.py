"""Flow runs that were cut short: Prefect is told, and an interrupted manual audit is asked for again."""

from __future__ import annotations

import fcntl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Crashed

from shiftaudit.flows.pagination import read_all_pages
from shiftaudit.storage.workspace import Workspace

RETRY_TAG = "retry"
JOB_TAG = "web"  # on the runs of background jobs, which their own queue retries
MAX_RETRIES = 3  # or an audit that brings the machine down would do so for ever
RECORDED_SECONDS = 2  # the workspace's server records task runs once a second
CRASH_MESSAGE = "Its process ended before it did."


def _get_marker_path(workspace: Workspace, run: UUID | str) -> Path:
    return workspace.get_private_directory("running") / str(run)


@contextmanager
def mark_running(workspace: Workspace) -> Iterator[None]:
    """Inside a flow. The run's mark is locked while it runs, and stays behind if its process is ended."""
    mark = _get_marker_path(workspace, str(flow_run.id))
    with mark.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        try:
            yield
        except Exception:
            mark.unlink(missing_ok=True)
            raise
        mark.unlink(missing_ok=True)


def _is_alive(mark: Path) -> bool:
    try:
        with mark.open("r+") as held:  # On NFS an exclusive lock needs a file that is open for writing.
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def list_abandoned_runs(workspace: Workspace) -> list[UUID]:
    return [UUID(mark.name) for mark in workspace.get_private_directory("running").glob("*-*-*") if not _is_alive(mark)]


def list_unstarted_runs(client: Any, workspace: Workspace, deployments: list[UUID]) -> list[UUID]:
    """Runs that an earlier runner had claimed. Ask only while no runner is at work."""
    claimed = {
        "deployment_id": {"any_": deployments},
        "state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}},
    }
    runs = read_all_pages(client.read_flow_runs, flow_run_filter=FlowRunFilter.model_validate(claimed))
    return [run.id for run in runs if not _is_alive(_get_marker_path(workspace, run.id))]


def close_tasks_of(deployment: str) -> None:
    """Inside a flow, once the deployment's worker has died."""
    time.sleep(RECORDED_SECONDS)
    with get_client(sync_client=True) as client:
        _crash_open_tasks(client, flow_run.id, lambda name: name == deployment or name.startswith(f"{deployment}: "))


def _crash_open_tasks(client: Any, run: UUID | str | None, is_meant: Callable[[str], bool] = lambda _: True) -> None:
    still_open = {"flow_run_id": {"any_": [run]}, "state": {"type": {"any_": ["PENDING", "RUNNING"]}}}
    for task_run in read_all_pages(client.read_task_runs, task_run_filter=TaskRunFilter.model_validate(still_open)):
        if is_meant(task_run.name):
            client.set_task_run_state(task_run.id, Crashed(message=CRASH_MESSAGE), force=True)


def close_runs(client: Any, workspace: Workspace, runs: list[UUID], manual: UUID, cancelled_too: bool) -> Iterator[str]:
    """Mark the runs as crashed, and ask again for those that somebody is waiting for. Yields what to tell the user.

    Stopping `serve` cancels its runs, so `cancelled_too` is for its start; later, a cancellation is the user's.
    """
    for run_id in dict.fromkeys(runs):
        with suppress(ObjectNotFound):
            run = client.read_flow_run(run_id)
            if not run.state.is_final():
                client.set_flow_run_state(run_id, Crashed(message=CRASH_MESSAGE), force=True)
            _crash_open_tasks(client, run_id)
            was_cancelled = run.state.is_cancelled() or run.state.is_cancelling()
            is_retried = run.deployment_id == manual or (run.parameters.get("incident") and JOB_TAG not in run.tags)
            is_over = run.state.is_completed() or run.state.is_failed() or (was_cancelled and not cancelled_too)
            attempt = sum(tag.startswith(RETRY_TAG) for tag in run.tags)
            if is_retried and not is_over and attempt < MAX_RETRIES:
                client.create_flow_run_from_deployment(
                    manual,
                    parameters=run.parameters | {"workspace": str(workspace.root)},
                    tags=[*run.tags, f"{RETRY_TAG}-{attempt + 1}"],
                    idempotency_key=f"after-{run_id}",
                )
                yield f"Running the interrupted audit {run.name} again."
        _get_marker_path(workspace, run_id).unlink(missing_ok=True)
