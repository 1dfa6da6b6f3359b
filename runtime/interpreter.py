"""A worker and the handles that it holds: for one run, or for the steps of a session."""

import contextlib
import math
import os
import time
from collections.abc import Iterator

from ..capabilities.budget import RUNNING
from ..capabilities.stdout import Stdout
from ..sandbox import protocol, wire
from ..sandbox.launcher import Worker
from .broker import Broker
from .conversation import Conversation
from .handles import Handles, as_data
from .job import Job
from .limits import MAX_SCRIPT_BYTES
from .outcome import Failure, Outcome
from .terms import Terms
from .transcript import Transcript

_STDERR_CHARS = 4000
# A run only has to name its line. A step must unwind, or its session's state is lost.
_GRACE_SECONDS = {protocol.RUN: 0.05, protocol.CHECK: 0.0, protocol.STEP: 0.5}
_PAUSE_AFTER_SECONDS = 0.02  # steps that follow sooner save the time that waking takes
_SECONDS_TO_FINISH = 5.0  # at least, for closing handles and passing on the last output


class Interpreter:
    def __init__(self, terms: Terms, task: str) -> None:
        self.has_ended = False
        self._terms = terms
        self._task = task
        self._process = os.getpid()
        self._worker: Worker | None = None
        self._handles = Handles(terms.limits.handles)
        self._held_files: dict[int, os.stat_result] = {}
        self._succeeded = False
        self._stdout = Stdout()
        self._grants = {
            name: self._handles.grant(
                name, self._stdout if type(g.target) is Stdout else g.target, g.interface
            )
            for name, g in terms.grants.items()
        }

    @property
    def is_inherited(self) -> bool:
        """After the application forks, the worker is still the parent's."""
        return self._process != os.getpid()

    def perform(self, job: Job) -> Outcome:
        started = time.monotonic()
        stdout = Transcript(job.limits.output_chars, job.listen)
        stderr = Transcript(_STDERR_CHARS)
        images: list[bytes] = []
        self._stdout._direct(stdout.write, images)
        with self._serving(job) as broker:
            shown = stdout if "stdout" in self._grants else None
            conversation = Conversation(broker, job, shown, stderr, _GRACE_SECONDS[self._task])
            try:
                failure = self._dispatch(conversation, job)
            except BaseException:  # Ctrl-C
                self._end(broker, job, succeeded=False)
                raise
            self._succeeded = failure is None and not job.budget.is_cancelled
            if self._task != protocol.STEP or conversation.worker_is_lost:
                failure = self._end(broker, job, succeeded=self._succeeded) or failure
            elif self._worker:
                self._worker.pause_after(_PAUSE_AFTER_SECONDS)
            _allow_time_to_finish(job)
            printed = stdout.finish()
        value = None if failure else conversation.value
        if self._task == protocol.CHECK and value:
            value = [conversation.failure_in(report) for report in value[0]], *value[1:]
        complaints = [f"stderr: {text}"] if (text := stderr.finish().strip()) else []
        return Outcome(
            error=failure,
            value=value,
            stdout=printed,
            truncated=stdout.truncated,
            images=images,
            files=list(job.budget.written),
            calls=broker.log,
            warnings=job.budget.warnings + complaints,
            seconds=time.monotonic() - started,
            state_lost=self._task == protocol.STEP and self.has_ended,
        )

    def close(self) -> Failure | None:
        """End a session, as its last step would have ended a run."""
        job = Job(self._terms, "")
        with self._serving(job) as broker:
            return self._end(broker, job, succeeded=self._succeeded)

    @contextlib.contextmanager
    def _serving(self, job: Job) -> Iterator[Broker]:
        job.budget.held = self._held_files
        self._handles.settle = job.settle
        token = RUNNING.set(job.budget)
        try:
            yield Broker(self._terms, job, self._handles)
        finally:
            RUNNING.reset(token)

    def _dispatch(self, conversation: Conversation, job: Job) -> Failure | None:
        terms, limits = self._terms, job.limits
        if len(job.source[: MAX_SCRIPT_BYTES + 1].encode(errors="replace")) > MAX_SCRIPT_BYTES:
            return Failure("limit", "A script may be 1 MiB long. Put its data in a file.")
        setup = (self._grants, terms.withheld, terms.restricted, limits.memory_mb)
        request = (self._task, job.source, job.inputs, limits.seconds)
        try:
            frame = wire.encode((*request, None if self._worker else setup), as_data)
        except wire.TooLarge as error:
            return Failure("limit", f"The inputs are too large: {error}.")
        try:
            self._worker = self._worker or terms.pool.take()
            job.budget.deadline = time.monotonic() + limits.seconds
            return conversation.hold(self._worker, frame)
        except OSError as error:
            reason = error.strerror or error
            return Failure("crash", f"The host could not run the script: {reason}.")

    def _end(self, broker: Broker, job: Job, *, succeeded: bool) -> Failure | None:
        self.has_ended = True
        if self._worker:
            self._worker.close()
            self._terms.pool.refill()  # only now, so that the fork didn't slow the script
        _allow_time_to_finish(job)
        unfinished = self._handles.close_all(succeeded=succeeded)
        if unfinished is None:
            return None
        reason = broker.reword(unfinished.error)
        message = f"A file that was left open could not be written. {reason}"
        return Failure("err", message, unfinished.code)


def _allow_time_to_finish(job: Job) -> None:
    least = time.monotonic() + _SECONDS_TO_FINISH
    deadline = job.budget.deadline
    job.budget.deadline = max(
        least, deadline if deadline < math.inf else least + job.limits.seconds
    )
