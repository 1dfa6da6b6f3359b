"""How long a worker has been idle while the host waited for the application.

That time is added to the run's. What the worker computed meanwhile is not, so waiting gains it no
CPU time.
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
        """Below 0 if it kept several cores busy."""
        return self._idle_clock() - self._start if self._final is None else self._final

    def extension(self) -> float:
        """By how much more its deadline is to be put off."""
        if self._final is not None:
            return 0
        more = min(self.idle_seconds(), self._most) - self._granted
        self._granted += more
        return more

    def end(self) -> None:
        """The worker is being stopped, and a dead one must not count as idle."""
        self._final = self.idle_seconds()

    def _idle_clock(self) -> float:
        with contextlib.suppress(OSError):  # it has been reaped, or this is not Linux
            self._cpu_seconds = procfs.cpu_seconds(self._pid)
        return time.monotonic() - self._cpu_seconds
