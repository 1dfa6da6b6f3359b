"""The numbers under which a worker has its files."""

import errno
import os
from collections.abc import Callable

from ....capabilities.core.refusals import refuse
from ....capabilities.fs import opening
from ....capabilities.fs.directory import explained
from ....capabilities.fs.draft import write_at
from ....capabilities.fs.janitor import unnamed_file
from ....capabilities.fs.life import Event, State
from ....capabilities.fs.open_file import OpenFile
from ....capabilities.fs.workspace import Workspace
from ....sandbox import paths

STREAMS = {1: "/dev/stdout", 2: "/dev/stderr"}
_THREADS_BETWEEN_SWEEPS = 1000
_OUTSIDE = "The path is outside the data directory. Use a relative one, such as 'notes/a.txt'"


class Descriptors:
    def __init__(self, space: Workspace, end: int, check_room: Callable[[], None]) -> None:
        """The numbers lie below `end`. `check_room` refuses past `Limits.handles`."""
        self.space = space
        self.files: dict[int, OpenFile] = {}
        self.closing: dict[int, Event] = {}  # what the worker has said of a number's close
        # By thread, the number in a call that the kernel was left to finish. Until that thread is
        # heard from again the call may still be under way, so no other file may take the number.
        self.in_use: dict[int, int] = {}
        self.stdin = b""
        self._stdin: OpenFile | None = None
        self._end = end
        self._check_room = check_room

    def count(self) -> int:
        """Of what counts against `Limits.handles`. The rest is bounded by the numbers."""
        closed = sum(each.state is State.SET_ASIDE for each in self.space.drafts())
        return closed + sum(_is_a_handle(file.flags) for file in self.space.open_files)

    def begin_step(self, stdin: bytes) -> None:
        self.stdin, self._stdin = stdin, None

    def open(self, path: str, flags: int, mode: int = 0o666, folder: str | None = None) -> int:
        number = self.free_number()
        if path == paths.STDIN:
            self.files[number] = self._stdin = self._stdin or holding(self.stdin, path)
        elif path in STREAMS.values():
            self.files[number] = Stream(path)
        else:
            inside = self.inside(path, folder)
            if _is_a_handle(flags):
                self._check_room()
            self.files[number] = opening.open_file(self.space, inside, flags, mode)
        return number

    def inside(self, path: str, folder: str | None = None) -> str:
        if not path:
            raise FileNotFoundError(errno.ENOENT, "")
        if (inside := self.space.route(path, folder)) is None:
            refuse("path_outside_root", _OUTSIDE)
        return inside

    def find(self, number: int) -> OpenFile:
        if number not in self.files:
            raise OSError(errno.EBADF, "")
        return self.files[number]

    def free_number(self) -> int:
        """From the top, since the kernel counts up when it numbers a pipe or a library's file."""
        for _ in range(2):
            in_use = set(self.in_use.values())
            for number in range(self._end - 1, paths.FIRST_FILE - 1, -1):
                if number not in self.files and number not in in_use:
                    return number
            self._forget_ended_threads()
        refuse("resource_limit", "The script has too many files open. Close some.")

    def note_in_use(self, thread: int, number: int) -> None:
        self.in_use[thread] = number
        if len(self.in_use) % _THREADS_BETWEEN_SWEEPS == 0:
            self._forget_ended_threads()

    def close(self, number: int, event: Event = Event.CLOSE) -> None:
        """The file is closed with its last number."""
        file = self.files.pop(number)
        event = self.closing.pop(number, event)
        if file in self.space.open_files and file not in self.files.values():
            opening.close(self.space, file, event)

    def end(self) -> None:
        """After the workspace has ended, what is left are the standard streams."""
        self._stdin = None
        self.files.clear()

    def _forget_ended_threads(self) -> None:
        self.in_use = {thread: n for thread, n in self.in_use.items() if _is_alive(thread)}


class Stream(OpenFile):
    """Standard output or error. The host passes writes on, and the worker holds /dev/null."""

    def __init__(self, path: str) -> None:
        # Its own: flags and locks set on a shared one would reach other runs.
        super().__init__(os.open(os.devnull, os.O_WRONLY), os.O_WRONLY, path)


def holding(data: bytes, path: str) -> OpenFile:
    with explained(path):
        file = OpenFile(unnamed_file(), os.O_RDONLY, path)
        write_at(file.descriptor, 0, data)
    return file


def _is_a_handle(flags: int) -> bool:
    return flags & os.O_ACCMODE != os.O_RDONLY or flags & paths.BY_PYTHON == paths.BY_PYTHON


def _is_alive(thread: int) -> bool:
    try:
        os.kill(thread, 0)
    except OSError:
        return False
    return True
