"""The state that all requests share, and the path by which every run gets a place in the queue."""

import contextlib
import os
import time
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ...capabilities.core.context import current_run
from ...capabilities.fs.directory import DataDirectory
from ..outcome import Outcome
from .activity import Activity
from .budget import Budget
from .judging.judge import Judge
from .limits import ServiceLimits
from .metrics import Metrics
from .refusals import Refusal
from .running.directory import RunDirectory
from .running.queue import RunQueue, Turn
from .state.session import NamedSession
from .state.sessions import Sessions
from .state.workspace import Workspace
from .state.workspaces import Workspaces
from .tokens import Tokens
from .web.call import Call
from .web.connections import Connections


class Service:
    def __init__(
        self,
        folder: str,
        token: str,
        limits: ServiceLimits,
        arguments: Mapping[str, Any],
        origins: Collection[str],
    ) -> None:
        """Set up the service. `arguments` go to each `SandboxRuntime`, and are checked now."""
        self.judge = judge = Judge(limits, arguments, self.place, self.counted)
        os.makedirs(folder, exist_ok=True)
        root = DataDirectory(folder)
        self.limits = limits
        self.origins = origins  # of the web pages that may use MCP
        self.connections = Connections(limits)
        self.unsent = Budget[Call](limits.max_unsent, self._abort_slow_reader)
        self.runs = RunDirectory(limits)
        self.tokens = Tokens(token)
        self.sessions = Sessions(limits)
        self.workspaces = Workspaces(
            lambda name: Workspace(root, name, limits, arguments), self.sessions, limits
        )
        self.run_threads = ThreadPoolExecutor(limits.max_runs + limits.max_waiting, "capsand-run")
        self._is_read_only = arguments["read_only"]
        self.queue = queue = RunQueue(limits)
        self.metrics = Metrics()
        watch = self.metrics.watch
        about = "Runs and tool calls under way"
        watch("capsand_running", about, lambda: queue.running + len(judge.placeless))
        watch("capsand_queue_length", "Runs and tool calls that wait", lambda: queue.waiting)
        watch("capsand_sessions", "Sessions that are awake", self.sessions.__len__)
        watch("capsand_workspaces", "Workspaces that are open", self.workspaces.__len__)
        watch("capsand_connections", "Connections that are open", self.connections.open.__len__)
        watch("capsand_unsent_bytes", "Answers that are being sent", lambda: self.unsent.used)
        watch("capsand_kept_bytes", "Background runs that have ended", lambda: self.runs.kept.used)

    def check_writable(self) -> None:
        if self._is_read_only:
            message = "The service is read-only (--read-only)."
            raise Refusal(403, "permission_denied", message, "Go on without changing any file.")

    @contextlib.asynccontextmanager
    async def place(self, tenant: str, session: NamedSession | None = None) -> AsyncIterator[None]:
        """Wait in the queue. The block may then use the session and one of `run_threads`."""
        with self.queue.join(tenant, session) as turn:
            async with self.taking(turn, session):
                yield

    @contextlib.asynccontextmanager
    async def taking(self, turn: Turn, session: NamedSession | None) -> AsyncIterator[None]:
        """Do as `place` does, for a caller that has already joined the queue."""
        asked = time.monotonic()
        await turn.wait()
        async with self.sessions.awake(session) if session else contextlib.nullcontext():
            self.metrics.queue_seconds.observe(time.monotonic() - asked)
            yield

    def counted(self, call: Activity, run: Callable[[], Outcome]) -> Outcome:
        """Call `run`, and record its outcome for the metrics and the log. Call this on a thread."""
        outcome = run()
        is_unwanted = call.aborted_by or current_run().deadline.is_cancelled
        call.outcome = "cancelled" if is_unwanted else outcome.error.kind if outcome.error else "ok"
        self.metrics.runs.labels(call.outcome).inc()
        self.metrics.run_seconds.observe(outcome.seconds)
        return outcome

    def _abort_slow_reader(self, call: Call) -> None:
        message = f"Unsent answers may take {self.limits.max_unsent:g} MB (--max-unsent)."
        call.abort(Refusal(503, "resource_limit", message, "Read each answer as it comes."))
