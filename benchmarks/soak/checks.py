"""What makes a soak fail: a wrong answer, or growth in what the host holds."""

import gc
import hashlib
import time
from collections.abc import Iterator
from typing import NamedTuple

import processes

from capsand.sandbox.host.supervisors import most_idle

_DESCRIPTORS_FOR_A_SUPERVISOR = 4  # in the host
SLACK_OF_SUPERVISORS = most_idle(), 0, 8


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
    supervisors: float  # the other figures leave these out, since their pool fills as it is needed
    supervisor_descriptors: float  # of the one that has most
    supervisor_mb: float


def sample(host: int) -> Sample:
    """At rest, when the fork servers have loaded their modules, and replaced the used workers."""
    gc.collect()
    before = None
    while True:
        family = processes.descendants(host)
        servers, supervisors = processes.fork_servers(host), processes.supervisors(host)
        if before == (before := (family, [*map(processes.megabytes, servers)])):
            break
        time.sleep(0.25)
    return Sample(
        len(family) - len(supervisors),
        int(processes.status(host)["Threads"]),
        processes.descriptor_count(host) - _DESCRIPTORS_FOR_A_SUPERVISOR * len(supervisors),
        sum(map(processes.descriptor_count, servers)),
        processes.megabytes(host),
        sum(map(processes.megabytes, servers)),
        len(supervisors),
        max(map(processes.descriptor_count, supervisors), default=0),
        max(map(processes.megabytes, supervisors), default=0),
    )


def growth(samples: list[Sample], slacks: Sample) -> Iterator[str]:
    """A leak lifts the least of the last samples above the most of the first."""
    quarter = max(len(samples) // 4, 1)
    for name, slack, *figures in zip(Sample._fields, slacks, *samples, strict=True):
        early, late = max(figures[:quarter]), min(figures[-quarter:])
        if late > early + slack:
            yield f"{name} grew from {early:g} to {late:g}"
