"""The host's side of one script worker, for a single run or for all the steps of a session.

`Interpreter.perform` sends a job to the worker, and lets a `Conversation` answer the worker until
the script ends. It then closes handles, has the supervisor settle the files, and builds the
`Outcome`. The interpreter owns the worker and the handles, and ends both after Ctrl-C.
"""

import contextlib
import os
import time
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, TypeVar

from ...capabilities.core.context import RUNNING, RunContext
from ...capabilities.core.deadline import Deadline
from ...sandbox import gil_fairness, paths
from ...sandbox.host.file_client import LOST, FileClient
from ...sandbox.host.worker import Worker, pack_allowance
from ...sandbox.protocol import messages, supervision, wire
from ...sandbox.protocol.descriptors import file_holding
from ...sandbox.results import UnwrapError
from ..broker.calls import Broker
from ..broker.conversation import Conversation
from ..broker.handles import Handles, Held
from ..limits import MAX_SCRIPT_BYTES
from ..outcome import Change, Failure, Outcome, exit_code_for
from .grants import Terms, allowed_hosts
from .job import SECONDS_TO_FINISH, Job
from .transcript import Transcript, printable, shortened
from .usage import Usage

if TYPE_CHECKING:
    from .branching import Branching

T = TypeVar("T")
_STDERR_CHARS = 4000
_CORES = os.cpu_count() or 1


def grace_for(task: str) -> float:
    """Return the seconds that a worker gets after a limit has stopped its script.

    A run only has to report its line. A step must unwind, or the session's state is lost.
    """
    return {messages.RUN: 0.05, messages.CHECK: 0.0, messages.STEP: 0.5, messages.END: 0.05}[task]


class Interpreter:
    def __init__(self, terms: Terms, task: str, files: FileClient) -> None:
        """Borrow `files` from the caller, because a session's stage outlives its worker."""
        self.has_ended = False
        # The device and inode of each open file whose stage was discarded. The next step is told.
        self.discarded: list[tuple[int, int]] = []
        self._terms = terms
        self._task = task
        self._files = files
        self._process = os.getpid()
        self._worker: Worker | None = None
        self._handles = _new_handles(terms)
        self._has_stdin = False
        self._usage = Usage()
        self._loop: Any = None  # the last `arun`'s loop, to which async handles may be bound

    @property
    def is_inherited(self) -> bool:
        """Whether the application has forked since, so that the worker belongs to the parent."""
        return self._process != os.getpid()

    def perform(self, job: Job) -> Outcome:
        """Run the job. The request is sent first, so the worker compiles while the host sets up."""
        try:
            job.begin_with(self._files)
            started = time.monotonic()
            request = self._request(job)
        except BaseException:
            job.end_files(has_failed=False, ends_worker=False)
            raise
        try:
            sent = request if isinstance(request, Failure) else self._send(job, request)
            return self._await_outcome(job, sent, started)
        except BaseException:  # Ctrl-C
            self._end_without_script(job, succeeded=False)
            raise

    def _await_outcome(self, job: Job, sent: bytes | Failure, started: float) -> Outcome:
        output, broker = job.context.output, self._new_broker(job)
        stdout = Transcript(job.limits.output_chars, job.listen if job.has_listener else None)
        stderr = Transcript(max(job.limits.output_chars, _STDERR_CHARS), output.on_stderr)
        output.print = stdout.write
        shown = stdout if "stdout" in self._terms.grants else None
        conversation = Conversation(broker, job, self._files, shown, stderr, grace_for(self._task))

        def serve() -> tuple[Failure | None, supervision.StepReport | None, str]:
            with job.following_its_caller():
                failure = sent if isinstance(sent, Failure) else self._converse(conversation, sent)
                if job.branching and self._worker and not failure:
                    failure = job.branching.finish(self._worker, self._files, self._handles)
                unfinished, report = self._end_step(
                    broker,
                    job,
                    succeeded=failure is None and not job.context.deadline.is_cancelled,
                    ends_worker=self._task != messages.STEP or conversation.worker_is_lost,
                    kept=conversation.handles_kept,
                    was_stopped=conversation.was_stopped,
                )
                failure = conversation.overruled(unfinished or failure, report and report.exceeded)
                printed = stdout.finish()
                job.deliver_output()
            return failure, report, printed

        failure, report, printed = _as_current_run(job.context, serve)
        value, conversation.value = None if failure else conversation.value, None
        if self._task == messages.CHECK and value:
            found = messages.Findings(*value)
            faults = [conversation.failure_in(messages.Report(*each)) for each in found.faults]
            value = faults, found.annotated_source, found.guarded_lines
        written = stderr.finish()
        brief = shortened(written, _STDERR_CHARS).strip()
        stderr_warnings = [f"stderr: {brief}"] if brief else []
        exit_text, exit_code = _exit_text_and_code(failure, conversation)
        if exit_text:
            output.on_stderr(exit_text)
        calls = broker.whole_log(report.calls if report else [])
        cpu_seconds, peak_memory_mb = self._usage.end_step(report)
        return Outcome(
            error=failure,
            value=value,
            stdout=printed,
            stderr=written + exit_text,
            exit_code=exit_code,
            truncated=stdout.truncated,
            images=output.images,
            displays=output.displays,
            files=report.written if report else [],
            changes=[Change(*change) for change in report.changes] if report else [],  # type: ignore[arg-type]
            calls=calls,
            warnings=[*map(printable, output.warnings), *stderr_warnings],
            seconds=time.monotonic() - started,
            cpu_seconds=cpu_seconds,
            peak_memory_mb=peak_memory_mb,
            state_lost=self._task == messages.STEP and self.has_ended,
            value_text=conversation.value_text,
            value_fits_as_json=conversation.value_fits_as_json,
        )

    def branch(self, branching: "Branching") -> "Interpreter":
        """Return an interpreter for the worker and the handles that `branching` has copied."""
        twin = Interpreter(self._terms, self._task, branching.files)
        twin._worker, twin._handles, twin._loop = branching.worker, branching.handles, self._loop
        twin._usage.begin(branching.worker)
        return twin

    def close(self) -> Failure | None:
        """End a session. A file left open is saved, unless the step that last used it failed."""
        job = Job(self._terms, "", seconds=SECONDS_TO_FINISH)
        job.loop = self._loop
        if self._files.has_open_files and not self._files.is_staged:
            if self._files.shares_open_files:
                with contextlib.suppress(UnwrapError):  # the step below reports a lost supervisor
                    self.discarded += self._files.request(supervision.Manage("left_to_others"))[0]
            self._task = messages.END  # a zip or gzip file is whole only once it is finalized
            return self.perform(job).error
        job.begin_with(self._files, recovers=False)
        return self._end_without_script(job, succeeded=True)

    def _end_without_script(self, job: Job, *, succeeded: bool) -> Failure | None:
        broker = self._new_broker(job)
        return _as_current_run(
            job.context, lambda: self._end_step(broker, job, succeeded=succeeded, ends_worker=True)
        )[0]

    def _new_broker(self, job: Job) -> Broker:
        self._handles.settle = job.settle
        self._loop = job.loop or self._loop
        return Broker(job.terms, job, self._handles, self._files)

    def _request(self, job: Job) -> bytes | Failure:
        """Encode the job for the worker. Raise TypeError for an input that can't be sent."""
        source = job.source[: MAX_SCRIPT_BYTES + 1]
        if len(source if source.isascii() else source.encode(errors="replace")) > MAX_SCRIPT_BYTES:
            return Failure("limit", "A script may be 1 MiB long. Put its data in a file.")
        fork = job.branching and job.branching.request
        asked = messages.Request(
            self._task,
            source,
            job.inputs,
            self.discarded,
            job.args,
            job.command,
            job.transfer,
            fork,
            self._lend_extra_grants(job),
        )
        try:
            request = messages.frame(asked, self._handles.as_data)
        except wire.TooLarge as error:
            return Failure("limit", f"The inputs are too large: {error}.")
        self.discarded = []
        if self._worker:
            return request
        # The CPU limit is a backstop, and must allow for a thread on every core.
        cpu_seconds = 0 if self._task == messages.STEP else job.limits.seconds * _CORES
        descriptors = paths.descriptors_for(job.limits.handles)
        allowance = pack_allowance(
            messages.Allowance(job.limits.memory_mb, cpu_seconds, descriptors)
        )
        return allowance + request + _setup(self._terms, self._task)

    def _lend_extra_grants(self, job: Job) -> dict[str, wire.Tagged]:
        """Grant, for this step only, what the job's terms have beyond the session's."""
        more = [
            Held(name, grant.target, grant.interface, is_grant=True)
            for name, grant in job.terms.grants.items()
            if name not in self._terms.grants
        ]
        return self._handles.lend(more)

    def _send(self, job: Job, request: bytes) -> bytes | Failure:
        """Start the clock and send the request. Return the part that did not fit in the socket."""
        stdin = None
        try:
            if not (worker := self._worker):
                self._worker = worker = self._terms.pool.take()
                self._usage.begin(worker)
            # A step without stdin gets an empty file, which hides what the last step left unread.
            if job.stdin is not None or self._has_stdin:
                stdin, self._has_stdin = file_holding(job.stdin or b""), job.stdin is not None
            worker.memory_mb, worker.grace = job.limits.memory_mb, grace_for(self._task)
            job.context.deadline.at = time.monotonic() + job.limits.seconds
            worker.set_deadline(job.context.deadline.at + worker.grace)
            return worker.channel.offer(request, stdin)
        except OSError as error:
            return _host_failed(error)
        finally:
            if stdin is not None:
                os.close(stdin)

    def _converse(self, conversation: Conversation, unsent: bytes) -> Failure | None:
        assert self._worker
        try:
            if self._task != messages.STEP:
                self._terms.pool.prepare()
                # This overlaps with the script, and saves a quick run from a reading at its end.
                self._usage.read(self._worker)
            return conversation.serve(self._worker, unsent)
        except OSError as error:
            return _host_failed(error)

    def _end_step(
        self,
        broker: Broker,
        job: Job,
        *,
        succeeded: bool,
        ends_worker: bool,
        kept: Collection[int] | None = None,
        was_stopped: bool = False,
    ) -> tuple[Failure | None, supervision.StepReport | None]:
        """Close the handles that are not `kept`, and have the supervisor settle the files."""
        files, failure = self._files, None
        if ends_worker or files.is_lost:
            self._end_worker(has_finished=succeeded)
            failure = self._close_handles(broker, job, succeeded, ())
        elif self._worker:
            self._worker.pause_soon()
            self._usage.read(self._worker)
            self._handles.end_step(succeeded=succeeded)
            if kept is not None:
                failure = self._close_handles(broker, job, succeeded, kept)
        report = job.end_files(
            has_failed=bool(failure) or not succeeded,
            ends_worker=self.has_ended,
            was_stopped=was_stopped,
        )
        if files.is_lost:
            self._end_worker()
            self._close_handles(broker, job, False, ())
            files.recover_from_loss(job.context.output.warn)
            failure = Failure("crash", f"{LOST}, so the files that it wrote are not listed.")
        if self.has_ended:  # only now, so that the fork slows neither the script nor its supervisor
            self._terms.pool.refill()
        return failure, report

    def _end_worker(self, *, has_finished: bool = False) -> None:
        self.has_ended = True
        if worker := self._worker:
            self._worker = None
            # Its locks and open files last until it has exited, which takes milliseconds. Stopping
            # it also reaps its orphans.
            must_wait = self._files.has_forked or (
                self._files.has_served_files and (not has_finished or self._files.stop_serving())
            )
            if self._files.has_forked:
                with contextlib.suppress(UnwrapError):  # a lost supervisor has taken them with it
                    self._files.request(supervision.Manage("kill_processes"))
            if must_wait or not self._usage.read(worker):
                worker.stop()
                self._usage.read(worker)
            worker.close()

    def _close_handles(
        self, broker: Broker, job: Job, succeeded: bool, but: Collection[int]
    ) -> Failure | None:
        """Close the handles not in `but`, under a fresh deadline, as the run's may have passed."""
        if not self._handles.any_open:
            return None
        now = time.monotonic()
        at = max(now + SECONDS_TO_FINISH, min(job.context.deadline.at, now + job.limits.seconds))
        fresh = RunContext(Deadline(at, self._files.set_deadline), job.context.output, self._files)
        token = RUNNING.set(fresh)
        try:
            unfinished = self._handles.close_all(succeeded=succeeded, but=but)
        finally:
            RUNNING.reset(token)
        if unfinished is None:
            return None
        reason = broker.reword(unfinished.error)
        message = f"A file that was left open could not be written. {reason}"
        return Failure("err", message, unfinished.code)


def _as_current_run(context: RunContext, work: Callable[[], T]) -> T:
    """Call `work` with `context` as this thread's run, and then end the context.

    This is no context manager, because Ctrl-C can skip an `__exit__`. The application's later use
    of a reader on this thread would then be held to a deadline that has passed.
    """
    outer, has_joined = RUNNING.get(), False
    try:
        RUNNING.set(context)
        has_joined = gil_fairness.join()
        return work()
    finally:
        try:
            if has_joined:
                gil_fairness.leave()
            context.end()
        finally:
            RUNNING.set(outer)


def _new_handles(terms: Terms) -> Handles:
    grants = [
        Held(name, grant.target, grant.interface, is_grant=True, is_shared=grant.is_built_in)
        for name, grant in terms.grants.items()
    ]
    return Handles(terms.limits.handles, terms.pool.packages, grants)


def _setup(terms: Terms, task: str) -> bytes:
    """Return the frame that follows a worker's first request. It is the same for every run."""
    if task not in terms.setups:
        setup = messages.Setup(
            _new_handles(terms).tags(),
            terms.withheld,
            terms.restricted,
            terms.refused_members() if task == messages.CHECK else {},
            has_data=terms.open_directory is not None,
            mount_points=terms.mounts.points,
            is_notebook=terms.notebook,
            time_zone=terms.time_zone,
            is_plain=terms.is_plain,
            environment=terms.environment,
            allowed_hosts=allowed_hosts(terms.grants),
        )
        terms.setups[task] = messages.frame(setup)
    return terms.setups[task]


def _exit_text_and_code(failure: Failure | None, conversation: Conversation) -> tuple[str, int]:
    """Return what `python script.py` would write to stderr as it ends, and its exit code."""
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
