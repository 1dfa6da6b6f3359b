"""One run: its task, its events, its calls to the client and, finally, its outcome."""

import asyncio
import contextlib
import secrets
from collections.abc import Callable, Coroutine
from typing import Any

from ...outcome import Outcome
from ...runs.job import Job
from ..activity import Activity
from ..limits import ServiceLimits
from ..refusals import Refusal, as_refusal, shutting_down
from ..state.session import NEVER_BEGAN
from ..web.call import Call
from ..web.events import Event, EventLog
from .client_calls import ClientCalls


def last_event(outcome: Outcome) -> Event:
    """Convert an outcome to its event. That is slow for a large one, so call this on a thread."""
    return Event("outcome", outcome.to_dict())


class Run(Activity):
    def __init__(self, tenant: str, limits: ServiceLimits, *, has_id: bool) -> None:
        super().__init__()
        self.tenant = tenant
        self.id = secrets.token_hex(12) if has_id else ""
        self.log = EventLog(has_ids=has_id)
        self.calls = ClientCalls(self.log, limits.max_request)
        self.held = contextlib.ExitStack()  # released when the run ends
        self.has_left_the_queue = asyncio.Event()
        self.has_begun = False
        self.last: Event | None = None  # `outcome`, or `error` if there is a `refusal`
        self.refusal: Refusal | None = None
        self.readers: set[Call] = set()
        self.on_end: Callable[[], object] = lambda: None
        self._job: Job | None = None

    def report_output_of(self, job: Job) -> None:
        output, add = job.context.output, self.log.add
        output.on_stderr = lambda text: add(Event("stderr", text))
        output.on_display = lambda forms: add(Event("display", forms))

    def report_printed(self, text: str) -> None:
        self.log.add(Event("output", text))

    def start(self, job: Job, work: Coroutine[Any, Any, Event]) -> None:
        self._job, self._task = job, asyncio.create_task(work)
        self._task.add_done_callback(self._end)

    def begin(self) -> None:
        self.has_begun = True
        self.has_left_the_queue.set()

    def stop(self) -> None:
        """End the run as `interrupted`. Unlike `abort`, this leaves an outcome."""
        if self._job and self.has_begun:
            self._job.context.deadline.interrupt()
        elif self._task:
            self._task.cancel()

    def status(self) -> tuple[dict[str, Any], int]:
        """Return the body of `GET W/runs/ID`, and its size in memory."""
        calls = [each.event for each in self.calls.pending.values()]
        state = "ended" if self.last else "waiting" if calls else "running"
        status = {"state": state, "calls": [event.data for event in calls], "outcome": None}
        if self.last:
            return status | {self.last.name: self.last.data}, self.last.size
        return status, sum(event.size for event in calls)

    def _end(self, task: "asyncio.Task[Event]") -> None:
        if not task.cancelled():
            self.refusal = as_refusal(error) if (error := task.exception()) else None
        elif self.aborted_by or self.has_begun:
            self.refusal = self.aborted_by or shutting_down()
        if self.refusal:
            self.last = Event("error", self.refusal.data)
        else:
            self.last = last_event(NEVER_BEGAN) if task.cancelled() else task.result()
        self._job = self._task = None
        self.calls.close()
        self.log.end_with(self.last)
        self.held.close()
        self.has_left_the_queue.set()
        self.ended.set()
        on_end, self.on_end = self.on_end, lambda: None  # breaks a reference cycle
        on_end()
