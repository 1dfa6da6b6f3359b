"""Measures how long a worker is idle while the host waits for the application's own code.

The run's deadline is extended by that time. Time in which the worker computed is not added, so a
script gains no CPU time by waiting.
"""

import contextlib
import time

from .. import procfs


class Wait:
    def __init__(self, pid: int, most_seconds: float) -> None:
        self._pid = pid
        self._cpu_seconds = 0.0
        self._most = most_seconds
        self._granted = 0.0
        self._final: float | None = None
        self._start = self._idle_clock()

    def idle_seconds(self) -> float:
        """Return the idle time, which is negative if the worker kept several cores busy."""
        return self._idle_clock() - self._start if self._final is None else self._final

    def extension(self) -> float:
        """Return how much further the deadline must be extended since the last call."""
        if self._final is not None:
            return 0
        more = min(self.idle_seconds(), self._most) - self._granted
        self._granted += more
        return more

    def end(self) -> None:
        """Stop counting, since a worker that is being killed must not count as idle."""
        self._final = self.idle_seconds()

    def _idle_clock(self) -> float:
        with contextlib.suppress(OSError):  # it has been reaped, or this is not Linux
            self._cpu_seconds = procfs.cpu_seconds(self._pid)
        return time.monotonic() - self._cpu_seconds
