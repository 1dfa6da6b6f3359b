"""Reads the figures that Linux keeps about a process."""

import os
import time
from typing import NamedTuple

_HAS_NOT_EXECUTED = 0x40  # PF_FORKNOEXEC
_TICKS_IN_A_SECOND = os.sysconf("SC_CLK_TCK")
# Threads of libraries that only tidy up, and that a forked process does well without.
DISPENSABLE_THREADS = ("jemalloc_bg_thd", "polars-ooc-clea")
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class Stat(NamedTuple):
    """The fields of /proc/PID/stat that capsand uses."""

    state: bytes
    parent: int
    group: int
    has_executed: bool  # since it was forked
    faults: int
    children_seconds: float  # the CPU time of the children that it has waited for
    threads: int
    resident: int
    arguments_end: int  # this and the next are addresses on its stack
    environment_end: int

    @property
    def has_ended(self) -> bool:
        """Whether the main thread has ended. Other threads may still be running."""
        return self.state in b"ZX"


def read(path: str, folder: int | None = None) -> bytes:
    """Return a file that fits in one read, as all but the lists of mappings do."""
    descriptor = os.open(path, os.O_RDONLY, dir_fd=folder)
    try:
        return os.read(descriptor, 1 << 14)
    finally:
        os.close(descriptor)


def parse_stat(text: bytes) -> Stat:
    f = text.rpartition(b")")[2].split()  # a process chooses its name, which comes before that
    return Stat(
        f[0],
        int(f[1]),
        int(f[2]),
        not int(f[6]) & _HAS_NOT_EXECUTED,
        int(f[7]) + int(f[9]),
        (int(f[13]) + int(f[14])) / _TICKS_IN_A_SECOND,
        int(f[17]),
        int(f[21]) * PAGE_BYTES,
        int(f[46]),
        int(f[48]),
    )


def numbers(text: bytes, *names: bytes) -> list[int]:
    """Return the numbers on the named lines of a file such as `status`, with 0 for a missing one.

    The kernel escapes a newline in a process's name, so no name can pass for another line.
    """
    return [int((text.partition(b"\n%s:" % n)[2].split(None, 1) or [b"0"])[0]) for n in names]


def size(pid: int | str, *names: bytes) -> int:
    """Return the sum of the named lines of /proc/PID/status in bytes, or 0 if it has ended."""
    return sum(numbers(read(f"/proc/{pid}/status"), *names)) << 10


def cpu_seconds(pid: int) -> float:
    """Return the CPU time of all of a process's threads, without that of its children."""
    return time.clock_gettime(~pid << 3 | 2)  # how Linux names a process's CPU clock
