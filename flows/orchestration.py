"""What a command asks of Prefect's server: that it answers, and that it has the run's history."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any

from prefect import get_client
from prefect.client.schemas.filters import TaskRunFilter
from prefect.logging.handlers import APILogHandler

from shiftaudit.errors import TransientError, without_secrets

last_task_runs: list[Any] = []


def check_api() -> None:
    with get_client(sync_client=True) as client:
        if client.api_healthcheck() is not None:
            address = without_secrets(str(client.api_url))
            raise TransientError(f"Prefect's server at {address} does not answer. Start it, or unset PREFECT_API_URL.")


def wait_for_task_history(seconds: float = 5) -> None:
    """Task runs reach the server late, as events in order, and would be lost with a temporary one. So would logs."""
    deadline = time.monotonic() + seconds
    APILogHandler().flush()
    finished = TaskRunFilter.model_validate(
        {"id": {"any_": last_task_runs}, "state": {"type": {"any_": ["COMPLETED", "FAILED"]}}}
    )
    with suppress(Exception), get_client(sync_client=True) as client:
        while last_task_runs and time.monotonic() < deadline:
            if len(client.read_task_runs(task_run_filter=finished)) == len(last_task_runs):
                return
            time.sleep(0.05)
