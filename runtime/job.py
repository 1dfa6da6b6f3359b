"""One script to run, with what its caller asked for."""

import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from ..capabilities.budget import RUNNING, Budget
from .gate import Gate
from .terms import Terms, check_name
from .vocabulary import GLOBALS

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")
OnOutput = Callable[[str], object]


class Job:
    def __init__(
        self,
        terms: Terms,
        source: str,
        inputs: Mapping[str, Any] | None = None,
        seconds: float | None = None,
        on_output: OnOutput | None = None,
    ) -> None:
        """Raises for the application's own mistakes."""
        if not isinstance(source, str):
            raise TypeError(f"source must be a str, not {type(source).__name__}")
        for name in inputs or ():
            check_name(name, "an input", taken=GLOBALS | terms.grants.keys())
        limits = terms.limits if seconds is None else attrs.evolve(terms.limits, seconds=seconds)
        self.source = source
        self.inputs = dict(inputs or {})
        self.limits = limits
        self.budget = Budget(write_mb=limits.write_mb, files=limits.files, warnings=[*terms.notes])
        # A capability that runs a script must not wait for the place that its own run holds.
        self.gate = terms.gate if RUNNING.get() is None else Gate(1)
        self._on_output = on_output
        self._loop: asyncio.AbstractEventLoop | None = None

    async def in_thread(self, work: Callable[[], T], gate: Gate) -> T:
        import asyncio

        from .awaiting import in_thread

        self._loop = asyncio.get_running_loop()
        return await in_thread(work, gate, self.budget.cancel)

    def settle(self, value: Any) -> Any:
        """What the application's code gave, awaited if need be."""
        if not inspect.isawaitable(value):
            return value
        from .awaiting import wait_for

        return wait_for(value, self._loop)

    def listen(self, text: str) -> None:
        """Shields the run from an `on_output` that raises: a script's text may be the cause."""
        if self._on_output is None or self.budget.is_cancelled:
            return
        try:
            self.settle(_on_loop(self._on_output, text) if self._loop else self._on_output(text))
        except Exception as error:
            self._on_output = None
            self.budget.warn(f"on_output raised {type(error).__name__}, and was dropped.")


async def _on_loop(on_output: OnOutput, text: str) -> None:
    if inspect.isawaitable(result := on_output(text)):
        await result
