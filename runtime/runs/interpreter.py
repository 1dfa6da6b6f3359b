"""A worker and the handles that it holds: for one run, or for the steps of a session."""

import contextlib
import os
import time
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

from ...capabilities.core.context import RUNNING, RunContext
from ...capabilities.core.deadline import Deadline
from ...sandbox import gil_fairness, paths
from ...sandbox.host.file_client import LOST, FileClient
from ...sandbox.host.launcher import Worker, pack_allowance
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

_STDERR_CHARS = 4000
_CORES = os.cpu_count() or 1
# A run only has to name its line. A step must unwind, or its session's state is lost.
_GRACE_SECONDS = {messages.RUN: 0.05, messages.CHECK: 0.0, messages.STEP: 0.5, messages.END: 0.05}


class Interpreter:
    def __init__(self, terms: Terms, task: str, files: FileClient) -> None:
        """`files` may outlast it, since a session's stage outlasts its worker."""
        self.has_ended = False
        self.discarded: list[tuple[int, int]] = []  # open files, which the next step is told of
        self._terms = terms
        self._task = task
        self._files = files
        self._process = os.getpid()
        self._worker: Worker | None = None
        self._handles = Handles(terms.limits.handles, terms.pool.packages)
        self._has_stdin = False
        self._usage = Usage()
        self._loop: Any = None  # of the last `arun`, to which async handles may be bound

    @property
    def is_inherited(self) -> bool:
        """After the application forks, the worker is still the parent's."""
        return self._process != os.getpid()

    def perform(self, job: Job) -> Outcome:
        """The request goes first, so that the rest is made ready while the worker compiles."""
        try:
            job.begin_with(self._files)
            started = time.monotonic()
            request = self._request(job)
        except BaseException:
            job.end_files(has_failed=False, ends_worker=False)
            raise
        try:
            sent = request if isinstance(request, Failure) else self._send(job, request)
            return self._see_through(job, sent, started)
        except BaseException:  # Ctrl-C
            with self._serving(job) as broker:
                self._end_step(broker, job, succeeded=False, ends_worker=True)
            raise

    def _see_through(self, job: Job, sent: bytes | Failure, started: float) -> Outcome:
        output = job.context.output
        with self._serving(job) as broker, job.following_its_caller():
            stdout = Transcript(job.limits.output_chars, job.listen if job.has_listener else None)
            stderr = Transcript(max(job.limits.output_chars, _STDERR_CHARS), output.on_stderr)
            output.print = stdout.write
            shown = stdout if "stdout" in self._terms.grants else None
            conversation = Conversation(
                broker, job, self._files, shown, stderr, _GRACE_SECONDS[self._task]
            )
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
        value, conversation.value = None if failure else conversation.value, None
        if self._task == messages.CHECK and value:
            found = messages.Findings(*value)
            faults = [conversation.failure_in(messages.Report(*each)) for each in found.faults]
            value = faults, found.annotated_source, found.guarded_lines
        written = stderr.finish()
        brief = shortened(written, _STDERR_CHARS).strip()
        complaints = [f"stderr: {brief}"] if brief else []
        last_words, exit_code = _ending(failure, conversation)
        if last_words:
            output.on_stderr(last_words)
        calls = broker.whole_log(report.calls if report else [])
        cpu_seconds, peak_memory_mb = self._usage.end_step(report)
        return Outcome(
            error=failure,
            value=value,
            stdout=printed,
            stderr=written + last_words,
            exit_code=exit_code,
            truncated=stdout.truncated,
            images=output.images,
            displays=output.displays,
            files=report.written if report else [],
            changes=[Change(*change) for change in report.changes] if report else [],  # type: ignore[arg-type]
            calls=calls,
            warnings=[*map(printable, output.warnings), *complaints],
            seconds=time.monotonic() - started,
            cpu_seconds=cpu_seconds,
            peak_memory_mb=peak_memory_mb,
            state_lost=self._task == messages.STEP and self.has_ended,
            value_text=conversation.value_text,
            value_fits_as_json=conversation.value_fits_as_json,
        )

    def branch(self, branching: "Branching") -> "Interpreter":
        """Return the interpreter that a job with this `branching` has made."""
        twin = Interpreter(self._terms, self._task, branching.files)
        twin._worker, twin._handles, twin._loop = branching.worker, branching.handles, self._loop
        twin._usage.begin(branching.worker)
        return twin

    def close(self) -> Failure | None:
        """End a session. A file left open is kept, unless the step that last used it failed."""
        job = Job(self._terms, "", seconds=SECONDS_TO_FINISH)
        job.loop = self._loop
        if self._files.has_open_files and not self._files.is_staged:
            if self._files.shares_open_files:
                with contextlib.suppress(UnwrapError):  # the step will show that it is lost
                    self.discarded += self._files.request(supervision.Manage("left_to_others"))[0]
            self._task = messages.END  # a zip or gzip file is whole only once it is finalized
            return self.perform(job).error
        job.begin_with(self._files, recovers=False)
        with self._serving(job) as broker:
            return self._end_step(broker, job, succeeded=True, ends_worker=True)[0]

    @contextlib.contextmanager
    def _serving(self, job: Job) -> Iterator[Broker]:
        if not self._handles.issued:
            _grant_all(self._terms, self._handles)
        self._handles.settle = job.settle
        self._loop = job.loop or self._loop
        token = RUNNING.set(job.context)
        has_joined = gil_fairness.join()
        try:
            yield Broker(job.terms, job, self._handles, self._files)
        finally:
            if has_joined:
                gil_fairness.leave()
            job.context.end()
            RUNNING.reset(token)

    def _request(self, job: Job) -> bytes | Failure:
        """Raises TypeError for an input that can't cross."""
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
            self._lend(job),
        )
        try:
            request = messages.frame(asked, self._handles.as_data)
        except wire.TooLarge as error:
            return Failure("limit", f"The inputs are too large: {error}.")
        self.discarded = []
        if self._worker:
            return request
        # CPU time adds up over threads.
        cpu_seconds = 0 if self._task == messages.STEP else job.limits.seconds * _CORES
        descriptors = paths.descriptors_for(job.limits.handles)
        allowance = pack_allowance(
            messages.Allowance(job.limits.memory_mb, cpu_seconds, descriptors)
        )
        return allowance + request + _setup(self._terms, self._task)

    def _lend(self, job: Job) -> dict[str, wire.Tagged]:
        """A step's terms may have more grants than its session's. Those last for that step."""
        more = [
            Held(name, grant.target, grant.interface, is_grant=True)
            for name, grant in job.terms.grants.items()
            if name not in self._terms.grants
        ]
        if more and not self._handles.issued:
            _grant_all(self._terms, self._handles)  # they must have the first numbers
        return self._handles.lend(more)

    def _send(self, job: Job, request: bytes) -> bytes | Failure:
        """Return the part of the request that the socket has not taken yet."""
        stdin = None
        try:
            if not (worker := self._worker):
                self._worker = worker = self._terms.pool.take()
                self._usage.begin(worker)
            # A step with no input gets an empty one, in place of what the last step left unread.
            if job.stdin is not None or self._has_stdin:
                stdin, self._has_stdin = file_holding(job.stdin or b""), job.stdin is not None
            worker.memory_mb, worker.grace = job.limits.memory_mb, _GRACE_SECONDS[self._task]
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
                self._usage.read(self._worker)  # a quick run then needs no reading as it ends
            return conversation.hold(self._worker, unsent)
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
                with contextlib.suppress(UnwrapError):  # they have died with their supervisor
                    self._files.request(supervision.Manage("kill_processes"))
            if must_wait or not self._usage.read(worker):
                worker.stop()
                self._usage.read(worker)
            worker.close()

    def _close_handles(
        self, broker: Broker, job: Job, succeeded: bool, but: Collection[int]
    ) -> Failure | None:
        """This gets a fresh deadline, since the run's may have passed."""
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


def _grant_all(terms: Terms, handles: Handles) -> dict[str, wire.Tagged]:
    return {n: handles.grant(n, g.for_a_run(), g.interface) for n, g in terms.grants.items()}


def _setup(terms: Terms, task: str) -> bytes:
    """The frame that follows a worker's first request. The grants always have the same numbers."""
    if task not in terms.setups:
        setup = messages.Setup(
            _grant_all(terms, Handles(0)),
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
