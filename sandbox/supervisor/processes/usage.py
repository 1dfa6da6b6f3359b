"""The memory and the CPU time of all of a run's processes together.

Forked processes share pages, so their memory is summed as proportional set sizes. The kernel walks
every page to work those out. So they are measured only when page faults and resident sizes, which
are cheap to read, show that the sum may have passed its peak or its limit.
"""

import contextlib
import time
from collections.abc import Callable

from ... import procfs
from .process import Process
from .shared_mappings import SharedMappings
from .table import ProcessTable

_SOCKET_BYTES = 1 << 18  # what each may have sent and not had read, with Linux's usual buffers
_SECONDS_BETWEEN_MEASUREMENTS = 0.25  # at most, since sockets fill with no page fault
_LEAST_STEP = 4 << 20  # of the peak
_REST_FOR_A_PEAK = 10  # times as long as a measurement took


class Usage:
    def __init__(self, table: ProcessTable, most_bytes: int) -> None:
        self.peak = 0
        self.of_programs = 0  # the bytes of the copies from which the run's own programs are run
        self._table, self._most = table, most_bytes
        self._at_most = 0  # bytes are held
        self._next_measurement = 0.0
        self._seen: dict[Process, tuple[int, int, float]] = {}  # faults, resident size, CPU time
        self._own_seconds = self._with_children = 0.0
        self._shared = SharedMappings(table)
        self._listeners: dict[int, int] = {}  # by inode, the bytes that each one's queue may hold
        self._last_measurement = time.monotonic()
        self.on_first_need: Callable[[], None] = lambda: None  # to be looked at with no child

    @property
    def cpu_seconds(self) -> float:
        """The first sum misses what ended between two looks, and the second what was orphaned."""
        return max(self._own_seconds, self._with_children)

    @property
    def room(self) -> int:
        return self._most - self._at_most

    def allows(self, size: int) -> bool:
        return size <= self._most

    def note_shared(self, thread: int, size: int) -> None:
        self._shared.note(thread, size)
        self._at_most += size
        self.on_first_need()

    def note_listener(self, inode: int, size: int) -> None:
        self._listeners[inode] = size
        self._at_most += size
        self.on_first_need()

    def note_programs(self, size: int) -> None:
        self._at_most += max(size - self.of_programs, 0)
        self.of_programs = size

    def look(self) -> bool:
        """Return whether the memory is within its limit. The table must be fresh."""
        seen, with_children = {}, 0.0
        for process in self._table.by_pid.values():
            stat, (faults, resident, before) = process.stat, self._seen.get(process, (0, 0, 0.0))
            seconds = before
            with contextlib.suppress(OSError):
                seconds = max(procfs.cpu_seconds(process.pid), before)
            self._own_seconds += seconds - before
            with_children += seconds + stat.children_seconds
            self._at_most += (stat.faults - faults) * procfs.PAGE_BYTES
            self._at_most += max(stat.resident - resident, 0)
            seen[process] = stat.faults, stat.resident, seconds
        self._seen, self._with_children = seen, max(with_children, self._with_children)
        self.peak = max(self.peak, self._table.worker.stat.resident)
        began, may_be_a_peak = time.monotonic(), self._at_most > self.peak * 1.05 + _LEAST_STEP
        is_old = began > self._last_measurement + _SECONDS_BETWEEN_MEASUREMENTS
        is_wanted = (may_be_a_peak or is_old) and began >= self._next_measurement
        if self._at_most > self._most or (is_wanted and not self._table.is_suspended):
            self._at_most = held = self._measure()
            self._last_measurement = began
            self._next_measurement = began + _REST_FOR_A_PEAK * (time.monotonic() - began)
            self.peak = max(self.peak, held)
            return held <= self._most
        return True

    def _measure(self) -> int:
        processes = [each for each in self._table.by_pid.values() if not each.borrows_memory()]
        sizes = [(each, each.held()) for each in processes]
        # The share of one that ended meanwhile has passed to those that were measured after it.
        own = sum(size for each, size in sizes if each.look() and each.stat.resident)
        sockets = {inode for process in processes for inode in process.sockets()}
        in_sockets = sum(self._listeners.get(inode, _SOCKET_BYTES) for inode in sockets)
        return own + self.of_programs + self._shared.measure() + in_sockets
