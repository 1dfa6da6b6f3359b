"""One script to run, with what its caller asked for."""

import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from ...capabilities.core.budget import RUNNING
from ...sandbox.results import Err, Ok, UnwrapError
from .admission import Gate, Ticket
from .clock import Clock
from .grants import Terms, check_name

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")
SECONDS_TO_FINISH = 5.0  # at least, for closing handles and for an async `on_output`
_PLAIN = frozenset({type(None), bool, int, float, str, bytes, list, tuple, dict, Ok, Err})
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
    ) -> None:
        """Raises for the application's own mistakes."""
        if not isinstance(source, str):
            raise TypeError(f"source must be a str, not {type(source).__name__}")
        if not isinstance(stdin, (str, bytes, type(None))):
            raise TypeError(f"stdin must be a str or bytes, not {type(stdin).__name__}")
        taken = terms.taken_names if inputs else frozenset()
        for name in inputs or ():
            check_name(name, "an input", taken=taken)
        limits = terms.limits if seconds is None else attrs.evolve(terms.limits, seconds=seconds)
        self.terms = terms
        self.source = source
        self.inputs = dict(inputs or {})
        self.stdin = stdin.encode(errors="backslashreplace") if isinstance(stdin, str) else stdin
        self.limits = limits
        self.budget = terms.new_budget(
            write_mb=limits.write_mb, files=limits.files, warnings=[*terms.notes]
        )
        self.budget.may_write = terms.no_writes is None
        self.clock = Clock(self.budget, limits.waiting_seconds)
        # A capability that runs a script must not wait for the place that its own run holds.
        outer = RUNNING.get()
        self._caller = None if outer is None or outer.is_over else outer
        self.gate = Ticket(Gate(1) if self._caller else terms.gate)
        self._on_output = on_output
        self._late_output: list[str] = []
        self.loop: asyncio.AbstractEventLoop | None = None

    @property
    def is_unwanted(self) -> bool:
        return self.budget.is_cancelled or bool(self._caller and self._caller.is_interrupted)

    def await_commits(self) -> None:
        """Nothing is read from a directory that has only half of a commit."""
        directory = self.terms.open_directory or self.terms.directory
        if directory.has_a_commit_under_way:
            from ...capabilities.fs.staging.journal import recover

            try:
                recover(directory)
            except UnwrapError as refusal:
                self.budget.warn(refusal.error)

    def following_its_caller(self) -> contextlib.AbstractContextManager[None]:
        """In this block, the job is cancelled with the run or the tool that asked for it."""
        if self._caller is None:
            return contextlib.nullcontext()
        return self._caller.interruptible(self.budget.cancel)

    async def in_thread(self, work: Callable[[], T], ticket: Ticket) -> T:
        import asyncio

        from .awaiting import in_thread

        self.loop = asyncio.get_running_loop()
        return await in_thread(work, ticket, self.budget.cancel)

    def settle(self, value: Any, least: float = 0) -> Any:
        """Await what the application's code gave, if it is awaitable."""
        if type(value) in _PLAIN or not inspect.isawaitable(value):
            return value
        from .awaiting import wait_for

        return wait_for(value, self.loop, least)

    @property
    def has_listener(self) -> bool:
        return self._on_output is not None

    def listen(self, text: str) -> None:
        """Holds text back past the deadline, so that a slow listener costs no session its state."""
        self._late_output.append(text)
        if not self.budget.is_out_of_time:
            self.deliver_output()

    def deliver_output(self) -> None:
        """Shields the run from an `on_output` that raises: a script's text may be the cause."""
        text, self._late_output = "".join(self._late_output), []
        if self._on_output is None or self.budget.is_cancelled or not text:
            return
        try:
            result = _on_loop(self._on_output, text) if self.loop else self._on_output(text)
            self.settle(result, SECONDS_TO_FINISH)
        except Exception as error:
            self._on_output = None
            self.budget.warn(f"on_output raised {type(error).__name__}, and was dropped.")


async def _on_loop(on_output: OnOutput, text: str) -> None:
    if inspect.isawaitable(result := on_output(text)):
        await result
