"""Passes open file descriptors between processes, over Unix sockets."""

import contextlib
import errno
import fcntl
import os
import socket
import sys
from struct import Struct

NO_SIGPIPE = int(getattr(socket, "MSG_NOSIGNAL", 0))
_MOST_DESCRIPTORS = 64  # in one message
_DESCRIPTOR = Struct("i")
_ANCILLARY_BYTES = socket.CMSG_SPACE(_MOST_DESCRIPTORS * _DESCRIPTOR.size)
_CLOSE_ON_EXEC = int(getattr(socket, "MSG_CMSG_CLOEXEC", 0))
# A Python that was built for an old glibc lacks these constants.
_MEMFD_FLAGS = 0b11  # MFD_CLOEXEC | MFD_ALLOW_SEALING
_ADD_SEALS = 1033  # F_ADD_SEALS
_SEAL_CONTENTS = 0b1110  # F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE


class Closed(Exception):
    """The peer has gone."""


def send_with_descriptors(connection: socket.socket, data: bytes, *descriptors: int) -> None:
    """Send all of `data` with the descriptors. `socket.send_fds` would ignore MSG_NOSIGNAL."""
    packed = b"".join(map(_DESCRIPTOR.pack, descriptors))
    attached = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, packed)] * bool(packed)
    try:
        sent = connection.sendmsg([data], attached, NO_SIGPIPE)
    except OSError as error:
        if error.errno == errno.ETOOMANYREFS:  # descriptors in transit count as open files
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE)) from None
        raise
    if sent < len(data):
        connection.sendall(memoryview(data)[sent:], NO_SIGPIPE)


def receive_with_descriptors(
    connection: socket.socket, size: int, flags: int = 0
) -> tuple[bytes, list[int]]:
    """Replace `socket.recv_fds`, whose import on first use may fail in a confined worker."""
    try:
        data, attached, _, _ = connection.recvmsg(size, _ANCILLARY_BYTES, flags | _CLOSE_ON_EXEC)
    except ConnectionError:
        raise Closed from None
    if not data:
        raise Closed
    packed = attached[0][2] if attached else b""
    return data, [descriptor for (descriptor,) in _DESCRIPTOR.iter_unpack(packed)]


def file_holding(data: bytes, *, is_sealed: bool = True) -> int:
    """Return the descriptor of an unnamed file with `data`. A sealed file can't be changed."""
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
            fcntl.fcntl(descriptor, _ADD_SEALS, _SEAL_CONTENTS)
        on_failure.pop_all()
    return descriptor


def _new_memory_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("capsand", _MEMFD_FLAGS)
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)
    if (descriptor := int(libc.memfd_create(b"capsand", _MEMFD_FLAGS))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
