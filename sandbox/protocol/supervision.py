"""What the application and a supervisor say to each other.

Both are trusted, so their messages are pickles. Each side makes its own pickles, and what came from
a worker is in them only as text, bytes and numbers.
"""

import os
import pickle
import socket
import struct
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from .descriptors import Closed, receive_with_descriptors, send_with_descriptors

Effect = Literal["read", "write"]
MOST_BYTES_READ = 64 << 20
MOST_CALLS_LOGGED = 1000

# The two sides also share a page of memory, for figures that change too often to be sent. These are
# its slots. The application writes the first three, and the supervisor the others.
DEADLINE = 0  # on time.monotonic's clock. It is 0 once the run has been stopped
CAPABILITY_CALLS = 1
IMAGE_BYTES = 2
FILE_CALLS = 3
GROWTH = 4
HAS_CHANGED_FOLDER = 5  # the script's working directory is no longer the data directory
HAS_FORKED = 6
METERS_BYTES = 8 * 7

_HEAD = struct.Struct("<QI")  # the size of the pickle, and the number of descriptors with it
_READ_BYTES = 1 << 16


# From the application. Those that are not answered say so.


class Folder(NamedTuple):
    """A folder of the host. Its descriptor comes with the message."""

    host_paths: tuple[str, ...]
    protected: tuple[str, ...] = ()


class Attach(NamedTuple):
    """Starts a run or a session. It brings the data directory and each mount, and has no answer."""

    data: Folder
    mounts: dict[str, Folder]
    aliases: dict[str, str]
    home: str  # where scratch space and the stage are to be made. Empty if there are to be none
    umask: int | None
    is_staged: bool
    keeps_old: bool
    no_files: str | None  # the reason, if the data directory is withheld
    no_writes: str | None


class Adopt(NamedTuple):
    """Brings the descriptors by which a worker is served. It has no answer."""

    pid: int
    trapped: dict[int, str]  # the names of the trapped calls. If it is empty, calls are messages
    library: Any  # the Grants, or None if they are those of the last worker
    cores: int
    threads: int
    processes: int
    memory_mb: int
    held: int  # the bytes of memory that it has from the fork server
    descriptors: int


class BeginStep(NamedTuple):
    """It has no answer."""

    write_mb: float
    files: float
    calls: float
    shares_disk: bool
    branches: bool = False  # the worker is to make a copy of itself, for Branch
    is_command: bool = False
    asks: bool = False  # there is an `on_call`


class Serve(NamedTuple):
    """For the rest of the step, the worker's calls are to be served. It has no answer."""


class EndStep(NamedTuple):
    """Answered with a StepReport."""

    has_failed: bool
    ends_worker: bool
    was_stopped: bool = False  # by a limit or by the application, so its children end too


class Use(NamedTuple):
    """Calls a method of `Members`. With `elsewhere`, it brings another directory to do that in."""

    method: str
    arguments: tuple[object, ...]
    from_the_top: bool = False  # and not from the script's working directory
    elsewhere: Folder | None = None


class Manage(NamedTuple):
    """Calls a method that acts on the stage or on the directory as a whole."""

    method: str
    arguments: tuple[object, ...] = ()


class Branch(NamedTuple):
    """Gives the worker's copy to a clone of the supervisor, and is answered with the clone's pid.

    It brings the clone's two sockets, its meters and its stderr, and then the copy's socket, stdout
    and stderr. The clone's first message is an Answer with the copy's pid.
    """

    worker: int  # the number by which the fork server is to know the copy
    home: str
    pipes: list[tuple[int, int]]  # the device and inode of the session's stdout and stderr


class Hold(NamedTuple):
    """While it is on, no call of the worker is served, so no link changes. It has no answer."""

    is_on: bool


class Detach(NamedTuple):
    """Ends the run or the session. The supervisor may then serve another. It has no answer."""


class Reply(NamedTuple):
    """Answers an Ask or a DiskUse."""

    value: Any


# From the supervisor.


class Answer(NamedTuple):
    value: Any
    refusal: tuple[str, str] | None  # a message and a code
    warnings: list[str]


class Ask(NamedTuple):
    """A file call for `on_call`. The Reply is None, or the message and code that deny it."""

    name: str
    args: dict[str, Any]
    effect: Effect
    paths: tuple[str, ...]


class Exceeded(NamedTuple):
    """The run is past a limit, and must be stopped. It has no Reply."""

    message: str
    is_of_memory: bool = False  # the application then words it


class DiskUse(NamedTuple):
    """What a step has added to a disk limit that it shares. The Reply is a DiskRoom."""

    growth: int = 0
    files: int = 0
    unnamed: int = 0  # the bytes that no listing shows
    coming_files: int = 0  # those of `files` that are about to be made
    wants_it_exact: bool = False


class DiskRoom(NamedTuple):
    """What is left after that, which may be below 0, and the messages for passing it."""

    size: int
    files: int
    too_large: str
    too_many: str


# A time, and then the fields of an Ask. A plain tuple is several times quicker to pickle.
Logged = tuple[float, str, dict[str, Any], Effect, tuple[str, ...]]


class StepReport(NamedTuple):
    written: list[str]
    changes: list[tuple[str, str]]
    calls: list[Logged]
    exceeded: Exceeded | None
    disk_use: DiskUse
    has_open_files: bool
    has_processes: bool  # that are watched, or whose calls the application would not notice
    cpu_seconds: float  # of those processes, from the worker's start
    peak_bytes: int


class Link:
    """One end of a socket between the application and a supervisor."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(True)  # whatever socket.setdefaulttimeout says
        self.socket = connection
        self._received = bytearray()
        self._descriptors: list[int] = []
        self._posted: list[tuple[bytes, Sequence[int]]] = []

    @property
    def has_unread(self) -> bool:
        return bool(self._received)

    def post(self, message: object, descriptors: Sequence[int] = ()) -> None:
        """Send a message with the next one. Its descriptors must stay open until then."""
        body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self._posted.append((_HEAD.pack(len(body), len(descriptors)) + body, descriptors))

    def send(self, message: object, descriptors: Sequence[int] = ()) -> None:
        self.post(message, descriptors)
        posted, self._posted = self._posted, []
        attached = [descriptor for _, each in posted for descriptor in each]
        send_with_descriptors(self.socket, b"".join([data for data, _ in posted]), *attached)

    def receive(self) -> tuple[Any, list[int]]:
        """Return the next message and its descriptors. Some are missing if there was no room."""
        self._read_until(_HEAD.size)
        size, count = _HEAD.unpack_from(self._received)
        self._read_until(end := _HEAD.size + size)
        with memoryview(self._received) as view:
            message = pickle.loads(view[_HEAD.size : end])
        del self._received[:end]
        descriptors, self._descriptors = self._descriptors[:count], self._descriptors[count:]
        return message, descriptors

    def close(self) -> None:
        self.socket.close()
        while self._descriptors:
            os.close(self._descriptors.pop())

    def _read_until(self, size: int) -> None:
        while len(self._received) < size:
            if self.socket.fileno() < 0:
                raise Closed
            data, descriptors = receive_with_descriptors(self.socket, _READ_BYTES)
            self._received += data
            self._descriptors += descriptors
