"""The door for trapped system calls: one table of all that a worker may ask."""

import errno
import os
from collections.abc import Callable

from ..files.errors import Outside, Refusal
from ..protocol.supervision import Adopt
from ..results import UnwrapError
from . import layouts
from .affinity import SharedCore
from .file_calls import FileCalls
from .layouts import as_int
from .listener import Listener
from .path_traps import ANSWERED, EMPTY_PATH, HERE, NO_FOLLOW, REMOVE_FOLDER, Nameless, PathTraps
from .process import Process
from .reasons import Reasons
from .system import Library, System
from .threads import Threads

_AS_CREAT = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_STACK = 0x20000
_MASK_BYTES = 8
_TOO_MANY = "The script has too many files open. Close some."


class Traps:
    def __init__(
        self,
        worker: Adopt,
        listener: int,
        process: Process,
        library: Library,
        calls: FileCalls,
        core: SharedCore,
    ) -> None:
        self.descriptor, self.process = listener, process
        self._listener = Listener(self.descriptor)
        self._worker, self._space, self._core = worker, calls.space, core
        self._reasons = Reasons(calls.space)
        self._threads = Threads(self.process, worker.threads, calls.space.warn)
        self._system = System(library, calls.space.mounts.points, worker.cores, worker.memory_mb)
        self._paths = p = PathTraps(
            self._listener, calls, self._system, core, worker.descriptors, self._explain
        )
        p.process = process
        # For each call, its handler and how many registers that takes.
        table: dict[str, tuple[Callable[..., int | None], int]] = {
            "openat": (p.openat, 4),
            "open": (lambda *a: p.openat(HERE, *a), 3),
            "creat": (lambda path, mode: p.openat(HERE, path, _AS_CREAT, mode), 2),
            "getdents64": (p.getdents64, 3),
            "newfstatat": (p.newfstatat, 4),
            "stat": (lambda path, answer: p.newfstatat(HERE, path, answer, 0), 2),
            "lstat": (lambda path, answer: p.newfstatat(HERE, path, answer, NO_FOLLOW), 2),
            "faccessat2": (p.faccessat, 4),
            "faccessat": (p.faccessat, 3),
            "access": (lambda *a: p.faccessat(HERE, *a), 2),
            "readlinkat": (p.readlinkat, 4),
            "readlink": (lambda *a: p.readlinkat(HERE, *a), 3),
            "statfs": (p.statfs, 2),
            "getcwd": (p.getcwd, 2),
            "chdir": (p.chdir, 1),
            "fchdir": (p.fchdir, 1),
            "mkdirat": (p.mkdirat, 3),
            "mkdir": (lambda *a: p.mkdirat(HERE, *a), 2),
            "mknodat": (p.mknodat, 3),
            "mknod": (lambda *a: p.mknodat(HERE, *a), 2),
            "symlinkat": (p.symlinkat, 3),
            "symlink": (lambda target, path: p.symlinkat(target, HERE, path), 2),
            "linkat": (p.linkat, 5),
            "link": (lambda old, new: p.linkat(HERE, old, HERE, new, 0), 2),
            "unlinkat": (p.unlinkat, 3),
            "unlink": (lambda path: p.unlinkat(HERE, path, 0), 1),
            "rmdir": (lambda path: p.unlinkat(HERE, path, REMOVE_FOLDER), 1),
            "renameat2": (p.renameat2, 5),
            "renameat": (p.renameat2, 4),
            "rename": (lambda old, new: p.renameat2(HERE, old, HERE, new), 2),
            "truncate": (p.truncate, 2),
            "ftruncate": (p.ftruncate, 2),
            "fchmodat": (p.fchmodat, 3),
            "chmod": (lambda *a: p.fchmodat(HERE, *a), 2),
            "fchmod": (lambda number, mode: p.fchmodat(number, None, mode), 2),
            "utimensat": (p.utimensat, 4),
            "fchownat": (p.fchownat, 5),
            "chown": (lambda path, user, group: p.fchownat(HERE, path, user, group, 0), 3),
            "lchown": (lambda path, user, group: p.fchownat(HERE, path, user, group, NO_FOLLOW), 3),
            "fchown": (
                lambda number, user, group: p.fchownat(number, 0, user, group, EMPTY_PATH),
                3,
            ),
            "umask": (process.set_umask, 1),
            "mmap": (self._mmap, 4),
            "clone": (self._clone, 0),
            "exit": (lambda: self._threads.release_stacks(ending=1), 0),
            "tgkill": (self._tgkill, 2),
            "sched_getaffinity": (self._sched_getaffinity, 3),
            "uname": (self._uname, 1),
            "sysinfo": (self._sysinfo, 1),
        }
        self._table = {number: table[name] for number, name in worker.trapped.items()}

    def close(self) -> None:
        os.close(self.descriptor)
        self._listener.descriptor = -1  # for a thread that still waits for a FIFO
        self.process.close()

    def end_step(self) -> None:
        self._threads.release_stacks()

    def serve(self) -> None:
        """Answer the call that is waiting."""
        if (notice := self._listener.receive()) is None:
            return
        self._paths.call, self._paths.thread = notice[0], notice[1]
        if self._threads.starting:  # a thread that makes a call has finished starting its last one
            self._threads.starting.pop(notice[1], None)
        handler, count = self._table[notice[2]]
        try:
            result = handler(*notice[3 : 3 + count])
        except (OSError, UnwrapError) as error:
            result = -self._reasons.note(notice[1], self._reworded(error))
        except Nameless:
            result = -errno.EPERM
        except OverflowError:
            result = -errno.EINVAL
        if result != ANSWERED:
            self._listener.answer(notice[0], result)

    def _reworded(self, error: OSError | UnwrapError) -> OSError | UnwrapError:
        if type(error) is Outside:
            return self._system.refusal_to_change(error.path)
        if isinstance(error, OSError) and error.errno == errno.EMFILE:
            return Refusal(_TOO_MANY, "resource_limit", errno.EMFILE)
        return error

    def _explain(self, number: int) -> tuple[int, str]:
        if number == errno.EFBIG:
            return errno.EDQUOT, self._space.ledger.size_message
        return self._reasons.explain(self._paths.thread, number)

    def _clone(self) -> int | None:
        self._core.release()
        return self._threads.start(self._paths.thread)

    def _mmap(self, _: int, size: int, __: int, flags: int) -> None:
        self._threads.reserve(self._paths.thread, size, bool(flags & _STACK))

    def _tgkill(self, process: int, thread: int) -> int | None:
        """A thread may signal the threads of its own process, as `abort` does."""
        return None if as_int(process) == self.process.pid else -errno.EPERM

    def _sched_getaffinity(self, process: int, room: int, answer: int) -> int:
        """Libraries size their thread pools by this."""
        if as_int(process) < 0:
            return -errno.ESRCH
        if room < _MASK_BYTES:
            return -errno.EINVAL
        self.process.write(answer, ((1 << self._worker.cores) - 1).to_bytes(_MASK_BYTES, "little"))
        return _MASK_BYTES

    def _uname(self, answer: int) -> int:
        """Libraries choose system calls by the kernel's version, so only its number is given."""
        real = os.uname()
        release = real.release.partition("-")[0]
        names = real.sysname, "sandbox", release, "#1", real.machine, "(none)"
        self.process.write(answer, layouts.pack_names(*names))
        return 0

    def _sysinfo(self, answer: int) -> int:
        self.process.write(answer, layouts.pack_memory(min(self._worker.memory_mb, 1 << 40) << 20))
        return 0
