"""Looks at a run's processes again and again, once it has a child or a call that waits."""

import math
import time
from collections.abc import Callable

from ..waiting_calls import WaitingCalls
from .programs import Programs
from .table import ProcessTable
from .usage import Usage

_SECONDS_IN_A_STEP, _SECONDS_BETWEEN_STEPS = 0.01, 0.2
_SECONDS_AT_EASE, _EASY_BYTES = 0.03, 256 << 20  # with so much memory left, and no call waiting
_REST = 2  # times as long as a look took, so that trapped calls are served too
# The script is stopped first, so that it does not take its children's deaths for their results.
_SECONDS_PAST_THE_DEADLINE = 0.01
_MOST_CPU_BETWEEN_STEPS = 0.5


class ProcessWatch:
    def __init__(
        self,
        table: ProcessTable,
        usage: Usage,
        programs: Programs,
        waiting: WaitingCalls,
        on_full: Callable[[], None],
    ) -> None:
        """`on_full` is called when the processes together are past the memory limit."""
        self.next_look = math.inf
        self.has_begun = False
        self._table, self._usage, self._programs, self._on_full = table, usage, programs, on_full
        self._waiting, self._cpu_at_suspension = waiting, 0.0
        usage.on_first_need = waiting.on_first = self.begin

    def begin(self) -> None:
        self.has_begun = True
        self.next_look = min(self.next_look, time.monotonic() + _SECONDS_IN_A_STEP)

    def keep_on(self, for_good: bool) -> None:
        """Unless it is `for_good`, the children end with the step, and the watch with them."""
        self.has_begun |= for_good
        if self.next_look == math.inf:
            self.next_look = time.monotonic() + _SECONDS_IN_A_STEP

    def look(self, deadline: float) -> None:
        table, began, self.next_look = self._table, time.monotonic(), math.inf
        (table.suspend if table.is_suspended else table.refresh)()
        is_within_memory = self._usage.look()
        if not table.worker.is_alive:  # its time ran out, it crashed, or its fork server was killed
            return table.kill_all()
        self._waiting.retry()
        if table.is_suspended:
            if self._usage.cpu_seconds > self._cpu_at_suspension + _MOST_CPU_BETWEEN_STEPS:
                table.kill_all()  # a timer of its own keeps waking it
            self.next_look = began + _SECONDS_BETWEEN_STEPS
            return None
        self._programs.restore()
        if not is_within_memory:
            self._on_full()
            (table.kill_children if table.has_children else table.kill_all)()
        elif began >= deadline + _SECONDS_PAST_THE_DEADLINE and table.has_children:
            table.kill_children()
            self._programs.restore()
        now = time.monotonic()
        is_at_ease = self._usage.room > _EASY_BYTES and deadline > now + 2 * _SECONDS_AT_EASE
        is_at_ease &= not (self._programs.rewrites or self._waiting.has_any)
        pause = _SECONDS_AT_EASE if is_at_ease else _SECONDS_IN_A_STEP
        self.next_look = now + max(pause, _REST * (now - began))
        return None

    def begin_step(self) -> None:
        if self.has_begun:
            self._table.resume()
            self.begin()

    def end_step(self, *, ends_children: bool) -> None:
        """A session's children are suspended until its next step, unless they are to end."""
        if self.has_begun:
            self._table.suspend()
            self._usage.look()
            if ends_children:
                self._table.kill_children()
                self._programs.restore()
            self._cpu_at_suspension = self._usage.cpu_seconds
            self.next_look = time.monotonic() + _SECONDS_BETWEEN_STEPS
        elif self.next_look != math.inf:
            self.next_look = math.inf
            if self._table.has_children:
                self._table.kill_children()
