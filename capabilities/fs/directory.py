"""A folder of the host, held open by a descriptor.

This is the only place where a host path is opened. Every later path is resolved relative to the
descriptor.
"""

import contextlib
import copy
import os
import weakref
from collections.abc import Iterator
from typing import Any, Self

from ...sandbox.files import beneath
from ...sandbox.files.members import Found, Members
from ...sandbox.files.mounts import MountTable, check_spelling
from ...sandbox.files.place import DataRoot
from ...sandbox.files.workspace import Workspace
from ...sandbox.protocol.supervision import Folder, Use
from ..core.context import current_run
from ..core.refusals import refuse
from .installation import protected_paths


class DataDirectory:
    def __init__(self, host_path: str | os.PathLike[str], role: str = "the data directory") -> None:
        try:
            self.descriptor = os.open(host_path, beneath.FOLDER)
        except (FileNotFoundError, NotADirectoryError) as error:
            advice = f"capsand needs an existing folder as {role}"
            raise type(error)(error.errno, f"{error.strerror}; {advice}", error.filename) from None
        weakref.finalize(self, os.close, self.descriptor)
        self._status = os.fstat(self.descriptor)
        self._owner: DataDirectory | None = None  # in a copy, keeps the descriptor's owner alive
        self.host_paths = (os.path.realpath(host_path), os.path.abspath(host_path))
        protected = tuple(path.casefold() for path in protected_paths(self.host_paths[0]))
        self.folder = Folder(self.host_paths, protected)
        self.root = DataRoot(self.descriptor, *self.folder)

    def from_the_top(self) -> Self:
        """Return a view whose relative paths ignore the script's working directory."""
        twin = copy.copy(self)
        twin._owner = self
        return twin

    def is_same_folder(self, other: "DataDirectory") -> bool:
        return os.path.samestat(self._status, other._status)

    @property
    def is_staged(self) -> bool:
        """Whether the calling run's changes to this directory are held back."""
        files = current_run().files
        return files is not None and files.is_staged and self.is_same_folder(files.data)

    def use(self, method: str, *arguments: object) -> Any:
        """Call a method of `Members`, within the calling run's limits and stage.

        If the answer comes with descriptors, return a tuple of the value and those descriptors.
        """
        if arguments and type(arguments[0]) is str:
            check_spelling(arguments[0])  # refuse a huge path before it is copied
        if (files := current_run().files) is None:
            with self.in_this_process() as space:
                return getattr(Members(space, {}), method)(*arguments)
        if self.is_same_folder(files.data):
            order, descriptors = Use(method, arguments, from_the_top=self is not files.data), []
        else:
            order, descriptors = Use(method, arguments, True, self.folder), [self.descriptor]
        value, given = files.request(order, descriptors)
        return (value, *given) if given else value

    def open_for_parser(self, path: str) -> tuple[Found, int]:
        """Return the file and a descriptor for a parser's worker, which the caller must close."""
        opened = self.use("open_for_parser", os.fspath(path))
        if isinstance(opened, Found):  # the kernel dropped the descriptor
            refuse("resource_limit", f"The host has too many files open to use {path}. Try later.")
        found, descriptor = opened
        return found, descriptor

    def new_workspace(self) -> Workspace:
        """Return a workspace for the application's own use of the directory. It must be closed."""
        return Workspace(MountTable(self.root), current_run().deadline.check)

    @contextlib.contextmanager
    def in_this_process(self) -> Iterator[Workspace]:
        space = self.new_workspace()
        try:
            yield space
        finally:
            space.close()
            for warning in space.warnings:
                current_run().output.warn(warning)
