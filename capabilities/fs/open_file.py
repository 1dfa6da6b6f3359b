"""A file that a script has open through `open`, `os` or native code."""

import os

from .draft import Draft
from .life import NewContents

Identity = tuple[int, int]


def identity(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino


class OpenFile:
    """The host's copy of the descriptor. It shares its position with the worker's."""

    def __init__(self, descriptor: int, flags: int, path: str) -> None:
        self.descriptor = descriptor
        self.flags = flags
        self.path = path
        self.identity = identity(os.fstat(descriptor))
        self.has_name = True  # `path` still leads to it
        self.contents: NewContents | None = None  # if it is a draft, or was one
        self.copies_first = False  # Python's r+: the first change starts a draft
        self.bytes_counted = 0
        self.has_moved = False  # to another file, and the worker's descriptor has yet to follow

    @property
    def may_write(self) -> bool:
        return self.flags & os.O_ACCMODE != os.O_RDONLY

    @property
    def is_folder(self) -> bool:
        return bool(self.flags & os.O_DIRECTORY)

    def move_to(self, draft: Draft, contents: NewContents | None) -> None:
        """Under CPython the file would have been changed in place, and this would have seen it."""
        descriptor = draft.reopen(self.flags & (os.O_ACCMODE | os.O_APPEND))
        os.lseek(descriptor, os.lseek(self.descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
        self.close()
        self.descriptor, self.identity = descriptor, identity(os.fstat(descriptor))
        self.contents, self.has_moved = contents, True
        self.copies_first &= contents is None

    def close(self) -> None:
        descriptor, self.descriptor = self.descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    def __del__(self) -> None:
        self.close()
