"""A pool of threads that performs runs. Leaving its `with` block stops those unfinished."""

import contextlib
import contextvars
import queue
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import Future, wait
from typing import Any, Self

from ...sandbox.cores import usable_cores
from ...sandbox.protocol import messages
from ..outcome import Outcome
from ..runs.job import SECONDS_TO_FINISH, Job
from ..runs.runner import Runner, perform_once

_Order = tuple[Future[Outcome], Job, contextvars.Context]


def usual_width() -> int:
    """Runs at once. Time limits are wall time, so more than a core each would cause timeouts."""
    return usable_cores() + 1  # the one more uses the time in which the others wait


class Crew:
    """Not a ThreadPoolExecutor, whose queued work would hold up the application's exit."""

    def __init__(self, runner: Runner, width: int) -> None:
        self._runner = runner
        self._width = width
        self._threads = 0
        self._orders: queue.SimpleQueue[_Order | None] = queue.SimpleQueue()
        self._turn = threading.Lock()  # so that runs get their places in the order given
        self._unfinished: dict[Future[Outcome], Job] = {}

    def submit(self, source: str, inputs: Mapping[str, Any]) -> Future[Outcome]:
        job = Job(self._runner.terms, source, inputs)
        if self._threads < self._width:
            self._threads += 1
            threading.Thread(target=self._work, name="capsand-batch", daemon=True).start()
        future: Future[Outcome] = Future()
        self._unfinished[future] = job
        future.add_done_callback(self._unfinished.pop)
        self._orders.put((future, job, contextvars.copy_context()))
        return future

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if sys.is_finalizing():  # the threads are frozen, and the workers have been ended
            return
        # Cancel the queued runs first, or each stopped run would let a queued one start.
        running = {f: job for f, job in self._unfinished.copy().items() if not f.cancel()}
        for job in running.values():
            job.context.deadline.cancel()
        for _thread in range(self._threads):
            self._orders.put(None)
        wait(running, SECONDS_TO_FINISH)  # not for ever: a capability may hang

    def _work(self) -> None:
        while True:
            with contextlib.ExitStack() as place:
                with self._turn:
                    if not (order := self._orders.get()):
                        return
                    future, job, context = order
                    place.enter_context(job.gate)
                self._perform(future, job, context)

    def _perform(self, future: Future[Outcome], job: Job, context: contextvars.Context) -> None:
        if future.set_running_or_notify_cancel():
            try:
                _ = self._runner.terms  # raises if the runtime has been closed
                future.set_result(context.run(perform_once, job, messages.RUN))
            except BaseException as error:
                future.set_exception(error)
