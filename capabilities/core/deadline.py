"""A run's deadline, and the two ways to end a run early.

Interrupting lets the script unwind, so a session keeps its state. Cancelling kills the worker.
Either one makes the deadline count as passed, and wakes whatever the run is waiting for.
"""

import math
import time
from collections.abc import Callable

from ...sandbox import gil_fairness
from .refusals import refuse


class Deadline:
    def __init__(
        self, at: float = math.inf, publish: Callable[[float], None] = lambda _: None
    ) -> None:
        """Call `publish` with each new deadline, and with 0 once the run has been interrupted."""
        self.is_cancelled = False
        self.is_interrupted = False
        self._publish = publish
        self._interrupts: list[Callable[[], object]] = []
        self.at = at

    @property
    def at(self) -> float:
        """The deadline, on time.monotonic's clock."""
        return self._at

    @at.setter
    def at(self, moment: float) -> None:
        self._at = moment
        self._publish(moment)
        if self.is_interrupted:
            self._publish(0)

    def publish_to(self, publish: Callable[[float], None]) -> None:
        self._publish = publish
        self.at = self._at

    @property
    def has_passed(self) -> bool:
        return self.is_interrupted or time.monotonic() >= self._at

    def check(self) -> None:
        """Refuse if the time is up. Call this often in any work whose length a script chooses."""
        gil_fairness.give_way()
        if self.has_passed:
            refuse("resource_limit", "The run's time is up.")

    def cancel(self) -> None:
        """Interrupt the run, and have its worker killed. Any thread may call this."""
        self.is_cancelled = True
        self.interrupt()

    def interrupt(self) -> None:
        self.is_interrupted = True
        self._publish(0)
        for interrupt in self._interrupts[:]:
            interrupt()

    def interruptible(self, interrupt: Callable[[], object]) -> "_Interruptible":
        """Return a block during which an interruption calls `interrupt`, which must end it."""
        return _Interruptible(self, interrupt)


class _Interruptible:
    def __init__(self, deadline: Deadline, interrupt: Callable[[], object]) -> None:
        self._deadline, self._interrupt = deadline, interrupt

    def __enter__(self) -> None:
        self._deadline._interrupts.append(self._interrupt)
        if self._deadline.is_interrupted:
            self._interrupt()

    def __exit__(self, *_: object) -> None:
        self._deadline._interrupts.remove(self._interrupt)
