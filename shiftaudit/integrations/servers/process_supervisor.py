"""Child processes that end with their parent, even when it is killed outright.

The child runs under this script, in a process group of its own. The script holds a pipe from the parent, and
ends the group when the pipe closes.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any


@contextmanager
def supervise_process(command: Sequence[str], grace: float = 0, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Run the command for the length of the block. It then has `grace` seconds to stop by itself."""
    script = [sys.executable, "-I", "-S", __file__, str(grace), *command]
    with subprocess.Popen(script, stdin=subprocess.PIPE, start_new_session=True, **options) as process:
        yield process


def _supervise_group(grace: float, command: Sequence[str]) -> None:
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, close_fds=False)
    ended = threading.Event()

    def stop_after(wait: Callable[[], object]) -> None:
        wait()
        ended.set()

    for wait in (child.wait, sys.stdin.buffer.read):
        threading.Thread(target=stop_after, args=[wait], daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: ended.set())
    ended.wait()
    if grace:
        child.terminate()
        with suppress(subprocess.TimeoutExpired):
            child.wait(grace)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    _supervise_group(float(sys.argv[1]), sys.argv[2:])
