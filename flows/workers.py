"""Where a run's deployments are audited: in this process, in a pool of processes, or on Dask."""

from __future__ import annotations

import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from functools import cache, partial
from typing import Any

import prefect.futures
from prefect import task
from prefect.cache_policies import NO_CACHE

from shiftaudit.errors import AuditError, InputError
from shiftaudit.integrations.prefect_internals import build_worker_initializer
from shiftaudit.parallel import count_cores, get_process_context
from shiftaudit.tasks.deployment_audit import Job, Published, audit_deployment
from shiftaudit.tasks.steps import sanitize_errors

LIBRARIES = ("shiftaudit.flows.audit", "dvc.api", "great_expectations")  # that every audit needs
DEPLOYMENTS_A_WORKER = 4  # fewer do not repay starting the pool

Audits = Iterator[tuple[Job, Callable[[], Published]]]


def count_workers(dask: str | None, deployments: int) -> int:
    """0 where they are audited in this process."""
    if dask:
        return max(1, min(count_cores(), deployments))
    workers = min(count_cores(), deployments // DEPLOYMENTS_A_WORKER)
    return workers if workers > 1 else 0


def dispatch_jobs(jobs: Iterable[Job], workers: int, dask: str | None) -> Audits:
    """Each job, with a call that gives its audit or raises its error. Those of workers come as they finish."""
    if not workers:
        yield from ((job, partial(audit_deployment, job)) for job in jobs)
        return
    # Read by the workers as they start, so that together they use each core once.
    os.environ.update(
        dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], str(count_cores() // workers))
    )
    yield from _run_on_dask(jobs, workers, dask) if dask else _run_in_pool(jobs, workers)


def _run_on_dask(jobs: Iterable[Job], workers: int, address: str) -> Audits:
    try:
        from prefect_dask import DaskTaskRunner
    except ImportError:
        raise InputError("The setting `dask` needs prefect-dask. Install shiftaudit with its `dask` extra.") from None
    import dask

    # With `security`, every connection needs a certificate that only this run has. The HTTP ports cannot be closed.
    local = {"n_workers": workers, "threads_per_worker": 1, "host": "127.0.0.1", "security": True}
    no_routes: dict[str, list[str]] = {"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}
    is_local = address == "local"
    cluster_options = local | {"dashboard_address": None} if is_local else None
    with (
        dask.config.set(no_routes),
        DaskTaskRunner(address=None if is_local else address, cluster_kwargs=cluster_options) as runner,
    ):
        futures: dict[Any, Job] = {runner.submit(audit_in_worker, {"job": job}): job for job in jobs}
        for future in prefect.futures.as_completed(list(futures)):
            yield futures[future], future.result


def _run_in_pool(jobs: Iterable[Job], workers: int) -> Audits:
    """Prefect's own pool loads the libraries in every worker, and rebuilds its settings and clients for every task."""
    join = build_worker_initializer(partial(_prepare_worker, dict(os.environ)))
    # An executor for each worker, since one that loses a process gives up all its work.
    new_worker = partial(ProcessPoolExecutor, 1, get_process_context([*LIBRARIES, "xgboost"]), join)
    idle = deque(new_worker() for _ in range(workers))

    def run_job(job: Job) -> Published:
        worker = idle.pop()
        try:
            return worker.submit(_as_task, job).result()
        except BrokenExecutor:
            worker = new_worker()
            raise AuditError("Its process ended before the audit did, as when memory runs out.") from None
        finally:
            idle.append(worker)

    threads = ThreadPoolExecutor(workers)
    try:
        futures = {threads.submit(run_job, job): job for job in jobs}
        for future in as_completed(futures):
            yield futures[future], future.result
    finally:
        threads.shutdown(cancel_futures=True)
        for worker in idle:
            worker.shutdown()


def _prepare_worker(environment: dict[str, str]) -> None:
    """The fork server may be that of an earlier run, with another environment."""
    _exit_with_parent()
    os.environ.clear()
    os.environ.update(environment)


def _as_task(job: Job) -> Published:
    """A function can be sent to a worker by its name, which a task cannot."""
    return audit_in_worker(job)


@task(name="deployment", task_run_name="{job.name}", cache_policy=NO_CACHE, persist_result=False)
def audit_in_worker(job: Job) -> Published:
    """Audit one deployment in another process."""
    _exit_with_parent()
    return sanitize_errors(partial(audit_deployment, job))()


@cache
def _exit_with_parent() -> None:
    """A pool's worker would otherwise wait for ever once its parent is killed."""
    if parent := multiprocessing.parent_process():

        def wait_for_parent() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=wait_for_parent, daemon=True).start()
