"""A worker and the handles that it holds: for one run, or for the steps of a session."""

import contextlib
import os
import time
from collections.abc import Collection, Iterator
from typing import Any

import attrs

from ..capabilities.budget import RUNNING
from ..capabilities.stdout import Stdout
from ..sandbox import protocol, wire
from ..sandbox.launcher import Worker
from .broker import Broker
from .conversation import Conversation
from .handles import Handles, as_data
from .job import SECONDS_TO_FINISH, Job
from .limits import MAX_SCRIPT_BYTES
from .outcome import Failure, Outcome
from .terms import Terms
from .transcript import Transcript

_STDERR_CHARS = 4000
# A run only has to name its line. A step must unwind, or its session's state is lost.
_GRACE_SECONDS = {protocol.RUN: 0.05, protocol.CHECK: 0.0, protocol.STEP: 0.5}
_PAUSE_AFTER_SECONDS = 0.02  # steps that follow sooner save the time that waking takes


class Interpreter:
    def __init__(self, terms: Terms, task: str) -> None:
        self.has_ended = False
        self._terms = terms
        self._task = task
        self._process = os.getpid()
        self._worker: Worker | None = None
        self._handles = Handles(terms.limits.handles)
        self._held_files: dict[int, os.stat_result] = {}
        self._loop: Any = None  # of the last `arun`, to which async handles may be bound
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
        with self._serving(job) as broker, job.following_its_caller():
            shown = stdout if "stdout" in self._grants else None
            conversation = Conversation(broker, job, shown, stderr, _GRACE_SECONDS[self._task])
            request = self._request(job)
            try:
                failure = self._dispatch(conversation, job, request)
            except BaseException:  # Ctrl-C
                self._end(broker, job, succeeded=False)
                raise
            succeeded = failure is None and not job.budget.is_cancelled
            if self._task != protocol.STEP or conversation.worker_is_lost:
                failure = self._end(broker, job, succeeded=succeeded) or failure
            elif self._worker:
                self._worker.pause_after(_PAUSE_AFTER_SECONDS)
                self._handles.end_step(succeeded=succeeded)
                if (kept := conversation.handles_kept) is not None:
                    failure = self._close_handles(broker, job, succeeded, but=kept) or failure
            printed = stdout.finish()
            job.deliver_output()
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
        """End a session. A file left open is kept, unless the step that last used it failed."""
        job = Job(self._terms, "")
        job.loop = self._loop
        with self._serving(job) as broker:
            return self._end(broker, job, succeeded=True)

    @contextlib.contextmanager
    def _serving(self, job: Job) -> Iterator[Broker]:
        job.budget.held = self._held_files
        self._handles.settle = job.settle
        self._loop = job.loop or self._loop
        token = RUNNING.set(job.budget)
        try:
            yield Broker(self._terms, job, self._handles)
        finally:
            job.budget.end()
            RUNNING.reset(token)

    def _request(self, job: Job) -> bytes | Failure:
        """Raises TypeError for an input that can't cross."""
        terms, limits = self._terms, job.limits
        if len(job.source[: MAX_SCRIPT_BYTES + 1].encode(errors="replace")) > MAX_SCRIPT_BYTES:
            return Failure("limit", "A script may be 1 MiB long. Put its data in a file.")
        refused = terms.refused_members() if self._task == protocol.CHECK else {}
        setup = (self._grants, terms.withheld, terms.restricted, limits.memory_mb, refused)
        request = (self._task, job.source, job.inputs, limits.seconds)
        try:
            return wire.encode((*request, None if self._worker else setup), as_data)
        except wire.TooLarge as error:
            return Failure("limit", f"The inputs are too large: {error}.")

    def _dispatch(
        self, conversation: Conversation, job: Job, request: bytes | Failure
    ) -> Failure | None:
        if isinstance(request, Failure):
            return request
        try:
            self._worker = self._worker or self._terms.pool.take()
            job.budget.deadline = time.monotonic() + job.limits.seconds
            return conversation.hold(self._worker, request)
        except OSError as error:
            reason = error.strerror or error
            return Failure("crash", f"The host could not run the script: {reason}.")

    def _end(self, broker: Broker, job: Job, *, succeeded: bool) -> Failure | None:
        self.has_ended = True
        if self._worker:
            self._worker.close()
            self._terms.pool.refill()  # only now, so that the fork didn't slow the script
        return self._close_handles(broker, job, succeeded)

    def _close_handles(
        self, broker: Broker, job: Job, succeeded: bool, but: Collection[int] = ()
    ) -> Failure | None:
        """With time of its own, since the run's may be up, or the run cancelled."""
        now = time.monotonic()
        deadline = max(now + SECONDS_TO_FINISH, min(job.budget.deadline, now + job.limits.seconds))
        token = RUNNING.set(attrs.evolve(job.budget, deadline=deadline, is_cancelled=False))
        try:
            unfinished = self._handles.close_all(succeeded=succeeded, but=but)
        finally:
            RUNNING.reset(token)
        if unfinished is None:
            return None
        reason = broker.reword(unfinished.error)
        message = f"A file that was left open could not be written. {reason}"
        return Failure("err", message, unfinished.code)
