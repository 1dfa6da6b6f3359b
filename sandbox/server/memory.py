"""What a worker really holds, for those whose limit leaves out address space that is reserved.

RLIMIT_DATA gives a script its MemoryError, but native code can get around it: it does not count
pages once they are read-only, for one. So the fork server also looks at each running worker.
"""

import os

LOOK_EVERY_SECONDS = 0.01
_SLACK = 24 << 20  # for stacks, and for a script to meet its MemoryError first


def figure(pid: int | str, *names: bytes) -> int:
    """The sum of those lines of a process's status, in bytes. A process that has ended has none."""
    descriptor = os.open(f"/proc/{pid}/status", os.O_RDONLY)
    try:
        # Not `splitlines`: a worker chooses its name, in which the kernel escapes only "\n".
        lines = (line.split() for line in os.read(descriptor, 1 << 16).split(b"\n"))
    finally:
        os.close(descriptor)
    return sum(int(words[1]) << 10 for words in lines if words and words[0] in names)


def held(pid: int | str) -> int:
    """0 once its first thread has ended, whatever the others hold."""
    return figure(pid, b"RssAnon:", b"VmSwap:", b"VmPTE:")


def most_for(memory_mb: int, at_the_fork: int) -> int:
    return at_the_fork + (memory_mb << 20) + _SLACK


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
