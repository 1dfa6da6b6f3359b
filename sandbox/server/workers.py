"""The fork server's table of workers. It runs their timers, watches their memory and reaps them.

A worker has two timers. At `alarm_due` it gets the stop signal, which raises an exception in its
script. At `due` it is killed, or suspended if it is a session that is between steps.
"""

import contextlib
import math
import os
import signal
import sys
import time

from ..program import most_memory
from ..protocol import messages
from ..protocol.messages import Answer, Order
from . import memory
from .waiting import Wait

_REAP_EVERY_SECONDS = 0.05
# The signal is repeated, since a finalizer or an event loop can swallow its exception.
_ALARM_EVERY_SECONDS = 0.025
_LEAST_EXTENSION_SECONDS = 0.001
_PEAK_UNIT = 1 if sys.platform == "darwin" else 1024  # of `ru_maxrss`


class _Worker:
    def __init__(self, number: int, pid: int) -> None:
        self.number, self.pid = number, pid
        self.due, self.signal_due = math.inf, signal.SIGKILL
        self.alarm_due = math.inf
        self.is_interrupted = self.is_paused = self.is_too_large = False
        self.most_memory = 0  # nonzero only while the worker is running a job
        self.wait: Wait | None = None
        self.ending: Answer | None = None  # once it has been reaped

    def signal(self, number: int) -> None:
        if not self.ending:  # once it is reaped, its pid may belong to another process
            os.kill(self.pid, number)

    def extend_timers(self) -> float:
        """Extend the timers by the worker's idle time in the present wait, and return that time."""
        more = self.wait.extension() if self.wait else 0
        self.due += more
        self.alarm_due += more
        return more

    def end_wait(self) -> None:
        if self.wait:
            self.wait.end()


class Workers:
    def __init__(self) -> None:
        self._by_number: dict[int, _Worker] = {}  # until the host releases the worker
        self._by_pid: dict[int, _Worker] = {}  # until they are reaped
        self._dying: set[int] = set()
        self._next_look = math.inf

    def add(self, number: int, pid: int) -> None:
        self._by_number[number] = self._by_pid[pid] = _Worker(number, pid)

    def add_helper(self, pid: int) -> None:
        """Add a child that the host does not know about, so that it is stopped with the workers."""
        self._by_pid[pid] = _Worker(0, pid)

    def take_orphan(self, number: int, pid: int) -> None:
        with contextlib.suppress(ChildProcessError):  # it has died, and has been reaped
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            if pid not in self._by_pid:
                self.add(number, pid)

    def stop_all(self) -> None:
        for worker in self._by_pid.values():
            worker.signal(signal.SIGKILL)
        for pid in self._by_pid:
            os.waitpid(pid, 0)

    def obey(self, order: Order, held_at_the_fork: int) -> Answer | None:
        now, worker = time.monotonic(), self._by_number.get(order.worker)
        if worker is None:
            return Answer(order.worker) if order.action in messages.ANSWERED else None
        match order.action:
            case messages.STOP_AFTER | messages.ALARM:
                self._set_stop(worker, order, now)
                if held_at_the_fork and order.memory_mb and not worker.ending:
                    worker.most_memory = most_memory(order.memory_mb, held_at_the_fork)
                    self._next_look = min(self._next_look, now + memory.LOOK_EVERY_SECONDS)
            case messages.PAUSE_AFTER:
                worker.due, worker.signal_due = now + order.seconds, signal.SIGSTOP
                worker.alarm_due = math.inf
            case messages.STOP:
                self._stop(worker)
            case messages.STOP_AND_REPORT:
                self._stop(worker)
                if not worker.ending:
                    self._reap(worker.pid, 0)
                self._reap_all()  # reap the run's orphans, which its supervisor has killed by now
                assert worker.ending
                code = messages.OUT_OF_MEMORY if worker.is_too_large else worker.ending.value
                return worker.ending._replace(value=code)
            case messages.BEGIN_WAIT if worker.due != math.inf:
                worker.wait = Wait(worker.pid, order.seconds)
            case messages.END_WAIT:
                worker.extend_timers()  # or a timer could fall due before the host resets it
                wait, worker.wait = worker.wait, None
                return Answer(worker.number, round(wait.idle_seconds() * 1e6) if wait else 0)
            case messages.END_ALARM:
                worker.alarm_due, worker.is_interrupted = math.inf, False
                return Answer(worker.number)
        return None

    def next_due(self) -> float:
        """Return the seconds until a worker is to be signalled."""
        times = (min(worker.due, worker.alarm_due) for worker in self._by_number.values())
        return max(min(times, default=math.inf) - time.monotonic(), 0)

    def run_timers(self) -> float:
        """Signal overdue workers and reap dead ones. Return the seconds until the next check."""
        self._reap_all()
        now = time.monotonic()
        for worker in self._by_number.values():
            is_due = worker.due <= now or worker.alarm_due <= now
            if is_due and worker.extend_timers() < _LEAST_EXTENSION_SECONDS:
                self._signal_overdue(worker, now)
        if self._next_look <= now:
            self._watch_memory(now)
        longest = _REAP_EVERY_SECONDS if self._dying else 3600.0
        return min(longest, self._next_look - now, self.next_due())

    def _set_stop(self, worker: _Worker, order: Order, now: float) -> None:
        due = now + order.seconds
        worker.due = min(due, worker.due) if worker.is_interrupted else due
        worker.signal_due = signal.SIGKILL
        worker.end_wait()
        if order.action == messages.ALARM:
            worker.alarm_due, worker.is_interrupted = now, True
        elif not worker.is_interrupted:
            worker.alarm_due = due - order.grace if order.grace else math.inf
        if worker.is_paused:
            worker.is_paused = False
            worker.signal(signal.SIGCONT)

    def _signal_overdue(self, worker: _Worker, now: float) -> None:
        worker.end_wait()
        if worker.due <= now:
            worker.signal(worker.signal_due)
            worker.is_paused = worker.signal_due == signal.SIGSTOP
            worker.due, worker.alarm_due, worker.most_memory = math.inf, math.inf, 0
        else:
            worker.signal(messages.STOP_SIGNAL)
            worker.alarm_due = now + _ALARM_EVERY_SECONDS

    def _stop(self, worker: _Worker) -> None:
        del self._by_number[worker.number]
        if not worker.ending:
            worker.signal(signal.SIGKILL)
            self._dying.add(worker.pid)

    def _reap_all(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while self._reap(-1, os.WNOHANG):
                pass

    def _reap(self, which: int, options: int) -> bool:
        pid, status, used = os.wait4(which, options)
        if worker := self._by_pid.pop(pid, None):  # any other child is an orphan of some run
            code, seconds = os.waitstatus_to_exitcode(status), used.ru_utime + used.ru_stime
            worker.ending = Answer(worker.number, code, seconds, used.ru_maxrss * _PEAK_UNIT)
            worker.most_memory = 0
            worker.end_wait()
            self._dying.discard(pid)
        return bool(pid)

    def _watch_memory(self, now: float) -> None:
        running = [worker for worker in self._by_number.values() if worker.most_memory]
        self._next_look = now + memory.LOOK_EVERY_SECONDS if running else math.inf
        for worker in running:
            held = memory.held(worker.pid)
            # 0 means that its main thread has ended, so it can't be watched.
            if not 0 < held <= worker.most_memory:
                worker.signal(signal.SIGKILL)
            worker.is_too_large |= held > worker.most_memory
