"""A worker and the handles that it holds: for one run, or for the steps of a session."""

import contextlib
import os
import time
import weakref
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

import attrs

from ...capabilities.core.budget import RUNNING
from ...capabilities.core.changes import MOST_CHANGES
from ...capabilities.fs.workspace import Workspace
from ...sandbox import gil_fairness, paths
from ...sandbox.host.launcher import Worker, pack_allowance
from ...sandbox.protocol import messages, wire
from ...sandbox.results import Err
from ..broker.calls import Broker
from ..broker.conversation import Conversation
from ..broker.handles import Handles
from ..limits import MAX_SCRIPT_BYTES
from ..outcome import Failure, Outcome, exit_code_for
from .grants import Terms
from .job import SECONDS_TO_FINISH, Job
from .transcript import Transcript, printable, shortened

if TYPE_CHECKING:
    from ...capabilities.fs.staging.stage import Stage
    from ..broker.system.worker_files import WorkerFiles

_STDERR_CHARS = 4000
_CORES = os.cpu_count() or 1
# A run only has to name its line. A step must unwind, or its session's state is lost.
_GRACE_SECONDS = {messages.RUN: 0.05, messages.CHECK: 0.0, messages.STEP: 0.5}


class Interpreter:
    def __init__(self, terms: Terms, task: str, stage: "Stage | None" = None) -> None:
        self.has_ended = False
        self._stage = stage
        self._terms = terms
        self._task = task
        self._process = os.getpid()
        self._worker: Worker | None = None
        self._handles = Handles(terms.limits.handles, terms.pool.packages)
        self.workspace = Workspace(terms.open_directory)
        self._files: WorkerFiles | None = None
        self._stdin = b""
        self._held_files: dict[int, os.stat_result] = {}
        self._loop: Any = None  # of the last `arun`, to which async handles may be bound

    @property
    def is_inherited(self) -> bool:
        """After the application forks, the worker is still the parent's."""
        return self._process != os.getpid()

    def perform(self, job: Job) -> Outcome:
        """The request goes first, so that the rest is made ready while the worker compiles."""
        job.await_commits()
        started = time.monotonic()
        request = self._request(job)
        try:
            sent = request if isinstance(request, Failure) else self._send(job, request)
            return self._see_through(job, sent, started)
        except BaseException:  # Ctrl-C
            with self._serving(job) as broker:
                self._end(broker, job, succeeded=False)
            raise

    def _see_through(self, job: Job, sent: bytes | Failure, started: float) -> Outcome:
        with self._serving(job) as broker, job.following_its_caller():
            stdout = Transcript(job.limits.output_chars, job.listen if job.has_listener else None)
            stderr = Transcript(max(job.limits.output_chars, _STDERR_CHARS))
            job.budget.print = stdout.write
            shown = stdout if "stdout" in self._terms.grants else None
            grace = _GRACE_SECONDS[self._task]
            conversation = Conversation(broker, job, self._worker_files, shown, stderr, grace)
            failure = sent if isinstance(sent, Failure) else self._converse(conversation, sent)
            keeps_files = failure is None or self._terms.is_plain  # as `python` would
            succeeded = keeps_files and not job.budget.is_cancelled
            if self._task != messages.STEP or conversation.worker_is_lost:
                failure = self._end(broker, job, succeeded=succeeded) or failure
            elif self._worker:
                self._worker.pause_soon()
                self._handles.end_step(succeeded=succeeded)
                if (kept := conversation.handles_kept) is not None:
                    failure = self._let_go(broker, job, succeeded, but=kept) or failure
            printed = stdout.finish()
            job.deliver_output()
        # Trapped calls leave the conversation in a cycle, which must not keep a large value.
        value, conversation.value = None if failure else conversation.value, None
        if self._task == messages.CHECK and value:
            found = messages.Findings(*value)
            faults = [conversation.failure_in(messages.Report(*each)) for each in found.faults]
            value = faults, found.annotated_source, found.guarded_lines
        if job.budget.changes.is_cut:
            job.budget.warn(f"Only the first {MOST_CHANGES} changes are listed.")
        written = stderr.finish()
        brief = shortened(written, _STDERR_CHARS).strip()
        complaints = [f"stderr: {brief}"] if brief else []
        last_words, exit_code = _ending(failure, conversation)
        return Outcome(
            error=failure,
            value=value,
            stdout=printed,
            stderr=written + last_words,
            exit_code=exit_code,
            truncated=stdout.truncated,
            images=job.budget.images,
            displays=job.budget.displays,
            files=list(job.budget.written),
            changes=job.budget.changes.changes(),
            calls=broker.log,
            warnings=[*map(printable, job.budget.warnings), *complaints],
            seconds=time.monotonic() - started,
            state_lost=self._task == messages.STEP and self.has_ended,
            value_text=conversation.value_text,
            value_fits_as_json=conversation.value_fits_as_json,
        )

    def close(self) -> Failure | None:
        """End a session. A file left open is kept, unless the step that last used it failed."""
        job = Job(self._terms, "")
        job.loop = self._loop
        with self._serving(job) as broker:
            return self._end(broker, job, succeeded=True)

    @contextlib.contextmanager
    def _serving(self, job: Job) -> Iterator[Broker]:
        if not self._handles.issued:
            _grant_all(self._terms, self._handles)
        job.budget.stage = self._stage
        job.budget.held = self._held_files
        job.budget.watchers[self.workspace.data] = self.workspace
        self.workspace.is_failing = False
        self._handles.settle = job.settle
        self._loop = job.loop or self._loop
        token = RUNNING.set(job.budget)
        has_joined = gil_fairness.join()
        try:
            broker = Broker(self._terms, job, self._handles)
            self.workspace.ask = broker.admit_file_use
            yield broker
        finally:
            del self.workspace.ask  # a cycle would keep a dropped session's worker
            if has_joined:
                gil_fairness.leave()
            job.budget.end()
            RUNNING.reset(token)

    def _worker_files(self) -> "WorkerFiles":
        """Made on first use: many runs need none."""
        if self._files is None:
            from ..broker.system.worker_files import WorkerFiles

            assert self._worker
            limits, handles = self._terms.limits, weakref.proxy(self._handles)
            self._files = WorkerFiles(
                self._worker, self.workspace, limits, lambda: handles.check_room()
            )
            self._files.descriptors.begin_step(self._stdin)
            self._handles.count_files = self._files.descriptors.count
        return self._files

    def _request(self, job: Job) -> bytes | Failure:
        """Raises TypeError for an input that can't cross."""
        source = job.source[: MAX_SCRIPT_BYTES + 1]
        if len(source if source.isascii() else source.encode(errors="replace")) > MAX_SCRIPT_BYTES:
            return Failure("limit", "A script may be 1 MiB long. Put its data in a file.")
        seconds = float(job.limits.seconds)
        has_stdin, may_wait = job.stdin is not None, job.limits.waiting_seconds > 0
        try:
            request = messages.frame(
                messages.Request(self._task, source, job.inputs, seconds, has_stdin, may_wait),
                self._handles.as_data,
            )
        except wire.TooLarge as error:
            return Failure("limit", f"The inputs are too large: {error}.")
        self._stdin = job.stdin or b""
        if self._files:
            self._files.descriptors.begin_step(self._stdin)
        if self._worker:
            return request
        # CPU time adds up over threads.
        cpu_seconds = 0 if self._task == messages.STEP else seconds * _CORES
        descriptors = paths.descriptors_for(job.limits.handles)
        allowance = pack_allowance(
            messages.Allowance(job.limits.memory_mb, cpu_seconds, descriptors)
        )
        return allowance + request + _setup(self._terms, self._task)

    def _send(self, job: Job, request: bytes) -> bytes | Failure:
        """Gives the part of the request that the socket has not taken yet."""
        try:
            self._worker = worker = self._worker or self._terms.pool.take()
        except OSError as error:
            return _host_failed(error)
        worker.memory_mb = job.limits.memory_mb
        job.budget.deadline = time.monotonic() + job.limits.seconds
        worker.set_deadline(job.budget.deadline + _GRACE_SECONDS[self._task])
        return worker.channel.offer(request)

    def _converse(self, conversation: Conversation, unsent: bytes) -> Failure | None:
        assert self._worker
        try:
            if self._task != messages.STEP:
                self._terms.pool.prepare()
            return conversation.hold(self._worker, unsent)
        except OSError as error:
            return _host_failed(error)

    def _end(self, broker: Broker, job: Job, *, succeeded: bool) -> Failure | None:
        self.has_ended = True
        if worker := self._worker:
            self._worker = None
            self._terms.pool.replace(worker)  # only now, so that the fork didn't slow the script
        return self._let_go(broker, job, succeeded)

    def _let_go(
        self, broker: Broker, job: Job, succeeded: bool, but: Collection[int] = ()
    ) -> Failure | None:
        """Of handles and files. That gets time of its own, since the run's may be up."""
        if not (self._handles.any_open or self._files):
            return None
        now = time.monotonic()
        deadline = max(now + SECONDS_TO_FINISH, min(job.budget.deadline, now + job.limits.seconds))
        fresh = attrs.evolve(
            job.budget, deadline=deadline, is_cancelled=False, is_interrupted=False, is_over=False
        )
        token = RUNNING.set(fresh)
        try:
            unfinished = self._handles.close_all(succeeded=succeeded, but=but)
            succeeded &= unfinished is None
            end = self.workspace.end if self.has_ended else self.workspace.end_step
            unwritten: Err | None = end(succeeded=succeeded)
            unfinished = unwritten if unfinished is None else unfinished
        finally:
            RUNNING.reset(token)
        if self.has_ended and self._files:
            self._files.descriptors.end()
            self._files, self._handles.count_files = None, int
        if unfinished is None:
            return None
        reason = broker.reword(unfinished.error)
        message = f"A file that was left open could not be written. {reason}"
        return Failure("err", message, unfinished.code)


def _grant_all(terms: Terms, handles: Handles) -> dict[str, wire.Tagged]:
    return {n: handles.grant(n, g.for_a_run(), g.interface) for n, g in terms.grants.items()}


def _setup(terms: Terms, task: str) -> bytes:
    """The frame that follows a worker's first request. The grants always have the same numbers."""
    if task not in terms.setups:
        grants = _grant_all(terms, Handles(0))
        refused = terms.refused_members() if task == messages.CHECK else {}
        access = "" if terms.open_directory is None else "read" if terms.no_writes else "write"
        setup = messages.Setup(grants, terms.withheld, terms.restricted, refused, access)
        setup = setup._replace(
            is_notebook=terms.notebook, time_zone=terms.time_zone, is_plain=terms.is_plain
        )
        terms.setups[task] = messages.frame(setup)
    return terms.setups[task]


def _ending(failure: Failure | None, conversation: Conversation) -> tuple[str, int]:
    """What `python script.py` would write to stderr as it ends, and its exit code."""
    if failure is None or failure.kind in ("timeout", "interrupted"):
        return "", exit_code_for(failure)
    if conversation.exit_code is not None:
        return conversation.exit_text, conversation.exit_code
    written = failure.traceback or f"{failure}\n"
    if failure.kind == "syntax":  # no line has run
        written = written.removeprefix("Traceback (most recent call last):\n")
    return written, exit_code_for(failure)


def _host_failed(error: OSError) -> Failure:
    return Failure("crash", f"The host could not run the script: {error.strerror or error}.")
