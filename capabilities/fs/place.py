"""A resolved path, and what may be done there without resolving it again."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator

import attrs

from ..core.refusals import refuse
from . import beneath


@attrs.define
class Place:
    """Where a path leads: the last folder on the way that exists, held open, and the rest."""

    folder: int
    folders: list[str]  # the names that lead to `folder`
    missing: list[str]  # folders that don't exist yet
    name: str  # "." for the data directory itself
    status: os.stat_result | None  # None: nothing is there
    ends_in_slash: bool = False
    root: str = ""  # what paths in its directory start with, if that is not the data directory

    @property
    def path(self) -> str:
        """With no link and no `..` in it."""
        if self.name == ".":
            return self.root
        path = "/".join([*self.folders, *self.missing, self.name])
        return f"{self.root}/{path}" if self.root else path

    @property
    def is_file(self) -> bool:
        return self.status is not None and stat.S_ISREG(self.status.st_mode)

    @property
    def is_folder(self) -> bool:
        return self.status is not None and stat.S_ISDIR(self.status.st_mode)

    @property
    def is_link(self) -> bool:
        return self.status is not None and stat.S_ISLNK(self.status.st_mode)

    @property
    def depth(self) -> int:
        return len(self.folders) + len(self.missing) + 1

    @property
    def is_staged(self) -> bool:
        """Whether the real directory has something else under this path."""
        return False

    def holder(self) -> contextlib.AbstractContextManager[tuple[int, str]]:
        """The folder that really has what is here, and its name there."""
        return contextlib.nullcontext((self.folder, self.name))

    def close(self) -> None:
        if self.folder >= 0:
            os.close(self.folder)

    def about_to_change(self) -> None:
        """A stage notes what is here, to tell later whether another has changed it."""

    def may_be_written(self) -> bool:
        with self.holder() as (folder, name):
            return os.access(name, os.W_OK, dir_fd=folder)

    def remove(self) -> None:
        (os.rmdir if self.is_folder else os.unlink)(self.name, dir_fd=self.folder)

    def rename_to(self, new: "Place") -> None:
        os.rename(self.name, new.name, src_dir_fd=self.folder, dst_dir_fd=new.folder)

    def scan(self) -> Iterator[tuple[str, int]]:
        """Each name in this folder, with its kind as a mode has it."""
        folder = self.open_folder()
        try:
            with os.scandir(folder) as entries:
                yield from ((entry.name, _kind(entry)) for entry in entries)
        finally:
            os.close(folder)

    def look_again(self) -> os.stat_result | None:
        try:
            path = "/".join([*self.missing, self.name])
            return os.stat(path, dir_fd=self.folder, follow_symlinks=False)
        except FileNotFoundError:
            return None

    def require(self) -> os.stat_result:
        if self.status is None:
            raise FileNotFoundError(errno.ENOENT, "")
        return self.status

    def require_file(self) -> None:
        _require_regular(self.require(), self.path)

    def require_room_for_file(self) -> None:
        if self.status:
            self.require_file()
        if self.ends_in_slash:
            refuse("not_a_file", f"Not a file: {self.path}/ names a directory. Add a file name.")

    def open_file(self) -> int:
        """A read-only descriptor. Opening a FIFO would block, and opening a device may act."""
        self.require_file()
        return self.open_with(os.O_RDONLY)

    def open_folder(self) -> int:
        """A descriptor to list it by."""
        self.require()
        with self.holder() as (folder, name):
            return os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)

    def open_with(self, flags: int, mode: int = 0) -> int:
        flags |= os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
        with self.holder() as (folder, name):
            descriptor = os.open(name, flags, mode, dir_fd=folder)
        try:
            _require_regular(os.fstat(descriptor), self.path)  # it may have been swapped since
        except BaseException:
            os.close(descriptor)
            raise
        return descriptor

    def make_folders(self) -> None:
        while self.missing:
            name = self.missing[0]
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, dir_fd=self.folder)
            parent, self.folder = self.folder, beneath.open_folder(self.folder, [name])
            os.close(parent)
            self.folders.append(self.missing.pop(0))


def _kind(entry: os.DirEntry[str]) -> int:
    """A socket or a device is given as a pipe, which takes no system call to tell."""
    if entry.is_symlink():
        return stat.S_IFLNK
    return stat.S_IFDIR if entry.is_dir() else stat.S_IFREG if entry.is_file() else stat.S_IFIFO


def _require_regular(status: os.stat_result, path: str) -> None:
    if not stat.S_ISREG(status.st_mode):
        kind = "a directory" if stat.S_ISDIR(status.st_mode) else "a pipe, socket or device"
        refuse("not_a_file", f"Not a file: {path or '.'} is {kind}")
