"""Asks the supervisor why a file call failed, since a system call can return only an errno."""

import contextlib
import errno
import os

from ...paths import REASONS
from ..host_client import host
from . import remote
from .mount import mount

_SAY_ALL = (None, errno.EEXIST, errno.EISDIR, errno.ENOTDIR)
_read_link = os.readlink
_stopped_writes: list[object] = []


def reason_for(number: int | None) -> tuple[int, str] | None:
    """Return the errno and words for the last call that failed with `number`, if there are any."""
    if not mount.is_active or number in _SAY_ALL:
        return None
    with contextlib.suppress(OSError):
        if mount.is_trapped:
            own, _, words = _read_link(f"{REASONS}{number}").partition(" ")
            return (int(own), words) if words else None
        if number == errno.EFBIG:
            return errno.EDQUOT, remote.ask("size limit")
    return None


def explained(error: OSError) -> OSError:
    reason = reason_for(error.errno)
    return OSError(*reason) if reason else error


def add_reason(error: OSError) -> None:
    """Reword an error that has ended the script, unless it has been worded already."""
    is_plain = isinstance(error.errno, int) and error.strerror == os.strerror(error.errno)
    if is_plain and (reason := reason_for(error.errno)):
        error.strerror = reason[1].rstrip(".")
    if error.errno in (errno.EFBIG, errno.EDQUOT):
        _stopped_writes.clear()


def note_stopped_write(*_: object) -> None:
    """Handle SIGXFSZ, which the kernel sends with each write that the limit stops."""
    _stopped_writes[:] = [None]


def warn_of_stopped_writes() -> None:
    """Warn of a write that hit the limit, since native code or a finalizer may hide the error."""
    if _stopped_writes and (reason := reason_for(errno.EFBIG)):
        host.warn(f"A file was not written whole. {reason[1]}")
    _stopped_writes.clear()
