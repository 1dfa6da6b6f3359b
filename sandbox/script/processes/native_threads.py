"""Handles libraries' thread pools before a fork, whose copy would wait for them for ever."""

import contextlib
import ctypes
import os
import re
import sys
import time
from typing import Any

from ... import procfs
from ..policy import dynamic, modules

_OPENMP = re.compile(r" (/\S*/lib(?:gomp|omp|iomp5)[^/\s]*)$", re.MULTILINE)
_PAUSE_HARD = 2
_ARROW_POOLS = "_ZN5arrow8internal16GetCpuThreadPoolEv", "_ZN5arrow2io8internal15GetIOThreadPoolEv"
_ARROW_TASKS = "_ZN5arrow8internal10ThreadPool11GetNumTasksEv"
_ARROW_THREADS = "_ZN5arrow8internal10ThreadPool17GetActualCapacityEv"
_RECOUNTS = 50  # a millisecond apart: a thread that has been told to end lives a moment longer


def stop_pools() -> bool:
    """Stop OpenMP's pool, which restarts on demand. Return whether Arrow's pools are idle."""
    if not _names():
        return True
    with open("/proc/self/maps", encoding="utf-8", errors="replace") as maps:
        paths = set(_OPENMP.findall(maps.read()))
    for path in paths:
        with contextlib.suppress(OSError, AttributeError):
            ctypes.CDLL(path, os.RTLD_NOLOAD).omp_pause_resource_all(_PAUSE_HARD)
    for _ in range(_RECOUNTS):
        # More than once, since each pool gives tasks to the other. A fork would lose those.
        if not any(_of_arrows_pools(_ARROW_TASKS) for _ in range(3)):
            return True
        time.sleep(0.01)
    return False


def one_that_is_needed() -> str | None:
    """Return the name of a thread that a fork may miss, if there is one."""
    for _ in range(_RECOUNTS):
        # Arrow's pools mend themselves after a fork. They name no thread, so these are counted.
        if len(names := _names()) <= _of_arrows_pools(_ARROW_THREADS):
            return None
        time.sleep(0.001)
    return max(names, key=lambda name: not name.startswith("python"))


def start_no_signal_thread(lib: Any) -> None:
    """Disable Arrow's Ctrl-C thread, whose pipe would keep the session from being forked."""
    lib.enable_signal_handlers(False)


def _names() -> list[str]:
    if dynamic.is_enforced and not modules.packages:  # the standard library starts none
        return []
    names = []
    for thread in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
        with contextlib.suppress(OSError):  # it has ended
            names.append(procfs.read(f"/proc/self/task/{thread}/comm").decode(errors="replace"))
    return [name for name in map(str.strip, names) if name not in procfs.DISPENSABLE_THREADS]


def _of_arrows_pools(method: str) -> int:
    """Return the sum of a figure that only Arrow's C++ interface gives."""
    count = 0
    with contextlib.suppress(KeyError, OSError, AttributeError):
        library = ctypes.CDLL(sys.modules["pyarrow.lib"].__file__, os.RTLD_NOLOAD)
        for name in _ARROW_POOLS:
            (find := library[name]).restype = ctypes.c_void_p
            count += library[method](ctypes.c_void_p(find()))
    return count
