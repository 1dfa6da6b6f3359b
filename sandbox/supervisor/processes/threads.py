"""Counts one process's threads, and exempts its reserved memory from RLIMIT_DATA.

The kernel counts the whole of a thread's stack or an allocator's arena, even if it is untouched. So
the limit is raised by each such reservation. The pages that are really used are still counted, by
`usage`.
"""

import contextlib
import resource
import time
from collections.abc import Callable

_SECONDS_TO_START = 0.5


class Threads:
    def __init__(self, pid: int, status_numbers: Callable[..., list[int]]) -> None:
        """`status_numbers` returns the numbers on the named lines of /proc/PID/status."""
        self._pid, self._status_numbers = pid, status_numbers
        # When each thread last began to start another, which the kernel may not have counted yet.
        self.starting: dict[int, float] = {}
        self._reserving: dict[int, float] = {}
        self._for_stacks = self._largest_stack = self._unused_before = 0

    def count(self) -> int:
        """Return an upper bound on the number of threads, not counting the main thread."""
        with contextlib.suppress(OSError):  # the process is gone
            return self._status_numbers(b"Threads")[0] - 1 + _recent(self.starting)
        return 0

    def note_start(self, thread: int) -> None:
        self.starting[thread] = time.monotonic()
        self._reserving.pop(thread, None)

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
            alive = self._status_numbers(b"Threads")[0] - 1 - ending
            needed = max(self._unused() - self._unused_before, alive * self._largest_stack)
            needed += _recent(self._reserving) * self._largest_stack
            if (spare := self._for_stacks - needed) > 0:
                self._for_stacks -= spare
                self._raise_limit(-spare)

    def _unused(self) -> int:
        mapped, resident = self._status_numbers(b"VmData", b"RssAnon")
        return (mapped - resident) << 10

    def _raise_limit(self, size: int) -> None:
        soft, hard = resource.prlimit(self._pid, resource.RLIMIT_DATA)
        if soft >= 0:
            soft = max(min(soft + size, 1 << 62 if hard < 0 else hard), 1)
            resource.prlimit(self._pid, resource.RLIMIT_DATA, (soft, hard))


def _recent(moments: dict[int, float]) -> int:
    """Drop the old entries, and return how many are left."""
    long_ago = time.monotonic() - _SECONDS_TO_START
    for thread in [thread for thread, moment in moments.items() if moment < long_ago]:
        del moments[thread]
    return len(moments)
