"""A pool of threads that performs runs. Leaving its `with` block stops the unfinished runs."""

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

_Task = tuple[Future[Outcome], Job, contextvars.Context]


def default_width() -> int:
    """Return how many runs to do at once. Limits are in wall time, so many more would time out."""
    return usable_cores() + 1  # the extra run uses the time in which the others wait


class RunPool:
    """Uses daemon threads, since a ThreadPoolExecutor's queue would delay the process's exit."""

    def __init__(self, runner: Runner, width: int) -> None:
        self._runner = runner
        self._width = width
        self._threads = 0
        self._tasks: queue.SimpleQueue[_Task | None] = queue.SimpleQueue()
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
        self._tasks.put((future, job, contextvars.copy_context()))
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
            self._tasks.put(None)
        wait(running, SECONDS_TO_FINISH)  # not for ever: a capability may hang

    def _work(self) -> None:
        while True:
            with contextlib.ExitStack() as place:
                with self._turn:
                    if not (task := self._tasks.get()):
                        return
                    future, job, context = task
                    place.enter_context(job.gate)
                self._perform(future, job, context)

    def _perform(self, future: Future[Outcome], job: Job, context: contextvars.Context) -> None:
        if future.set_running_or_notify_cancel():
            try:
                _ = self._runner.terms  # raises if the runtime has been closed
                future.set_result(context.run(perform_once, job, messages.RUN))
            except BaseException as error:
                future.set_exception(error)
