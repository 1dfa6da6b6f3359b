"""The service's own limits, beyond those of one run. Each field is a flag of `capsand serve`."""

import contextlib
import math
import os
from typing import Any

import attrs

from ...sandbox.cores import usable_cores

MB = 1 << 20
LONGEST_SESSION_NAME = 200


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def _usable_memory() -> int:
    """Return the machine's memory in bytes, or the cgroup's limit if that is lower."""
    size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for name in ("memory.max", "memory/memory.limit_in_bytes"):  # with no limit, the first is "max"
        with contextlib.suppress(OSError, ValueError), open(f"/sys/fs/cgroup/{name}") as limit:
            size = min(size, int(limit.read()))
    return size


def _limit(default: float, unit: str, about: str, *, may_be_zero: bool = False) -> Any:
    def check(_: object, field: "attrs.Attribute[Any]", value: float) -> None:
        if not (0 < value < math.inf or (may_be_zero and value == 0)):
            least = "0 or more" if may_be_zero else "above 0"
            raise ValueError(f"{flag_of(field.name)} must be finite and {least}, not {value}")

    return attrs.field(default=default, validator=check, metadata={"unit": unit, "about": about})


@attrs.frozen(kw_only=True)
class ServiceLimits:
    max_request: float = _limit(32, "MB", "the size of a request's JSON")
    max_upload: float = _limit(2048, "MB", "the size of one uploaded file")
    max_disk: float = _limit(4096, "MB", "the disk that a workspace may use")
    max_files: int = _limit(100_000, "N", "the files and folders of a workspace")
    max_runs: int = _limit(max(8, 4 * usable_cores()), "N", "runs and tool calls at once")
    max_queue: int = _limit(512, "N", "runs and tool calls in the queue", may_be_zero=True)
    max_waiting: int = _limit(64, "N", "extra runs that wait for a client", may_be_zero=True)
    max_unsent: float = _limit(1024, "MB", "the memory of answers that are being sent")
    max_kept: float = _limit(256, "MB", "the memory of background runs that have ended")
    keep_seconds: float = _limit(3600, "S", "how long an ended background run is kept")
    max_sessions: int = _limit(64, "N", "sessions that are awake", may_be_zero=True)
    max_workspace_sessions: int = _limit(16, "N", "awake sessions per workspace", may_be_zero=True)
    idle_seconds: float = _limit(900, "S", "until an unused session is saved, or runtime closed")
    max_idle_runtimes: int = _limit(64, "N", "unused runtimes that stay open", may_be_zero=True)
    max_program_output: int = _limit(32_000_000, "CHARS", "what a program of /run_code may print")
    max_program_request: float = _limit(128, "MB", "the size of a request to /run_code")
    max_program_memory: int = _limit(4096, "MB", "what memory_limit_MB may ask, beyond --memory")
    max_programs: int = _limit(max(128, 8 * usable_cores()), "N", "programs of /run_code at once")
    max_judging_memory: int = _limit(_usable_memory() // MB // 2, "MB", "their total memory")
    max_token_seconds: float = _limit(30 * 86_400, "S", "the longest lifetime of a token")
    max_connections: int = _limit(2048, "N", "open connections")
    header_seconds: float = _limit(20, "S", "the timeout for a request's headers")
    stall_seconds: float = _limit(60, "S", "the timeout for a transfer that has stalled")
    shutdown_seconds: int = _limit(30, "S", "the grace period after SIGTERM", may_be_zero=True)
