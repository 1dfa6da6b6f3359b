"""Tracks which processes belong to a run.

The supervisor allows each fork, but the kernel does not tell it the child's pid. A process belongs
to the run if it is in one of the run's process groups, since it can change its group only by a
trapped call. A child enters the table at its first trapped call, or at the next search of /proc.
Until then, its `Fork` counts against the limit in its place.
"""

import contextlib
import errno
import os
import signal
import time
from collections.abc import Callable

from ... import procfs
from ...files.errors import Refusal
from .groups import Groups
from .process import Process

_SECONDS_BETWEEN_SEARCHES = 0.1  # search regularly, in case a child was matched to the wrong fork
_SECONDS_TO_DIE = 5
_RECOUNTS = 20  # a millisecond apart, since a joined thread lives a moment longer


class ProcessRefusal(Refusal):
    """A refusal that is not about a file."""

    def __init__(self, error: str, number: int) -> None:
        super().__init__(error, "permission_denied", number)


class Fork:
    """A fork that has been allowed, and whose child is not in the table yet."""

    def __init__(self, parent: Process, thread: int, is_vfork: bool) -> None:
        self.parent, self.thread, self.is_vfork = parent, thread, is_vfork
        self.has_returned = False


class ProcessTable:
    def __init__(self, worker: Process, most: int, most_threads: int, pids: set[int]) -> None:
        """Start with the worker. The table keeps the set `pids` up to date for the ledger."""
        self.worker = self.caller = worker
        self.by_pid = {worker.pid: worker}
        self.groups = Groups()
        self.has_forked = self.is_suspended = False
        self.is_branching = False  # the worker may then fork twice more
        self.on_first_fork: Callable[[], None] = lambda: None
        self._size_limit = 0
        self._limit, self._most_threads, self._pids = most, most_threads, pids
        self._forks: list[Fork] = []
        self._by_thread: dict[int, Process] = {}
        self._threads_at_most = 0  # an upper bound, not counting main threads
        self._next_search = 0.0
        pids.add(worker.pid)

    @property
    def children(self) -> list[Process]:
        return [process for process in self.by_pid.values() if process is not self.worker]

    @property
    def has_children(self) -> bool:
        return len(self.by_pid) > 1 or bool(self._forks)

    @property
    def _most(self) -> int:
        return self._limit + 2 * self.is_branching

    def note_call(self, thread: int) -> Process | None:
        """Return the process whose thread is making a call, or None if it has died meanwhile."""
        for fork in self._forks:
            fork.has_returned |= fork.thread == thread
        if process := self._by_thread.get(thread) or self.find(thread):
            self.caller = self._by_thread[thread] = process
        return process

    def find(self, number: int) -> Process | None:
        """Return the run's process that has this pid, or a thread of this id."""
        if process := self.by_pid.get(number):
            return process
        try:
            if os.getpgid(number) not in self.groups and self.has_forked:
                return None
            pid = procfs.numbers(procfs.read(f"/proc/{number}/status"), b"Tgid")[0]
        except (FileNotFoundError, ProcessLookupError):
            return None
        return self.by_pid.get(pid) or self._enter(pid)

    # Starting.

    def allow_fork(self, thread: int, is_vfork: bool) -> None:
        if not self._most:
            message = "A script can start no process here, since Limits.processes is 0."
            raise ProcessRefusal(f"{message} Use threads.", errno.EPERM)
        if self.is_branching and is_vfork:  # a branch could then share its session's memory
            raise ProcessRefusal("No program can start while a session is forked.", errno.EAGAIN)
        if self._count() >= self._most:
            self.refresh()
            if self._count() >= self._most:
                message = f"A run may have {self._limit} processes at once. Start fewer."
                raise ProcessRefusal(message, errno.EAGAIN)
        if not self.has_forked:
            self.groups.add(self.worker.pid)
            self.has_forked = True
            self.on_first_fork()
        self._forks.append(Fork(self.caller, thread, is_vfork))

    def allow_thread(self, thread: int) -> None:
        for _ in range(_RECOUNTS if self._threads_at_most >= self._most_threads else 0):
            self._threads_at_most = sum(each.threads.count() for each in self.by_pid.values())
            if self._threads_at_most < self._most_threads:
                break
            time.sleep(0.001)
        if self._threads_at_most >= self._most_threads:
            message = f"A script may have {self._most_threads} threads at once. Use fewer."
            raise ProcessRefusal(message, errno.EAGAIN)
        self._threads_at_most += 1
        self.caller.threads.note_start(thread)

    def before_change(self) -> None:
        """Enter the caller's new children, before it changes state that they inherited."""
        if any(fork.parent is self.caller for fork in self._forks):
            self._search()

    def forget_threads(self, process: Process, only: int = 0) -> None:
        """Forget a process's thread ids, or `only` one of them, since ids are reused."""
        ids = [only] if only else [n for n, each in self._by_thread.items() if each is process]
        for thread in ids:
            self._by_thread.pop(thread, None)

    # Watching.

    def refresh(self) -> None:
        """Enter the new processes, drop those that are gone, and bring each `stat` up to date."""
        if self._forks or (self.has_forked and time.monotonic() >= self._next_search):
            self._search()
        for process in list(self.by_pid.values()):
            if not process.refresh() or self._is_dead_orphan(process.stat):
                if process is not self.worker:
                    self._forget(process)
                    process.close()
            elif process.stat.has_ended and process.stat.threads > 1:
                process.signal(signal.SIGKILL)  # /proc would no longer show its memory
        for process in self.children[self._most :]:
            process.signal(signal.SIGKILL)
        if not self._forks:
            in_use = {process.stat.group for process in self.by_pid.values()}
            self.groups.kill(except_for=in_use | self.by_pid.keys())

    def settle(self) -> bool:
        """Bring the table up to date. Return False if a fork may yet add a process."""
        self._next_search = 0
        self.refresh()
        return not self._forks

    def limit_file_size(self, size: int) -> None:
        if size != self._size_limit:
            self._size_limit = size
            for process in self.by_pid.values():
                process.limit_file_size(size)

    def suspend(self) -> None:
        """Stop the children. Those that the script stopped itself stay stopped after `resume`."""
        self.is_suspended = True
        self.refresh()
        for process in self.children:
            if process.stat.state != b"T":
                process.is_suspended = True
                process.signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.is_suspended = False
        for process in self.children:
            if process.is_suspended:
                process.is_suspended = False
                process.signal(signal.SIGCONT)

    # Ending.

    def kill_children(self) -> None:
        """Kill the children, and wait until they have died and so have closed their files."""
        give_up = time.monotonic() + _SECONDS_TO_DIE
        while self.has_forked:
            self._search()
            self.refresh()
            alive = [each for each in self.children if each.is_alive]
            may_be_more = any(fork.parent is not self.worker for fork in self._forks)
            if not (alive or may_be_more) or time.monotonic() > give_up:
                return
            for process in alive:
                process.signal(signal.SIGKILL)
            time.sleep(0.0005)

    def kill_all(self) -> None:
        self.worker.signal(signal.SIGKILL)
        self.kill_children()
        self.groups.kill()

    def release(self, process: Process) -> None:
        """Forget a process that is alone in its group, without killing or closing it."""
        self.groups.release(process.pid)
        self._forget(process)

    def close(self) -> None:
        if self.has_forked:
            self.kill_all()
        for process in self.by_pid.values():
            self._pids.discard(process.pid)
            process.close()

    def _count(self) -> int:
        return len(self.by_pid) - 1 + len(self._forks)

    def _search(self) -> None:
        """Enter every process of the run's groups, and drop the forks that have finished."""
        self._next_search = time.monotonic() + _SECONDS_BETWEEN_SEARCHES
        finished = [f for f in self._forks if f.has_returned or not f.parent.has_thread(f.thread)]
        for name in filter(str.isdecimal, os.listdir("/proc")):
            try:
                if (pid := int(name)) not in self.by_pid and os.getpgid(pid) in self.groups:
                    self._enter(pid)
            except (ProcessLookupError, PermissionError):
                pass
        self._forks = [fork for fork in self._forks if fork not in finished]

    def _enter(self, pid: int) -> Process | None:
        try:
            child = Process(pid, os.open(f"/proc/{pid}", os.O_PATH))
        except (FileNotFoundError, ProcessLookupError):
            return None
        # Check again through the descriptor, since the pid may have been reused.
        is_ours = child.refresh() and child.stat.group in self.groups
        if not is_ours or self._is_dead_orphan(child.stat):
            child.close()
            return None
        if fork := self._fork_of(child):
            self._forks.remove(fork)
            child.inherit(fork.parent, fork.thread, fork.is_vfork)
        else:
            child.inherit(self.by_pid.get(child.stat.parent, self.worker), 0, False)
        self.by_pid[pid] = child
        self._pids.add(pid)
        child.limit_file_size(self._size_limit)
        return child

    def _fork_of(self, child: Process) -> Fork | None:
        for fork in self._forks:
            if fork.parent.pid == child.stat.parent:
                return fork
        orphaned = (f for f in self._forks if not f.parent.is_still_alive())
        return next(orphaned, None)

    def _is_dead_orphan(self, stat: procfs.Stat) -> bool:
        """Return whether this is a zombie that the fork server, and not the run, will reap."""
        if not stat.has_ended or stat.threads > 1 or stat.parent in self.by_pid:
            return False
        with contextlib.suppress(OSError):
            return os.getpgid(stat.parent) not in self.groups
        return True

    def _forget(self, process: Process) -> None:
        del self.by_pid[process.pid]
        self._pids.discard(process.pid)
        self.forget_threads(process)
