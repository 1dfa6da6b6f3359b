"""Trapped calls about threads and memory. They are judged by their registers alone."""

import errno
import resource
import time

from ....capabilities.core.budget import current_budget
from ....sandbox.host.listener import Listener, Trap
from .layouts import as_int

_RECOUNTS = 20  # a millisecond apart: a thread that has been joined lives a moment longer
_SECONDS_TO_START = 0.5
_MASK_BYTES = 8


class ThreadTraps:
    def __init__(self, listener: Listener, most_threads: int, cores: int) -> None:
        self._listener = listener
        self._most = most_threads
        self._cores = cores
        self._at_most = 0  # are alive, beside the first
        # When each thread was last let start another, which the kernel may not have counted yet.
        self.starting: dict[int, float] = {}

    def clone(self, trap: Trap) -> int | None:
        for _ in range(_RECOUNTS if self._at_most >= self._most else 0):
            long_ago = time.monotonic() - _SECONDS_TO_START
            self.starting = {key: at for key, at in self.starting.items() if at > long_ago}
            self._at_most = self._listener.status(b"Threads") - 1 + len(self.starting)
            if self._at_most < self._most:
                break
            time.sleep(0.001)
        if self._at_most >= self._most:
            current_budget().warn(f"A script may have {self._most} threads at once. Use fewer.")
            return -errno.EAGAIN
        self._at_most += 1
        self.starting[trap.thread] = time.monotonic()
        return None

    def tgkill(self, trap: Trap, process: int, thread: int) -> int | None:
        """A thread may signal itself, as `abort` does."""
        return None if as_int(thread) == trap.thread else -errno.EPERM

    def sched_getaffinity(self, _: Trap, process: int, room: int, answer: int) -> int:
        """Libraries size their pools by this."""
        if room < _MASK_BYTES:
            return -errno.EINVAL
        self._listener.write(answer, ((1 << self._cores) - 1).to_bytes(_MASK_BYTES, "little"))
        return _MASK_BYTES

    def reserve(self, trap: Trap, size: int) -> None:
        """A stack or an allocator's arena counts only as it is used, which the fork server sees."""
        soft, hard = resource.prlimit(trap.thread, resource.RLIMIT_DATA)
        if soft >= 0:
            soft = min(soft + size, 1 << 62 if hard < 0 else hard)
            resource.prlimit(trap.thread, resource.RLIMIT_DATA, (soft, hard))
