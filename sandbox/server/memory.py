"""What a worker really holds, for those whose limit leaves out address space that is reserved.

RLIMIT_DATA gives a script its MemoryError, but native code can get around it: it does not count
pages once they are read-only, for one. So the fork server also looks at each running worker.
"""

import os

from .. import procfs

LOOK_EVERY_SECONDS = 0.01


def held(pid: int | str) -> int:
    """0 once its first thread has ended, whatever the others hold."""
    return procfs.size(pid, b"RssAnon", b"VmSwap", b"VmPTE")


def can_watch() -> bool:
    """False where /proc has no figures for another process."""
    if not (child := os.fork()):
        os._exit(0)
    try:
        held(child)
        return True
    except OSError:
        return False
    finally:
        os.waitpid(child, 0)
