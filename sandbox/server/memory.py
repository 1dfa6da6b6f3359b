"""Measures the memory that a worker really holds.

RLIMIT_DATA gives a script its MemoryError, but native code can get around that limit. For example,
pages are not counted once they are read-only. So the fork server also polls each running worker.
"""

import os

from .. import procfs

LOOK_EVERY_SECONDS = 0.01


def held(pid: int | str) -> int:
    """Return a process's private memory in bytes. This is 0 once its main thread has ended."""
    return procfs.size(pid, b"RssAnon", b"VmSwap", b"VmPTE")


def can_watch() -> bool:
    """Return whether /proc gives the memory figures of another process."""
    if not (child := os.fork()):
        os._exit(0)
    try:
        held(child)
        return True
    except OSError:
        return False
    finally:
        os.waitpid(child, 0)
