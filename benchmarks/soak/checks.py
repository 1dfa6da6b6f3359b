"""What makes a soak fail: a wrong answer, or growth in what the host holds."""

import gc
import hashlib
import time
from collections.abc import Iterator
from typing import NamedTuple

import processes


class Wrong(Exception):
    pass


def token_of(name: object) -> str:
    return hashlib.sha256(str(name).encode()).hexdigest()[:16]


class Sample(NamedTuple):
    processes: float
    host_threads: float
    host_descriptors: float
    server_descriptors: float
    host_mb: float
    server_mb: float


def sample(host: int) -> Sample:
    """At rest, when the fork servers have loaded their modules, and replaced the used workers."""
    gc.collect()
    before = None
    while True:
        family = processes.descendants(host)
        servers = [pid for pid, parent in family.items() if parent == host]
        if before == (before := (family, [*map(processes.megabytes, servers)])):
            break
        time.sleep(0.25)
    return Sample(
        len(family),
        int(processes.status(host)["Threads"]),
        processes.descriptor_count(host),
        sum(map(processes.descriptor_count, servers)),
        processes.megabytes(host),
        sum(map(processes.megabytes, servers)),
    )


def growth(samples: list[Sample], slacks: Sample) -> Iterator[str]:
    """A leak lifts the least of the last samples above the most of the first."""
    quarter = max(len(samples) // 4, 1)
    for name, slack, *figures in zip(Sample._fields, slacks, *samples, strict=True):
        early, late = max(figures[:quarter]), min(figures[-quarter:])
        if late > early + slack:
            yield f"{name} grew from {early:g} to {late:g}"
