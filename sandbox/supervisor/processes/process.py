"""One process of a run, as the supervisor sees it. Everything read from it is untrusted.

The supervisor keeps no table of descriptors. It asks /proc about a descriptor when it needs to.
"""

import contextlib
import ctypes
import errno
import os
import re
import resource
import stat
from collections.abc import Callable

from ... import procfs
from ...files import beneath
from ...files.errors import failure
from ...files.place import Identity, identity
from ...paths import DATA_ROOT
from .threads import Threads

_LONGEST_PATH, _LONGEST_ARGUMENT = 4096, 1 << 17
_KCMP, _SAME_OPEN_FILE = {"x86_64": 312, "aarch64": 272}, 0
_SIGNAL_MASKS = re.compile(rb"\n(?:SigPnd|ShdPnd|SigBlk):\s*(\w+)")
_UNTRAPPED, _CLOSED = -1, -2  # special values of `_proc`
_INITIAL_STAT = procfs.Stat(b"R", 0, 0, False, 0, 0.0, 1, 0, 0, 0)


class Process:
    def __init__(self, pid: int, proc: int = _UNTRAPPED, memory: int = -1) -> None:
        """`proc` and `memory` are descriptors of /proc/PID and its `mem`, immune to pid reuse."""
        self.pid = pid
        self.stat = _INITIAL_STAT  # as of the last `refresh`
        self.threads = Threads(pid, self._status_numbers)
        self.parent: Process | None = None  # the process that forked it
        self.forked_by = 0  # the parent's thread
        self.is_suspended = self.is_program = False
        self.needs_memory = memory < 0
        self.on_entering: Callable[[], None] = lambda: None
        self.borrow_memory: Callable[[int], int] | None = None
        # State that children inherit, and that only the supervisor knows.
        self.umask = 0o022
        self.folder = DATA_ROOT
        self.limits: dict[int, tuple[int, int]] = {}
        self.copied_from: str | None = None  # the path of its program, if it runs a copy of that
        self.names = b"", b""  # the kernel's name for its program, and the real name
        self._proc, self._memory = proc, memory
        self._size_limit = self._run_size_limit = 0
        self._was_vforked = False
        self._executing = 0  # the thread that is in `execve`

    def inherit(self, parent: "Process", thread: int, is_vfork: bool) -> None:
        self.parent, self.forked_by, self._was_vforked = parent, thread, is_vfork
        self.umask, self.folder, self.limits = parent.umask, parent.folder, parent.limits
        self.copied_from, self.is_program = parent.copied_from, parent.is_program
        self.names, self.borrow_memory, self._size_limit = parent.names, parent.borrow_memory, -1

    def take_place_of(self, worker: "Process") -> None:
        """Make a branch's worker continue with the state of the session's worker."""
        self.umask, self.limits, self._size_limit = worker.umask, worker.limits, -1
        self.enter(worker.folder)

    @property
    def descriptors(self) -> tuple[int, int]:
        return self._proc, self._memory

    def enter(self, folder: str) -> None:
        self.folder = folder
        self.on_entering()

    def set_umask(self, mask: int) -> int:
        old, self.umask = self.umask, mask & 0o777
        return old

    def close(self) -> None:
        for descriptor in (self._memory, self._proc):
            if descriptor >= 0:
                os.close(descriptor)
        self._memory = self._proc = _CLOSED
        self.parent = None

    # Its state.

    @property
    def is_alive(self) -> bool:
        return not self.stat.has_ended or self.stat.threads > 1

    def refresh(self) -> bool:
        """Bring `stat` up to date, and return False if the process has been reaped."""
        try:
            self.stat = procfs.parse_stat(procfs.read("stat", self._proc))
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ESRCH, errno.EBADF):
                raise
            self.stat = self.stat._replace(state=b"X", threads=0, resident=0)
            return False
        return True

    def has(self, path: str) -> bool:
        """Return whether its folder in /proc has this entry."""
        return os.access(path, os.F_OK, dir_fd=self._proc, follow_symlinks=False)

    def is_still_alive(self) -> bool:
        return self.refresh() and self.is_alive

    def has_thread(self, thread: int) -> bool:
        return self.has(f"task/{thread}") and self.is_still_alive()

    def has_executed(self) -> bool:
        return self.refresh() and self.stat.has_executed

    def signal(self, number: int, thread: int = 0) -> None:
        """Signal the process. If `thread` is given, that thread is the first to act on it."""
        if self._exists():
            with contextlib.suppress(ProcessLookupError):
                os.kill(thread if thread and self.has(f"task/{thread}") else self.pid, number)

    def has_signal_for(self, thread: int) -> bool:
        """Return whether a signal is pending for a thread. The main thread gets shared ones too."""
        text = procfs.read(f"task/{thread}/status", self._proc)
        own, shared, blocked = (int(mask, 16) for mask in _SIGNAL_MASKS.findall(text))
        return bool((own | shared * (thread == self.pid)) & ~blocked)

    def program_path(self) -> str:
        return self.copied_from or os.readlink("exe", dir_fd=self._proc)

    def real_folder(self) -> contextlib.AbstractContextManager[int]:
        return beneath.closing(os.open("cwd", beneath.FOLDER, dir_fd=self._proc))

    def read_file(self, path: str) -> bytes:
        """Return a file of its folder in /proc."""
        with open(os.open(path, os.O_RDONLY, dir_fd=self._proc), "rb", 0) as file:
            return file.readall()

    # Its memory.

    def note_exec(self, thread: int) -> None:
        """Note an `execve`. The new program's memory must be opened once that call is over."""
        self.needs_memory = self.is_program = True
        self._executing = thread
        self.threads = Threads(self.pid, self._status_numbers)

    def open_memory(self, calling_thread: int = 0) -> None:
        """Open /proc/PID/mem again. It is final once the thread in `execve` makes another call."""
        try:
            memory = os.open("mem", os.O_RDWR, dir_fd=self._proc)
        except PermissionError:  # under Yama, only an ancestor may
            if not self.borrow_memory:
                raise
            memory = self.borrow_memory(self.pid)
            if not self._exists():  # the pid may have been reused meanwhile
                os.close(memory)
                raise failure(errno.ESRCH) from None
        if self._memory >= 0:
            os.close(self._memory)
        self._memory = memory
        if self._executing in (0, calling_thread):
            self.needs_memory, self._executing = False, 0

    def anonymous_bytes(self) -> int:
        """Return its proportional share of anonymous memory in bytes, or 0 if it has ended."""
        with contextlib.suppress(OSError):
            rollup = procfs.read("smaps_rollup", self._proc)
            shares = procfs.numbers(rollup, b"Pss_Anon", b"SwapPss")
            return sum([*shares, *self._status_numbers(b"VmPTE")]) << 10
        return 0

    def borrows_memory(self) -> bool:
        """Return whether /proc shows its parent's memory as its own, as it does after `vfork`."""
        if not (self._was_vforked and self.parent) or self.has_executed():
            return False
        return self.parent.refresh() and self.stat.resident <= self.parent.stat.resident * 1.05

    def read(self, address: int, size: int) -> bytes:
        if len(data := self._read_some(address, size)) < size:
            raise failure(errno.EFAULT)
        return data

    def read_path(self, address: int) -> str:
        """Read a path. Callers use only this copy, so that no other thread can change it."""
        try:
            data = os.pread(self._memory, 256, address)
        except (OSError, OverflowError):
            raise failure(errno.EFAULT) from None
        if (end := data.find(0)) < 0:
            data = self._read_some(address, _LONGEST_PATH)
            if (end := data.find(0)) < 0:
                raise failure(errno.ENAMETOOLONG if len(data) == _LONGEST_PATH else errno.EFAULT)
        return data[:end].decode("utf-8", "surrogateescape")

    def read_text(self, address: int, most: int) -> bytes:
        """Read an argument of a program, which may be much longer than a path."""
        for size in (256, min(most, _LONGEST_ARGUMENT)):
            if (end := (data := self._read_some(address, size)).find(0)) >= 0:
                return data[:end]
        raise failure(errno.E2BIG if len(data) == size else errno.EFAULT)

    def write(self, address: int, data: bytes) -> None:
        try:
            if os.pwrite(self._memory, data, address) == len(data):
                return
        except (OSError, OverflowError):
            pass
        raise failure(errno.EFAULT)

    def _read_some(self, address: int, size: int) -> bytes:
        try:
            return os.pread(self._memory, size, address)
        except (OSError, OverflowError):
            return b""

    # Its descriptors.

    def status_of(self, number: int) -> os.stat_result:
        try:
            return os.stat(f"fd/{number}", dir_fd=self._proc)
        except FileNotFoundError:
            raise failure(errno.EBADF) from None

    def host_path_of(self, number: int) -> str:
        """Return what /proc calls a descriptor: a host path, or a name such as "pipe:[7]"."""
        try:
            return os.readlink(f"fd/{number}", dir_fd=self._proc)
        except FileNotFoundError:
            raise failure(errno.EBADF) from None

    def pin(self, number: int) -> int:
        try:
            return os.open(f"fd/{number}", os.O_PATH, dir_fd=self._proc)
        except FileNotFoundError:
            raise failure(errno.EBADF) from None

    def position_and_flags(self, number: int) -> tuple[int, int]:
        words = procfs.read(f"fdinfo/{number}", self._proc).split(None, 4)
        return int(words[1]), int(words[3], 8)

    def reads(self, number: int, pin: int) -> bool:
        """Return whether a descriptor is open for reading the regular file that `pin` holds."""
        with contextlib.suppress(OSError):
            # Another thread may swap the descriptor, so one read must give its mode and its inode.
            text = procfs.read(f"fdinfo/{number}", self._proc)
            about = dict(re.findall(rb"(flags|ino):\s*(\d+)", text))
            status = os.fstat(pin)
            is_the_same = int(about.get(b"ino", status.st_ino)) == status.st_ino  # from Linux 5.14
            is_readable = int(about[b"flags"], 8) & os.O_ACCMODE != os.O_WRONLY
            return is_the_same and is_readable and stat.S_ISREG(status.st_mode)
        return False

    def numbers(self, of: str = "fd") -> list[int]:
        """Return the numbers of its descriptors, or with "task", the ids of its threads."""
        with beneath.closing(os.open(of, beneath.READABLE_FOLDER, dir_fd=self._proc)) as folder:
            return list(map(int, os.listdir(folder)))

    def sockets(self) -> list[int]:
        """Return the inodes of its sockets."""
        inodes = []
        with contextlib.suppress(OSError):  # it has ended
            for number in self.numbers():
                with contextlib.suppress(OSError):  # it has just been closed
                    if (name := self.host_path_of(number)).startswith("socket:["):
                        inodes.append(int(name[len("socket:[") : -1]))
        return inodes

    def numbers_of(self, file: Identity) -> list[list[int]]:
        """Return its descriptors of a file, grouped so that duplicates of one open are together."""
        groups: list[list[int]] = []
        for number in self.numbers():
            with contextlib.suppress(OSError):  # it has just been closed
                if identity(self.status_of(number)) == file:
                    matches = (each for each in groups if self._are_duplicates(each[0], number))
                    if duplicates := next(matches, None):
                        duplicates.append(number)
                    else:
                        groups.append([number])
        return groups

    def has_no_free_number(self, limit: int) -> bool:
        if not os.access(f"fd/{limit - 1}", os.F_OK, dir_fd=self._proc):
            return False
        return sum(number < limit for number in self.numbers()) == limit

    # Its limits.

    def set_limits(self, kind: int, soft: int, hard: int) -> None:
        self.limits = self.limits | {kind: (soft, hard)}
        self.limit_file_size(self._run_size_limit)

    def limit_file_size(self, size: int) -> None:
        """Set the soft RLIMIT_FSIZE, which the seccomp filter keeps the process from raising."""
        self._run_size_limit = size
        if self.limits and resource.RLIMIT_FSIZE in self.limits:
            size = min(size, self.limits[resource.RLIMIT_FSIZE][0])
        if size != self._size_limit and hasattr(resource, "prlimit") and self._exists():
            hard = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
            with contextlib.suppress(ProcessLookupError):
                limits = size if hard < 0 else min(size, hard), hard
                resource.prlimit(self.pid, resource.RLIMIT_FSIZE, limits)
            self._size_limit = size

    def _are_duplicates(self, first: int, second: int) -> bool:
        """Return whether two descriptors are duplicates, or False if Docker refuses `kcmp`."""
        arguments = _KCMP[os.uname().machine], self.pid, self.pid, _SAME_OPEN_FILE, first, second
        return not ctypes.CDLL(None).syscall(*map(ctypes.c_long, arguments))

    def _exists(self) -> bool:
        return self._proc == _UNTRAPPED or self.has("status")

    def _status_numbers(self, *names: bytes) -> list[int]:
        """Return the numbers on the named lines of /proc/PID/status."""
        return procfs.numbers(procfs.read("status", self._proc), *names)
