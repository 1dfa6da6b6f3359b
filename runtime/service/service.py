"""What lasts from one request to the next, and the one way in which all runs are started."""

import contextlib
import os
import time
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ...capabilities.core.context import current_run
from ...capabilities.fs.directory import DataDirectory
from ..outcome import Outcome
from .limits import ServiceLimits
from .metrics import Metrics
from .programs import Programs
from .refusals import Refusal
from .running.queue import RunQueue
from .state.open_workspaces import Workspaces
from .state.sessions import Sessions
from .state.workspace import Workspace
from .tokens import Tokens
from .web.call import Call


class Service:
    def __init__(
        self, folder: str, token: str, limits: ServiceLimits, arguments: Mapping[str, Any]
    ) -> None:
        """`arguments` are those of each `SandboxRuntime`. Raises what that would."""
        self.programs = Programs(limits, arguments)
        os.makedirs(folder, exist_ok=True)
        root = DataDirectory(folder)
        self.limits = limits
        self.tokens = Tokens(token)
        self.sessions = Sessions(limits)
        self.workspaces = Workspaces(
            lambda name: Workspace(root, name, limits, arguments), self.sessions, limits
        )
        self.run_threads = ThreadPoolExecutor(limits.max_runs, "capsand-run")
        self._is_read_only = arguments["read_only"]
        self._queue = queue = RunQueue(limits.max_runs, limits.max_queue)
        self.metrics = Metrics()
        watch = self.metrics.watch
        watch("capsand_running", "Runs and tool calls under way", lambda: queue.running)
        watch("capsand_queue_length", "Runs and tool calls that wait", lambda: queue.waiting)
        watch("capsand_sessions", "Sessions that are open", self.sessions.__len__)
        watch("capsand_workspaces", "Workspaces that are open", self.workspaces.__len__)

    def check_writable(self) -> None:
        if self._is_read_only:
            message = "The service is read-only (--read-only)."
            raise Refusal(403, "permission_denied", message, "Go on without changing any file.")

    @contextlib.asynccontextmanager
    async def place(self, tenant: str, session: object = None) -> AsyncIterator[None]:
        """In this block, one of `run_threads` is the caller's."""
        asked = time.monotonic()
        async with self._queue.place(tenant, session):
            self.metrics.queue_seconds.observe(time.monotonic() - asked)
            yield

    def counted(self, call: Call, run: Callable[[], Outcome]) -> Outcome:
        """On a thread."""
        outcome = run()
        is_unwanted = call.aborted_by or current_run().deadline.is_cancelled
        call.outcome = "cancelled" if is_unwanted else outcome.error.kind if outcome.error else "ok"
        self.metrics.runs.labels(call.outcome).inc()
        self.metrics.run_seconds.observe(outcome.seconds)
        return outcome
