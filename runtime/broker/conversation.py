"""The exchange of messages with a worker, for one run or step. No message is trusted.

The host waits on the worker's channel, and answers each message until `Finished` or `Report` ends
the script. During those waits it also reads the worker's output pipes, and attends to the
supervisor and to async calls.

When a limit is exceeded, the host fixes a verdict, which nothing the worker says can change. The
worker then gets a short grace period to report its line, and its calls are answered `Stopped`.
"""

import contextlib
import re
import signal
import threading
import time
from typing import Any, cast

import attrs

from ...capabilities.core.context import pass_on
from ...sandbox import gil_fairness
from ...sandbox.host.file_client import FileClient
from ...sandbox.host.worker import Worker, describe_exit, log_fault
from ...sandbox.program import HEADROOM_MB
from ...sandbox.protocol import messages, supervision, wire
from ...sandbox.protocol.channel import Channel, Expired
from ...sandbox.protocol.descriptors import Closed
from ..outcome import Failure, Kind
from ..runs.job import Job
from ..runs.transcript import Transcript, printable, shortened
from .calls import Broker, LimitPassed
from .displays import Displays
from .host_paths import without_host_paths
from .streams import Streams
from .supervised import Supervised, Unsupervised

_KINDS_FROM_WORKERS = ("syntax", "policy", "exception", "err", "timeout", "memory", "limit")
_LONGEST_TEXT = 21_000
_LONGEST_WARNING = 400
_SECONDS_TO_DRAIN = 2
_CLOCK_SKEW_SECONDS = 0.05  # how far the host's timing and the fork server's may differ
_MOST_GROWTH = 100  # the most that a frame can grow when it is decoded and copied as JSON
# What C++, Rust and OpenBLAS print when an allocation fails.
_NO_MEMORY = re.compile(r"bad_alloc|memory allocation .*failed", re.IGNORECASE)
_STOPPED = messages.frame(messages.Stopped())
_ACKNOWLEDGED = messages.frame(messages.Returned(None))


class _WorkerFault(Exception):
    """The worker sent `Fault`: capsand's own code raised there."""


class _TooCostly(Exception):
    """A message was not decoded, because it would take too much memory."""


class Conversation:
    def __init__(
        self,
        broker: Broker,
        job: Job,
        files: FileClient,
        stdout: Transcript | None,
        stderr: Transcript,
        grace: float,
    ) -> None:
        """Give the worker `grace` seconds after a limit to report where its script was."""
        self.value: Any = None
        self.value_text: str | None = None
        self.value_fits_as_json = True
        self.exit_code: int | None = None  # if the script exited, or its process died
        self.exit_text = ""
        self.worker_is_lost = self.was_stopped = False
        self.handles_kept: set[int] | None = None
        self._broker = broker
        self._files = files
        self._limits = job.limits
        self._deadline, self._output = job.context.deadline, job.context.output
        self._clock = job.clock
        self._stdout, self._stderr = stdout, stderr
        self._displays = Displays(job)
        self._grace = grace
        self._has_listener, self._on_parcel = job.has_listener, job.on_parcel
        self._has_ended = False
        self._alarm_lock = threading.Lock()  # taken for good at the end, which stops further alarms
        self._stderr_tail = ""  # where native code says why it aborted
        self._verdict: Failure | None = None  # stands, whatever the worker says afterwards
        self._sent_handles: list[bool] = []  # whether each handle in the last message was open

    def serve(self, worker: Worker, unsent: bytes) -> Failure | None:
        """Send the `unsent` rest of the request, and serve the worker until its script ends."""
        self.worker_is_lost = True
        self._streams = Streams(worker.channel)
        self._clock.worker, self._clock.grace = worker, self._grace
        try:
            with self._deadline.interruptible(lambda: self._interrupt(worker)):
                worker.take_up_descriptors()
                stdout, stderr = worker.output_pipes
                self._streams.watch(stdout, lambda text: self._keep_stdout(worker, text))
                self._streams.watch(stderr, self._keep_stderr)
                Supervised(
                    self._files,
                    worker,
                    self._limits,
                    lambda call: self._judge_file_call(worker, call),
                    lambda exceeded: self._stop_for(worker, exceeded),
                ).watch()
                if unsent:
                    _send(worker.channel, unsent)
                failure = self._answer_until_end(worker)
        except Expired:
            self._clock.end_waiting()
            self._stop_and_drain(worker)
            return self._verdict or self._timeout()
        except Closed:
            self._clock.end_waiting()
            exit_code = worker.stop()
            self._streams.catch_up()
            return self._verdict or self._explain_exit(exit_code)
        except Unsupervised as error:
            return self._verdict or Failure("crash", f"The host could not run the script: {error}")
        except _WorkerFault:
            cause = "The script's process failed in capsand's own code"
            return self._verdict or Failure("crash", f"{cause}. The application's log says why.")
        except _TooCostly:
            cost = f"more than its memory limit of {self._limits.memory_mb} MB in the application"
            return Failure("limit", f"A value from the script would take {cost}. Use a file.")
        except wire.Malformed as error:
            return Failure("crash", f"The worker broke the protocol: it sent {error}.")
        finally:
            self._clock.worker = None
            self._streams.finish()
            worker.channel.ignore()
            del self._streams  # a reference cycle would keep a dropped session's worker alive
            self._broker.end_calls()
        self._alarm_lock.acquire()
        timed_out = failure is not None and failure.kind == "timeout"
        self.was_stopped = bool(self._verdict) or timed_out
        # No signal that was meant for this step may reach the next.
        is_nearly_due = self._deadline.at - time.monotonic() < _CLOCK_SKEW_SECONDS
        if self.was_stopped or self._deadline.is_interrupted or is_nearly_due:
            worker.end_alarm()
        self.worker_is_lost = self._deadline.is_cancelled
        if self._verdict and failure:
            return attrs.evolve(self._verdict, line=failure.line, traceback=failure.traceback)
        return self._verdict or failure

    def overruled(
        self, failure: Failure | None, exceeded: supervision.Exceeded | None
    ) -> Failure | None:
        """Return the run's failure, replaced by any limit that the supervisor found exceeded."""
        if not exceeded or self._verdict:
            return failure
        self.exit_code = None
        verdict = self._failure_for(exceeded)
        return attrs.evolve(
            failure or verdict, kind=verdict.kind, message=verdict.message, code=None
        )

    def failure_in(self, report: messages.Report) -> Failure:
        """Validate a worker's report. The host words a timeout or a lack of memory itself."""
        if report.kind not in _KINDS_FROM_WORKERS or not 0 <= (report.line or 0) < 1 << 31:
            raise wire.Malformed("a senseless report")
        kind, message = report.kind, report.message
        if kind in ("memory", "timeout"):
            own = self._out_of_memory() if kind == "memory" else self._timeout()
            kind, message = own.kind, own.message
        code = report.code and printable(report.code[:100])
        return Failure(
            cast(Kind, kind), _bounded(message), code, report.line, _bounded(report.traceback)
        )

    def _answer_until_end(self, worker: Worker) -> Failure | None:
        while not self._has_ended:
            worker.channel.is_eager = gil_fairness.is_alone()  # spinning would hold up other runs
            if self._broker.overlap is not None:
                self._attend_to_calls(worker)
            self._sent_handles.clear()
            # The message is bound to no variable, so a large one is freed before the next arrives.
            failure = self._answer(worker, self._receive(worker.channel, self._revive))
        return failure

    def _receive(self, channel: Channel, revive: wire.Revive) -> object:
        """Decode the next message, unless it would take more memory than the script may use."""
        body, room = channel.receive_body(), self._limits.memory_mb << 20
        self.value_fits_as_json = True
        long_text = None
        if len(body) >= min(wire.LONG_TEXT_BYTES, room // _MOST_GROWTH):
            from . import large_frames  # ctypes is slow to load

            cost, long_text = large_frames.cost_of(body, channel.checkpoint), large_frames.long_text
            if cost.decoded + len(body) > room + (HEADROOM_MB << 20):
                raise _TooCostly
            self.value_fits_as_json = cost.decoded + cost.json_copy <= room
        value = wire.decode(body, revive, channel.checkpoint, long_text, takes_tables=False)
        return messages.recognize(value)

    def _interrupt(self, worker: Worker) -> None:
        """Stop the script. This runs on the thread that cancels or interrupts the run."""
        if self._deadline.is_cancelled:
            worker.kill()
        elif self._alarm_lock.acquire(blocking=False):
            try:
                worker.alarm(self._grace)
            finally:
                self._alarm_lock.release()

    def _attend_to_calls(self, worker: Worker) -> None:
        """Tell the worker which async calls have finished. Time spent on the rest is waiting."""
        if (overlap := self._broker.overlap) is None:
            return
        channel = worker.channel
        channel.is_eager = False
        channel.attend_to(overlap.wakeup, lambda: self._attend_to_calls(worker), sends=True)
        for ticket in overlap.newly_done():
            _send(channel, messages.frame(messages.Done(ticket)))
        if overlap.is_awaiting and not self._verdict:
            self._clock.begin_waiting()
        else:
            self._clock.end_waiting()

    def _answer(self, worker: Worker, message: object) -> Failure | None:
        """Act on one message.

        The application's code may hang, so `enforce_deadline` hands the deadline to the fork server
        before any of that code runs.
        """
        self._check_time()
        match message:
            case messages.Call():
                self._streams.catch_up()  # a capability may print, and output must stay in order
                worker.enforce_deadline()
                _send(worker.channel, self._call(worker, message))
            case _ if self._sent_handles:
                raise wire.Malformed("a handle outside a call")
            case messages.Collect() | messages.Help() | messages.Guess():
                worker.enforce_deadline()
                _send(worker.channel, self._call(worker, message))
            case messages.Parcel() if self._on_parcel:
                worker.enforce_deadline()
                _send(worker.channel, self._call(worker, message))
            case messages.Cancel(ticket):
                worker.enforce_deadline()
                self._broker.cancel(ticket)
            case messages.Described(text):
                self.value_text = _bounded(text)
            case messages.Exited(code, text):
                self.exit_code = code if -signal.NSIG < code < 0 else code & 0xFF
                self.exit_text = _bounded(text)
            case messages.Finished(value):
                self.value, self._has_ended = value, True
            case messages.Abandon(handle) | messages.Release(handle):
                worker.enforce_deadline()
                self._broker.handles.abandon(handle)
                if type(message) is messages.Abandon:
                    _send(worker.channel, _ACKNOWLEDGED)
            case messages.Keeps(numbers):
                numbers = numbers[: self._broker.handles.issued]
                self.handles_kept = {number for number in numbers if type(number) is int}
            case messages.Report():
                self._has_ended = True
                return self.failure_in(message)
            case messages.Warned():
                self._keep_output(message)
            case messages.Displayed():
                worker.enforce_deadline()  # cleaning its markup takes time
                self._keep_output(message)
            case messages.Fault():
                log_fault(message)
                raise _WorkerFault
            case _:
                raise wire.Malformed("an unknown message")
        return None

    def _revive(self, tag: object, number: object) -> object:
        """Turn a handle among a call's arguments into its object, or None if it is closed."""
        if tag != messages.HANDLE or type(number) is not int:
            raise wire.Malformed("a tagged value")
        held = self._broker.handles.find(number)
        self._sent_handles.append(held is not None)
        pass_on(target := held and held.target)
        return target

    def _call(self, worker: Worker, message: tuple[object, ...]) -> bytes:
        """Return the broker's answer, or `Stopped` if the run is past a limit."""
        if not self._verdict:
            try:
                answer = self._ask_the_broker(message)
                if self._files.is_lost:
                    raise Unsupervised
                if not self._deadline.has_passed:
                    return answer
            except LimitPassed as error:
                self._stop(worker, Failure("limit", str(error)))
        elif isinstance(message, messages.Call):
            # Mark the handle as used in this failed step, so that it is not saved later.
            self._broker.handles.find(message.handle)
        return _STOPPED

    def _ask_the_broker(self, message: tuple[object, ...]) -> bytes:
        match message:
            case messages.Call():
                # Handles are not thread-safe, so the script waits for a call that was given one.
                may_overlap = type(message) is messages.Begin and not self._sent_handles
                stale = not all(self._sent_handles)
                return self._broker.call(message, stale=stale, may_overlap=may_overlap)
            case messages.Collect(ticket):
                return self._broker.collect(ticket)
            case messages.Help(name):
                return self._broker.help(name)
            case messages.Parcel(data) if self._on_parcel:
                return messages.frame(messages.Returned(self._on_parcel(data)))
        assert isinstance(message, messages.Guess)
        return self._broker.advise_on_encoding(message.sample)

    def _judge_file_call(self, worker: Worker, call: supervision.Ask) -> tuple[str, str] | None:
        self._check_time()
        if self._verdict:
            return "The run has been stopped.", "resource_limit"
        self._streams.catch_up()
        denial = self._broker.judge_file_call(call)
        if self._broker.overlap is not None and self._broker.overlap.is_awaiting:
            self._clock.begin_waiting()
        return denial

    def _check_time(self) -> None:
        self._clock.end_waiting()
        if not self._verdict and self._deadline.has_passed:
            self._verdict = self._timeout()

    def _stop(self, worker: Worker, verdict: Failure) -> None:
        """Fix the verdict, and leave the worker only its grace period."""
        self._verdict = verdict
        self._files.set_deadline(0)
        worker.set_deadline(min(time.monotonic(), self._deadline.at) + self._grace)
        worker.enforce_deadline()

    def _stop_for(self, worker: Worker, exceeded: supervision.Exceeded) -> None:
        """Stop the script because its supervisor reports an exceeded limit."""
        self._check_time()
        if not self._verdict:
            self._stop(worker, self._failure_for(exceeded))

    def _failure_for(self, exceeded: supervision.Exceeded) -> Failure:
        if exceeded.is_of_memory:
            return self._out_of_memory()
        return Failure("limit", exceeded.message)

    def _keep_stdout(self, worker: Worker, text: str) -> None:
        if self._has_listener:  # `on_output` may hang
            worker.enforce_deadline()
        if self._stdout:
            self._stdout.write(text)

    def _keep_stderr(self, text: str) -> None:
        self._stderr_tail = (self._stderr_tail + text)[-_LONGEST_WARNING:]
        self._stderr.write(text)

    def _keep_output(self, message: object) -> None:
        match message:
            case messages.Warned(text):
                self._output.warn(printable(shortened(text, _LONGEST_WARNING)))
            case messages.Displayed() if self._stdout:
                self._streams.catch_up()  # what was printed earlier is reported earlier
                self._displays.add(message)

    def _stop_and_drain(self, worker: Worker) -> None:
        """Kill the worker, and keep the warnings and displays that are still in its socket."""
        worker.stop()
        worker.channel.ignore()
        worker.channel.deadline = time.monotonic() + _SECONDS_TO_DRAIN
        unread = []
        with contextlib.suppress(Closed, Expired, wire.Malformed, _TooCostly):
            while True:
                unread.append(self._receive(worker.channel, lambda *_: None))
        with contextlib.suppress(wire.Malformed):
            for message in unread:  # only after reading them all, since the application may be slow
                self._keep_output(message)

    def _explain_exit(self, exit_code: int) -> Failure:
        if exit_code == messages.OUT_OF_MEMORY:
            return self._out_of_memory()
        if exit_code == -signal.SIGKILL and self._deadline.has_passed:
            return self._timeout()
        tail, roots = " ".join(self._stderr_tail.split()), self._files.data.host_paths
        said = printable(without_host_paths(tail, roots, (), hides_all=False))
        if _NO_MEMORY.search(said):
            return self._out_of_memory()
        self.exit_code = exit_code
        cause = f" It had said: {said}" if said else ""
        return Failure("crash", f"The script's process {describe_exit(exit_code)}.{cause}")

    def _timeout(self) -> Failure:
        if self._deadline.is_cancelled:
            return Failure("timeout", "The script was stopped by the application.")
        if self._deadline.is_interrupted:
            return Failure("interrupted", "The script was interrupted by the application.")
        message = f"The script was stopped at its time limit of {self._limits.seconds:g} s."
        return Failure("timeout", f"{message} Do less in one run.")

    def _out_of_memory(self) -> Failure:
        message = f"The script went past its memory limit of {self._limits.memory_mb} MB."
        return Failure("memory", f"{message} Work on less data at a time.")


def _send(channel: Channel, frame: bytes) -> None:
    try:
        channel.send_frame(frame)
    except Closed:
        return  # the worker has died, but its last messages may still be unread


def _bounded(text: str) -> str:
    return printable(shortened(text, _LONGEST_TEXT))
