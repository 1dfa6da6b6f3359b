"""A cache of a reader's answers, which lets later runs skip parsing an unchanged file."""

import os
import sys
import time
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

from ...sandbox.host import forks

_MOST_BYTES = 32 << 20
MOST_BYTES_OF_ONE = 4 << 20
_BYTES_OF_A_KEY = 400
# A file that changes twice within one tick of its file system's clock keeps its timestamps, so a
# file is not cached until a tick has passed. Whole-second timestamps imply the coarse tick.
_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_100_000_000


def version_of(file: os.stat_result, opening: bytes = b"") -> Hashable | None:
    """Return a key for this version of the file, or None if the file has only just changed."""
    now = time.time_ns()
    tick = _TICK_NS if file.st_ctime_ns % 1_000_000_000 else _COARSE_TICK_NS
    if now - file.st_ctime_ns < tick:
        return None
    secret = _digest(opening) if opening else None  # the arguments may hold a password
    return file.st_dev, file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns, secret


def _digest(data: bytes) -> bytes:
    import hashlib  # slow to load

    return hashlib.sha256(data).digest()


class Cache:
    """An LRU cache bounded in bytes. Callers share its values, so they must not change them."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._size = 0
        self._lock = forks.lock()
        forks.watch(self)

    def after_fork(self) -> None:
        """Start empty: another thread may have been halfway through a `put`."""
        self._entries.clear()
        self._size = 0

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def get(self, key: Hashable) -> Any:
        with self._lock:
            if entry := self._entries.get(key):
                self._entries.move_to_end(key)
            return entry and entry[0]

    def put(self, key: Hashable, value: object) -> None:
        if (size := _BYTES_OF_A_KEY + size_of(value)) > MOST_BYTES_OF_ONE:
            return
        with self._lock:
            self._size += size - self._entries.pop(key, (None, 0))[1]
            self._entries[key] = value, size
            while self._size > _MOST_BYTES:
                self._size -= self._entries.popitem(last=False)[1][1]


def size_of(value: object) -> int:
    inside = sum(map(size_of, value)) if isinstance(value, (list, tuple)) else 0
    return sys.getsizeof(value) + inside
