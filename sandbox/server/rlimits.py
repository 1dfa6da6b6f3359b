"""Sets resource limits. Most set the hard limit too, so that a worker can't raise them again."""

import math
import mmap
import resource

_LARGEST = 1 << 62
_LOCKED_BYTES = 1 << 16  # libgcrypt locks its keys in memory, and complains if it may not


def apply_fixed(*, for_scripts: bool) -> None:
    """Set the limits that are the same for every job. Workers inherit them from the server."""
    # A core file would hold the script's data. A limit of 1 also stops a handler behind a pipe.
    _lower(resource.RLIMIT_CORE, 1)
    _lower(resource.RLIMIT_MEMLOCK, _LOCKED_BYTES if for_scripts else 0)
    if not for_scripts:
        _lower(resource.RLIMIT_FSIZE, 0)
    elif hasattr(resource, "prlimit"):  # a supervisor raises the soft limit to what a run may write
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


def allow_many_descriptors() -> None:
    # Each worker lowers this later. The limit also bounds the descriptors that all of this user's
    # processes have in transit on sockets.
    _lower(resource.RLIMIT_NOFILE, most_descriptors())


def most_descriptors() -> int:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return min(hard, 1 << 20) if hard >= 0 else 10_240  # macOS takes no more


def forbid_processes() -> None:
    resource.setrlimit(resource.RLIMIT_NPROC, (0, 0))


def cap_address_space(size: int) -> None:
    _lower(resource.RLIMIT_AS, size)


def cap_writable_memory(size: int) -> None:
    """Set only the soft limit, which a supervisor raises for memory that is merely reserved.

    The module `memory` enforces the real bound.
    """
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    resource.setrlimit(resource.RLIMIT_DATA, (min(size, _LARGEST if hard < 0 else hard), hard))


def cap_descriptors(count: int) -> None:
    """Limit the descriptors, and with them the kernel's memory for socket and pipe buffers."""
    _lower(resource.RLIMIT_NOFILE, count)


def cap_cpu(seconds: float) -> None:
    """Limit CPU time, in case neither the host nor the fork server is left to stop a worker."""
    _lower(resource.RLIMIT_CPU, math.ceil(min(seconds, 1e9)) + 2)


def address_space_in_use() -> int:
    """Return this process's size without /proc, by searching for the lowest limit that fits."""
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    low, high = 0, 1 << 47 if soft == resource.RLIM_INFINITY else soft
    while high - low > 1 << 16:
        middle = (low + high) // 2
        try:
            try:
                resource.setrlimit(resource.RLIMIT_AS, (middle, hard))
                mmap.mmap(-1, mmap.PAGESIZE).close()
            finally:
                resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
            high = middle
        except (OSError, ValueError, MemoryError):
            low = middle
    return high


def _lower(kind: int, value: int) -> None:
    hard = resource.getrlimit(kind)[1]
    value = min(value, _LARGEST if hard == resource.RLIM_INFINITY else hard)
    resource.setrlimit(kind, (value, value))
