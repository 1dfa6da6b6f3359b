"""Drafts, and the helpers that copy and compare the contents of files.

A draft holds a file's new contents, and takes the file's name only when they are complete.
"""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator

from ..paths import new_temporary_name
from .beneath import EXCLUSIVE, HAS_PROC, closing
from .place import Place

_UNNAMED = getattr(os, "O_TMPFILE", 0) if HAS_PROC else 0
_COPY_BYTES = 1 << 20


class Draft:
    """Uses O_TMPFILE where the file system allows, so a killed process leaves nothing behind."""

    def __init__(self, place: Place, note_name: Callable[[Place, str], None]) -> None:
        """Create the draft. `note_name` is called with any temporary name before that is used."""
        self.absolute = place.absolute
        self._note_name = note_name
        self._process = os.getpid()
        self._folder, self._name = -1, ""  # the draft's temporary name, while it has one
        try:
            self.descriptor = self._create(place)
        except BaseException:
            self._drop_name()
            raise

    def take_name(self, place: Place, *, may_replace: bool) -> None:
        if not self._name:
            source = f"/proc/self/fd/{self.descriptor}"
            if not place.status:
                try:
                    return os.link(source, place.name, dst_dir_fd=place.folder)
                except FileExistsError:
                    if not may_replace:
                        raise
            # `link` can't replace a file, so the draft needs a temporary name to rename from.
            os.link(source, self._choose_name(place), dst_dir_fd=place.folder)
        os.rename(self._name, place.name, src_dir_fd=self._folder, dst_dir_fd=place.folder)
        self._name = ""

    def close(self) -> None:
        self._drop_name()
        with contextlib.suppress(OSError):  # `check_written` has already reported errors
            os.close(self.descriptor)

    def _create(self, place: Place) -> int:
        if _UNNAMED:
            with contextlib.suppress(OSError):  # some file systems lack O_TMPFILE
                return os.open(".", _UNNAMED | os.O_RDWR, 0o666, dir_fd=place.folder)
        return os.open(self._choose_name(place), os.O_RDWR | EXCLUSIVE, 0o666, dir_fd=place.folder)

    def _choose_name(self, place: Place) -> str:
        self._folder, self._name = os.dup(place.folder), new_temporary_name()
        self._note_name(place, self._name)
        return self._name

    def _drop_name(self) -> None:
        if self._name and self._process == os.getpid():  # a forked child must leave it
            with contextlib.suppress(OSError):
                os.unlink(self._name, dir_fd=self._folder)
        if self._folder >= 0:
            os.close(self._folder)


def check_written(descriptor: int) -> None:
    """Raise any delayed write error. NFS reports a full disk only when a descriptor is closed."""
    os.close(os.dup(descriptor))


def copy_contents(source: int, empty: int, size: int, check_time: Callable[[], None]) -> None:
    """Copy the first `size` bytes of `source` into an empty file. Sparse files stay sparse."""
    for start in range(0, size, _COPY_BYTES):
        check_time()
        piece = os.pread(source, min(_COPY_BYTES, size - start), start)
        if piece != bytes(len(piece)):
            write_at(empty, start, piece)
    os.ftruncate(empty, size)


@contextlib.contextmanager
def new_copy(
    source: int, folder: int, name: str, mode: int, check_time: Callable[[], None]
) -> Iterator[int]:
    """Copy the contents and times of `source` to a new file, and yield that file's descriptor.

    Both descriptors are closed afterwards. If the block fails, the new file is removed.
    """
    flags = os.O_WRONLY | EXCLUSIVE
    with closing(source), closing(os.open(name, flags, mode, dir_fd=folder)) as copy:
        try:
            status = os.fstat(source)
            copy_contents(source, copy, status.st_size, check_time)
            copy_times(status, copy)
            yield copy
        except BaseException:
            os.unlink(name, dir_fd=folder)
            raise


def copy_times(status: os.stat_result, file: int | str, folder: int | None = None) -> None:
    """Set the times of a descriptor, or of a name in `folder`, without following a link."""
    times = status.st_atime_ns, status.st_mtime_ns
    with contextlib.suppress(PermissionError):  # CIFS and FUSE may refuse this
        os.utime(file, ns=times, dir_fd=folder, follow_symlinks=folder is None)


def have_same_contents(first: Place, second: Place) -> bool:
    if first.is_link and second.is_link:
        return first.read_link() == second.read_link()
    if not (first.is_file and second.is_file):
        return False
    if (size := first.require().st_size) != second.require().st_size:
        return False
    with open(first.open_file(), "rb") as left, open(second.open_file(), "rb") as right:
        starts = range(0, size, _COPY_BYTES)
        return all(left.read(_COPY_BYTES) == right.read(_COPY_BYTES) for _ in starts)


def write_at(descriptor: int, offset: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        written = os.pwrite(descriptor, rest, offset)
        rest, offset = rest[written:], offset + written


def append_whole(descriptor: int, source: int, start: int = 0) -> None:
    """Append `source`, from offset `start`, to an O_APPEND descriptor. Undo that on failure."""
    size, added = os.fstat(descriptor).st_size, 0
    try:
        # Each piece is one `write`, so no other writer's data can land in the middle of it.
        while piece := os.pread(source, 8 * _COPY_BYTES, start + added):
            if not (written := os.write(descriptor, piece)):
                raise OSError(errno.ENOSPC, "")
            added += written
        check_written(descriptor)
    except BaseException:
        with contextlib.suppress(OSError):
            if size < os.fstat(descriptor).st_size <= size + added:  # nobody else has appended
                os.ftruncate(descriptor, size)
        raise


def version(status: os.stat_result | None) -> list[int] | None:
    """Return values that change when the file is replaced or written. Journals store them."""
    return status and [status.st_ino, status.st_size, status.st_mtime_ns]
