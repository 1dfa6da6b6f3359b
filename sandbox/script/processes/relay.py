"""Lets a forked child use the capabilities: a thread of the worker passes its messages on.

The host hears only the worker, so the run's limits and `on_call` apply as they always do. Every
child inherits one end of a socket, the hub. At its first message it sends its own socket there.
"""

import _thread
import contextlib
import errno
import fcntl
import os
import resource
import select
import signal
import socket
import warnings

from ...protocol import messages, wire
from ...protocol.channel import Channel
from ...protocol.descriptors import Closed, receive_with_descriptors, send_with_descriptors
from ..files import reasons
from ..host_client import host
from ..replacing import unpatched

_KEPT_DESCRIPTORS = 48  # the highest, so that a script's own get the numbers that they usually do
_NO_RELAY = (
    "A child process can use a capability only through a thread of the script's own process, "
    "and that can't be reached. Return the data, and use the capability there."
)
_OTHER_FOLDER = (
    "A capability takes relative paths from the working directory of the script's own process, "
    "and this child has another. Give an absolute path."
)


class _Relay:
    def __init__(self) -> None:
        self.is_wanted = True
        self._hub: socket.socket | None = None  # the children's end
        self._own_ends: dict[int, Channel] = {}  # in the worker: its end of the hub comes first
        self._has_started = False
        self._line: Channel | None = None  # in a child

    def before_fork(self) -> None:
        if self.is_wanted and not (self._hub or host.forward):
            with contextlib.suppress(OSError):  # no descriptor is free
                near, self._hub = map(out_of_the_way, socket.socketpair())
                self._own_ends[near.fileno()] = Channel(near)

    def in_parent(self) -> None:
        if self._own_ends and not self._has_started:
            self._has_started = True
            # Python 3.12 and later would warn of this thread at the next fork.
            warnings.filterwarnings("ignore", "This process .* is multi-threaded")
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            try:
                _thread.start_new_thread(self._serve, ())  # `threading` must not list it
            except RuntimeError:
                # Fetching the reason keeps it from becoming a warning.
                reasons.reason_for(errno.EAGAIN)
                self._close_all()
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def in_child(self) -> None:
        self._close_all()
        with contextlib.suppress(OSError):
            (self._line or host.channel).socket.close()
        self._line = None
        host.start_afresh(self._forward)

    def is_running(self) -> bool:
        return self._has_started

    def stop(self) -> None:
        """Close the hub, which ends the thread once no child is left. A fork starts it again."""
        if hub := self._hub:
            self._hub, self._has_started = None, False
            hub.close()

    def _close_all(self) -> None:
        while self._own_ends:
            self._own_ends.popitem()[1].socket.close()

    # In a child.

    def _forward(self, frame: bytes, is_answered: bool, folder: str | None) -> bytes:
        line, self._line = self._line, None  # a line on which a call was cut short is dropped
        try:
            line = line or self._connect()
            line.send((frame, is_answered, folder))
            answer: bytes = line.receive()
        except (Closed, OSError) as error:
            if not isinstance(error, Closed) and error.errno is None:
                raise  # from a signal handler of the script's
            if is_answered:
                raise RuntimeError(_NO_RELAY) from None
            return b""
        self._line = line
        return answer

    def _connect(self) -> Channel:
        if self._hub is None:
            raise Closed
        near, far = socket.socketpair()
        with far:
            send_with_descriptors(self._hub, b"\0", far.fileno())
        return Channel(out_of_the_way(near))

    # In the worker's thread.

    def _serve(self) -> None:
        hub = next(iter(self._own_ends))
        with contextlib.suppress(Closed, OSError, ValueError):  # these descriptors have been closed
            while True:
                for number in select.select(list(self._own_ends), [], [])[0]:
                    (self._accept if number == hub else self._pass_on)(self._own_ends[number])
        self._close_all()

    def _accept(self, hub: Channel) -> None:
        for descriptor in receive_with_descriptors(hub.socket, 1)[1]:
            line = out_of_the_way(socket.SocketType(fileno=descriptor))
            self._own_ends[line.fileno()] = Channel(line)

    def _pass_on(self, line: Channel) -> None:
        try:
            while True:
                frame, is_answered, folder = line.receive()
                if folder is not None and folder != unpatched.getcwd():
                    refusal = messages.frame(messages.Raised("RuntimeError", _OTHER_FOLDER))
                    line.send(refusal[wire.LENGTH.size :])
                elif is_answered:
                    line.send(host.exchange(frame))
                else:
                    host.send(frame)
                    line.send(b"")  # the child waits, or the run could end before its warning came
                if not line.has_unread:
                    return
        except (Closed, MemoryError, OSError, wire.Malformed, wire.TooLarge):
            self._own_ends.pop(line.socket.fileno()).socket.close()


def out_of_the_way(connection: socket.SocketType) -> socket.socket:
    limit = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], 900)  # `select` takes no high ones
    try:
        least = max(limit - _KEPT_DESCRIPTORS, 3)
        number = fcntl.fcntl(connection, fcntl.F_DUPFD_CLOEXEC, least)
        connection.close()
    except OSError:
        number = connection.detach()
    return socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, number)


_relay = _Relay()
is_running, stop = _relay.is_running, _relay.stop


def install(*, has_capabilities: bool) -> None:
    """Register the fork hooks. Do so in the worker, since the server's forks must not run them."""
    _relay.is_wanted = has_capabilities
    os.register_at_fork(
        before=_relay.before_fork, after_in_parent=_relay.in_parent, after_in_child=_relay.in_child
    )
