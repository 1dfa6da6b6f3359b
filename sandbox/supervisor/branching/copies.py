"""Gives a branch its own copy of each private file, and its own descriptor for each open one.

The session's supervisor serves no call meanwhile, so no name in its private folders can change.
"""

import contextlib
import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping
from typing import NoReturn

from ...files import beneath
from ...files.draft import copy_contents, copy_times
from ...files.place import Identity, identity
from ...files.scratch import Scratch
from ...results import refuse
from ..listener import Listener
from ..processes.process import Process
from .newborn import Newborn

_OF_A_DESCRIPTOR = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK | os.O_SYNC | os.O_DSYNC
_MAPPING = re.compile(rb"^\S+ ...(.) \S+ \S+ \d+ +(/.*)$", re.MULTILINE)
_ANONYMOUS = "/dev/zero (deleted)"


class Copies:
    def __init__(self, name_of: Callable[[str], str | None], spare_room: Scratch) -> None:
        """`name_of` gives the script's name for a host path. Nameless copies go to `spare_room`."""
        self.paths: dict[Identity, str] = {}  # the host path of each original's copy
        self._name_of, self._spare_room = name_of, spare_room

    def copy_folder(self, original: Scratch, copy: Scratch) -> None:
        if not original.is_made:
            return
        os.fstat(copy.descriptor)  # which makes the folder
        folders = [(original.host_path, copy.host_path, os.lstat(original.host_path))]
        for source, target, _ in folders:  # the list grows as folders are found
            for name in os.listdir(source):
                old, new = f"{source}/{name}", f"{target}/{name}"
                if stat.S_ISDIR((status := os.lstat(old)).st_mode):
                    os.mkdir(new)
                    folders.append((old, new, status))
                else:
                    self._copy_file(old, new, status)
        for _, target, status in reversed(folders):  # last, since a folder may be read-only
            self._finish(target, status)

    def status_of(self, original: os.stat_result) -> os.stat_result:
        """Return the copy's status, if the original was as it says when it was copied."""
        if path := self.paths.get(identity(original)):
            copy = os.lstat(path)
            if (copy.st_size, copy.st_mtime_ns) == (original.st_size, original.st_mtime_ns):
                return copy
        return original

    def reopen(self, descriptor: int, flags: int) -> int:
        """Open the branch's version of a file: its copy if it has one, or else the same file."""
        path = self.paths.get(identity(os.fstat(descriptor)))
        return os.open(path or f"/proc/self/fd/{descriptor}", flags & _OF_A_DESCRIPTOR)

    def check_mappings(self, process: Process, home: str) -> None:
        """A mapping can't be moved to a copy, so through it one side would see the other."""
        for kind, raw in _MAPPING.findall(process.read_file("maps")):
            path = os.fsdecode(raw)
            is_nameless = kind == b"s" and path.endswith(" (deleted)")
            if path == _ANONYMOUS or (is_nameless and path.startswith(home + "/")):
                _refuse("shared memory, such as a Lock, Queue or Value of multiprocessing")
            if is_nameless or path.startswith(home + "/"):
                _refuse(f"{self._name_of(path) or 'a file'} mapped into memory")

    def replace_descriptors(
        self, newborn: Newborn, listener: Listener, streams: Mapping[Identity | None, int]
    ) -> Iterator[tuple[Identity, int]]:
        """Yield each file that is open for writing, with a descriptor of the branch's version.

        `streams` has the new pipes by the old ones, and by None the socket to the application.
        """
        process, by_file = newborn.process, dict[Identity, os.stat_result]()
        for number in process.numbers():
            status = process.status_of(number)
            by_file[identity(status)] = status
        sockets = [key for key, status in by_file.items() if stat.S_ISSOCK(status.st_mode)]
        if len(sockets) != 1:
            _refuse("an open socket or event loop")
        for key, status in by_file.items():
            groups = process.numbers_of(key)
            with contextlib.ExitStack() as held:
                stream = streams.get(None if key in sockets else key)
                pin = -1 if stream else self._pin(process, groups, status, held)
                for twins in groups:  # those that share a position still do
                    position, flags = process.position_and_flags(twins[0])
                    new = stream or held.enter_context(beneath.closing(self.reopen(pin, flags)))
                    if position:
                        os.lseek(new, position, os.SEEK_SET)
                    for number in twins:
                        own_flags = process.position_and_flags(number)[1]
                        listener.replace(newborn.call, number, new, own_flags)
                    if flags & os.O_ACCMODE and stat.S_ISREG(status.st_mode):
                        yield key, new

    def _pin(
        self,
        process: Process,
        groups: list[list[int]],
        status: os.stat_result,
        held: contextlib.ExitStack,
    ) -> int:
        """Return the file that these descriptors name. One with no name is copied first."""
        numbers = [twins[0] for twins in groups]
        if stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFCHR):
            _refuse("an open pipe" if stat.S_ISFIFO(status.st_mode) else "an open event loop")
        pin = held.enter_context(beneath.closing(process.pin(numbers[0])))
        is_written = any(process.position_and_flags(n)[1] & os.O_ACCMODE for n in numbers)
        if status.st_nlink or not is_written:
            return pin
        room, flags = self._spare_room.descriptor, os.O_TMPFILE | os.O_RDWR
        copy = held.enter_context(beneath.closing(os.open(".", flags, 0o600, dir_fd=room)))
        with beneath.closing(self.reopen(pin, os.O_RDONLY)) as source:
            copy_contents(source, copy, status.st_size, lambda: None)
        copy_times(status, copy)
        return copy

    def check_locks(self, worker: Process) -> None:
        """Both sides would take a lock for their own. Only the worker still has its locks."""
        for number in worker.numbers():
            with contextlib.suppress(FileNotFoundError):
                if b"\nlock:" in worker.read_file(f"fdinfo/{number}"):
                    name = self._name_of(worker.host_path_of(number)) or "a file"
                    _refuse(f"a lock on {name}, such as a database's", "Commit, or close it")

    def _copy_file(self, old: str, new: str, status: os.stat_result) -> None:
        if first := self.paths.get(identity(status)):
            return os.link(first, new, follow_symlinks=False)
        if stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(old), new)
        elif stat.S_ISREG(status.st_mode):
            with open(old, "rb", 0) as source, open(new, "xb", 0) as target:
                copy_contents(source.fileno(), target.fileno(), status.st_size, lambda: None)
        else:  # a FIFO, or the name of a socket
            os.mknod(new, status.st_mode)
        return self._finish(new, status)

    def _finish(self, path: str, status: os.stat_result) -> None:
        if not stat.S_ISLNK(status.st_mode):
            os.chmod(path, stat.S_IMODE(status.st_mode))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
        self.paths[identity(status)] = path


def _refuse(what: str, advice: str = "Close or delete that first") -> NoReturn:
    refuse("unsupported", f"it has {what}. {advice}")
