"""Handles trapped calls on the addresses of Unix sockets, which may exist in scratch space.

The kernel would resolve an address among the host's paths. So the supervisor binds or connects a
new socket itself, and swaps it for the caller's.
"""

import contextlib
import errno
import os
import socket
import stat
import struct
from collections.abc import Callable

from ..files.errors import Outside, failure, not_permitted
from ..files.place import Identity, identity
from .layouts import as_int
from .path_traps import PathTraps
from .processes.usage import Usage
from .waiting_calls import WaitingCall

_FAMILY, _LENGTH = struct.Struct("=H"), struct.Struct("=I")
_LONGEST_ADDRESS = 110
_MOST_NAMES = 1000
_BACKLOG, _CLIENT_BYTES = 128, 1 << 16


class Sockets:
    def __init__(self, paths: PathTraps, usage: Usage) -> None:
        self._paths, self._usage = paths, usage
        self._listener, self._calls = paths.listener, paths.calls
        self._files: set[Identity] = set()  # the socket files that this run has bound
        # For getsockname and getpeername, the address that a socket was given, by its inode.
        self._own_names: dict[int, bytes] = {}
        self._peer_names: dict[int, bytes] = {}

    def bind(self, number: int, address: int, length: int) -> int:
        path, number = self._path_at(number, address, length), as_int(number)
        if self._paths.process.status_of(number).st_ino in self._own_names:
            return -errno.EINVAL
        with socket.socket(socket.AF_UNIX) as made:

            def bind(name: str, folder: int) -> None:
                os.fchdir(folder)  # an address is too short for the host's whole path
                try:
                    made.bind(name)
                finally:
                    os.chdir("/")
                self._files.add(identity(os.lstat(name, dir_fd=folder)))

            try:
                named = self._paths.locate(path)
                self._calls.make_special(self._paths.process, *named, "a socket", bind)
            except FileExistsError:
                return -errno.EADDRINUSE
            made.listen(_BACKLOG)  # the caller's own `listen` does nothing
            self._usage.note_listener(os.fstat(made.fileno()).st_ino, _BACKLOG * _CLIENT_BYTES)
            self._replacer(number, made, path, self._own_names)()
        return 0

    def connect(self, number: int, address: int, length: int) -> int:
        path, number = self._path_at(number, address, length), as_int(number)
        try:
            pin = self._calls.pin(*self._paths.locate(path))
        except Outside:
            return -errno.ENOENT
        with contextlib.ExitStack() as held:
            held.callback(os.close, pin)
            if identity(os.fstat(pin)) not in self._files:
                return -errno.ECONNREFUSED
            made = held.enter_context(socket.socket(socket.AF_UNIX))
            # A client's data stays in memory until the connection is accepted, even if the client
            # has closed.
            made.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _CLIENT_BYTES // 2)
            replace = self._replacer(number, made, path, self._peer_names)
            paths, call, is_blocking = self._paths, self._paths.call, made.getblocking()

            def attempt() -> bool:
                made.setblocking(False)
                try:
                    made.connect(f"/proc/self/fd/{pin}")
                except BlockingIOError:  # its listener's queue is full
                    if is_blocking:
                        return False
                    raise
                made.setblocking(is_blocking)
                replace()
                self._listener.answer(call, 0)
                return True

            waiting = WaitingCall(call, paths.process, paths.thread, attempt, held.pop_all())
        return paths.waiting.add(waiting)

    def getsockname(self, number: int, answer: int, room: int) -> int | None:
        return self._name(self._own_names, number, answer, room)

    def getpeername(self, number: int, answer: int, room: int) -> int | None:
        return self._name(self._peer_names, number, answer, room)

    def _replacer(
        self, number: int, made: socket.socket, path: str, names: dict[int, bytes]
    ) -> Callable[[], None]:
        """Give `made` the flags of the caller's socket, and return a function that swaps them."""
        flags, call = self._paths.process.position_and_flags(number)[1], self._paths.call
        made.setblocking(not flags & os.O_NONBLOCK)
        if len(names) >= _MOST_NAMES:  # the oldest has probably been closed
            del names[next(iter(names))]
        names[os.fstat(made.fileno()).st_ino] = os.fsencode(path)
        return lambda: self._listener.replace(call, number, made.fileno(), flags)

    def _path_at(self, number: int, address: int, length: int) -> str:
        process = self._paths.process
        if not stat.S_ISSOCK(process.status_of(as_int(number)).st_mode):
            raise failure(errno.ENOTSOCK)
        if not _FAMILY.size <= as_int(length) <= _LONGEST_ADDRESS:
            raise failure(errno.EINVAL)
        given = process.read(address, as_int(length))
        if _FAMILY.unpack_from(given)[0] != socket.AF_UNIX:
            raise failure(errno.EINVAL)
        if not (path := given[_FAMILY.size :].partition(b"\0")[0]):
            message = "A Unix socket needs a path in /tmp. Abstract addresses are the host's."
            raise not_permitted(message)
        return os.fsdecode(path)

    def _name(self, names: dict[int, bytes], number: int, answer: int, room: int) -> int | None:
        process = self._paths.process
        if not names or (name := names.get(process.status_of(as_int(number)).st_ino)) is None:
            return None
        address = _FAMILY.pack(socket.AF_UNIX) + name + b"\0"
        process.write(answer, address[: _LENGTH.unpack(process.read(room, _LENGTH.size))[0]])
        process.write(room, _LENGTH.pack(len(address)))
        return 0
