"""Trapped calls about processes, threads, signals and limits.

Each method has the registers of its system call. With None, the kernel goes on to make the call,
which is safe because the verdict rests on registers alone.
"""

import errno
import mmap
import os
import resource
import signal
import struct
from collections.abc import Callable

from ...files.errors import failure
from ..layouts import as_int
from .process import Process
from .table import ProcessTable
from .usage import Usage

_CLONE_VM, _CLONE_THREAD = 0x100, 0x1_0000
_STACK = 0x20000
_ACTION = struct.Struct("=2Q")  # the start of a `struct sigaction`: its handler and its flags
_SA_RESTART = 0x1000_0000
_EVENT = struct.Struct("=8xi")  # the start of a `struct sigevent`: its signal
_LIMITS = struct.Struct("=2Q")
_NO_LIMIT = (1 << 64) - 1


class ProcessCalls:
    thread: int  # whose call is being served

    def __init__(self, table: ProcessTable, usage: Usage, watch: Callable[[bool], None]) -> None:
        """`watch` has the supervisor look at the run's processes: with True, in later steps too."""
        self._table, self._usage, self._watch = table, usage, watch

    # Processes and threads.

    def clone(self, flags: int) -> None:
        if flags & _CLONE_THREAD:
            return self._table.allow_thread(self.thread)
        self._table.allow_fork(self.thread, lends_memory=bool(flags & _CLONE_VM))
        self._watch(not self._table.is_branching)

    def fork(self) -> None:
        self.clone(0)

    def vfork(self) -> None:
        self.clone(_CLONE_VM)

    def exit(self) -> None:
        self._table.forget_threads(self._table.caller, only=self.thread)
        self._table.caller.threads.release_stacks(ending=1)

    def mmap(self, _: int, size: int, __: int, flags: int) -> int | None:
        if not flags & mmap.MAP_SHARED:
            self._table.caller.threads.reserve(self.thread, size, bool(flags & _STACK))
        elif self._usage.allows(size):
            self._usage.note_shared(self.thread, size)
        else:
            return -errno.ENOMEM
        return None

    def close_channel(self) -> int | None:
        """Only a child may close the worker's socket to the application."""
        return -errno.EBADF if self._table.caller is self._table.worker else None

    def close_range(self) -> int | None:
        """Its callers fall back on closing each descriptor."""
        return -errno.ENOSYS if self._table.caller is self._table.worker else None

    def umask(self, mask: int) -> int:
        self._table.before_change()
        return self._table.caller.set_umask(mask)

    def prlimit(self, pid: int, kind: int, new: int, old: int) -> int:
        """Keep a process's own limit on the size of a file or of a core dump, or on locks."""
        caller, kind = self._table.caller, as_int(kind)
        process = self._own(as_int(pid))
        before = process.limits.get(kind, (0 if kind == resource.RLIMIT_CORE else _NO_LIMIT,) * 2)
        if new:
            soft, hard = _LIMITS.unpack(caller.read(new, _LIMITS.size))
            if soft > hard or hard > before[1]:
                return -errno.EINVAL if soft > hard else -errno.EPERM
            self._table.before_change()
            process.set_limits(kind, soft, hard)
        if old:
            caller.write(old, _LIMITS.pack(*before))
        return 0

    # Groups.

    def setsid(self) -> None:
        self._table.groups.add(self._table.caller.pid)

    def setpgid(self, pid: int, group: int) -> int | None:
        process, group = self._own(as_int(pid)), as_int(group)
        if group in (0, process.pid):
            self._table.groups.add(process.pid)
        elif group > 0 and (group not in self._table.groups or self._table.is_branching):
            return -errno.EPERM
        return None

    # Signals.

    def kill(self, pid: int, number: int) -> int | None:
        table, pid = self._table, as_int(pid)
        if pid == -1:  # all that the caller may signal, but itself
            table.refresh()
            others = [process for process in table.children if process is not table.caller]
            if not 0 <= (number := as_int(number)) < signal.NSIG:
                return -errno.EINVAL
            for process in others:
                process.signal(number)
            return 0 if others else -errno.ESRCH
        if pid > 0:
            self._own(pid)
        elif pid and -pid != table.worker.pid and -pid not in table.groups:
            raise _as_for_another_user(pid)
        return None

    def tkill(self, thread: int) -> None:
        """For `tgkill` this is the process, and the kernel checks that the thread is one of its."""
        if as_int(thread) > 0:  # else the kernel refuses
            self._own(as_int(thread))

    def timer_create(self, _: int, event: int) -> int | None:
        """Refuse a timer that would wake a process between steps. The watch is for races."""
        self._watch(True)
        number = _EVENT.unpack(self._table.caller.read(event, _EVENT.size))[0] if event else 0
        return -errno.EPERM if number == signal.SIGCONT else None

    def sigaction(self, _: int, address: int) -> None:
        """A signal fails a trapped call with EINTR unless its handler has SA_RESTART.

        Shells handle SIGCHLD without it, and expect no EINTR from `fork` or `stat`. The script's
        own Python has its file calls shielded instead, so that its handlers still interrupt a wait.
        """
        caller = self._table.caller
        handler, flags = _ACTION.unpack(caller.read(address, _ACTION.size))
        if caller.is_program and handler > signal.SIG_IGN and not flags & _SA_RESTART:
            caller.write(address, _ACTION.pack(handler, flags | _SA_RESTART))

    def _own(self, pid: int) -> Process:
        if not pid:
            return self._table.caller
        if process := pid > 0 and self._table.find(pid):
            return process
        raise _as_for_another_user(pid) if pid > 0 else failure(errno.EINVAL)


def _as_for_another_user(pid: int) -> OSError:
    """A script that waits for its child to be gone must be told when it is."""
    try:
        os.getpgid(abs(pid))
    except (ProcessLookupError, OverflowError):
        return failure(errno.ESRCH)
    return failure(errno.EPERM)
