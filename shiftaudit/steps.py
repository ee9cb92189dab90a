"""Long computations are written as named steps, so that a caller can cache, track or just call them."""

import logging
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, Protocol, TypeVar, cast

from threadpoolctl import ThreadpoolController

T = TypeVar("T")

SLOW_SECONDS = 2  # after which a user wonders whether anything is happening


class Run(Protocol):
    def __call__(self, name: str, function: Callable[..., T], /, *arguments: Any) -> T:
        """The value of `function(*arguments)`, which must depend on the arguments alone."""


def run_directly(name: str, function: Callable[..., T], /, *arguments: Any) -> T:
    logger = logging.getLogger(__name__)
    notice = threading.Timer(SLOW_SECONDS, logger.info, ["Working on %s…", name])
    if logger.isEnabledFor(logging.INFO):
        notice.start()
    try:
        with limit_blas_threads():
            return function(*arguments)
    finally:
        notice.cancel()


def limit_blas_threads() -> AbstractContextManager[object]:
    """The matrices are long and thin. BLAS threads gain nothing on them, and lose fifty-fold when a core is busy."""
    return cast(AbstractContextManager[object], _get_thread_pools().limit(limits=1, user_api="blas"))


@cache
def _get_thread_pools() -> ThreadpoolController:
    import numpy  # noqa: F401  Loads its BLAS library, for the controller to find.

    return ThreadpoolController()


def prefix_steps(run: Run, prefix: str) -> Run:
    """Return a `Run` that passes each step on to `run` with `prefix` before its name."""

    def run_prefixed(name: str, function: Callable[..., T], /, *arguments: Any) -> T:
        return run(f"{prefix}-{name}", function, *arguments)

    return run_prefixed
