"""Exponential backoff on failed sign-ins, by account name and by client address."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable

FREE_FAILURES = {"name": 4, "address": 20}  # a ward's computers can share one address
MAX_DELAY_SECONDS = 300
RETENTION_SECONDS = 3600  # after the last failure


class SignInThrottle:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock, self.lock = clock, threading.Lock()
        self.failures: dict[tuple[str, str], tuple[int, float]] = {}

    def start_attempt(self, name: str, address: str) -> int:
        """Return the seconds left to wait, or 0. An attempt counts as failed until it succeeds."""
        keys, now = [("name", name), ("address", address)], self.clock()
        with self.lock:
            self.failures = {key: entry for key, entry in self.failures.items() if now - entry[1] < RETENTION_SECONDS}
            if (wait_seconds := max(self._get_blocked_until(key) for key in keys) - now) > 0:
                return math.ceil(wait_seconds)
            self.failures |= {key: (self.failures.get(key, (0, now))[0] + 1, now) for key in keys}
        return 0

    def record_success(self, name: str, address: str) -> None:
        with self.lock:
            self.failures.pop(("name", name), None)
            count, failed_at = self.failures.get(("address", address), (1, -math.inf))
            self.failures["address", address] = count - 1, failed_at

    def _get_blocked_until(self, key: tuple[str, str]) -> float:
        count, failed_at = self.failures.get(key, (0, 0.0))
        excess = count - FREE_FAILURES[key[0]]
        return failed_at + min(2**excess, MAX_DELAY_SECONDS) if excess > 0 else -math.inf
