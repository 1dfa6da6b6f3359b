"""Copies a session's worker, for `session.fork()`.

This calls the C library's `fork` and not `os.fork`, whose hooks would reseed `random`. With only
one Python thread, those hooks have nothing else to repair. The hooks of native libraries do run.
"""

import contextlib
import ctypes
import errno
import fcntl
import functools
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

from ... import cpython, procfs
from ...paths import DATA_ROOT, SCRATCH_ROOTS
from ...protocol import messages
from ...protocol.channel import Channel
from ..files import reasons, streams
from ..files.install import replace
from ..host_client import host
from . import native_threads, relay

_TIMERS = signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF
_SIGNALS = [*range(1, 32), messages.STOP_SIGNAL]
_SECONDS_TO_START = 5
_RECOUNTS = 50  # a millisecond apart: a thread that has been told to end lives a moment longer
_ARCHIVES = {
    "bz2": "BZ2File",
    "gzip": "GzipFile",
    "lzma": "LZMAFile",
    "tarfile": "TarFile",
    "zipfile": "ZipFile",
}
_libc = ctypes.PyDLL(None, use_errno=True)  # a PyDLL keeps the GIL


class _Uncopyable(Exception):
    """The session can't be forked. The message completes "The session can't be forked: "."""


def fork(request: messages.Fork) -> bytes:
    """Fork the session. Return the step's last frame, which is empty in the branch."""
    try:
        if relay.is_running() or cpython.count_other_threads():
            _require_no_child()
        relay.stop()
        _require_one_python_thread()
        _require_no_private_database(request.is_staged)
        if not request.is_staged:
            _require_no_shared_archive()
        if not native_threads.stop_pools():
            raise _Uncopyable("pyarrow is still reading ahead. Finish or close its reader first")
        if _is_the_copy():
            return b""
        # Only now, since some libraries stop their threads as the process forks.
        if name := native_threads.one_that_is_needed():
            raise _Uncopyable(
                f"a library has started the thread {name!r}, without which it could hang. "
                "Fork before using that library"
            )
    except _Uncopyable as refusal:
        return messages.frame(messages.Report("err", str(refusal)))
    return messages.frame(messages.Finished(None))


def _require_no_child() -> None:
    """Refuse if there is a child. The supervisor checks too, but only after the relay has ended."""
    own = str(os.getpid())
    for pid in os.listdir("/proc"):
        if pid.isdecimal() and pid != own:
            with contextlib.suppress(OSError):  # it has just ended
                name = procfs.read(f"/proc/{pid}/comm").strip().decode(errors="replace")
                raise _Uncopyable(messages.HAS_A_CHILD.format(name))


def _require_one_python_thread() -> None:
    """Refuse if other threads run. In the copy, the GIL could be left waiting for one of them."""
    for _ in range(_RECOUNTS):
        if not cpython.count_other_threads():
            return
        time.sleep(0.001)
    names = [each.name for each in threading.enumerate() if each is not threading.main_thread()]
    raise _Uncopyable(
        f"its thread {names[0] if names else 'from _thread'!r} is running. "
        "Join that, or shut down the pool that it belongs to"
    )


def _require_no_private_database(is_staged: bool) -> None:
    """Refuse a database that would be copied, since SQLite can't write once its inode changes."""
    private = ("/",) if is_staged else tuple(root + "/" for root in SCRATCH_ROOTS)
    for connection in _instances_of({"_sqlite3": "Connection"}):
        for path in _files_of(sys.modules["_sqlite3"], connection):
            if path.startswith(private):
                raise _Uncopyable(
                    f"it has a SQLite connection to {path}, of which the branch gets a copy. "
                    "Close the connection, and open it again afterwards"
                )


def _require_no_shared_archive() -> None:
    """Refuse an archive that is being written, since both sides would write its ending."""
    for archive in _instances_of(_ARCHIVES) if streams.any_open() else ():
        with contextlib.suppress(AttributeError, OSError, ValueError):  # it has no open file
            file = getattr(archive, "fp", None) or getattr(archive, "fileobj", archive)
            path = os.readlink(f"/proc/self/fd/{file.fileno()}")
            if path.startswith(DATA_ROOT + "/") and fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE:
                raise _Uncopyable(
                    f"it is writing the archive {path}, which the branch would share. "
                    "Close that first, or use a staged session"
                )


def _instances_of(names: Mapping[str, str]) -> list[Any]:
    """Return the instances of the classes that `names` lists by module, if those are imported."""
    classes = [getattr(sys.modules[at], name) for at, name in names.items() if at in sys.modules]
    for cls in classes:
        classes += cls.__subclasses__()
    return [each for each in gc.get_referrers(*classes) if type(each) in classes]


def _files_of(sqlite: Any, connection: Any) -> list[str]:
    try:
        cursor = sqlite.Cursor(connection)  # which has no row factory
        return [os.fsdecode(row[2]) for row in cursor.execute("PRAGMA database_list")]
    except sqlite.ProgrammingError:  # it is closed
        return []
    except sqlite.Error:
        raise _Uncopyable("a SQLite connection does not say what its file is. Close it") from None


def _is_the_copy() -> bool:
    """Fork twice, so that the fork server inherits the copy. Return True in the copy."""
    timers = [*map(signal.getitimer, _TIMERS)]
    with _unnoticed_child():
        if (middle := _libc.fork()) == 0:
            if (copy := _libc.fork()) != 0:
                os._exit(copy < 0)
            _await_supervisor()
            for which, (delay, interval) in zip(_TIMERS, timers, strict=True):
                signal.setitimer(which, delay, interval)
            return True
        if middle < 0:
            number = ctypes.get_errno()
            reason = (reasons.reason_for(number) or (0, os.strerror(number)))[1]
            raise _Uncopyable(f"it can't start its copy. {reason.rstrip('.')}")
        with contextlib.suppress(ChildProcessError):  # the script ignores SIGCHLD
            if os.waitpid(middle, 0)[1]:
                raise _Uncopyable("it can't start its copy. End its child processes first")
    give_up = time.monotonic() + _SECONDS_TO_START
    while _libc.setsid() and ctypes.get_errno() == errno.EAGAIN and time.monotonic() < give_up:
        time.sleep(0.0001)
    return False


@contextlib.contextmanager
def _unnoticed_child() -> Iterator[None]:
    """Keep the script's handlers and finalizers from running, and from noticing the child."""
    mask, was_collecting = cpython.set_signal_mask(signal.SIG_BLOCK, ()), gc.isenabled()
    own = os.getpid()
    try:
        gc.disable()
        cpython.set_signal_mask(signal.SIG_BLOCK, _SIGNALS)
        yield
    except BaseException:
        if os.getpid() != own:  # it must not answer in the session's place
            os._exit(1)
        raise
    finally:
        signal.sigtimedwait([signal.SIGCHLD], 0)
        if was_collecting:
            gc.enable()
        cpython.set_signal_mask(signal.SIG_SETMASK, mask)


def _await_supervisor() -> None:
    """Wait until the supervisor has replaced the descriptors by the branch's own."""
    # A supervisor can replace only a descriptor that is below the process's limit.
    old = host.channel
    host.channel = Channel(relay.out_of_the_way(old.socket))
    host.channel.inbox, host.channel.is_eager = old.inbox, old.is_eager
    os.setpgid(0, 0)
    if _libc.setsid():
        os._exit(1)
    cpython.note_new_process(threading)
    _keep_the_channel_open()


@functools.cache
def _keep_the_channel_open() -> None:
    """Protect a branch's channel from `os.close`. The filter protects only the original number."""
    close = os.close

    def close_one(fd: int) -> None:
        close(-1 if fd == host.channel.socket.fileno() else fd)

    def closerange(fd_low: int, fd_high: int, /) -> None:
        for number in range(fd_low, min(fd_high, os.sysconf("SC_OPEN_MAX"))):
            with contextlib.suppress(OSError):
                close_one(number)

    replace(os, "close", functools.wraps(close)(close_one))
    replace(os, "closerange", functools.wraps(os.closerange)(closerange))
