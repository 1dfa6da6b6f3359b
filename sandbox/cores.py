"""Counts the cores on which this process can really run."""

import contextlib
import math
import os


def usable_cores() -> int:
    """Return the number of usable cores.

    A container may see all of its machine's cores while its CPU quota covers only a few.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max", "rb") as limit:
        quota, period = map(int, limit.read().split())  # with no limit, the quota is "max"
        return min(cores or 1, math.ceil(quota / period))
    return cores or 1
