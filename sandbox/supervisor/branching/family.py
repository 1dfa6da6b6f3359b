"""A supervisor's connection to the router of its family: a session and all of its branches."""

import contextlib
import os
import resource
import socket

from ...protocol import messages
from ...protocol.descriptors import send_with_descriptors
from ..processes.groups import new_tether
from ..processes.server_line import ForkServerLink
from .router import MARK, ROUTE


class Family:
    def __init__(self, control: int) -> None:
        self.control = control

    @classmethod
    def start(cls, listener: int, server: ForkServerLink, worker: int) -> tuple["Family", int]:
        """Start a router on the listener. Return the connection, and the first worker's inbox."""
        near, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with near, far, contextlib.ExitStack() as on_failure:
            family = cls(near.fileno())
            on_failure.callback(os.close, inbox := family.add(worker))
            server.order(messages.Order(messages.ROUTE, 0), listener, far.fileno())
            on_failure.pop_all()
            near.detach()
        return family, inbox

    def add(self, worker: int) -> int:
        """Add a route, and return its inbox: a pipe of calls, whose closing kills the worker."""
        resource.prlimit(worker, MARK, (worker, resource.getrlimit(MARK)[1]))
        inbox, far = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        ends = far, *new_tether(worker)
        try:
            with socket.socket(fileno=os.dup(self.control)) as control:
                send_with_descriptors(control, ROUTE.pack(worker), *ends)
        except BaseException:
            os.close(inbox)
            raise
        finally:
            for end in ends:
                os.close(end)
        return inbox

    def close(self) -> None:
        os.close(self.control)
