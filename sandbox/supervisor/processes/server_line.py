"""Sends a supervisor's orders to the fork server."""

import errno
import os
import socket

from ...files.errors import failure
from ...protocol import messages
from ...protocol.descriptors import Closed, receive_with_descriptors, send_with_descriptors

_SECONDS_TO_ANSWER = 10


class ForkServerLink:
    def __init__(self, descriptor: int) -> None:
        """`descriptor` is a copy of the application's socket to the fork server."""
        self.descriptor = descriptor

    def close(self) -> None:
        os.close(self.descriptor)

    def order(self, order: messages.Order, *descriptors: int) -> None:
        with socket.socket(fileno=os.dup(self.descriptor)) as server:
            # A timeout sets O_NONBLOCK, which the application's copy shares. That has a timeout
            # too, so nothing changes for it.
            server.settimeout(_SECONDS_TO_ANSWER)
            send_with_descriptors(server, messages.ORDER.pack(*order), *descriptors)

    def open_memory(self, pid: int) -> int:
        """Have the fork server open /proc/PID/mem. Under Yama, only an ancestor may do that."""
        near, far = socket.socketpair()
        with near:
            near.settimeout(_SECONDS_TO_ANSWER)
            with far:
                self.order(messages.Order(messages.OPEN_MEMORY, 0, pid=pid), far.fileno())
            try:
                return receive_with_descriptors(near, 1)[1][0]
            except (Closed, IndexError):
                raise failure(errno.ESRCH) from None
