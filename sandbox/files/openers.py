"""Finds out whether any process has a file open.

The kernel grants a lease on a file only if nobody else has it open. So asking for a lease gives an
exact answer, which covers memory mappings and other containers too. Only the file's owner may ask,
and only on a local disk. In other cases we fall back on the descriptors that /proc lists.
"""

import contextlib
import fcntl
import os
import signal
import stat
import struct
from collections.abc import Collection, Iterable, Iterator

from .beneath import HAS_PROC

# NFS and the two SMB clients also refuse a lease when their server has not delegated the file.
_REMOTE_DISKS = (0x6969, 0xFF53_4D42, 0xFE53_4D42)
_is_remote: dict[int, bool] = {}  # by device


def is_open(pin: int, processes: Iterable[int], *, for_writing: bool) -> bool:
    """Return whether the pinned file is open. Without leases, check only `processes`."""
    by_lease = _by_lease(pin, for_writing)
    return is_open_in(pin, processes, for_writing) if by_lease is None else by_lease


def is_open_elsewhere(pin: int, own: Collection[int], *, for_writing: bool) -> bool:
    """Return whether a process that is not among `own` has the pinned file open."""
    by_lease = _by_lease(pin, for_writing)
    if by_lease is False or (by_lease and not is_open_in(pin, own, for_writing)):
        return by_lease
    everyone = (int(name) for name in (os.listdir("/proc") if HAS_PROC else ()) if name.isdigit())
    return is_open_in(pin, (pid for pid in everyone if pid not in own), for_writing)


def is_open_in(pin: int, processes: Iterable[int], for_writing: bool) -> bool:
    access = stat.S_IWUSR if for_writing else stat.S_IWUSR | stat.S_IRUSR
    return any(mode & access for _, mode in _links_to(pin, processes))


def is_locked_by(pin: int, processes: Iterable[int]) -> bool:
    for link, _ in _links_to(pin, processes):
        with contextlib.suppress(OSError), open(link.replace("/fd/", "/fdinfo/"), "rb") as about:
            if b"\nlock:" in about.read():
                return True
    return False


def has_any_open(pid: int) -> bool:
    """Return whether a process has a descriptor of a named file or folder. If in doubt, it has."""
    try:
        with os.scandir(f"/proc/{pid}/fd") as links:
            statuses = [link.stat() for link in links]
    except OSError:
        return True
    return not statuses or any(
        each.st_nlink and stat.S_IFMT(each.st_mode) in (stat.S_IFREG, stat.S_IFDIR)
        for each in statuses
    )


def file_system_of(descriptor: int) -> bytes:
    """Return the kernel's `struct statfs`. Python's `statvfs` omits the file system's type."""
    import ctypes  # imported late, since most applications never get here

    libc = ctypes.CDLL(None, use_errno=True)
    if libc.fstatfs(descriptor, answer := ctypes.create_string_buffer(4096)):
        raise OSError(ctypes.get_errno(), "")
    return answer.raw[:120]


def _by_lease(pin: int, for_writing: bool) -> bool | None:
    """Return whether the pinned file is open, or None if a lease can't tell."""
    if not HAS_PROC:
        return None
    try:
        if (device := os.fstat(pin).st_dev) not in _is_remote:
            _is_remote[device] = struct.unpack_from("I", file_system_of(pin))[0] in _REMOTE_DISKS
        if _is_remote[device]:
            return None
        reader = os.open(f"/proc/self/fd/{pin}", os.O_RDONLY | os.O_NONBLOCK)
        try:
            # Opening the file now would signal us. SIGURG, unlike SIGIO, is ignored by default.
            fcntl.fcntl(reader, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(reader, fcntl.F_SETLEASE, fcntl.F_RDLCK if for_writing else fcntl.F_WRLCK)
        finally:
            os.close(reader)
    except BlockingIOError:
        return True
    except (OSError, AttributeError):
        return None
    return False


def _links_to(pin: int, processes: Iterable[int]) -> Iterator[tuple[str, int]]:
    """Yield each /proc link to the pinned file, and its mode, which shows the access mode."""
    wanted = os.fstat(pin)
    for pid in processes:
        with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as links:
            for link in links:
                with contextlib.suppress(OSError):  # it has just been closed
                    if os.path.samestat(link.stat(), wanted):
                        yield link.path, os.lstat(link).st_mode
