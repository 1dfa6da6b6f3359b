"""A process that passes each trapped call of a session or its branches to the right supervisor.

They all share one listener. Only one process can usefully read from it, but any may answer, so only
the calls pass through here. The fork server forks the router, which dies with that server.
"""

import contextlib
import errno
import os
import resource
import select
import socket
import struct

from ...protocol.descriptors import Closed, receive_with_descriptors
from ..listener import NOTICE, Listener

# RLIMIT_LOCKS. Linux ignores this limit and a script can't set it, so it serves as an inherited
# tag: its value is the pid of the worker whose session the process belongs to.
MARK = 10
ROUTE = struct.Struct("=Q")  # a worker's pid, sent with the descriptors of its route


class Router:
    def __init__(self, listener: int, control: int) -> None:
        self._listener, self._control = Listener(listener), socket.socket(fileno=control)
        # By worker: the pipe to its supervisor, and the ends of a tether whose closing kills it.
        self._routes: dict[int, list[int]] = {}
        self._poller = select.poll()
        for descriptor in (listener, control):
            self._poller.register(descriptor, select.POLLIN)

    def run(self) -> None:
        """Route calls until every supervisor has disconnected, or every worker has died."""
        with contextlib.suppress(Closed):
            while True:
                # The listener was registered first. Take the last event, so it can't starve others.
                descriptor, events = self._poller.poll()[-1]
                if descriptor == self._control.fileno():
                    self._add_routes()
                elif descriptor != self._listener.descriptor:
                    self._drop(next(p for p, r in self._routes.items() if r[0] == descriptor))
                elif events & select.POLLIN:
                    self._route_call()
                else:
                    return

    def _route_call(self) -> None:
        if (notice := self._listener.receive()) is None:
            return
        try:
            if (worker := resource.prlimit(notice[1], MARK)[0]) not in self._routes:
                self._add_routes()
            os.write(self._routes[worker][0], NOTICE.pack(*notice))
        except (OSError, KeyError):  # the caller or its supervisor has died
            self._listener.answer(notice[0], -errno.EIO)

    def _add_routes(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                flags = socket.MSG_DONTWAIT
                data, ends = receive_with_descriptors(self._control, ROUTE.size, flags)
                if (worker := ROUTE.unpack(data)[0]) in self._routes:  # its pid has been reused
                    self._drop(worker)
                self._routes[worker] = ends
                self._poller.register(ends[0], 0)  # only for POLLERR, when the supervisor is gone

    def _drop(self, worker: int) -> None:
        inbox, *tether = self._routes.pop(worker)
        self._poller.unregister(inbox)
        for descriptor in (inbox, *tether):
            os.close(descriptor)
