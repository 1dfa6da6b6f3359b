"""A `Root` is one folder of the host, held open. A `Place` is a resolved path beneath a root."""

import contextlib
import errno
import fcntl
import os
import stat
import time
from collections.abc import Iterator, Sequence
from typing import Self, TypeGuard

from ..paths import DATA_ROOT, is_kept_copy
from ..results import refuse
from . import beneath
from .errors import Refusal, failure

Identity = tuple[int, int]
Listed = tuple[str, int, int]  # a name, its S_IFMT bits (0 for a special file), and its inode

# While another process holds a lease on a file, a non-blocking open of it fails.
_SECONDS_FOR_A_LEASE = 5
_STATUS_FLAGS = os.O_APPEND | os.O_NONBLOCK
_REMOVED = (
    "The data directory has been removed, so no file can be read or written. "
    "The application must make it again, and a new SandboxRuntime on it."
)


def identity(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino


def is_folder(status: os.stat_result | None) -> TypeGuard[os.stat_result]:
    return status is not None and stat.S_ISDIR(status.st_mode)


def is_file(status: os.stat_result | None) -> TypeGuard[os.stat_result]:
    return status is not None and stat.S_ISREG(status.st_mode)


def is_plain(path: str) -> bool:
    """Return whether a path is relative and normalized, and so is safe to give to `Root.at`."""
    return not {"", ".", ".."} & set(path.split("/"))


class Root:
    """The top folder of a mount. This base class is read-only. Its creator owns the descriptor."""

    is_data = is_scratch = is_staged = False

    def __init__(self, descriptor: int, point: str, host_paths: Sequence[str] = ()) -> None:
        """Mount a folder at `point`. `host_paths` are its names on the host, for absolute links."""
        self.descriptor = descriptor
        self.point = point
        self.host_paths = host_paths

    def place(self, folders: list[str], name: str) -> "Place":
        """Look up a name. A link among `folders` raises OSError, even if it has just appeared."""
        folder = beneath.open_folder(self.descriptor, folders) if folders else self.descriptor
        place = Place(self, folder, folders, name)
        try:
            place.status = os.lstat(name, dir_fd=folder)
        except FileNotFoundError:
            pass
        except BaseException:
            place.close()
            raise
        return place

    def at(self, path: str) -> "Place":
        """Look up a trusted relative path, which must have no `..` in it."""
        *folders, name = path.split("/")
        return self.place(folders, name or ".")

    def status(self, path: str | None) -> os.stat_result | None:
        try:
            if path is not None:
                with self.at(path) as place:
                    return place.status
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                raise
        return None

    def scan(self, path: str | None) -> Iterator[Listed]:
        """Yield a folder's entries, or nothing if the path is not a folder."""
        if path is not None and is_folder(self.status(path)):
            with self.at(path) as place:
                yield from place.scan()

    def walk(self, path: str) -> Iterator[tuple[str, int]]:
        """Yield the path and kind of everything beneath a folder, parents first."""
        for name, kind, _ in list(self.scan(path)):
            yield (below := f"{path}/{name}" if path else name), kind
            if kind == stat.S_IFDIR:
                yield from self.walk(below)

    def path_of(self, host_path: str) -> str | None:
        """Translate a host path from /proc to a path beneath this root, if it lies there."""
        own = os.readlink(f"/proc/self/fd/{self.descriptor}").rstrip("/") + "/"
        return host_path[len(own) :] if (host_path + "/").startswith(own) else None

    def check_present(self) -> None:
        """Refuse if the folder itself has been removed."""

    def prepare_to_write(self, place: "Place") -> None:
        """Refuse unless a script may change what is at `place`."""
        message = f"{self.point} is read-only. Write to a relative path, or to /tmp."
        raise Refusal(message, "permission_denied", errno.EROFS)


class DataRoot(Root):
    is_data = True

    def __init__(
        self, descriptor: int, host_paths: Sequence[str], protected: Sequence[str]
    ) -> None:
        """Mount the data directory. `protected` has the running Python's paths, casefolded."""
        super().__init__(descriptor, DATA_ROOT, host_paths)
        self.protected = protected

    def check_present(self) -> None:
        """Refuse if the directory was removed. Never reopen it: its path may now be another's."""
        if not (own := os.fstat(self.descriptor)).st_nlink:
            with contextlib.suppress(OSError):  # some file systems always report 0 links
                if os.path.samestat(own, os.stat(self.host_paths[0])):
                    return
            refuse("file_not_found", _REMOVED)

    def prepare_to_write(self, place: "Place") -> None:
        for protected in self.protected:
            path = place.path.casefold() + "/"
            is_within = not protected or path.startswith(protected + "/")
            # Moving, removing or creating a parent folder would replace Python's files too.
            if is_within or (protected + "/").startswith(path):
                cause = f"{place.path or '.'} holds part of the running Python"
                refuse("permission_denied", f"{cause}, so it is read-only.")


class Place:
    """A name in an open folder. Holding the folder open defeats any later swap of a link."""

    __slots__ = ("ends_in_slash", "folder", "folders", "missing", "name", "root", "status")

    def __init__(self, root: Root, folder: int, folders: list[str], name: str) -> None:
        self.root = root
        self.folder = folder  # the deepest folder on the path that exists
        self.folders = folders  # the names that lead to `folder`
        self.missing: list[str] = []  # the folders beneath `folder` that don't exist yet
        self.name = name  # "." for the root itself
        self.status: os.stat_result | None = None  # None if nothing is there
        self.ends_in_slash = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self.folders and self.folder >= 0:  # with no folders, the descriptor is the root's
            os.close(self.folder)
            self.folder = -1

    @property
    def path(self) -> str:
        """The path beneath the root, with no link and no `..` in it."""
        if self.folders or self.missing:
            return "/".join([*self.folders, *self.missing, self.name])
        return "" if self.name == "." else self.name

    @property
    def absolute(self) -> str:
        """The absolute path as a script sees it."""
        return self.root.point if self.name == "." else f"{self.root.point}/{self.path}"

    @property
    def shown(self) -> str:
        """The path for messages and outcomes: relative in the data directory, else absolute."""
        return self.path if self.root.is_data else self.absolute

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
    def is_kept_copy(self) -> bool:
        return self.root.is_data and is_kept_copy(self.path)

    @property
    def is_in_the_directory(self) -> bool:
        """Whether the real data directory, as opposed to a stage, has this file at this path."""
        return self.root.is_data

    def real_location(self) -> tuple[int, str]:
        """Return the folder descriptor and name of the real file. These differ under a stage."""
        return self.folder, self.name

    def about_to_change(self) -> None:
        """Let a stage record the file's version, so that it can detect a conflict later."""

    def prepare_for_attributes(self, *, sets_times: bool) -> None:
        """Let a stage copy the file, because its mode or times are about to change."""

    def refresh(self) -> None:
        try:
            self.status = os.lstat("/".join([*self.missing, self.name]), dir_fd=self.folder)
        except FileNotFoundError:
            self.status = None

    def require(self) -> os.stat_result:
        if self.status is None:
            raise failure(errno.ENOENT)
        return self.status

    def require_folder(self) -> None:
        if not stat.S_ISDIR(self.require().st_mode):
            raise failure(errno.ENOTDIR)

    def require_file(self) -> None:
        if self.is_folder:
            raise failure(errno.EISDIR)
        if not stat.S_ISREG(self.require().st_mode):
            refuse("not_a_file", f"Not a file: {self.shown} is a pipe, socket or device")

    def allows(self, access: int) -> bool:
        folder, name = self.real_location()
        return os.access(name, access, dir_fd=folder)

    def read_link(self) -> str:
        folder, name = self.real_location()
        return os.readlink(name, dir_fd=folder)

    def pin(self) -> int:
        folder, name = self.real_location()
        return os.open(name, beneath.PIN | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)

    def open_folder(self) -> int:
        self.require()
        folder, name = self.real_location()
        return os.open(name, beneath.READABLE_FOLDER, dir_fd=folder)

    def open_file(self, flags: int = os.O_RDONLY, mode: int = 0) -> int:
        """Open a regular file, and bring `status` up to date.

        Opening a FIFO would block, and opening a device can have side effects, so both are refused.
        """
        if not (flags & os.O_EXCL or (self.status and stat.S_ISREG(self.status.st_mode))):
            self.require_file()
        folder, name = self.real_location()
        descriptor = _open_without_blocking(folder, name, flags, mode)
        try:
            self.status = os.fstat(descriptor)
            if not stat.S_ISREG(self.status.st_mode):  # the file was swapped after the lookup
                self.require_file()
            fcntl.fcntl(descriptor, fcntl.F_SETFL, flags & _STATUS_FLAGS)
        except BaseException:
            os.close(descriptor)
            raise
        return descriptor

    def scan(self) -> Iterator[Listed]:
        folder = self.open_folder()
        try:
            with os.scandir(folder) as entries:
                yield from ((entry.name, _kind(entry), entry.inode()) for entry in entries)
        finally:
            os.close(folder)

    def make_folders(self) -> None:
        """Create the missing folders, and move `folder` down to the last of them."""
        while self.missing:
            name = self.missing[0]
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, dir_fd=self.folder)
            inner = beneath.open_folder(self.folder, [name])
            Place.close(self)  # only `folder`, whatever else a subclass holds
            self.folder, self.folders = inner, [*self.folders, self.missing.pop(0)]

    def remove(self) -> None:
        (os.rmdir if self.is_folder else os.unlink)(self.name, dir_fd=self.folder)

    def rename_to(self, new: "Place") -> None:
        os.rename(self.name, new.name, src_dir_fd=self.folder, dst_dir_fd=new.folder)


def _open_without_blocking(folder: int, name: str, flags: int, mode: int) -> int:
    flags = flags & ~os.O_ASYNC | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    for _ in range(_SECONDS_FOR_A_LEASE * 1000):
        try:
            return os.open(name, flags, mode, dir_fd=folder)
        except BlockingIOError:
            time.sleep(0.001)
    raise failure(errno.EAGAIN)


def _kind(entry: os.DirEntry[str]) -> int:
    if entry.is_symlink():
        return stat.S_IFLNK
    return stat.S_IFDIR if entry.is_dir() else stat.S_IFREG if entry.is_file() else 0
