"""The data directory: one open descriptor, which every path is resolved beneath."""

import contextlib
import errno
import os
import unicodedata
import weakref
from collections.abc import Iterator
from typing import Any, NoReturn

from ...sandbox.paths import COMMIT_FOLDER
from ...sandbox.results import UnwrapError
from ..core.budget import RUNNING, current_budget
from ..core.refusals import refuse
from . import beneath
from .installation import protected_paths
from .place import Place

MAX_PATH_CHARS = 4096
MAX_DEPTH = 100
_MAX_LINKS = 40  # as the kernel has it

_EXPLANATIONS = {
    errno.ENOENT: ("file_not_found", "File not found: {}"),
    errno.ENOTDIR: ("not_a_directory", "Not a directory: {}, or a folder on the way to it"),
    errno.EISDIR: ("not_a_file", "Not a file: {} is a directory"),
    errno.EACCES: ("permission_denied", "Permission denied: {}"),
    errno.EPERM: ("permission_denied", "Permission denied: {}"),
    errno.EROFS: ("permission_denied", "The data directory is on a read-only disk: {}"),
    errno.ENAMETOOLONG: ("invalid_argument", "A name is too long (most disks take 255 bytes): {}"),
    errno.ENOTEMPTY: ("io_error", "The directory is not empty: {}. Remove what is in it first."),
    **dict.fromkeys(
        (errno.ENOSPC, errno.EDQUOT),
        ("io_error", "The disk is full, so {} was left as it was. Remove files, or write less."),
    ),
    **dict.fromkeys(
        (errno.EMFILE, errno.ENFILE),
        ("resource_limit", "The host has too many files open to use {}. Close some, or try later."),
    ),
}
_REMOVED = (
    "The data directory has been removed, so no file can be read or written. "
    "The application must make it again, and a new SandboxRuntime on it."
)


class SystemRefusal(UnwrapError):
    """A refusal that began as an OSError, whose number native code is given."""

    errno = 0


class Watcher:
    """Is told of changes to a directory. A run's has open files, which must follow them."""

    has_destroyed = False  # a file has been removed, replaced or cut

    def holds(self, file: os.stat_result) -> bool:
        return False

    def replaced(self, draft: Any) -> None: ...

    def removed(self, path: str) -> None: ...

    def moved(self, old: str, new: str) -> None: ...


class DataDirectory:
    shown_as = ""  # what its paths start with

    def __init__(self, host_path: str | os.PathLike[str]) -> None:
        """The only door for a path of the host."""
        try:
            self.root = os.open(host_path, beneath.FOLDER)
        except (FileNotFoundError, NotADirectoryError) as error:
            advice = "capsand needs an existing folder as the data directory"
            raise type(error)(error.errno, f"{error.strerror}; {advice}", error.filename) from None
        self._close_root = weakref.finalize(self, os.close, self.root)
        self.root_status = os.fstat(self.root)
        self._counts_links = self.root_status.st_nlink > 0  # not every file system does
        self.host_paths = (os.path.realpath(host_path), os.path.abspath(host_path))
        self._protected = [path.casefold() for path in protected_paths(self.host_paths[0])]

    @property
    def watcher(self) -> Watcher:
        """The calling run's workspace, if this is its data directory."""
        return current_budget().watchers.get(self) or Watcher()

    @property
    def stage(self) -> "DataDirectory | None":
        """The calling run's, if its changes to this directory are held back."""
        stage = (budget := RUNNING.get()) and budget.stage
        return stage if stage and os.path.samestat(stage.root_status, self.root_status) else None

    @property
    def has_a_commit_under_way(self) -> bool:
        return os.access(COMMIT_FOLDER, os.F_OK, dir_fd=self.root)

    @contextlib.contextmanager
    def locate(self, path: str, *, follow: bool = True, writing: bool = False) -> Iterator[Place]:
        """Resolve `path`, and turn an OSError in the block into a refusal that names it.

        Without `follow`, a link at the end of the path is itself the place.
        """
        path = os.fspath(path)  # an application may well pass a pathlib.Path
        with explained(path):
            inside = path.removeprefix(self.shown_as).lstrip("/") if self.shown_as else path
            view = self.stage or self
            place = view._resolve(split_path(inside), follow)
            place.root = self.shown_as
            place.ends_in_slash = path.endswith(("/", "/."))
            try:
                if not place.status or place.name == ".":
                    self._check_not_removed()
                if COMMIT_FOLDER in place.path.casefold():
                    refuse("permission_denied", f"{COMMIT_FOLDER} is capsand's. Use another name.")
                if writing:
                    view._prepare_to_write(place)
                yield place
            finally:
                place.close()

    def _resolve(self, names: list[str], follow: bool) -> Place:
        """Links are read here and never followed by the kernel, so a swapped one only fails."""
        if 0 < len(names) <= MAX_DEPTH and ".." not in names:
            with contextlib.suppress(OSError):  # a link or a missing folder is on the way
                place = self._place(names[:-1], names[-1])
                if not (follow and place.is_link):
                    return place
                place.close()
        pending = names[::-1]
        found: list[str] = []
        missing: list[str] = []
        links = 0
        while pending:
            name = pending.pop()
            if name == "..":
                (missing or found or _outside()).pop()
            elif len(found) + len(missing) >= MAX_DEPTH:
                refuse("invalid_argument", f"A path may be {MAX_DEPTH} folders deep.")
            elif missing:
                missing.append(name)
            else:
                place = self._place(found, name)
                try:
                    if place.status is None:
                        missing.append(name)
                    elif place.is_link and (pending or follow):
                        if (links := links + 1) > _MAX_LINKS:
                            raise OSError(errno.ELOOP, f"it leads through over {_MAX_LINKS} links")
                        with place.holder() as (folder, own_name):
                            target = os.readlink(own_name, dir_fd=folder)
                        if target.startswith("/"):
                            found, target = [], self._relative(target)
                        pending += _names(target)[::-1]
                    elif pending and not place.is_folder:
                        raise NotADirectoryError(errno.ENOTDIR, "")
                    else:
                        found.append(place.name)
                finally:
                    place.close()
        if missing:
            place = self._place(found, missing[0])
            place.missing, place.name, place.status = missing[:-1], missing[-1], None
            return place
        place = self._place(found[:-1], found[-1] if found else ".")
        if follow and place.is_link:  # swapped just now
            place.close()
            raise OSError(errno.ELOOP, "it changed while it was being opened")
        return place

    def _place(self, folders: list[str], name: str) -> Place:
        folder = beneath.open_folder(self.root, folders)
        try:
            for spelling in spellings(name):
                with contextlib.suppress(FileNotFoundError):
                    status = os.stat(spelling, dir_fd=folder, follow_symlinks=False)
                    return Place(folder, folders[:], [], spelling, status)
        except BaseException:
            os.close(folder)
            raise
        return Place(folder, folders[:], [], name, None)

    def _relative(self, absolute_target: str) -> str:
        names = _names(absolute_target)
        for root in map(_names, self.host_paths):
            if names[: len(root)] == root:
                return "/".join(names[len(root) :])
        _outside()

    def _check_not_removed(self) -> None:
        """A folder that has its name now may be another user's, so that one is not opened."""
        if self._counts_links and not os.fstat(self.root).st_nlink:
            refuse("file_not_found", _REMOVED)

    def _prepare_to_write(self, place: Place) -> None:
        path = place.path.casefold() + "/"
        for protected in self._protected:
            within = not protected or path.startswith(protected + "/")
            # Moving, removing or making a folder above it would replace it just as well.
            if within or (protected + "/").startswith(path):
                message = (
                    f"{place.path or '.'} holds part of the running Python, so it is read-only."
                )
                refuse("permission_denied", message)


@contextlib.contextmanager
def explained(path: str) -> Iterator[None]:
    """Word an OSError for a script. Its own text may name a path of the host, and is not used."""
    try:
        yield
    except OSError as error:
        shown = (path if len(path) < 200 else path[:200] + "...") or "."
        code, message = _EXPLANATIONS.get(error.errno or 0, ("io_error", None))
        cause = error.strerror or os.strerror(error.errno or errno.EIO)
        refusal = SystemRefusal(message.format(shown) if message else f"{shown}: {cause}", code)
        refusal.errno = error.errno or errno.EIO
        raise refusal from None


def unless_short_of_means(error: str, code: str) -> None:
    """For where a refusal counts as "nothing is there", which a lack of descriptors is not."""
    if code == "resource_limit":
        refuse(code, error)


def split_path(path: str) -> list[str]:
    """The names in a script's path, once its spelling has been checked."""
    if "\0" in path:
        refuse("invalid_argument", "A path can't contain a NUL character.")
    if len(path) > MAX_PATH_CHARS:
        refuse("invalid_argument", f"A path may have {MAX_PATH_CHARS} characters.")
    if path.startswith("/"):
        _outside()
    try:
        os.fsencode(path)
    except UnicodeEncodeError:
        refuse("invalid_argument", "The path has a character that no file name can hold.")
    return _names(path)


def _names(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


def spellings(name: str) -> list[str]:
    """A file saved on a Mac has its accents as separate characters; a model types them joined."""
    if name.isascii():
        return [name]
    return [name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)]


def _outside() -> NoReturn:
    # The path is not repeated: it may be one of the host's.
    refuse(
        "path_outside_root",
        "The path leads outside the data directory. Use a relative one, such as 'notes/a.txt'.",
    )
