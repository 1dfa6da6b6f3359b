"""Measures the time that a program would have taken with the machine to itself.

The wall clock would fail a correct program on a crowded machine, and a CPU clock would never stop
a program that sleeps. So each program is sampled many times a second, and charged for two things:

- the CPU time that it has used, divided by the number of its threads that could run at once;
- the time since the last sample, if it is asleep of its own accord.

The supervisor's CPU time counts as the program's. Nothing is charged while either process waits for
a core or for the disk, nor while the program's output waits to be read. Where /proc can't tell
those states apart, the program seems asleep, and so is charged wall time.
"""

import contextlib
import os
import select
import time
from collections.abc import Collection
from typing import NamedTuple

from ....sandbox import procfs
from ....sandbox.cores import usable_cores
from ....sandbox.protocol.messages import Ready
from ...outcome import Outcome
from ...runs.job import Job
from .process_tree import ProcessTree

_RUNNABLE = b"R"
_AWAKE = {_RUNNABLE, b"D"}  # D means waiting for the disk, or for a lock in the kernel
_LONGEST_FIRST_SLEEP = 0.05
_CORES = usable_cores()


class _Sample(NamedTuple):
    states: dict[int, bytes]  # by thread
    cpu_seconds: float
    resident: int
    is_asleep: bool


class Stopwatch:
    def __init__(self, job: Job, seconds: float) -> None:
        """Make a stopwatch that interrupts the job after `seconds` of the job's own time."""
        self.threads: Collection[int] = ()  # at the last sample
        self.resident = 0  # bytes, at the last sample
        self.charged = 0.0
        self._elapsed = 0.0  # the wall time at the last sample
        self._was_asleep = False
        self._job, self._seconds = job, seconds
        self._cpu_seconds = 0.0
        self._supervisor_start: float | None = None  # its CPU time when it took this job

    def own_time_of(self, outcome: Outcome) -> float:
        """Return the time charged, and the CPU time that came after the last sample."""
        return min(self.charged + max(outcome.cpu_seconds - self._cpu_seconds, 0), outcome.seconds)

    @staticmethod
    def advance(stopwatches: list["Stopwatch"], tree: ProcessTree) -> None:
        """Sample each program, and interrupt those whose time is up.

        A sample is not atomic, so it can miss a new child, or one process waking another. So a
        program counts as asleep only if a second sample agrees.
        """
        for is_second in (False, True):
            if any(each._may_have_children for each in stopwatches):
                tree.refresh()
            unconfirmed = []
            for each in stopwatches:
                if (sample := each._sample(tree)) and sample.is_asleep and not is_second:
                    unconfirmed.append(each)
                elif sample:
                    each._charge(sample)
            stopwatches = unconfirmed

    @property
    def _may_have_children(self) -> bool:
        return bool((files := self._job.context.files) and files.has_forked)

    def _sample(self, tree: ProcessTree) -> _Sample | None:
        """Read the job's processes from /proc. Return None if no worker is running the job."""
        worker, files = self._job.clock.worker, self._job.context.files
        if not (worker and files and isinstance(worker.report, Ready)):
            return None
        states, cpu_seconds, resident = {}, 0.0, 0
        for pid in tree.family_of(worker.report.pid):
            with contextlib.suppress(OSError):  # the process has ended, or this is not Linux
                stat = _stat(f"/proc/{pid}")
                cpu_seconds += procfs.cpu_seconds(pid) + stat.children_seconds
                resident += stat.resident
                states[pid] = stat.state
                for thread in os.listdir(f"/proc/{pid}/task") if stat.threads > 1 else ():
                    states[int(thread)] = _stat(f"/proc/{pid}/task/{thread}").state
        is_asleep = _AWAKE.isdisjoint(states.values())
        trapped_calls = worker.for_supervisor[:1]
        with contextlib.suppress(OSError):
            if supervisor := files.supervisor_pid:
                used = procfs.cpu_seconds(supervisor)
                # Until its first call the supervisor may be starting, which must not be charged.
                if self._supervisor_start is None and not _has_unread(trapped_calls):
                    self._supervisor_start = used
                cpu_seconds += used - (self._supervisor_start or used)
                is_asleep = is_asleep and _stat(f"/proc/{supervisor}").state not in _AWAKE
        if is_asleep and states:
            messages = worker.channel.socket.fileno()
            is_asleep = not _has_unread([messages, *worker.output_pipes, *trapped_calls])
        return _Sample(states, cpu_seconds, resident, is_asleep)

    def _charge(self, sample: _Sample) -> None:
        deadline = self._job.context.deadline
        elapsed = time.monotonic() - (deadline.at - self._job.limits.seconds)
        interval, self._elapsed = elapsed - self._elapsed, elapsed
        at_once = min(list(sample.states.values()).count(_RUNNABLE), _CORES) or 1
        # The sum dips for a moment when a child is reaped between its parent's reading and its own.
        used = max(sample.cpu_seconds - self._cpu_seconds, 0)
        self._cpu_seconds += used
        cost = min(used / at_once, interval)
        if sample.is_asleep:  # if this sample is late, the sleep may have only just begun
            cost += interval if self._was_asleep else min(interval, _LONGEST_FIRST_SLEEP)
        self._was_asleep = sample.is_asleep
        self.charged = min(self.charged + cost, elapsed)
        self.threads, self.resident = sample.states.keys(), sample.resident
        if self.charged >= self._seconds and not deadline.is_interrupted:
            deadline.interrupt()


def _stat(folder: str) -> procfs.Stat:
    return procfs.parse_stat(procfs.read(f"{folder}/stat"))


def _has_unread(descriptors: list[int]) -> bool:
    poller = select.poll()
    for descriptor in descriptors:
        if descriptor >= 0:  # else the run has just ended, and closed its socket
            poller.register(descriptor, select.POLLIN)
    return any(events & select.POLLIN for _, events in poller.poll(0))
