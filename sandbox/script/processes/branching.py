"""Copies a session's worker, for `session.fork()`.

It calls the C library's `fork`, and not `os.fork`, whose hooks would reseed `random`. With one
Python thread they have nothing else to mend. The hooks of native libraries do run.
"""

import contextlib
import ctypes
import errno
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from ... import cpython, procfs
from ...paths import SCRATCH_ROOTS
from ...protocol import messages
from ...protocol.channel import Channel
from ..files import reasons
from ..host_client import host
from . import native_threads, relay

_TIMERS = signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF
_SECONDS_TO_START = 5
_RECOUNTS = 50  # a millisecond apart: a thread that has been told to end lives a moment longer
_libc = ctypes.PyDLL(None, use_errno=True)  # a PyDLL keeps the GIL


class _Uncopyable(Exception):
    """Its text follows "The session can't be forked: "."""


def fork(request: messages.Fork) -> bytes:
    """Return the step's last frame, or in the branch nothing."""
    try:
        if relay.is_running() or threading.active_count() > 1:
            _require_no_child()
        relay.stop()
        _require_one_python_thread()
        _require_no_private_database(request.is_staged)
        native_threads.stop_pools()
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
    """The supervisor checks this too, but too late: a child may need the relay or a thread."""
    own = str(os.getpid())
    for pid in os.listdir("/proc"):
        if pid.isdecimal() and pid != own:
            with contextlib.suppress(OSError):  # it has just ended
                name = procfs.read(f"/proc/{pid}/comm").strip().decode(errors="replace")
                raise _Uncopyable(messages.HAS_A_CHILD.format(name))


def _require_one_python_thread() -> None:
    """In the copy, a thread that was waiting for the GIL would be waited for in turn."""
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
    """SQLite refuses to write once its file has another inode, as the branch's copy would."""
    if (sqlite := sys.modules.get("_sqlite3")) is None:
        return
    classes = [sqlite.Connection]
    for cls in classes:
        classes += cls.__subclasses__()
    private = ("/",) if is_staged else tuple(root + "/" for root in SCRATCH_ROOTS)
    for each in gc.get_referrers(*classes):
        if issubclass(type(each), sqlite.Connection):
            for path in _files_of(sqlite, each):
                if path.startswith(private):
                    raise _Uncopyable(
                        f"it has a SQLite connection to {path}, of which the branch gets a copy. "
                        "Close the connection, and open it again afterwards"
                    )


def _files_of(sqlite: Any, connection: Any) -> list[str]:
    with contextlib.suppress(sqlite.Error):  # it is closed
        cursor = sqlite.Cursor(connection)  # which has no row factory
        return [os.fsdecode(row[2]) for row in cursor.execute("PRAGMA database_list")]
    return []


def _is_the_copy() -> bool:
    """Fork twice, so that the copy is an orphan, which the fork server inherits."""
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
    """No handler or finalizer of the script's runs in this block, or hears of its child."""
    mask = cpython.set_signal_mask(signal.SIG_BLOCK, range(1, signal.SIGRTMIN - 2))
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        signal.sigtimedwait([signal.SIGCHLD], 0)
        cpython.set_signal_mask(signal.SIG_SETMASK, mask)
        if was_collecting:
            gc.enable()


def _await_supervisor() -> None:
    """When this returns, the descriptors are the branch's own."""
    try:
        # A supervisor can replace only a descriptor that is below the process's limit.
        old = host.channel
        host.channel = Channel(relay.out_of_the_way(old.socket))
        host.channel.inbox, host.channel.is_eager = old.inbox, old.is_eager
        os.setpgid(0, 0)
        if _libc.setsid() == 0:
            cpython.note_new_process(threading)
            return
    except BaseException:
        pass
    os._exit(1)
