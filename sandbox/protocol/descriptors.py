"""Passing open descriptors between processes."""

import contextlib
import errno
import fcntl
import os
import socket
import sys
from struct import Struct

NO_SIGPIPE = int(getattr(socket, "MSG_NOSIGNAL", 0))
MOST_DESCRIPTORS = 64  # in one message
_DESCRIPTOR = Struct("i")
_ROOM = socket.CMSG_SPACE(MOST_DESCRIPTORS * _DESCRIPTOR.size)
_NOT_INHERITED = int(getattr(socket, "MSG_CMSG_CLOEXEC", 0))
# A Python that was built for an old glibc has no names for these.
_NOT_INHERITED_AND_SEALABLE, _ADD_SEALS, _AGAINST_ALL_CHANGES = 0b11, 1033, 0b1110


class Closed(Exception):
    """The peer has gone."""


def send_with_descriptors(connection: socket.socket, data: bytes, *descriptors: int) -> None:
    """Send all of `data`. `socket.send_fds` would drop the flags."""
    packed = b"".join(map(_DESCRIPTOR.pack, descriptors))
    attached = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, packed)] * bool(packed)
    try:
        sent = connection.sendmsg([data], attached, NO_SIGPIPE)
    except OSError as error:
        if error.errno == errno.ETOOMANYREFS:  # all that a user has in transit count as open files
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE)) from None
        raise
    if sent < len(data):
        connection.sendall(memoryview(data)[sent:], NO_SIGPIPE)


def receive_with_descriptors(
    connection: socket.socket, size: int, flags: int = 0
) -> tuple[bytes, list[int]]:
    """`socket.recv_fds` imports a module on first use, which a worker may be unable to do."""
    try:
        data, attached, _, _ = connection.recvmsg(size, _ROOM, flags | _NOT_INHERITED)
    except ConnectionError:
        raise Closed from None
    if not data:
        raise Closed
    packed = attached[0][2] if attached else b""
    return data, [descriptor for (descriptor,) in _DESCRIPTOR.iter_unpack(packed)]


def file_holding(data: bytes, *, is_sealed: bool = True) -> int:
    """Return a file with no name, positioned at its start. Nobody can change a sealed one."""
    if sys.platform != "linux":
        import tempfile

        with tempfile.NamedTemporaryFile() as temporary:
            temporary.write(data)
            temporary.flush()
            return os.open(temporary.name, os.O_RDONLY if is_sealed else os.O_RDWR)
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(os.close, descriptor := _new_memory_file())
        with open(descriptor, "wb", closefd=False) as file:
            file.write(data)
            file.seek(0)
        if is_sealed:
            fcntl.fcntl(descriptor, _ADD_SEALS, _AGAINST_ALL_CHANGES)
        on_failure.pop_all()
    return descriptor


def _new_memory_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("capsand", _NOT_INHERITED_AND_SEALABLE)
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)
    if (descriptor := int(libc.memfd_create(b"capsand", _NOT_INHERITED_AND_SEALABLE))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
