"""Each step of an audit as a cached Prefect task of its own.

A step's key is its function, the content of its arguments, the code and the libraries' versions. The store is
the only cache, since Prefect's own files are unchecked and not atomic. A task that finds its key there ends as Cached.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any, cast
from uuid import UUID

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, State

from shiftaudit.errors import AuditError, TransientError, explain_failure, is_debugging
from shiftaudit.integrations.prefect_internals import get_result, run_task_to_state
from shiftaudit.steps import T, run_directly
from shiftaudit.storage.cache import StepCache
from shiftaudit.storage.code_version import get_code_version
from shiftaudit.storage.fingerprint import compute_fingerprint
from shiftaudit.storage.workspace import Workspace
from shiftaudit.tasks.lineage import find_upstream

RETRY_SECONDS = [1.0, 4.0]  # enough for a remote that hiccups; one that is down waits for the next night


class Steps:
    """A `Run` for one audit. `states` says of each cached step whether it was "computed" or "cached"."""

    def __init__(self, workspace: Workspace, label: str) -> None:
        self.workspace, self.label = workspace, label
        self.store = StepCache(workspace.get_private_directory("cache"))
        self.states: dict[str, str] = {}
        self.keys: set[str] = set()
        self._run_ids: dict[str, UUID] = {}
        self._has_failed = False

    def __call__(self, name: str, function: Callable[..., T], /, *arguments: Any) -> T:
        key = compute_fingerprint([function.__module__, function.__qualname__, get_code_version(), *arguments])
        self.keys.add(key)
        # Deployments that share a snapshot or a step wait for the first to compute it.
        with self.workspace.get_lock(f"step-{key[:2]}"):
            return self._run_task(name, function, arguments, key)

    def run_uncached(self, name: str, function: Callable[..., T], /, *arguments: Any) -> T:
        """A task that is never cached, because it reads or changes the world."""
        return self._run_task(name, function, arguments, None)

    def report_failure(self, name: str, message: str) -> None:
        """Show a failure that came about between tasks as a task's, or they would all be green."""
        if not self._has_failed:
            with suppress(AuditError):
                self.run_uncached(name, _raise_failure, message)

    def _run_task(self, name: str, function: Callable[..., T], arguments: tuple[Any, ...], key: str | None) -> T:
        # As one opaque argument, or Prefect would walk through every table and copy the dataclasses that hold them.
        work = partial(_compute_or_load, name, function, arguments, self.store, key)
        upstream = {"work": [self._run_ids[step] for step in find_upstream(name, self._run_ids)]}
        parameters = {"title": f"{self.label}: {name}", "work": work}
        state = run_task_to_state(_build_task(name, function.__doc__), parameters, upstream)
        self._has_failed = state.is_failed()
        value = get_result(state)
        self._run_ids[name] = cast(UUID, state.state_details.task_run_id)
        if key:
            self.states[name] = "cached" if state.name == "Cached" else "computed"
        return cast(T, value)


def _raise_failure(message: str) -> None:
    """Why the audit stopped."""
    raise AuditError(message)


def _run_step(title: str, work: Callable[[], T]) -> T:
    """`title` names the task run."""
    return work()


def _compute_or_load(
    name: str, function: Callable[..., T], arguments: tuple[Any, ...], store: StepCache, key: str | None
) -> T | State[T]:
    if key is None:
        return sanitize_errors(partial(function, *arguments))()
    if kept := store.load(key):
        return Completed(name="Cached", data=kept[0])
    value = sanitize_errors(partial(run_directly, name, function, *arguments))()
    sanitize_errors(partial(store.save, key, value))()
    return value


def sanitize_errors(work: Callable[[], T]) -> Callable[[], T]:
    """Prefect stores and logs exceptions with their causes, so only a safe message gets that far."""

    def call_safely() -> T:
        try:
            return work()
        except Exception as error:
            if is_debugging():
                raise
            failure = (TransientError if isinstance(error, TransientError) else AuditError)(explain_failure(error))
        raise failure

    return call_safely


@cache
def _build_task(name: str, description: str | None) -> Any:
    return Task(
        _run_step,
        name=name,
        description=description,
        task_run_name="{title}",
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=lambda _, __, state: isinstance(state.result(raise_on_failure=False), TransientError),
    )
