"""Makes up the files that programs read about the machine. They describe the sandbox instead."""

import functools
import os
import re
import time
from collections.abc import Callable

from ...paths import DATA_ROOT

HOST_NAME = "sandbox"
LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
    "/etc/mtab": "/proc/mounts",
}
_UNUSED_MEMORY = "Buffers Cached Active Inactive Shmem Slab SReclaimable SwapTotal SwapFree"
# These lines reveal nothing, since any process can get them from the processor itself.
_OF_THE_PROCESSOR = re.compile(r"^(?:vendor_id|model name|flags|Features)\s*:.*\n", re.MULTILINE)


def kernel_release() -> str:
    """Return only the kernel's version number, by which libraries choose system calls."""
    return os.uname().release.partition("-")[0]


def files(cores: int, memory_mb: int, points: list[str]) -> dict[str, Callable[[], str]]:
    """Return a function for each file that makes its text. `points` are the mount points."""
    user, group = os.getuid(), os.getgid()
    name = "user" if user else "root"
    return {
        "/etc/passwd": lambda: f"{name}:x:{user}:{group}:{name}:{DATA_ROOT}:/bin/sh\n",
        "/etc/group": lambda: f"{name}:x:{group}:\n",
        "/etc/hostname": lambda: f"{HOST_NAME}\n",
        "/etc/hosts": lambda: f"127.0.0.1 localhost {HOST_NAME}\n",
        "/proc/cpuinfo": lambda: "".join(map(_processor, range(cores))),
        "/proc/filesystems": lambda: "\tcapsand\n",
        "/proc/loadavg": lambda: "0.00 0.00 0.00 1/1 1\n",
        "/proc/meminfo": lambda: _memory(memory_mb),
        "/proc/mounts": lambda: "".join(f"none {at} capsand rw 0 0\n" for at in ("/", *points)),
        "/proc/stat": lambda: _activity(cores),
        "/proc/uptime": lambda: f"{_uptime():.2f} 0.00\n",
        "/proc/version": lambda: f"Linux version {kernel_release()}\n",
        "/proc/vmstat": lambda: "pswpin 0\npswpout 0\n",
        "/sys/devices/system/cpu/online": lambda: f"0-{cores - 1}\n",
        "/sys/devices/system/cpu/possible": lambda: f"0-{cores - 1}\n",
    }


def _memory(memory_mb: int) -> str:
    sizes = dict.fromkeys(("MemTotal", "MemFree", "MemAvailable"), memory_mb << 10)
    sizes |= dict.fromkeys(_UNUSED_MEMORY.split(), 0)
    return "".join(f"{name}: {size} kB\n" for name, size in sizes.items())


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def _activity(cores: int) -> str:
    """Return /proc/stat for an idle machine. The boot time is real: start times count from it."""
    ticks = int(_uptime() * os.sysconf("SC_CLK_TCK"))
    rows = [("cpu ", ticks * cores), *((f"cpu{core}", ticks) for core in range(cores))]
    times = "".join(f"{name} 0 0 0 {idle} 0 0 0 0 0 0\n" for name, idle in rows)
    return f"{times}intr 0\nctxt 0\nbtime {int(time.time() - _uptime())}\nsoftirq 0\n"


@functools.cache
def _processor(number: int) -> str:
    with open("/proc/cpuinfo", encoding="utf-8") as file:
        facts = "".join(_OF_THE_PROCESSOR.findall(file.read(1 << 13).partition("\n\n")[0] + "\n"))
    return f"processor\t: {number}\n{facts}physical id\t: {number}\ncpu cores\t: 1\n\n"
