"""Pins the supervisor and a calling thread to one core while that thread opens many files.

The two never run at once, so the kernel normally wakes each on the other's core. The exception is a
reply that hands over a descriptor: the kernel then picks an idle core, and waking that core takes
longer than the whole call. The affinity is restored after a moment, so that the scheduler can still
move both away from a busy core.
"""

import contextlib
import ctypes
import os
import time
from collections.abc import Callable

_BURST_SECONDS = 0.002  # two opens within this time start a burst
_current_core = ctypes.CDLL(None).sched_getcpu if hasattr(os, "sched_setaffinity") else None


class SharedCore:
    def __init__(self, release_soon: Callable[[], None]) -> None:
        self._release_soon = release_soon
        self._thread = 0
        self._last_open = 0.0
        self._cores: set[int] = set()

    def before_handing_over(self, thread: int) -> None:
        if self._thread:
            return
        last, self._last_open = self._last_open, time.monotonic()
        if self._last_open - last < _BURST_SECONDS and _current_core:
            with contextlib.suppress(OSError):
                self._cores, self._thread = os.sched_getaffinity(0), thread
                self._release_soon()
                for each in (0, thread):
                    os.sched_setaffinity(each, [_current_core()])

    def release(self) -> None:
        """Restore the affinity. A thread or child that started now would inherit the one core."""
        if thread := self._thread:
            self._thread, self._last_open = 0, 0.0
            for each in (0, thread):
                with contextlib.suppress(OSError):  # the thread has ended
                    os.sched_setaffinity(each, self._cores)
