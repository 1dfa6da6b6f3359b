"""Has the fork server open a process's memory, which under Yama only an ancestor may do."""

import errno
import os
import socket

from ...files.errors import failure
from ...protocol import messages
from ...protocol.descriptors import Closed, receive_with_descriptors, send_with_descriptors

_SECONDS_TO_ANSWER = 10


class ServerLine:
    def __init__(self, descriptor: int) -> None:
        """`descriptor` is a copy of the application's socket to the fork server."""
        self._descriptor = descriptor

    def close(self) -> None:
        os.close(self._descriptor)

    def open_memory(self, pid: int) -> int:
        order = messages.ORDER.pack(*messages.Order(messages.OPEN_MEMORY, pid))
        near, far = socket.socketpair()
        with near, socket.socket(fileno=os.dup(self._descriptor)) as server:
            # The application has a timeout on this socket too, so its shared flags stay the same.
            server.settimeout(_SECONDS_TO_ANSWER)
            near.settimeout(_SECONDS_TO_ANSWER)
            with far:
                send_with_descriptors(server, order, far.fileno())
            try:
                return receive_with_descriptors(near, 1)[1][0]
            except (Closed, IndexError):
                raise failure(errno.ESRCH) from None
