"""All that is used of Prefect beyond its documented API: the task engine, the run context, and the server's app."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import ExitStack, asynccontextmanager
from datetime import timedelta
from typing import Any, cast
from uuid import UUID

from prefect import Task
from prefect.client.schemas.objects import RunInput, TaskRunResult
from prefect.context import SyncClientContext, hydrated_context, serialize_context
from prefect.results import ResultRecord
from prefect.states import State
from prefect.task_engine import run_task
from prefect.utilities.callables import cloudpickle_wrapped_call

WORKER_POLLING_INTERVAL = timedelta(seconds=5)

_process_contexts = ExitStack()  # never closed: a worker stays in its run until it exits


def run_task_to_state(
    task: Task[..., Any], parameters: dict[str, Any], upstream: Mapping[str, Iterable[UUID]]
) -> State:
    """`upstream` has the task runs that feed each parameter, for Prefect's graph alone.

    The public `wait_for` takes their states, and fetches each one's result through another thread.
    """
    dependencies: dict[str, set[RunInput]] = {
        name: {TaskRunResult(id=run_id) for run_id in run_ids} for name, run_ids in upstream.items()
    }
    return cast(State, run_task(task, parameters=parameters, dependencies=dependencies, return_type="state"))


def get_result(state: State) -> Any:
    """Return the value or raise the failure. `State.result` goes through another thread, even for a value in memory."""
    return cast(ResultRecord[Any], state.data).result if state.is_completed() else state.result()


def build_worker_initializer(prepare: Callable[[], None]) -> Callable[[], object]:
    """Return a call for another process that runs `prepare`, and then makes its tasks part of the current flow run."""
    return cloudpickle_wrapped_call(_join_run, prepare, serialize_context())


def _join_run(prepare: Callable[[], None], context: dict[str, object]) -> None:
    prepare()
    _process_contexts.enter_context(hydrated_context(context))
    _process_contexts.enter_context(SyncClientContext.get_or_create())


def create_server_app(is_temporary: bool) -> Any:
    """Return the ASGI app of Prefect's server. A temporary one has no UI."""
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=is_temporary, final=True)
    if not is_temporary:
        _reduce_worker_polling(app)
    return app


def _reduce_worker_polling(app: Any) -> None:
    """Prefect's background worker polls four times a second, for which there is no setting. A task can change that."""
    from docket import CurrentWorker, Worker

    lifespan, current_worker = app.router.lifespan_context, CurrentWorker()

    async def set_polling_interval(worker: Worker = current_worker) -> None:
        worker.minimum_check_interval = worker.scheduling_resolution = WORKER_POLLING_INTERVAL
        worker.docket.heartbeat_interval = 6 * WORKER_POLLING_INTERVAL

    @asynccontextmanager
    async def run_lifespan(_: object) -> AsyncIterator[None]:
        async with lifespan(app):
            await app.api_app.state.docket.add(set_polling_interval)()
            yield

    app.router.lifespan_context = run_lifespan
