"""The door for trapped system calls: one table of all that a worker may ask."""

import errno
import mmap
import os
from collections.abc import Callable

from ....capabilities.core.budget import current_budget
from ....sandbox.host.launcher import Worker
from ....sandbox.host.listener import Trap
from ....sandbox.protocol.messages import Refused
from ....sandbox.results import UnwrapError
from .descriptor_traps import DescriptorTraps, Show
from .descriptors import Descriptors
from .errors import as_errno
from .outside import library_of
from .path_traps import HERE, NO_FOLLOW, REMOVE_FOLDER, PathTraps
from .thread_traps import ThreadTraps

_AS_CREAT = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_MOST_UNEXPLAINED = 1000


class Traps:
    def __init__(self, worker: Worker, files: Descriptors, most_threads: int) -> None:
        assert worker.listener
        self._listener = worker.listener
        self._names = worker.server.started.trapped
        self._files = files
        cores = worker.server.pool_size
        self._unexplained: dict[int, tuple[Refused, str | None]] = {}  # with its warning, by thread
        self._threads = threads = ThreadTraps(self._listener, most_threads, cores)
        self._by_number = number = DescriptorTraps(self._listener, files)
        path = PathTraps(self._listener, files, library_of(worker.server), cores)
        # For each call, its handler and how many registers that takes.
        self._table: dict[str, tuple[Callable[..., int | None], int]] = {
            "openat": (path.openat, 4),
            "open": (lambda t, *a: path.openat(t, HERE, *a), 3),
            "creat": (lambda t, name, mode: path.openat(t, HERE, name, _AS_CREAT, mode), 2),
            "newfstatat": (path.newfstatat, 4),
            "stat": (lambda t, name, to: path.newfstatat(t, HERE, name, to, 0), 2),
            "lstat": (lambda t, name, to: path.newfstatat(t, HERE, name, to, NO_FOLLOW), 2),
            **dict.fromkeys(["faccessat", "faccessat2"], (path.faccessat, 3)),
            "access": (lambda t, *a: path.faccessat(t, HERE, *a), 2),
            "readlinkat": (path.readlinkat, 4),
            "readlink": (lambda t, *a: path.readlinkat(t, HERE, *a), 3),
            "getcwd": (path.getcwd, 2),
            "chdir": (path.chdir, 1),
            "fchdir": (path.fchdir, 1),
            "mkdirat": (path.mkdirat, 2),
            "mkdir": (lambda t, name: path.mkdirat(t, HERE, name), 1),
            "unlinkat": (path.unlinkat, 3),
            "unlink": (lambda t, name: path.unlinkat(t, HERE, name, 0), 1),
            "rmdir": (lambda t, name: path.unlinkat(t, HERE, name, REMOVE_FOLDER), 1),
            "renameat2": (path.renameat2, 5),
            "renameat": (path.renameat2, 4),
            "rename": (lambda t, old, new: path.renameat2(t, HERE, old, HERE, new), 2),
            "truncate": (path.truncate, 2),
            "fchmodat": (path.fchmodat, 3),
            "chmod": (lambda t, *a: path.fchmodat(t, HERE, *a), 2),
            "fchmod": (path.fchmod, 2),
            "utimensat": (path.utimensat, 3),
            **dict.fromkeys(["link", "linkat", "symlink", "symlinkat"], (path.link, 0)),
            "write": (number.write, 3),
            "pwrite64": (number.pwrite64, 4),
            "writev": (number.writev, 3),
            "pwritev": (number.pwritev, 4),
            "ftruncate": (number.ftruncate, 2),
            "close": (number.close, 1),
            "dup": (number.dup, 1),
            "fcntl": (number.fcntl, 3),
            **dict.fromkeys(["dup2", "dup3"], (number.dup2, 2)),
            "getdents64": (number.getdents64, 3),
            "mmap": (self._mmap, 5),
            "clone": (threads.clone, 0),
            "tgkill": (threads.tgkill, 2),
            "sched_getaffinity": (threads.sched_getaffinity, 3),
        }

    def serve(self, show: Show) -> None:
        """Answer the call that is waiting. What ends the run is raised, after that answer."""
        if (trap := self._listener.receive()) is None:
            return
        self._by_number.show = show
        result: int | None = -errno.ECANCELED
        try:
            result = self._perform(trap)
        except (OSError, UnwrapError) as error:
            result = -self._note_refusal(trap, error)
        except OverflowError:
            result = -errno.EINVAL
        finally:
            self._listener.answer(trap, result)

    def explain(self, thread: int) -> Refused | None:
        """Why that thread's last call failed. Python raises this, so it need not be a warning."""
        refused, warning = self._unexplained.pop(thread, (None, None))
        if warning in (warnings := current_budget().warnings):
            warnings.remove(warning)
        return refused

    def _perform(self, trap: Trap) -> int | None:
        # That thread's earlier call is over.
        self._files.in_use.pop(trap.thread, None)
        self._threads.starting.pop(trap.thread, None)
        self._unexplained.pop(trap.thread, None)
        handler, count = self._table[self._names[trap.number]]
        self._by_number.catch_up(trap)
        result = handler(trap, *trap.arguments[:count])
        self._by_number.catch_up(trap)
        return result

    def _mmap(self, trap: Trap, _: int, size: int, __: int, flags: int, number: int) -> int | None:
        if flags & mmap.MAP_ANONYMOUS:
            self._threads.reserve(trap, size)
            return None
        return self._by_number.map_file(trap, flags, number)

    def _note_refusal(self, trap: Trap, error: OSError | UnwrapError) -> int:
        number, refused = as_errno(error)
        if refused.message:
            budget, warning = current_budget(), None
            if not any(refused.message in each for each in budget.warnings):
                budget.warn(warning := f"A file could not be used: {refused.message}")
            if len(self._unexplained) >= _MOST_UNEXPLAINED:  # of threads that have ended
                self._unexplained.clear()
            # `glob` and `os.walk` swallow the exception, and would pass a shortage off as nothing.
            self._unexplained[trap.thread] = refused, None if number == errno.EMFILE else warning
        return number
