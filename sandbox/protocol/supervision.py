"""The messages between the application and a supervisor, and the `Link` that carries them.

Both sides are trusted, so their messages are pickles. Each side makes its own pickles, and data
from a worker appears in them only as text, bytes and numbers. The application sends orders on one
link, and the supervisor asks its questions on a second.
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

# The two sides also share a page of memory, the meters, for figures that change too often to be
# sent. These are the indexes of its doubles. The application writes the first three, and the
# supervisor writes the others.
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


# From the application. A message gets an Answer unless its docstring says otherwise.


class Folder(NamedTuple):
    """A folder of the host. Its descriptor comes with the message."""

    host_paths: tuple[str, ...]
    protected: tuple[str, ...] = ()


class Attach(NamedTuple):
    """Starts a run or a session, with descriptors of the data directory and mounts. No answer."""

    data: Folder
    mounts: dict[str, Folder]
    aliases: dict[str, str]
    home: str  # the folder for scratch space and the stage, or "" if neither is needed
    umask: int | None
    is_staged: bool
    keeps_old: bool
    no_files: str | None  # the reason, if the data directory is withheld
    no_writes: str | None


class Adopt(NamedTuple):
    """Hands a worker to the supervisor, with the descriptors that serve it. No answer."""

    pid: int
    trapped: dict[int, str]  # the trapped system calls. If it is empty, the worker sends FileCalls
    library: Any  # the Grants, or None if they are the same as for the last worker
    cores: int
    threads: int
    processes: int
    memory_mb: int
    held: int  # the bytes of memory that the worker inherited from the fork server
    descriptors: int


class BeginStep(NamedTuple):
    """Sets the limits of the step that begins. No answer."""

    write_mb: float
    files: float
    calls: float
    shares_disk: bool
    branches: bool = False  # the worker is to make a copy of itself, for Branch
    is_command: bool = False
    asks: bool = False  # there is an `on_call`


class Serve(NamedTuple):
    """Has the supervisor serve the worker's file calls until the step ends. No answer."""


class EndStep(NamedTuple):
    """Ends the step, and is answered with a StepReport."""

    has_failed: bool
    ends_worker: bool
    was_stopped: bool = False  # by a limit or by the application, so its children end too


class Use(NamedTuple):
    """Calls a method of `Members`. With `elsewhere`, it acts on that directory instead."""

    method: str
    arguments: tuple[object, ...]
    from_the_top: bool = False  # paths start at the top, not in the script's working directory
    elsewhere: Folder | None = None


class Manage(NamedTuple):
    """Calls a method that acts on the stage or on the directory as a whole."""

    method: str
    arguments: tuple[object, ...] = ()


class Branch(NamedTuple):
    """Gives the worker's copy to a clone of the supervisor, and is answered with the clone's pid.

    The message carries the clone's two sockets, its meters and its stderr, and then the copy's
    socket, stdout and stderr. The clone's first message is an Answer with the copy's pid.
    """

    worker: int  # the number by which the fork server is to know the copy
    home: str
    pipes: list[tuple[int, int]]  # the device and inode of the session's stdout and stderr


class Hold(NamedTuple):
    """Pauses or resumes the worker's file calls, so that no link can change. No answer."""

    is_on: bool


class Detach(NamedTuple):
    """Ends the run or the session, which frees the supervisor for another. No answer."""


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
    """The run is past a limit, and must be stopped. No Reply."""

    message: str
    is_of_memory: bool = False  # the application then writes its own message


class DiskUse(NamedTuple):
    """What a step has added to a disk limit that it shares. The Reply is a DiskRoom."""

    growth: int = 0
    files: int = 0
    unnamed: int = 0  # the bytes of files that no directory listing shows
    coming_files: int = 0  # those of `files` that are about to be made
    wants_it_exact: bool = False


class DiskRoom(NamedTuple):
    """The room that is left, which may be negative, and the messages for exceeding it."""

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
    has_processes: bool  # processes that are watched, or whose calls the application can't notice
    cpu_seconds: float  # of the run's processes, since the worker started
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
        """Queue a message until the next `send`. Its descriptors must stay open until then."""
        body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self._posted.append((_HEAD.pack(len(body), len(descriptors)) + body, descriptors))

    def send(self, message: object, descriptors: Sequence[int] = ()) -> None:
        self.post(message, descriptors)
        posted, self._posted = self._posted, []
        attached = [descriptor for _, each in posted for descriptor in each]
        send_with_descriptors(self.socket, b"".join([data for data, _ in posted]), *attached)

    def receive(self) -> tuple[Any, list[int]]:
        """Return the next message and its descriptors, of which some are missing after EMFILE."""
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
