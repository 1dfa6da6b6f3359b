"""A file that a script has open through `open`, `os` or native code."""

import contextlib
import os
from collections.abc import Callable

from .life import NewContents

Identity = tuple[int, int]


def identity(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino


class OpenFile:
    """The host's copy of the descriptor. It shares its position with the worker's."""

    descriptor = -1  # for `__del__`, if a subclass could not open one
    has_moved = False  # to another file, and the worker's descriptor has yet to follow

    def __init__(self, descriptor: int, flags: int, path: str) -> None:
        self.descriptor = descriptor
        self.flags = flags
        self.path = path
        self.has_name = True  # `path` still leads to it
        self.contents: NewContents | None = None  # if it is a draft, or was one
        self.copies_first = False  # Python's r+: the first change starts a draft
        self.is_discarded = False  # with the stage that it was opened in
        self.bytes_counted = 0
        self._left = -1  # while it has moved, the descriptor whose position the worker shares
        self._left_at = 0
        self.identity = identity(os.fstat(descriptor))

    @property
    def may_write(self) -> bool:
        return self.flags & os.O_ACCMODE != os.O_RDONLY

    @property
    def is_folder(self) -> bool:
        return bool(self.flags & os.O_DIRECTORY)

    def move_to(self, reopen: Callable[[int], int], contents: NewContents | None) -> None:
        """Under CPython the file would have been changed in place, and this would have seen it."""
        descriptor = reopen(self.flags & (os.O_ACCMODE | os.O_APPEND))
        position = os.lseek(descriptor, os.lseek(self.descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
        if self.has_moved:
            os.close(self.descriptor)
        else:
            self._left, self._left_at = self.descriptor, position
        self.descriptor, self.identity = descriptor, identity(os.fstat(descriptor))
        self.contents, self.has_moved = contents, True
        self.copies_first &= contents is None

    def finish_moving(self) -> None:
        """The worker may have sought meanwhile, of which the host does not hear."""
        if (position := os.lseek(self._left, 0, os.SEEK_CUR)) != self._left_at:
            os.lseek(self.descriptor, position, os.SEEK_SET)
        self._close_left()

    def _close_left(self) -> None:
        self.has_moved = False
        with contextlib.suppress(OSError):  # that file has been replaced
            os.close(self._left)

    def close(self) -> None:
        if self.has_moved:
            self._close_left()
        descriptor, self.descriptor = self.descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    def __del__(self) -> None:
        self.close()
