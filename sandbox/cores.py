"""How many processes can really run at once."""

import contextlib
import math
import os


def usable_cores() -> int:
    """A container may see all of its machine's cores, and have the time of a few."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max", "rb") as limit:
        quota, period = map(int, limit.read().split())  # with no limit, the quota is "max"
        return min(cores or 1, math.ceil(quota / period))
    return cores or 1
