"""Trapped calls about threads and reserved memory. They are judged by their registers alone."""

import errno
import resource
import time
from collections.abc import Callable

from .process import Process

_RECOUNTS = 20  # a millisecond apart: a thread that has been joined lives a moment longer
_SECONDS_TO_START = 0.5


class Threads:
    """Counts a process's threads, and raises RLIMIT_DATA by the memory that is only reserved.

    A stack or an allocator's arena counts only as it is used, which the fork server sees.
    """

    def __init__(self, process: Process, most: int, warn: Callable[[str], None]) -> None:
        self._process, self._most, self._warn = process, most, warn
        self._at_most = 0  # are alive, beside the first
        # When each thread last began to start another, which the kernel may not have counted yet.
        self.starting: dict[int, float] = {}
        self._reserving: dict[int, float] = {}
        self._for_stacks = self._largest_stack = self._unused_before = 0

    def start(self, thread: int) -> int | None:
        for _ in range(_RECOUNTS if self._at_most >= self._most else 0):
            self._at_most = self._process.figures(b"Threads")[0] - 1 + _recent(self.starting)
            if self._at_most < self._most:
                break
            time.sleep(0.001)
        if self._at_most >= self._most:
            self._warn(f"A script may have {self._most} threads at once. Use fewer.")
            return -errno.EAGAIN
        self._at_most += 1
        self.starting[thread] = time.monotonic()
        self._reserving.pop(thread, None)
        return None

    def reserve(self, thread: int, size: int, is_stack: bool) -> None:
        if is_stack:
            if not self._for_stacks:
                self._unused_before = self._unused()
            self._for_stacks += size
            self._largest_stack = max(self._largest_stack, size)
            self._reserving[thread] = time.monotonic()
        self._raise_limit(size)

    def release_stacks(self, ending: int = 0) -> None:
        """Lower the limit by the stacks that have been unmapped. `ending` threads are in `exit`."""
        if self._for_stacks:
            alive = self._process.figures(b"Threads")[0] - 1 - ending
            needed = max(self._unused() - self._unused_before, alive * self._largest_stack)
            needed += _recent(self._reserving) * self._largest_stack
            if (spare := self._for_stacks - needed) > 0:
                self._for_stacks -= spare
                self._raise_limit(-spare)

    def _unused(self) -> int:
        mapped, resident = self._process.figures(b"VmData", b"RssAnon")
        return (mapped - resident) << 10

    def _raise_limit(self, size: int) -> None:
        soft, hard = resource.prlimit(self._process.pid, resource.RLIMIT_DATA)
        if soft >= 0:
            soft = max(min(soft + size, 1 << 62 if hard < 0 else hard), 1)
            resource.prlimit(self._process.pid, resource.RLIMIT_DATA, (soft, hard))


def _recent(moments: dict[int, float]) -> int:
    long_ago = time.monotonic() - _SECONDS_TO_START
    for thread in [thread for thread, moment in moments.items() if moment < long_ago]:
        del moments[thread]
    return len(moments)
