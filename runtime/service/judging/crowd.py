"""Admits programs, and monitors the time and memory of those that are running.

Many programs share the cores, so that a short program never waits for endless ones to time out.
Most use a fraction of their memory limit, so memory is overcommitted. When the programs together
hold too much, the largest is evicted: it is stopped, and runs again with its whole limit reserved.
"""

import asyncio
import contextlib
import math
import os
import time
from concurrent.futures import ThreadPoolExecutor

from ..limits import MB, ServiceLimits
from ..threads import on_thread
from .process_tree import ProcessTree
from .programs import Program
from .stopwatch import Stopwatch

_SECONDS_BETWEEN_SAMPLES = 0.025
_PAUSE_FACTOR = 8  # the pause after a sample is at least this many times the sample's CPU time
_INITIAL_BYTES = 32 * MB  # reserved for a program on its first attempt
_SECONDS_AT_FULL_PRIORITY = 0.05
_WEIGHT_OF_A_NICE_LEVEL = 1.25  # in Linux's scheduler


class Crowd:
    def __init__(self, limits: ServiceLimits) -> None:
        self.threads = ThreadPoolExecutor(limits.max_programs + 1, "capsand-program")
        self._limits = limits
        self._members: dict[Program, int] = {}  # the bytes reserved for each program
        self._admission, self._has_changed = asyncio.Lock(), asyncio.Event()
        self._monitoring: asyncio.Task[None] | None = None

    async def enter(self, program: Program) -> None:
        """Wait for room. From then until `leave`, the caller may use one thread of `threads`."""
        size = program.memory_mb * MB if program.was_evicted else _INITIAL_BYTES
        async with self._admission:
            while self._members and not self._has_room_for(size):
                self._has_changed.clear()
                await self._has_changed.wait()
            self._members[program], program.was_evicted = size, False
        if not self._monitoring or self._monitoring.done():
            self._monitoring = asyncio.create_task(self._monitor())

    def leave(self, program: Program) -> None:
        self._members.pop(program, None)
        self._has_changed.set()

    def _has_room_for(self, size: int) -> bool:
        is_full = len(self._members) >= self._limits.max_programs
        return not is_full and self._spare_bytes() >= size

    def _spare_bytes(self) -> float:
        held = sum(max(each.resident, size) for each, size in self._members.items())
        return self._limits.max_judging_memory * MB - held

    async def _monitor(self) -> None:
        tree, cost = ProcessTree(), 0.0
        while self._members:
            await asyncio.sleep(max(_SECONDS_BETWEEN_SAMPLES, _PAUSE_FACTOR * cost))
            if running := [watch for each in self._members if (watch := each.stopwatch)]:
                cost = await on_thread(lambda: self._sample(running, tree), self.threads)
            self._evict()
            self._has_changed.set()

    def _sample(self, running: list[Stopwatch], tree: ProcessTree) -> float:
        """Sample the programs and renice the long ones. Block, and return the CPU time used."""
        began = time.thread_time()
        Stopwatch.advance(running, tree)
        # Together the long programs get no more CPU time than --max-runs runs would, which
        # leaves time for new programs, for the workspaces' runs, and for the service itself.
        levels = round(math.log(len(running) / self._limits.max_runs, _WEIGHT_OF_A_NICE_LEVEL))
        for each in running if levels > 0 else ():
            for thread in each.threads if each.charged > _SECONDS_AT_FULL_PRIORITY else ():
                with contextlib.suppress(OSError):  # the thread has ended
                    _lower_priority(thread, levels)
        return time.thread_time() - began

    def _evict(self) -> None:
        shortage = -self._spare_bytes()
        excess = {each: each.resident - size for each, size in self._members.items()}
        # The smallest is never evicted, so a program whose limit is above the total still runs.
        for each in sorted(excess, key=lambda each: (each.was_evicted, excess[each]))[:0:-1]:
            if shortage > 0 and (each.was_evicted or excess[each] > 0):
                shortage -= each.resident
                each.evict()


def _lower_priority(thread: int, levels: int) -> None:
    nice = os.getpriority(os.PRIO_PROCESS, 0) + levels
    if os.getpriority(os.PRIO_PROCESS, thread) < nice:
        os.setpriority(os.PRIO_PROCESS, thread, nice)
