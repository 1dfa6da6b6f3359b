"""Copies a built-in handle for a branch of the session that holds it."""

import errno
import os
from typing import NamedTuple, TypeVar

from ...sandbox.files.place import identity
from ...sandbox.host.file_client import FileClient
from ...sandbox.protocol.supervision import Manage, Use
from .refusals import refuse

T = TypeVar("T")


class Branch(NamedTuple):
    files: FileClient

    def for_parser(self, descriptor: int, status: os.stat_result | None) -> int:
        """Return a descriptor for a branch's parser: of the branch's own copy, if it has one."""
        path = status and self.files.request(Manage("path_of_copy", (identity(status),)))[0]
        if not path:
            return os.dup(descriptor)
        if not (given := self.files.request(Use("open_for_parser", (path,)))[1]):
            raise OSError(errno.EMFILE, "")
        return given[0]

    def copy(self, handle: T) -> T:
        """Copy a handle. An application's object is refused, since it has no way to be copied."""
        if (copy_for := getattr(handle, "_copy_for_branch", None)) is None:
            name = type(handle).__name__
            refuse("unsupported", f"it holds a {name} of the application's. Close or delete that")
        copied: T = copy_for(self)
        return copied
