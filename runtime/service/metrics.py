"""The Prometheus metrics of `/metrics`. No label holds text that a client chose."""

import contextlib
import os
from collections.abc import Callable

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "capsand_requests", "Requests that have ended", ["route", "status"], registry=registry
        )
        self.runs = Counter("capsand_runs", "Runs that have ended", ["outcome"], registry=registry)
        self.runs.labels("ok")
        self.run_seconds = Histogram(
            "capsand_run_seconds", "How long runs took", buckets=_SECONDS, registry=registry
        )
        self.queue_seconds = Histogram(
            "capsand_queue_seconds", "How long runs waited", buckets=_SECONDS, registry=registry
        )
        self.watch("capsand_workers", "Confined processes, spare ones included", _count_workers)

    def watch(self, name: str, about: str, read: Callable[[], float]) -> None:
        Gauge(name, about, registry=self._registry).set_function(read)

    def text(self) -> bytes:
        """Render the metrics. This reads /proc, so call it on a thread."""
        return generate_latest(self._registry)


def _count_workers() -> int:
    """Count this process's grandchildren: its children are fork servers, and theirs are workers."""
    parents = {}
    for name in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        with contextlib.suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as file:
            state, parent, *_ = file.read().rpartition(b")")[2].split()
            if state != b"Z":
                parents[int(name)] = int(parent)
    return sum(parents.get(parent) == os.getpid() for parent in parents.values())
