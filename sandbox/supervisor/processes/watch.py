"""Checks a run's processes periodically, once it has a child, shared memory or a blocked call.

During a step, the checks enforce the memory limit and the deadline. Between steps, they keep a
session's children suspended.
"""

import math
import time
from collections.abc import Callable

from ..waiting_calls import WaitingCalls
from .programs import Programs
from .table import ProcessTable
from .usage import Usage

_SECONDS_IN_A_STEP, _SECONDS_BETWEEN_STEPS = 0.01, 0.2
_SECONDS_WHEN_RELAXED, _AMPLE_BYTES = 0.03, 256 << 20  # the interval while this much memory is left
_PAUSE_FACTOR = 2  # pause this many times as long as a check took, so that calls are served too
# Children are killed just after the script is stopped, so it can't mistake their deaths for
# results.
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
        self.next_check = math.inf
        self.has_begun = False
        self._table, self._usage, self._programs, self._on_full = table, usage, programs, on_full
        self._waiting, self._cpu_at_suspension = waiting, 0.0
        usage.on_first_need = waiting.on_first = self.begin

    def begin(self) -> None:
        self.has_begun = True
        self.next_check = min(self.next_check, time.monotonic() + _SECONDS_IN_A_STEP)

    def start(self, outlasts_step: bool) -> None:
        """Start the checks. Without `outlasts_step`, they and the children end with the step."""
        self.has_begun |= outlasts_step
        if self.next_check == math.inf:
            self.next_check = time.monotonic() + _SECONDS_IN_A_STEP

    def check(self, deadline: float) -> None:
        table, began, self.next_check = self._table, time.monotonic(), math.inf
        (table.suspend if table.is_suspended else table.refresh)()
        is_within_memory = self._usage.check()
        if not table.worker.is_alive:  # its time ran out, it crashed, or its fork server was killed
            return table.kill_all()
        self._waiting.retry()
        if table.is_suspended:
            if self._usage.cpu_seconds > self._cpu_at_suspension + _MOST_CPU_BETWEEN_STEPS:
                table.kill_all()  # a process has a timer that keeps waking it
            self.next_check = began + _SECONDS_BETWEEN_STEPS
            return None
        self._programs.restore()
        if not is_within_memory:
            self._on_full()
            (table.kill_children if table.has_children else table.kill_all)()
        elif began >= deadline + _SECONDS_PAST_THE_DEADLINE and table.has_children:
            table.kill_children()
            self._programs.restore()
        now = time.monotonic()
        is_relaxed = self._usage.room > _AMPLE_BYTES and deadline > now + 2 * _SECONDS_WHEN_RELAXED
        is_relaxed &= not (self._programs.rewrites or self._waiting.has_any)
        pause = _SECONDS_WHEN_RELAXED if is_relaxed else _SECONDS_IN_A_STEP
        self.next_check = now + max(pause, _PAUSE_FACTOR * (now - began))
        return None

    def begin_step(self) -> None:
        if self.has_begun:
            self._table.resume()
            self.begin()

    def end_step(self, *, ends_children: bool) -> None:
        """Suspend the children until the next step, or with `ends_children`, kill them."""
        if self.has_begun:
            self._table.suspend()
            self._usage.check()
            if ends_children:
                self._table.kill_children()
                self._programs.restore()
            self._cpu_at_suspension = self._usage.cpu_seconds
            self.next_check = time.monotonic() + _SECONDS_BETWEEN_STEPS
        elif self.next_check != math.inf:
            self.next_check = math.inf
            if self._table.has_children:
                self._table.kill_children()
