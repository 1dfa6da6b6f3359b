"""Sums the memory and the CPU time of a run's processes.

Forked processes share pages, so memory is summed as proportional set sizes, for which the kernel
must walk every page. To avoid that cost, we keep an upper bound from page faults and resident
sizes, which are cheap to read. We measure when that bound passes the limit or the peak, and
otherwise a few times a second.
"""

import contextlib
import time
from collections.abc import Callable

from ... import procfs
from .process import Process
from .shared_mappings import SharedMappings
from .table import ProcessTable

_SOCKET_BYTES = 1 << 18  # the most unread data in one socket, with Linux's default buffers
_SECONDS_BETWEEN_MEASUREMENTS = 0.25  # sockets fill up without any page fault
_LEAST_PEAK_RISE = 4 << 20  # a smaller rise of the peak is not worth a measurement
_PAUSE_FACTOR = 10  # wait this many times as long as the last measurement took


class Usage:
    def __init__(self, table: ProcessTable, most_bytes: int) -> None:
        self.peak = 0
        self.of_programs = 0  # bytes in the memory copies of the run's own programs
        self._table, self._most = table, most_bytes
        self._upper_bound = 0  # an upper bound on the bytes in use
        self._next_measurement = 0.0
        self._seen: dict[Process, tuple[int, int, float]] = {}  # faults, resident size, CPU time
        self._own_seconds = self._with_children = 0.0
        self._shared = SharedMappings(table)
        self._listeners: dict[int, int] = {}  # by inode, the bytes that each one's queue may hold
        self._last_measurement = time.monotonic()
        self.on_first_need: Callable[[], None] = lambda: None  # starts the periodic checks

    @property
    def cpu_seconds(self) -> float:
        """The larger of two sums: one misses short-lived children, and the other misses orphans."""
        return max(self._own_seconds, self._with_children)

    @property
    def room(self) -> int:
        return self._most - self._upper_bound

    def allows(self, size: int) -> bool:
        return size <= self._most

    def note_shared(self, thread: int, size: int) -> None:
        self._shared.note(thread, size)
        self._upper_bound += size
        self.on_first_need()

    def note_listener(self, inode: int, size: int) -> None:
        self._listeners[inode] = size
        self._upper_bound += size
        self.on_first_need()

    def note_programs(self, size: int) -> None:
        self._upper_bound += max(size - self.of_programs, 0)
        self.of_programs = size

    def check(self) -> bool:
        """Update the figures from a fresh table. Return whether memory is within its limit."""
        seen, with_children = {}, 0.0
        for process in self._table.by_pid.values():
            stat, (faults, resident, before) = process.stat, self._seen.get(process, (0, 0, 0.0))
            seconds = before
            with contextlib.suppress(OSError):
                seconds = max(procfs.cpu_seconds(process.pid), before)
            self._own_seconds += seconds - before
            with_children += seconds + stat.children_seconds
            self._upper_bound += (stat.faults - faults) * procfs.PAGE_BYTES
            self._upper_bound += max(stat.resident - resident, 0)
            seen[process] = stat.faults, stat.resident, seconds
        self._seen, self._with_children = seen, max(with_children, self._with_children)
        self.peak = max(self.peak, self._table.worker.stat.resident)
        began = time.monotonic()
        may_be_a_peak = self._upper_bound > self.peak * 1.05 + _LEAST_PEAK_RISE
        is_old = began > self._last_measurement + _SECONDS_BETWEEN_MEASUREMENTS
        is_wanted = (may_be_a_peak or is_old) and began >= self._next_measurement
        if self._upper_bound > self._most or (is_wanted and not self._table.is_suspended):
            self._upper_bound = held = self._measure()
            self._last_measurement = began
            self._next_measurement = began + _PAUSE_FACTOR * (time.monotonic() - began)
            self.peak = max(self.peak, held)
            return held <= self._most
        return True

    def _measure(self) -> int:
        processes = [each for each in self._table.by_pid.values() if not each.borrows_memory()]
        sizes = [(each, each.anonymous_bytes()) for each in processes]
        # Skip a process that has ended meanwhile: its share of pages has passed to the others.
        own = sum(size for each, size in sizes if each.refresh() and each.stat.resident)
        sockets = {inode for process in processes for inode in process.sockets()}
        in_sockets = sum(self._listeners.get(inode, _SOCKET_BYTES) for inode in sockets)
        return own + self.of_programs + self._shared.measure() + in_sockets
