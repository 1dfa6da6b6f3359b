"""Measures anonymous shared mappings, which no single process's figures show in full.

Such a mapping keeps all its pages while any part of it is mapped. /proc shows its inode but not its
original size, so a new inode is charged the largest size that was recently requested.
"""

import contextlib
import re
import time

from .table import ProcessTable

_MAPPING = re.compile(rb" (\d+) +/dev/zero \(deleted\)$", re.MULTILINE)
_SECONDS_TO_MAP = 0.5  # an allowed `mmap` is assumed to finish within this time
_MOST_REMEMBERED = 10_000


class SharedMappings:
    def __init__(self, table: ProcessTable) -> None:
        self._table = table
        self._asked: dict[int, tuple[int, float]] = {}  # by thread, the last size and its time
        self._sizes: dict[bytes, int] = {}  # by inode
        self._largest = 0

    def note(self, thread: int, size: int) -> None:
        """Record a request. Measure first, so that the thread's last mapping gets its own size."""
        self.measure()
        self._asked[thread] = size, time.monotonic()
        self._largest = max(self._largest, size)

    def measure(self) -> int:
        if not self._largest:
            return 0
        long_ago, inodes = time.monotonic() - _SECONDS_TO_MAP, set()
        for process in self._table.by_pid.values():
            with contextlib.suppress(OSError):
                inodes.update(_MAPPING.findall(process.read_file("maps")))
        if len(self._sizes) > _MOST_REMEMBERED:
            self._sizes = {inode: self._sizes[inode] for inode in inodes & self._sizes.keys()}
        newest = max((size for size, _ in self._asked.values()), default=self._largest)
        self._asked = {thread: each for thread, each in self._asked.items() if each[1] > long_ago}
        return sum(self._sizes.setdefault(inode, newest) for inode in inodes)
