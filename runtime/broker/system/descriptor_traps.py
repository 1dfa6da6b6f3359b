"""Trapped calls on a descriptor that the host gave, or on standard output and error.

One rule keeps the count of bytes true: a worker has a descriptor that can write only under a number
that the host chose, from FIRST_FILE up. Those are trapped, and the host knows each one's file.
"""

import codecs
import errno
import fcntl
import mmap
import os
import weakref
from collections.abc import Callable, Iterator

from ....capabilities.core.budget import current_budget
from ....capabilities.fs import naming, opening
from ....capabilities.fs.open_file import OpenFile
from ....sandbox.host.listener import Listener, Trap
from ....sandbox.paths import CHANNEL, FIRST_FILE
from ....sandbox.protocol import messages, wire
from ....sandbox.results import UnwrapError
from . import layouts
from .descriptors import STREAMS, Descriptors, Stream
from .layouts import as_int, as_offset

Show = Callable[[messages.Printed | messages.Complained], object]
_PIECE_BYTES = 4 << 20
_KINDS: dict[str, Callable[[str], messages.Printed | messages.Complained]] = {
    STREAMS[1]: messages.Printed,
    STREAMS[2]: messages.Complained,
}


class DescriptorTraps:
    """Each method has the arguments of its system call, as registers."""

    show: Show  # for the step under way

    def __init__(self, listener: Listener, files: Descriptors) -> None:
        self._listener = listener
        self._files = files
        self._space = files.space
        self._listed: weakref.WeakKeyDictionary[OpenFile, tuple[list[bytes], bool]] = (
            weakref.WeakKeyDictionary()
        )
        decoder = codecs.getincrementaldecoder("utf-8")
        self._decoders = {path: decoder("backslashreplace") for path in _KINDS}
        files.files |= {number: Stream(path) for number, path in STREAMS.items()}

    def catch_up(self, trap: Trap) -> None:
        """Where a file has moved to a draft, put the new descriptor in the place of the old."""
        for file in [file for file in self._space.open_files if file.has_moved]:
            for number, each in self._files.files.items():
                if each is file and number >= FIRST_FILE:
                    self._listener.give(trap, file.descriptor, number)
            file.finish_moving()

    def write(self, _: Trap, number: int, address: int, size: int) -> int | None:
        return self._write(number, [(address, size)], None)

    def pwrite64(self, _: Trap, number: int, address: int, size: int, offset: int) -> int | None:
        return self._write(number, [(address, size)], as_offset(offset))

    def writev(self, _: Trap, number: int, address: int, count: int) -> int | None:
        return self._write(number, self._vectors(address, count), None)

    def pwritev(self, _: Trap, number: int, address: int, count: int, offset: int) -> int | None:
        return self._write(number, self._vectors(address, count), as_offset(offset))

    def ftruncate(self, _: Trap, number: int, size: int) -> int:
        if (file := self._files.find(as_int(number))) not in self._space.open_files:
            return -errno.EINVAL
        opening.resize(self._space, file, as_offset(size))
        return 0

    def map_file(self, trap: Trap, flags: int, number: int) -> int | None:
        if (file := self._files.files.get(number := as_int(number))) is None:
            return -errno.EBADF if flags & mmap.MAP_SHARED else self._if_its_own(trap, number)
        if flags & mmap.MAP_SHARED and file.may_write and file in self._space.open_files:
            opening.allow_mapping(self._space, file)
            self.catch_up(trap)
        self._pin(file)
        self._files.note_in_use(trap.thread, number)
        return None

    def close(self, trap: Trap, number: int) -> int | None:
        if (number := as_int(number)) == CHANNEL:
            raise wire.Malformed("the order to close its own socket")
        self._files.note_in_use(trap.thread, number)
        try:
            if number in self._files.files:
                self._files.close(number)
        except UnwrapError:
            self._give_nothing(trap, number)  # that closes it too
            raise
        return None

    def dup(self, trap: Trap, number: int) -> int | None:
        number = as_int(number)
        if number < FIRST_FILE and number not in self._files.files:
            return None
        file, copy = self._files.find(number), self._files.free_number()
        self._listener.give(trap, file.descriptor, copy)
        self._files.files[copy] = file
        return copy

    def fcntl(self, trap: Trap, number: int, command: int, flags: int) -> int | None:
        if as_int(command) != fcntl.F_SETFL:
            return self.dup(trap, number)
        if (file := self._files.files.get(number := as_int(number))) is None:
            return self._if_its_own(trap, number)
        fcntl.fcntl(file.descriptor, fcntl.F_SETFL, flags & (os.O_APPEND | os.O_NONBLOCK))
        file.flags = file.flags & ~os.O_APPEND | flags & os.O_APPEND
        return 0

    def dup2(self, trap: Trap, number: int, target: int) -> int | None:
        number, target, files = as_int(number), as_int(target), self._files.files
        if target == CHANNEL:
            raise wire.Malformed("the order to replace its own socket")
        if number < FIRST_FILE and number not in files and target < FIRST_FILE:
            if target in files:
                self._files.close(target)
            return None
        file = self._files.find(number)
        if target in self._files.in_use.values():
            return -errno.EBUSY
        if target in STREAMS:  # writes there are trapped, but not all else
            self._give_nothing(trap, target)
        elif target in files or (0 <= target < FIRST_FILE and not file.may_write):
            self._listener.give(trap, file.descriptor, target)
        else:
            return -errno.EBADF
        if target < FIRST_FILE and target not in STREAMS:
            self._pin(file)
        elif files.get(target) is not file:
            try:
                if target in files:
                    self._files.close(target)
            finally:
                files[target] = file
        return target

    def getdents64(self, _: Trap, number: int, answer: int, room: int) -> int | None:
        """First the names that only the host knows of, and then the kernel's own."""
        if (file := self._files.files.get(as_int(number))) is None or not file.is_folder:
            return None
        if file not in self._listed:
            self._listed[file] = naming.entries_beyond_the_kernels(self._space, file.path)
        entries, is_all = self._listed[file]
        batch = b""
        while entries and len(batch + (entry := layouts.pack_entry(entries[-1]))) <= min(
            room, 1 << 15
        ):
            batch += entry
            entries.pop()
        if batch or entries:
            self._listener.write(answer, batch)
            return len(batch) or -errno.EINVAL
        if is_all:
            del self._listed[file]  # for a caller that rewinds
        return 0 if is_all else None

    def _if_its_own(self, trap: Trap, number: int) -> int | None:
        """Leave the call to the kernel, unless the number may be a file's that is being closed."""
        if number in self._files.in_use.values():
            return -errno.EBADF
        self._files.note_in_use(trap.thread, number)
        return None

    def _pin(self, file: OpenFile) -> None:
        if not file.path.startswith("/"):  # only a copy in the data directory is ever refunded
            self._space.pinned.add(file.identity)

    def _give_nothing(self, trap: Trap, number: int) -> None:
        nothing = Stream(os.devnull)
        self._listener.give(trap, nothing.descriptor, number)
        nothing.close()

    def _vectors(self, address: int, count: int) -> list[tuple[int, int]]:
        return layouts.read_vectors(self._listener, address, as_int(count))

    def _write(self, number: int, spans: list[tuple[int, int]], offset: int | None) -> int | None:
        if (file := self._files.files.get(as_int(number))) is None:
            return None  # a pipe, perhaps. RLIMIT_FSIZE stops it if it is a file
        if not (size := sum(size for _, size in spans)):
            return 0
        if kind := _KINDS.get(file.path):
            data = next(self._pieces(spans))
            self.show(kind(self._decoders[file.path].decode(data)))
            return len(data)
        opening.write(self._space, file, self._pieces(spans), size, offset)
        return size

    def _pieces(self, spans: list[tuple[int, int]]) -> Iterator[bytes]:
        """Small spans are joined, so that an appended line stays in one write."""
        piece = b""
        for address, size in spans:
            for start in range(0, size, _PIECE_BYTES):
                if len(piece) >= _PIECE_BYTES:
                    yield piece
                    piece = b""
                    current_budget().check_time()
                piece += self._listener.read(address + start, min(size - start, _PIECE_BYTES))
        yield piece
