"""One process of a run, as the supervisor sees it. All that is read from it is untrusted.

The supervisor keeps no table of descriptors. It asks /proc what a descriptor is when it must know.
"""

import contextlib
import ctypes
import errno
import os
import re
import resource
import signal
import stat
from collections.abc import Callable

from ..files.errors import failure
from ..files.place import Identity, identity
from ..paths import DATA_ROOT

_LONGEST_PATH = 4096
_KCMP, _SAME_OPEN_FILE = {"x86_64": 312, "aarch64": 272}, 0


class Process:
    def __init__(
        self,
        pid: int,
        umask: int,
        on_entering: Callable[[], None],
        memory: int = -1,
        proc: int = -1,
    ) -> None:
        """`memory` and `proc` are its /proc/PID/mem and /proc/PID. They outlast a reused id."""
        self.pid = pid
        self.umask = umask
        self.folder = DATA_ROOT  # its working directory, which the kernel does not know
        self._memory, self._proc = memory, proc
        self._size_limit = 0
        self._on_entering = on_entering

    def enter(self, folder: str) -> None:
        self.folder = folder
        self._on_entering()

    def set_umask(self, mask: int) -> int:
        old, self.umask = self.umask, mask & 0o777
        return old

    def close(self) -> None:
        for descriptor in (self._memory, self._proc):
            if descriptor >= 0:
                os.close(descriptor)

    # Its memory.

    def read(self, address: int, size: int) -> bytes:
        if len(data := self._read_some(address, size)) < size:
            raise failure(errno.EFAULT)
        return data

    def read_path(self, address: int) -> str:
        """Read a path once. Only this copy is used, so no other thread can change it."""
        try:
            data = os.pread(self._memory, 256, address)
        except (OSError, OverflowError):
            raise failure(errno.EFAULT) from None
        if (end := data.find(0)) < 0:
            data = self._read_some(address, _LONGEST_PATH)
            if (end := data.find(0)) < 0:
                raise failure(errno.ENAMETOOLONG if len(data) == _LONGEST_PATH else errno.EFAULT)
        return data[:end].decode("utf-8", "surrogateescape")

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
        """Return what /proc calls a descriptor: a path of the host, or such as "pipe:[7]"."""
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
        words = self._read_file(f"fdinfo/{number}").split(None, 4)
        return int(words[1]), int(words[3], 8)

    def reads(self, number: int, pin: int) -> bool:
        """Return whether a descriptor is open for reading the regular file that `pin` holds."""
        with contextlib.suppress(OSError):
            # Another thread may swap the descriptor, so one read must give its mode and its inode.
            about = dict(re.findall(rb"(flags|ino):\s*(\d+)", self._read_file(f"fdinfo/{number}")))
            status = os.fstat(pin)
            is_the_same = int(about.get(b"ino", status.st_ino)) == status.st_ino  # from Linux 5.14
            is_readable = int(about[b"flags"], 8) & os.O_ACCMODE != os.O_WRONLY
            return is_the_same and is_readable and stat.S_ISREG(status.st_mode)
        return False

    def numbers(self) -> list[int]:
        folder = os.open("fd", os.O_RDONLY | os.O_DIRECTORY, dir_fd=self._proc)
        try:
            return list(map(int, os.listdir(folder)))
        finally:
            os.close(folder)

    def numbers_of(self, file: Identity) -> list[list[int]]:
        """Return its descriptors of a file. Those that `dup` has made of each other are a group."""
        groups: list[list[int]] = []
        for number in self.numbers():
            with contextlib.suppress(OSError):  # it has just been closed
                if identity(self.status_of(number)) == file:
                    if twins := next((g for g in groups if self._are_one(g[0], number)), None):
                        twins.append(number)
                    else:
                        groups.append([number])
        return groups

    def has_no_free_number(self, limit: int) -> bool:
        if not os.access(f"fd/{limit - 1}", os.F_OK, dir_fd=self._proc):
            return False
        return sum(number < limit for number in self.numbers()) == limit

    # Its limits.

    def figures(self, *names: bytes) -> list[int]:
        """Return numbers from its /proc/PID/status, such as that for b"Threads"."""
        text = self._read_file("status")
        return [int((text.partition(b"\n%s:" % n)[2].split(None, 1) or [b"0"])[0]) for n in names]

    def limit_file_size(self, size: int) -> None:
        """Set the soft limit, which the worker's filter keeps it from raising."""
        if size != self._size_limit and hasattr(resource, "prlimit") and self._is_there():
            hard = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
            with contextlib.suppress(ProcessLookupError):
                limits = size if hard < 0 else min(size, hard), hard
                resource.prlimit(self.pid, resource.RLIMIT_FSIZE, limits)
            self._size_limit = size

    def kill(self) -> None:
        if self._is_there():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)

    def _are_one(self, first: int, second: int) -> bool:
        """Docker's default profile refuses `kcmp`, and then all descriptors count as separate."""
        arguments = _KCMP[os.uname().machine], self.pid, self.pid, _SAME_OPEN_FILE, first, second
        return not ctypes.CDLL(None).syscall(*map(ctypes.c_long, arguments))

    def _is_there(self) -> bool:
        return self._proc < 0 or os.access("status", os.F_OK, dir_fd=self._proc)

    def _read_file(self, path: str) -> bytes:
        descriptor = os.open(path, os.O_RDONLY, dir_fd=self._proc)
        try:
            return os.read(descriptor, 1 << 14)
        finally:
            os.close(descriptor)
