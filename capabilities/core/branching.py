"""Copies a built-in handle for a branch of the session that holds it."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from ...sandbox.host.file_client import FileClient
from .refusals import refuse

T = TypeVar("T")


class Branch(NamedTuple):
    files: FileClient
    copies: Mapping[tuple[int, int], str]  # by device and inode, the host path of each file's copy

    def copy(self, handle: T) -> T:
        """An object of the application's is refused, since nothing says how to copy it."""
        if (copy_for := getattr(handle, "_copy_for_branch", None)) is None:
            name = type(handle).__name__
            refuse("unsupported", f"it holds a {name} of the application's. Close or delete that")
        copied: T = copy_for(self)
        return copied
