"""Handles the trapped calls about processes, threads, signals and resource limits.

Each handler takes the registers of its system call. Returning None lets the kernel run the call.
That is safe where the decision rests on registers alone, which no other thread can change.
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

CLONE_VM, _CLONE_THREAD = 0x100, 0x1_0000
_MAP_STACK = 0x20000
_ACTION = struct.Struct("=2Q")  # the start of a `struct sigaction`: its handler and its flags
_SA_RESTART = 0x1000_0000
_EVENT = struct.Struct("=8xi")  # the start of a `struct sigevent`: its signal
_LIMITS = struct.Struct("=2Q")
_NO_LIMIT = (1 << 64) - 1


class ProcessCalls:
    thread: int  # the thread whose call is being served
    # While `exec` runs a command, `kill` has no effect on the worker, like on a container's first
    # process. The worker is a Python, so a model's `pkill python` would otherwise end the session.
    shields_worker = False

    def __init__(self, table: ProcessTable, usage: Usage, watch: Callable[[bool], None]) -> None:
        """`watch` starts the periodic checks. Its argument says whether they outlast the step."""
        self._table, self._usage, self._watch = table, usage, watch

    # Processes and threads.

    def clone(self, flags: int) -> None:
        if flags & _CLONE_THREAD:
            return self._table.allow_thread(self.thread)
        self._table.allow_fork(self.thread, is_vfork=bool(flags & CLONE_VM))
        self._watch(not self._table.is_branching)

    def exit(self) -> None:
        self._table.forget_threads(self._table.caller, only=self.thread)
        self._table.caller.threads.release_stacks(ending=1)

    def mmap(self, _: int, size: int, __: int, flags: int) -> int | None:
        """Account for shared memory, a stack or a reserved arena. No other mapping is trapped."""
        if not flags & mmap.MAP_SHARED:
            self._table.caller.threads.reserve(self.thread, size, bool(flags & _MAP_STACK))
        elif self._usage.allows(size):
            self._usage.note_shared(self.thread, size)
        else:
            return -errno.ENOMEM
        return None

    def close_channel(self) -> int | None:
        """Keep the worker, but not its children, from closing its socket to the application."""
        return -errno.EBADF if self._table.caller is self._table.worker else None

    def close_range(self) -> int | None:
        """Fail for the worker, so that it falls back on closing descriptors one at a time."""
        return -errno.ENOSYS if self._table.caller is self._table.worker else None

    def umask(self, mask: int) -> int:
        self._table.before_change()
        return self._table.caller.set_umask(mask)

    def prlimit(self, pid: int, kind: int, new: int, old: int) -> int:
        """Emulate RLIMIT_FSIZE, RLIMIT_CORE and RLIMIT_LOCKS, whose real values are capsand's."""
        caller, kind = self._table.caller, as_int(kind)
        process = self._own_process(as_int(pid))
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
        process, group = self._own_process(as_int(pid)), as_int(group)
        if group in (0, process.pid):
            self._table.groups.add(process.pid)
        elif group > 0 and (group not in self._table.groups or self._table.is_branching):
            return -errno.EPERM
        return None

    # Signals.

    def kill(self, pid: int, number: int) -> int | None:
        table, pid = self._table, as_int(pid)
        if pid == -1:  # every child of the run except the caller
            table.refresh()
            others = [process for process in table.children if process is not table.caller]
            if not 0 <= (number := as_int(number)) < signal.NSIG:
                return -errno.EINVAL
            for process in others:
                process.signal(number)
            return 0 if others else -errno.ESRCH
        if pid > 0:
            if self._own_process(pid) is table.worker and self.shields_worker:
                return 0
        elif pid and -pid != table.worker.pid and -pid not in table.groups:
            raise _foreign_process_error(pid)
        return None

    def tkill(self, thread: int) -> None:
        """Check the target. `tgkill` passes a pid, and the kernel checks that it has the thread."""
        if as_int(thread) > 0:  # else the kernel refuses
            self._own_process(as_int(thread))

    def timer_create(self, _: int, event: int) -> int | None:
        """Refuse a SIGCONT timer, which would wake a process between steps.

        Another thread could change the signal after this check, so the watch is started as well.
        """
        self._watch(True)
        number = _EVENT.unpack(self._table.caller.read(event, _EVENT.size))[0] if event else 0
        return -errno.EPERM if number == signal.SIGCONT else None

    def sigaction(self, _: int, address: int) -> None:
        """Add SA_RESTART to a program's SIGCHLD handler.

        Without that flag, a signal fails a trapped call with EINTR, which shells don't expect from
        `fork` or `stat`. The script's own Python protects its file calls in another way, so that
        its handlers can still interrupt a wait.
        """
        caller = self._table.caller
        handler, flags = _ACTION.unpack(caller.read(address, _ACTION.size))
        if caller.is_program and handler > signal.SIG_IGN and not flags & _SA_RESTART:
            caller.write(address, _ACTION.pack(handler, flags | _SA_RESTART))

    def _own_process(self, pid: int) -> Process:
        """Return the run's process with this pid or thread id. Raise for any other process."""
        if not pid:
            return self._table.caller
        if process := pid > 0 and self._table.find(pid):
            return process
        raise _foreign_process_error(pid) if pid > 0 else failure(errno.EINVAL)


def _foreign_process_error(pid: int) -> OSError:
    """Return EPERM, or ESRCH if the process is gone: a script may be polling for its child."""
    try:
        os.getpgid(abs(pid))
    except (ProcessLookupError, OverflowError):
        return failure(errno.ESRCH)
    return failure(errno.EPERM)
