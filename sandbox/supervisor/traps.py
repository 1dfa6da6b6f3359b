"""The frontend for trapped system calls. One table maps every such call to its handler.

A handler returns the call's result, None to let the kernel run the call, or ANSWERED.
"""

import errno
import os
from collections.abc import Callable

from ..files.errors import Outside, Refusal, failure
from ..program import most_memory
from ..protocol.supervision import Adopt
from ..results import UnwrapError
from . import layouts
from .affinity import SharedCore
from .branching.newborn import Birth
from .file_calls import FileCalls
from .layouts import as_int
from .listener import ANSWERED, Listener
from .path_traps import (
    AT_EMPTY_PATH,
    AT_FDCWD,
    AT_NOFOLLOW,
    AT_REMOVEDIR,
    Nameless,
    PathTraps,
)
from .processes.calls import CLONE_VM, ProcessCalls
from .processes.process import Process
from .processes.programs import Programs
from .processes.table import ProcessTable
from .processes.usage import Usage
from .processes.watch import ProcessWatch
from .reasons import Reasons
from .sockets import Sockets
from .system import machine
from .system.library import Library
from .system.view import System

Handler = Callable[..., int | None]

_CREAT_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_MASK_BYTES = 8
_TOO_MANY_FILES = "The script has too many files open. Close some."


def _with_prelude(action: Callable[[], None], handler: Handler) -> Handler:
    def both(*registers: int) -> int | None:
        action()
        return handler(*registers)

    return both


class Traps:
    def __init__(
        self,
        worker: Adopt,
        listener: int,
        processes: ProcessTable,
        library: Library,
        calls: FileCalls,
        core: SharedCore,
        home: str,
        on_full_memory: Callable[[], None],
    ) -> None:
        self.listener = Listener(listener)
        self.birth: Birth | None = None  # in a step that makes a branch
        self._worker, self._space, self._processes = worker, calls.space, processes
        self._reasons = Reasons(calls.space)
        mounts = calls.space.mounts
        facts = machine.files(worker.cores, worker.memory_mb, mounts.points)
        self.system = system = System(library, mounts, processes, facts, home)
        self._paths = p = PathTraps(
            self.listener, calls, system, core, worker.descriptors, self._reasons
        )
        p.process = processes.worker
        self.usage = Usage(processes, most_memory(worker.memory_mb, worker.held))
        self._programs = Programs(processes, self.usage, p)
        self.watch = ProcessWatch(processes, self.usage, self._programs, p.waiting, on_full_memory)
        self._calls = c = ProcessCalls(processes, self.usage, self.watch.start)
        s = Sockets(p, self.usage)

        # For each call, its handler and how many registers that takes.
        table: dict[str, tuple[Handler, int]] = {
            "openat": (p.openat, 4),
            "open": (lambda *a: p.openat(AT_FDCWD, *a), 3),
            "creat": (lambda path, mode: p.openat(AT_FDCWD, path, _CREAT_FLAGS, mode), 2),
            "getdents64": (p.getdents64, 3),
            "newfstatat": (p.newfstatat, 4),
            "stat": (lambda path, answer: p.newfstatat(AT_FDCWD, path, answer, 0), 2),
            "lstat": (lambda path, answer: p.newfstatat(AT_FDCWD, path, answer, AT_NOFOLLOW), 2),
            "faccessat2": (p.faccessat, 4),
            "faccessat": (p.faccessat, 3),
            "access": (lambda *a: p.faccessat(AT_FDCWD, *a), 2),
            "readlinkat": (p.readlinkat, 4),
            "readlink": (lambda *a: p.readlinkat(AT_FDCWD, *a), 3),
            "statfs": (p.statfs, 2),
            "getcwd": (p.getcwd, 2),
            "chdir": (_with_prelude(processes.before_change, p.chdir), 1),
            "fchdir": (_with_prelude(processes.before_change, p.fchdir), 1),
            "mkdirat": (p.mkdirat, 3),
            "mkdir": (lambda *a: p.mkdirat(AT_FDCWD, *a), 2),
            "mknodat": (p.mknodat, 3),
            "mknod": (lambda *a: p.mknodat(AT_FDCWD, *a), 2),
            "symlinkat": (p.symlinkat, 3),
            "symlink": (lambda target, path: p.symlinkat(target, AT_FDCWD, path), 2),
            "linkat": (p.linkat, 5),
            "link": (lambda old, new: p.linkat(AT_FDCWD, old, AT_FDCWD, new, 0), 2),
            "unlinkat": (p.unlinkat, 3),
            "unlink": (lambda path: p.unlinkat(AT_FDCWD, path, 0), 1),
            "rmdir": (lambda path: p.unlinkat(AT_FDCWD, path, AT_REMOVEDIR), 1),
            "renameat2": (p.renameat2, 5),
            "renameat": (p.renameat2, 4),
            "rename": (lambda old, new: p.renameat2(AT_FDCWD, old, AT_FDCWD, new), 2),
            "truncate": (p.truncate, 2),
            "ftruncate": (p.ftruncate, 2),
            "fchmodat": (p.fchmodat, 3),
            "chmod": (lambda *a: p.fchmodat(AT_FDCWD, *a), 2),
            "fchmod": (lambda number, mode: p.fchmodat(number, None, mode), 2),
            "utimensat": (p.utimensat, 4),
            "fchownat": (p.fchownat, 5),
            "chown": (lambda path, uid, gid: p.fchownat(AT_FDCWD, path, uid, gid, 0), 3),
            "lchown": (lambda path, uid, gid: p.fchownat(AT_FDCWD, path, uid, gid, AT_NOFOLLOW), 3),
            "fchown": (lambda number, uid, gid: p.fchownat(number, 0, uid, gid, AT_EMPTY_PATH), 3),
            "umask": (c.umask, 1),
            "mmap": (c.mmap, 4),
            "clone": (_with_prelude(core.release, c.clone), 1),
            "fork": (_with_prelude(core.release, lambda: c.clone(0)), 0),
            "vfork": (_with_prelude(core.release, lambda: c.clone(CLONE_VM)), 0),
            "execve": (self._programs.execve, 2),
            # Every new program calls this early, which lets `Programs.restore` fix its arguments.
            "set_tid_address": (lambda: None, 0),
            "exit": (c.exit, 0),
            "close": (c.close_channel, 0),
            "close_range": (c.close_range, 0),
            "setsid": (lambda: self.birth.announce(p.call) if self.birth else c.setsid(), 0),
            "setpgid": (c.setpgid, 2),
            "kill": (c.kill, 2),
            "tkill": (c.tkill, 1),
            "tgkill": (c.tkill, 1),
            "rt_sigaction": (c.sigaction, 2),
            "timer_create": (c.timer_create, 2),
            "prlimit64": (c.prlimit, 4),
            "bind": (s.bind, 3),
            "connect": (s.connect, 3),
            "getsockname": (s.getsockname, 3),
            "getpeername": (s.getpeername, 3),
            "sched_getaffinity": (self._sched_getaffinity, 3),
            "uname": (self._uname, 1),
            "sysinfo": (self._sysinfo, 1),
        }
        self._table = {number: table[name] for number, name in worker.trapped.items()}

    @property
    def descriptor(self) -> int:
        """The descriptor to poll, which is readable while a call is waiting."""
        return self.listener.descriptor if self.listener.inbox is None else self.listener.inbox

    def close(self) -> None:
        for descriptor in {self.descriptor, self.listener.descriptor}:
            os.close(descriptor)
        self._paths.waiting.close()
        self._programs.close()
        self.system.close()

    def begin_step(self, *, branches: bool, is_command: bool) -> None:
        self._calls.shields_worker = is_command
        self._paths.stat_cache.clear()
        self.watch.begin_step()
        self._processes.is_branching = branches
        self.birth = Birth(self._processes) if branches else None

    def end_step(self, *, ends_children: bool) -> None:
        if self.birth:
            self.birth.end()
        self._processes.is_branching, self.birth = False, None
        self.watch.end_step(ends_children=ends_children)

    def continue_from(self, other: "Traps") -> None:
        """Take over the session's bookmarks, since a branch may be halfway through a listing."""
        self._paths.folders = other._paths.folders

    def serve(self) -> None:
        """Answer the call that is waiting."""
        if (notice := self.listener.receive()) is None:
            return
        paths, thread = self._paths, notice[1]
        paths.call, paths.thread = notice[0], thread
        self._calls.thread = thread
        handler, count = self._table[notice[2]]
        try:
            if self._processes.has_forked:
                paths.process = self._caller(thread)
            # If this thread was starting another, that `clone` has returned by now.
            if starting := paths.process.threads.starting:
                starting.pop(thread, None)
            result = handler(*notice[3 : 3 + count])
        except (OSError, UnwrapError) as error:
            result = -self._reasons.note(thread, self._reworded(error), paths.process.is_program)
        except Nameless:
            result = -errno.EPERM
        except OverflowError:
            result = -errno.EINVAL
        if result != ANSWERED:
            self.listener.answer(notice[0], result)

    def _caller(self, thread: int) -> Process:
        """Return the process that a thread belongs to, with its memory ready to be read."""
        if (process := self._processes.note_call(thread)) is None:
            raise failure(errno.ESRCH)
        if process.needs_memory:
            process.open_memory(thread)
        if self._programs.rewrites:
            self._programs.restore(thread)
        return process

    def _reworded(self, error: OSError | UnwrapError) -> OSError | UnwrapError:
        if type(error) is Outside:
            return self.system.refusal_to_change(error.path)
        if isinstance(error, OSError) and error.errno == errno.EMFILE:
            return Refusal(_TOO_MANY_FILES, "resource_limit", errno.EMFILE)
        return error

    def _sched_getaffinity(self, process: int, room: int, answer: int) -> int:
        """Report the run's share of the cores, from which libraries size their thread pools."""
        if as_int(process) < 0:
            return -errno.ESRCH
        if room < _MASK_BYTES:
            return -errno.EINVAL
        mask = (1 << self._worker.cores) - 1
        self._paths.process.write(answer, mask.to_bytes(_MASK_BYTES, "little"))
        return _MASK_BYTES

    def _uname(self, answer: int) -> int:
        real, release = os.uname(), machine.kernel_release()
        names = real.sysname, machine.HOST_NAME, release, "#1", real.machine, "(none)"
        self._paths.process.write(answer, layouts.pack_names(*names))
        return 0

    def _sysinfo(self, answer: int) -> int:
        size = min(self._worker.memory_mb, 1 << 40) << 20
        self._paths.process.write(answer, layouts.pack_memory(size))
        return 0
