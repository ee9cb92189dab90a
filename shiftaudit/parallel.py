"""Threads for independent computations on a large table, and the start method of worker processes."""

from __future__ import annotations

import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from multiprocessing.context import ForkServerContext, SpawnContext
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")

MIN_THREADED_ROWS = 100_000  # rows; with fewer, threads mostly wait for the lock
MAX_TEMPORARY_PATH = 75  # bytes; the fork server's socket adds 32, and such a path may have 107


def count_cores() -> int:
    """Return the number of cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def get_thread_limit() -> int:
    """Return the number of threads to use. A worker process gets its share of the cores in OMP_NUM_THREADS."""
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    return min(count_cores(), int(allowed)) if allowed.isdigit() and int(allowed) else count_cores()


def map_in_parallel(function: Callable[[Item], Value], items: Iterable[Item], rows: int) -> list[Value]:
    """Apply `function` to `items`, in threads if a table of `rows` rows is large enough to repay them."""
    return map_in_threads(function, items) if rows >= MIN_THREADED_ROWS else list(map(function, items))


def run_concurrently(first: Callable[[], Item], second: Callable[[], Value], rows: int) -> tuple[Item, Value]:
    """Return the results of two calls, which run in threads if a table of `rows` rows repays that."""
    calls: list[Callable[[], Any]] = [first, second]
    first_result, second_result = map_in_parallel(lambda call: call(), calls, rows)
    return first_result, second_result


def map_in_threads(function: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    """The values in the items' order, as is the first error.

    The caller does the first item, and each other that no helper has begun. So calls can be nested without waiting for
    a helper, and without more threads at work than there are cores.
    """
    items = list(items)
    if get_thread_limit() == 1 or len(items) < 2:
        return list(map(function, items))
    offers = [_get_executor(get_thread_limit() - 1).submit(function, item) for item in items[1:]]
    outcomes = [_run_as_future(function, items[0])]
    for item, offer in zip(items[1:], offers, strict=True):
        outcomes.append(_run_as_future(function, item) if offer.cancel() else offer)
    wait(outcomes)
    return [outcome.result() for outcome in outcomes]


@cache
def _get_executor(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count)


def _run_as_future(function: Callable[[Item], Value], item: Item) -> Future[Value]:
    outcome: Future[Value] = Future()
    try:
        outcome.set_result(function(item))
    except Exception as error:
        outcome.set_exception(error)
    return outcome


class unlocked_cached_property(Generic[Value]):
    """A cached property. Python 3.11's own holds one lock for all instances, which makes threads take turns."""

    def __init__(self, function: Callable[[Any], Value]) -> None:
        self.function = function

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self.function.__name__] = self.function(instance)
        return value


def get_process_context(preloaded: list[str]) -> ForkServerContext | SpawnContext:
    """Processes are copies of one that has imported the modules `preloaded`, where that is safe."""
    os.environ["PYTHONSAFEPATH"] = "1"  # Or a script in the workspace could stand in for a library.
    if sys.platform != "linux" or len(tempfile.gettempdirb()) > MAX_TEMPORARY_PATH:
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(preloaded)
    return context
