"""`Job`: one script or command to run, with its deadline, its output and its caller's options."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from ...capabilities.core.context import RUNNING, RunContext
from ...capabilities.core.deadline import Deadline
from ...capabilities.core.output import Output
from ...sandbox.host.file_client import FileClient, Step
from ...sandbox.protocol.messages import Command, Transfer
from ...sandbox.protocol.supervision import BeginStep, EndStep, Manage, StepReport
from ...sandbox.results import Err, Ok, UnwrapError
from .admission import Gate, Ticket
from .clock import Clock
from .commands import checked_arguments
from .files import needs_recovery
from .grants import Terms, check_name

if TYPE_CHECKING:
    import asyncio

    from .branching import Branching

T = TypeVar("T")
SECONDS_TO_FINISH = 5.0  # the least time for closing handles, and for an async `on_output`
_NEVER_AWAITABLE = frozenset({type(None), bool, int, float, str, bytes, list, tuple, dict, Ok, Err})
OnOutput = Callable[[str], object]


class Job:
    def __init__(
        self,
        terms: Terms,
        source: str,
        inputs: Mapping[str, Any] | None = None,
        seconds: float | None = None,
        on_output: OnOutput | None = None,
        stdin: str | bytes | None = None,
        *,
        args: Iterable[str] = (),
        command: Command | None = None,
    ) -> None:
        """Validate the application's arguments. A `command` runs in place of `source`."""
        if inputs and terms.is_plain:
            raise ValueError("a plain script has no inputs. Give it args or stdin.")
        if not isinstance(source, str):
            raise TypeError(f"source must be a str, not {type(source).__name__}")
        if not isinstance(stdin, (str, bytes, type(None))):
            raise TypeError(f"stdin must be a str or bytes, not {type(stdin).__name__}")
        taken = terms.taken_names if inputs else frozenset()
        for name in inputs or ():
            check_name(name, "an input", taken=taken)
        limits = terms.limits if seconds is None else attrs.evolve(terms.limits, seconds=seconds)
        self.terms = terms
        self.source, self.command = source, command
        self.branching: Branching | None = None  # set to fork a session
        self.transfer: Transfer | None = None  # set with `on_parcel`, to save or resume a session
        self.on_parcel: Callable[[bytes], bytes] | None = None
        self.args = checked_arguments(args, "args") if args else []
        self.inputs = dict(inputs or {})
        self.stdin = stdin.encode(errors="backslashreplace") if isinstance(stdin, str) else stdin
        self.limits = limits
        self.context = RunContext(Deadline(), Output([*terms.notes]))
        self.clock = Clock(self.context.deadline, limits.waiting_seconds)
        # A run started by a capability skips the queue. Otherwise it could wait for ever for the
        # place that the calling run holds.
        outer = RUNNING.get()
        self._caller = None if outer is None or outer.is_over else outer
        self.gate = Ticket(Gate(1) if self._caller else terms.gate)
        self._on_output = on_output
        self._undelivered: list[str] = []
        self.loop: asyncio.AbstractEventLoop | None = None

    @property
    def is_unwanted(self) -> bool:
        """Whether the job was cancelled, or the run that started it was interrupted."""
        return self.context.deadline.is_cancelled or bool(
            self._caller and self._caller.deadline.is_interrupted
        )

    def begin_with(self, files: FileClient, *, recovers: bool = True) -> None:
        """Start a step on `files` under the job's limits. `end_files` must follow."""
        limits, disk, warn = self.limits, self.terms.shared_disk, self.context.output.warn
        order = BeginStep(
            limits.write_mb,
            limits.files,
            limits.calls,
            disk is not None,
            bool(self.branching),
            is_command=bool(self.command),
            asks=self.terms.on_call is not None,
        )
        files.begin_step(Step(order, warn, functools.partial(disk.room, files) if disk else None))
        self.context.files = files
        self.context.deadline.publish_to(files.set_deadline)
        if recovers and needs_recovery(files):  # nothing may be read from half of a commit
            try:
                files.request(Manage("recover"))
            except UnwrapError as refusal:
                warn(refusal.error)

    def end_files(
        self, *, has_failed: bool, ends_worker: bool, was_stopped: bool = False
    ) -> StepReport | None:
        files, self.context.files = self.context.files, None
        if files is None:
            return None
        self.context.deadline.publish_to(lambda _: None)
        report = files.end_step(EndStep(has_failed, ends_worker, was_stopped))
        if report and self.terms.shared_disk:
            self.terms.shared_disk.end_step(files, report.disk_use)
        return report

    def following_its_caller(self) -> contextlib.AbstractContextManager[None]:
        """Return a block in which interrupting the calling run or tool cancels this job too."""
        if self._caller is None:
            return contextlib.nullcontext()
        return self._caller.deadline.interruptible(self.context.deadline.cancel)

    async def in_thread(
        self, work: Callable[[], T], ticket: Ticket, stop: Callable[[], None] | None = None
    ) -> T:
        """Await `work` on a thread. Cancelling the await calls `stop`, or else cancels the job."""
        import asyncio

        from .awaiting import in_thread

        self.loop = asyncio.get_running_loop()
        return await in_thread(work, ticket, stop or self.context.deadline.cancel)

    def settle(self, value: Any, least: float = 0) -> Any:
        """Return a result of the application's code, awaiting it first if it is awaitable."""
        if type(value) in _NEVER_AWAITABLE or not inspect.isawaitable(value):
            return value
        from .awaiting import wait_for

        return wait_for(value, self.loop, least)

    @property
    def has_listener(self) -> bool:
        return self._on_output is not None

    def listen(self, text: str) -> None:
        """Pass printed text to `on_output`.

        After the deadline the text is held back until the step has ended. A slow listener would
        otherwise use up the grace period, and the session would lose its state.
        """
        self._undelivered.append(text)
        if not self.context.deadline.has_passed:
            self.deliver_output()

    def deliver_output(self) -> None:
        """Call `on_output`, and drop it if it raises, since a script's text may be the cause."""
        text, self._undelivered = "".join(self._undelivered), []
        if self._on_output is None or self.context.deadline.is_cancelled or not text:
            return
        try:
            result = _on_loop(self._on_output, text) if self.loop else self._on_output(text)
            self.settle(result, SECONDS_TO_FINISH)
        except Exception as error:
            self._on_output = None
            self.context.output.warn(f"on_output raised {type(error).__name__}, and was dropped.")


async def _on_loop(on_output: OnOutput, text: str) -> None:
    if inspect.isawaitable(result := on_output(text)):
        await result
