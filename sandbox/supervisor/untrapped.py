"""The frontend for workers whose calls can't be trapped: `open` and `os` send it messages.

The messages are untrusted. One table lists every operation with the types of its arguments.
"""

import errno
import os
import signal
import socket
import time
from collections.abc import Callable

from ..files.errors import Refusal, as_errno
from ..paths import DATA_ROOT
from ..protocol import messages, wire
from ..protocol.channel import Channel, Expired
from ..protocol.descriptors import Closed
from ..results import UnwrapError
from .file_calls import Fifo, FileCalls, check_owner
from .processes.process import Process

_SECONDS_FOR_A_MESSAGE = 1.0  # so that half a message can't stall the supervisor
_FLAGS = os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC | os.O_APPEND | os.O_DIRECTORY
_FLAGS |= os.O_NOFOLLOW | os.O_SYNC | os.O_NOCTTY | os.O_ASYNC
_LONGEST_PATH = 4096


class _Opened(int):
    """A descriptor that goes to the worker with the answer."""


class Untrapped:
    def __init__(self, descriptor: int, process: Process, calls: FileCalls) -> None:
        self.descriptor = descriptor
        self.process = p = process
        self._channel = Channel(socket.socket(fileno=descriptor))
        self._calls = c = calls
        # For each operation, its handler and the types of its arguments.
        self._table: dict[str, tuple[Callable[..., object], tuple[type, ...]]] = {
            "open": (self._open, (str, int, int)),
            "stat": (lambda path, follow: _fields(c.status(path, p.folder, follow)), (str, bool)),
            "access": (lambda path, access: c.check_access(path, p.folder, access), (str, int)),
            "readlink": (lambda path: c.read_link(path, p.folder), (str,)),
            "list": (self._list, (str,)),
            "chdir": (lambda path: p.enter(c.find_folder(path, p.folder)), (str,)),
            "getcwd": (lambda: c.working_folder(p), ()),
            "mkdir": (lambda path, mode: c.make_folder(p, path, p.folder, mode), (str, int)),
            "symlink": (lambda to, path: c.make_symlink(p, path, p.folder, to), (str, str)),
            "link": (lambda *two: c.make_hard_link(p, *self._named(*two), False), (str, str)),
            "remove": (lambda path, is_folder: c.remove(path, p.folder, is_folder), (str, bool)),
            "rename": (lambda *two: c.rename(*self._named(*two)), (str, str)),
            "truncate": (self._truncate, (str, int)),
            "shortening": (self._keep_open_file, (int, int)),
            "chmod": (lambda path, mode: c.set_attribute(path, p.folder, mode), (str, int)),
            "touch": (lambda path: c.set_attribute(path, p.folder, None), (str,)),
            "utime": (self._utime, (str, int, int, bool)),
            "chown": (lambda at, *ids: check_owner(c.status(at, p.folder), *ids), (str, int, int)),
            "umask": (p.set_umask, (int,)),
            "size limit": (lambda: c.space.ledger.size_message, ()),
        }

    def close(self) -> None:
        self._channel.socket.close()

    def serve(self) -> None:
        """Answer the message that is waiting. A worker that breaks the protocol is killed."""
        self._channel.deadline = time.monotonic() + _SECONDS_FOR_A_MESSAGE
        try:
            body = self._channel.receive_body(most_bytes=1 << 16)
            answer = self._answer(messages.recognize(wire.decode(body, takes_tables=False)))
            self._channel.deadline = time.monotonic() + _SECONDS_FOR_A_MESSAGE
            if type(answer) is _Opened:
                try:
                    self._channel.send_frame(self._returned(None), answer)
                finally:
                    os.close(answer)
            elif isinstance(answer, messages.Refused):
                self._channel.send_frame(messages.frame(answer))
            else:
                self._channel.send_frame(self._returned(answer))
        except (wire.Malformed, Expired):
            self.process.signal(signal.SIGKILL)
        except Closed:
            pass

    def _returned(self, value: object) -> bytes:
        copied, self._calls.copied = self._calls.copied, []
        try:
            return messages.frame(messages.Returned((value, copied)))
        except wire.TooLarge:
            return messages.frame(messages.Refused(errno.EOVERFLOW, ""))

    def _answer(self, call: object) -> object:
        if type(call) is not messages.FileCall:
            raise wire.Malformed("an unknown message")
        handler, kinds = self._table.get(call.operation, (None, None))
        if handler is None or tuple(map(type, call.args)) != kinds:
            raise wire.Malformed("an unknown use of a file")
        try:
            if any(type(each) is str and len(each) >= _LONGEST_PATH for each in call.args):
                return messages.Refused(errno.ENAMETOOLONG, "")
            return handler(*call.args)
        except (OSError, UnwrapError) as error:
            return messages.Refused(*as_errno(error))
        except (OverflowError, ValueError):  # a huge number, a NUL, or half a surrogate pair
            return messages.Refused(errno.EINVAL, "")

    def _named(self, old: str, new: str) -> tuple[tuple[str, str], tuple[str, str]]:
        return (old, self.process.folder), (new, self.process.folder)

    def _open(self, path: str, flags: int, mode: int) -> _Opened:
        """Open a file. Never hand over a folder, through which a worker could leave the mounts."""
        try:
            opened = self._calls.open(self.process, path, self.process.folder, flags & _FLAGS, mode)
        except Fifo as fifo:
            os.close(fifo.pin)
            raise Refusal("A FIFO needs trapped calls.", "unsupported", errno.EOPNOTSUPP) from None
        if os.path.isdir(opened):
            os.close(opened)
            raise IsADirectoryError(errno.EISDIR, "")
        return _Opened(opened)

    def _list(self, path: str) -> bytes:
        """Return each entry as its `d_type` byte, its name and a NUL."""
        entries = self._calls.entries(path, self.process.folder)
        packed = (b"%c%s\0" % (kind >> 12 or 1, os.fsencode(name)) for name, kind, _ in entries)
        return b"".join(packed)

    def _truncate(self, path: str, size: int) -> None:
        if size < 0:
            raise ValueError
        self._calls.truncate(path, self.process.folder, size)

    def _keep_open_file(self, device: int, inode: int) -> None:
        """Keep the contents of an open file that the worker is about to truncate."""
        space = self._calls.space
        if (entry := space.ledger.watched.get((device, inode))) and entry.path:
            with space.mounts.locate(os.path.join(DATA_ROOT, entry.path)) as place:
                space.keep_copy(place)

    def _utime(self, path: str, read: int, changed: int, follow: bool) -> None:
        self._calls.set_attribute(path, self.process.folder, (read, changed), follow)


def _fields(status: os.stat_result) -> object:
    """Return the arguments from which the worker rebuilds a `stat_result`."""
    return status.__reduce__()[1]
