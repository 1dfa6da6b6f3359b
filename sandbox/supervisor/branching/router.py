"""A process that passes each trapped call of a session or its branches to the right supervisor.

All of them share one listener, from which only one process may read. Any may answer, so only the
calls come through here. The fork server forks the router, and it dies with that server.
"""

import contextlib
import errno
import os
import resource
import select
import socket
import struct
from typing import NamedTuple

from ...protocol.descriptors import Closed, receive_with_descriptors
from ..listener import NOTICE, Listener

# Linux no longer uses RLIMIT_LOCKS, and a script can't set it. So it serves as a mark that every
# process inherits: its value is the pid of the worker to whose session the process belongs.
MARK = 10
ROUTE = struct.Struct("=Q")  # a worker's pid. With it come the ends that `Route` lists


class Route(NamedTuple):
    inbox: int  # a pipe to the worker's supervisor
    tether: list[int]  # closing it kills the worker


class Router:
    def __init__(self, listener: int, control: int) -> None:
        self._listener, self._control = Listener(listener), socket.socket(fileno=control)
        self._routes: dict[int, Route] = {}
        self._poller = select.poll()
        for descriptor in (listener, control):
            self._poller.register(descriptor, select.POLLIN)

    def run(self) -> None:
        """Return when every supervisor has let go, or every worker has died."""
        with contextlib.suppress(Closed):
            while True:
                descriptor, events = self._poller.poll()[
                    -1
                ]  # a busy listener must not hide the rest
                if descriptor == self._control.fileno():
                    self._add_routes()
                elif descriptor != self._listener.descriptor:
                    self._drop(next(p for p, r in self._routes.items() if r.inbox == descriptor))
                elif events & select.POLLIN:
                    self._pass_on()
                else:
                    return

    def _pass_on(self) -> None:
        if (notice := self._listener.receive()) is None:
            return
        try:
            if (worker := resource.prlimit(notice[1], MARK)[0]) not in self._routes:
                self._add_routes()
            os.write(self._routes[worker].inbox, NOTICE.pack(*notice))
        except (OSError, KeyError):  # the caller or its supervisor has died
            self._listener.answer(notice[0], -errno.EIO)

    def _add_routes(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                data, ends = receive_with_descriptors(
                    self._control, ROUTE.size, socket.MSG_DONTWAIT
                )
                if (worker := ROUTE.unpack(data)[0]) in self._routes:  # its pid has been reused
                    self._drop(worker)
                self._routes[worker] = Route(ends[0], ends[1:])
                self._poller.register(ends[0], 0)  # for the error that says that it has no reader

    def _drop(self, worker: int) -> None:
        inbox, tether = self._routes.pop(worker)
        self._poller.unregister(inbox)
        for descriptor in (inbox, *tether):
            os.close(descriptor)
