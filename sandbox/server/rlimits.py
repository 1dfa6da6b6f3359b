"""Resource limits. Soft and hard are set alike, so an unprivileged process can't undo them."""

import math
import mmap
import resource

_LARGEST = 1 << 62
_LOCKED_BYTES = 1 << 16  # libgcrypt locks its keys in memory, and complains if it may not


def apply_fixed(*, for_scripts: bool) -> None:
    """Set these in the fork server, for its workers to inherit."""
    # A core file would hold the script's data. A limit of 1 also stops a handler behind a pipe.
    _lower(resource.RLIMIT_CORE, 1)
    _lower(resource.RLIMIT_MEMLOCK, _LOCKED_BYTES if for_scripts else 0)
    if not for_scripts:
        _lower(resource.RLIMIT_FSIZE, 0)
    elif hasattr(resource, "prlimit"):  # a supervisor raises the soft limit to what a run may write
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


def allow_many_descriptors() -> None:
    # For now. It also bounds the descriptors that all this user's processes have in transit.
    _lower(resource.RLIMIT_NOFILE, most_descriptors())


def most_descriptors() -> int:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return min(hard, 1 << 20) if hard >= 0 else 10_240  # macOS takes no more


def forbid_processes() -> None:
    resource.setrlimit(resource.RLIMIT_NPROC, (0, 0))


def cap_address_space(size: int) -> None:
    _lower(resource.RLIMIT_AS, size)


def cap_writable_memory(size: int) -> None:
    """Only the soft limit, which a supervisor raises for what is reserved. See `memory`."""
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    resource.setrlimit(resource.RLIMIT_DATA, (min(size, _LARGEST if hard < 0 else hard), hard))


def cap_descriptors(count: int) -> None:
    """This bounds the kernel's memory for the buffers of sockets and pipes, too."""
    _lower(resource.RLIMIT_NOFILE, count)


def cap_cpu(seconds: float) -> None:
    """A last resort, for when neither the host nor the fork server is left to stop a worker."""
    _lower(resource.RLIMIT_CPU, math.ceil(min(seconds, 1e9)) + 2)


def address_space_in_use() -> int:
    """This process's size, as the least limit under which it can grow. Needs no /proc."""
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
