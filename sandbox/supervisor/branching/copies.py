"""Gives a branch its own copy of each private file, and its own descriptor for each open file.

The private files are those in scratch space and the stage. The session's supervisor serves no calls
during the copy, so nothing there can be renamed or swapped for a link meanwhile.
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

_MAPPING = re.compile(rb"^\S+ ...(.) \S+ \S+ \d+ +(/.*)$", re.MULTILINE)
_A_PIPE = "an open pipe, as a Process of multiprocessing has until its close()"
_ANONYMOUS = "/dev/zero (deleted)"


class Copies:
    def __init__(self, name_of: Callable[[str], str | None], room: Scratch, home: str) -> None:
        """Prepare to copy the files of a session, whose private folders are in `home`.

        `name_of` translates a host path for messages. Copies of unlinked files are made in `room`.
        """
        self.paths: dict[Identity, str] = {}  # the host path of each original's copy
        self._name_of, self._room, self._home = name_of, room, home + "/"

    def copy_folder(self, original: Scratch, copy: Scratch) -> None:
        if not original.is_made:
            return
        os.fstat(copy.descriptor)  # the first use creates the folder
        folders = [(original.host_path, copy.host_path, os.lstat(original.host_path))]
        for source, target, _ in folders:  # the list grows as folders are found
            with self._explained(source):
                names = os.listdir(source)
            for name in names:
                with self._explained(old := f"{source}/{name}"):
                    if stat.S_ISDIR((status := os.lstat(old)).st_mode):
                        os.mkdir(f"{target}/{name}")
                        folders.append((old, f"{target}/{name}", status))
                    else:
                        self._copy_file(old, f"{target}/{name}", status)
        for _, target, status in reversed(folders):  # last, since a folder may be read-only
            self._copy_attributes(target, status)

    def status_of(self, original: os.stat_result) -> os.stat_result:
        """Return the status of the file's copy if that matches `original`, else `original`."""
        if path := self.paths.get(identity(original)):
            copy = os.lstat(path)
            if (copy.st_size, copy.st_mtime_ns) == (original.st_size, original.st_mtime_ns):
                return copy
        return original

    def reopen(self, descriptor: int, flags: int) -> int:
        """Open the branch's version of a file: its copy if it has one, or else the same file."""
        path = self.paths.get(identity(os.fstat(descriptor)))
        return os.open(path or f"/proc/self/fd/{descriptor}", flags & beneath.LASTING_FLAGS)

    def check_mappings(self, process: Process) -> None:
        """Refuse mappings that can't be moved to a copy, since the two sides would share them."""
        for kind, raw in _MAPPING.findall(process.read_file("maps")):
            path = os.fsdecode(raw)
            is_nameless = kind == b"s" and path.endswith(" (deleted)")
            if path == _ANONYMOUS or (is_nameless and path.startswith(self._home)):
                _refuse("shared memory, such as a Lock, Queue or Value of multiprocessing")
            if is_nameless or path.startswith(self._home):
                _refuse(f"{self._name_of(path) or 'a file'} mapped into memory")

    def replace_descriptors(
        self, newborn: Newborn, listener: Listener, streams: Mapping[Identity | None, int]
    ) -> Iterator[tuple[Identity, int]]:
        """Give the new worker its own descriptors. Yield each file open for writing, as reopened.

        `streams` maps each of the session's output pipes to the branch's, and None to the branch's
        socket to the application.
        """
        process = newborn.process
        by_file = {identity(each): each for each in map(process.status_of, process.numbers())}
        sockets = [key for key, status in by_file.items() if stat.S_ISSOCK(status.st_mode)]
        if len(sockets) != 1:
            _refuse("an open socket or event loop")
        for key, status in by_file.items():
            groups = process.numbers_of(key)
            with (
                contextlib.ExitStack() as held,
                self._explained(process.host_path_of(groups[0][0])),
            ):
                stream = streams.get(None if key in sockets else key)
                pin = -1 if stream else self._pin(process, groups, status, held)
                for duplicates in groups:  # descriptors that shared an offset still share one
                    position, flags = process.position_and_flags(duplicates[0])
                    new = stream or held.enter_context(beneath.closing(self.reopen(pin, flags)))
                    if position:
                        os.lseek(new, position, os.SEEK_SET)
                    for number in duplicates:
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
        """Return a descriptor of the file that `groups` name. An unlinked file may be copied."""
        numbers = [duplicates[0] for duplicates in groups]
        if stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFCHR):
            _refuse(_A_PIPE if stat.S_ISFIFO(status.st_mode) else "an open event loop")
        pin = held.enter_context(beneath.closing(process.pin(numbers[0])))
        is_written = any(process.position_and_flags(n)[1] & os.O_ACCMODE for n in numbers)
        is_private = process.host_path_of(numbers[0]).startswith(self._home)
        if status.st_nlink or not (is_written or is_private):
            return pin
        room, flags = self._room.descriptor, os.O_TMPFILE | os.O_RDWR
        copy = held.enter_context(beneath.closing(os.open(".", flags, 0o600, dir_fd=room)))
        with beneath.closing(self.reopen(pin, os.O_RDONLY)) as source:
            copy_contents(source, copy, status.st_size, lambda: None)
        os.fchmod(copy, stat.S_IMODE(status.st_mode))
        copy_times(status, copy)
        return copy

    def check_locks(self, worker: Process) -> None:
        """Refuse if the session's worker holds a file lock, which both sides would rely on."""
        for number in worker.numbers():
            with contextlib.suppress(FileNotFoundError):
                if b"\nlock:" in worker.read_file(f"fdinfo/{number}"):
                    name = self._name_of(worker.host_path_of(number)) or "a file"
                    _refuse(f"a lock on {name}, such as a database's", "Commit, or close it")

    @contextlib.contextmanager
    def _explained(self, host_path: str) -> Iterator[None]:
        """Turn an OSError into a refusal that names the file as the script knows it."""
        try:
            yield
        except OSError as error:
            name = (self._name_of(host_path) or "a file")[:200]
            refuse("io_error", f"{name} can't be copied: {error.strerror}")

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
        return self._copy_attributes(new, status)

    def _copy_attributes(self, path: str, status: os.stat_result) -> None:
        if not stat.S_ISLNK(status.st_mode):
            os.chmod(path, stat.S_IMODE(status.st_mode))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
        self.paths[identity(status)] = path


def _refuse(what: str, advice: str = "Close or delete that first") -> NoReturn:
    refuse("unsupported", f"it has {what}. {advice}")
