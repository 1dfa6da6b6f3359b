"""Busy-waits briefly before a sleep, since waking a process takes longer than answering a call."""

import os
import select
import time

_SECONDS = 0.0003
_MOST_WAITS_SKIPPED = 64


class Spinner:
    """Backs off exponentially after spins that find nothing, so a slow peer costs little CPU."""

    def __init__(self) -> None:
        self._to_skip = self._penalty = 0

    def watch(self, poller: "select.poll") -> list[tuple[int, int]]:
        """Spin for a moment, and return what became ready."""
        if self._to_skip:
            self._to_skip -= 1
            return []
        end = time.monotonic() + _SECONDS
        while time.monotonic() < end:
            if ready := poller.poll(0):
                self._penalty -= self._penalty > 0
                return ready
            os.sched_yield()
        self._to_skip = self._penalty
        self._penalty = min(2 * self._penalty + 1, _MOST_WAITS_SKIPPED)
        return []
