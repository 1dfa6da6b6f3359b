"""Starts supervisors, and keeps those that are idle for later runs."""

import atexit
import contextlib
import mmap
import os
import select
import signal
import socket
import subprocess
import time
import weakref
from collections.abc import Callable

from ..cores import usable_cores
from ..protocol import supervision
from ..protocol.descriptors import file_holding
from ..protocol.supervision import Link
from . import forks
from .launcher import PACKAGE_FOLDER, command_for

_SECONDS_TO_TIDY = 5


def _spawn(orders: int, news: int, page: int, stderr: int) -> int:
    process = subprocess.Popen(
        [*command_for("supervisor.main"), PACKAGE_FOLDER, *map(str, (orders, news, page))],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=stderr,
        pass_fds=(orders, news, page),
        env={},
        cwd="/",
        start_new_session=True,  # a signal to the application's process group must not reach it
    )
    process.returncode = 0  # this keeps `subprocess` from reaping it, which `_close` does
    return process.pid


class Supervisor:
    def __init__(self, start: Callable[[int, int, int, int], int] = _spawn) -> None:
        """Start a supervisor. `start` passes it four descriptors, and returns its pid."""
        self.identity = _identity()
        self.library_of: object = None  # the fork server whose library it was last sent
        with forks.postponed, contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            ends = []
            for _ in range(2):
                near, far = socket.socketpair()
                ends.append((Link(ours.enter_context(near)), theirs.enter_context(far).fileno()))
            (self.orders, far_orders), (self.news, far_news) = ends
            page = file_holding(bytes(supervision.METERS_BYTES), is_sealed=False)
            theirs.callback(os.close, page)
            self.meters = memoryview(mmap.mmap(page, supervision.METERS_BYTES)).cast("d")
            stderr, far_stderr = os.pipe()
            ours.callback(os.close, stderr)
            theirs.callback(os.close, far_stderr)
            self.pid = start(far_orders, far_news, page, far_stderr)
            links = self.orders, self.news
            self.close = weakref.finalize(self, _close, os.getpid(), self.pid, stderr, *links)
            forks.watch(self)
            ours.pop_all()

    @property
    def is_alive(self) -> bool:
        if self.orders.socket.fileno() < 0:
            return False
        poller = select.poll()
        poller.register(self.orders.socket, select.POLLHUP)
        return not poller.poll(0)

    def after_fork(self) -> None:
        """Close the child's copies of the sockets, so that the supervisor sees the parent die."""
        self.close()


def _close(parent: int, pid: int, stderr: int, *links: Link) -> None:
    """Close a supervisor's sockets, upon which it cleans up and exits, and then reap it."""
    for link in links:
        link.close()
    said, give_up = b"", time.monotonic() + _SECONDS_TO_TIDY
    with open(stderr, "rb", 0) as pipe:
        if os.getpid() != parent:
            return
        (poller := select.poll()).register(pipe, select.POLLIN)
        while is_ready := poller.poll(max(give_up - time.monotonic(), 0) * 1000):
            if not (more := pipe.read(1 << 16)):
                break
            said += more
    if not is_ready:  # it still holds the pipe, so its pid has not been reused
        os.kill(pid, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):  # the application has reaped it
        os.waitpid(pid, 0)
    if said:  # the trace names paths of the host, so only the application may see it
        import logging  # slow to load

        trace = said[-5000:].decode(errors="backslashreplace")
        logging.getLogger("capsand").error("A supervisor failed in capsand's own code:\n%s", trace)


def _identity() -> tuple[object, ...]:
    """Return the process's credentials. A supervisor is not reused once they have changed."""
    return os.geteuid(), os.getegid(), os.getgroups()


_idle: list[Supervisor] = []
atexit.register(_idle.clear)


def take() -> Supervisor:
    with contextlib.suppress(IndexError):
        while True:
            if (supervisor := _idle.pop()).is_alive and supervisor.identity == _identity():
                return supervisor
            supervisor.close()
    return Supervisor()


def most_idle() -> int:
    return max(8, 4 * usable_cores())


def give_back(supervisor: Supervisor) -> None:
    if len(_idle) < most_idle():
        _idle.append(supervisor)
    else:
        supervisor.close()
