"""The system calls that take a path, as both frontends share them.

Each method resolves its path, has the gate admit the call, and then performs it. `folder` is always
the absolute path from which a relative `path` starts. A path that lies in no mount raises
`Outside`.
"""

import contextlib
import errno
import functools
import os
import stat
from collections.abc import Callable

from ..files import listing, renaming
from ..files.beneath import EXCLUSIVE, closing
from ..files.errors import Outside, failure, not_permitted
from ..files.mounts import REMOVED
from ..files.place import Identity, Listed, Place, identity
from ..files.scratch import open_removed_folder
from ..files.workspace import Workspace
from ..paths import DATA_ROOT
from ..results import UnwrapError
from .gate import CallKind, Gate
from .processes.process import Process

# A new mode; or the access and modification times, with None for one that stays; or None for "now".
Attribute = int | tuple[int | None, int | None] | None
_STAT: CallKind = "fs.stat", "read", {}
_LIST: CallKind = "fs.list", "read", {}
_MAKE_FOLDER: CallKind = "fs.mkdir", "write", {}
_REMOVE: CallKind = "fs.remove", "write", {}
_OPEN: dict[str, CallKind] = {
    mode: ("fs.openFile", "read" if mode == "r" else "write", {"mode": mode})
    for mode in ("r", "r+", "w", "w+", "a", "a+", "x", "x+")
}
_CHANGE, _CREATE = _OPEN["r+"], _OPEN["x"]


class Fifo(Exception):
    """Raised by `open` for a FIFO, whose opening may block. The catcher must close `pin`."""

    def __init__(self, pin: int) -> None:
        self.pin = pin


class FileCalls:
    def __init__(self, space: Workspace, gate: Gate, after_opening: Callable[[], None]) -> None:
        """`after_opening` is called when a file has been opened for writing."""
        self.space = space
        # Files that were just replaced by copies to break a hard link. The frontend moves the
        # worker's readers over to each copy.
        self.copied: list[tuple[Identity, str]] = []
        self._gate = gate
        self._after_opening = after_opening

    def open(self, process: Process, path: str, folder: str, flags: int, mode: int) -> int:
        kind = _python_mode(flags)
        if kind == "r" and _is_removed_folder(path, folder):
            return open_removed_folder()
        follow = not flags & os.O_NOFOLLOW and flags & EXCLUSIVE != EXCLUSIVE
        if path[-1:] == "/":
            follow = not flags & os.O_CREAT
        place = self._admit(path, folder, follow, _OPEN[kind], None, _LIST if kind == "r" else None)
        try:
            before = place.status
            kind_of_file = before.st_mode & 0o170000 if before else stat.S_IFREG
            unusual = kind_of_file != stat.S_IFREG or place.ends_in_slash or flags & os.O_DIRECTORY
            if unusual and (opened := self._open_unusual(place, path, flags, kind)) is not None:
                return opened
            if kind == "r":
                return self.space.open(place, flags)
            os.umask(process.umask)
            descriptor = self.space.open(place, flags, mode)
            self._note_copy(place, before)
        finally:
            place.close()
        self._after_opening()
        return descriptor

    def _open_unusual(self, place: Place, path: str, flags: int, kind: str) -> int | None:
        """Handle what may not be a regular file: open a folder, raise, or return None to go on."""
        if flags & os.O_CREAT and path[-1:] == "/" and not _ends_in_dot(path):
            raise failure(errno.EISDIR)
        if place.ends_in_slash or flags & os.O_DIRECTORY:
            place.require_folder()
        if kind == "r" and place.is_folder:
            return place.open_folder()
        if flags & os.O_DIRECTORY:
            raise failure(errno.EOPNOTSUPP)  # O_TMPFILE
        if stat.S_ISFIFO(place.require().st_mode) and place.root.is_scratch and kind[0] != "x":
            raise Fifo(place.pin())
        return None

    def status(self, path: str, folder: str, follow: bool = True) -> os.stat_result:
        if _is_removed_folder(path, folder):
            with closing(open_removed_folder()) as descriptor:
                return os.fstat(descriptor)
        (place := self._admit_lookup(path, folder, follow)).close()
        return place.status or place.require()

    def check_access(self, path: str, folder: str, access: int, follow: bool = True) -> None:
        with self._admit_lookup(path, folder, follow) as place:
            place.require()
            is_writable = place.root.is_scratch or (place.root.is_data and self._gate.allows_writes)
            if access & os.W_OK and not is_writable:
                raise failure(errno.EROFS)
            if not (place.is_link or place.allows(access & 0o7)):
                raise failure(errno.EACCES)

    def read_link(self, path: str, folder: str) -> str:
        with self._admit_lookup(path, folder, follow=False) as place:
            if not stat.S_ISLNK(place.require().st_mode):
                raise failure(errno.EINVAL)
            return self.space.mounts.link_text(place)

    def find_folder(self, path: str, folder: str) -> str:
        """Return the absolute path of a folder that is to become the working directory."""
        with self._admit_lookup(path, folder) as place:
            place.require_folder()
            if not place.allows(os.X_OK):
                raise failure(errno.EACCES)
            return place.absolute

    def working_folder(self, process: Process) -> str:
        """Return the working directory, unless this run or someone else has removed it."""
        if process.folder.endswith(REMOVED):
            raise failure(errno.ENOENT)
        if process.folder != DATA_ROOT:
            with contextlib.suppress(Outside), self.space.mounts.locate(process.folder) as place:
                place.require()
        return process.folder

    def pin(self, path: str, folder: str) -> int:
        with self._admit_lookup(path, folder) as place:
            place.require()
            return place.pin()

    def entries(self, path: str, folder: str) -> list[Listed]:
        if _is_removed_folder(path, folder):
            return []
        with self._admit(path, folder, True, _LIST) as place:
            place.require_folder()
            return sorted(listing.visible_entries(self.space, place))

    def make_folder(self, process: Process, path: str, folder: str, mode: int) -> None:
        with self._admit_creation(process, path.rstrip("/") or path, folder, _MAKE_FOLDER) as place:
            self.space.make_folder(place, mode)

    def make_symlink(self, process: Process, path: str, folder: str, target: str) -> None:
        with self._admit_creation(process, path, folder, _CREATE) as place:
            self.space.make_symlink(place, target)

    def make_special(
        self, process: Process, path: str, folder: str, what: str, maker: Callable[[str, int], None]
    ) -> None:
        """Create a FIFO or a socket, as `Workspace.make` does. `what` names it in a refusal."""
        with self._admit_creation(process, path, folder, _CREATE) as place:
            _require_scratch(what, place)
            self.space.make(place, maker)

    def make_hard_link(
        self, process: Process, old: tuple[str, str], new: tuple[str, str], follow: bool
    ) -> None:
        with (
            self._admit_lookup(*old, follow) as source,
            self._admit_creation(process, *new, _CREATE) as place,
        ):
            source.require()
            _require_scratch("a hard link", source, place)
            folders = {"src_dir_fd": source.folder, "dst_dir_fd": place.folder}
            self.space.make(
                place, lambda name, _: os.link(source.name, name, follow_symlinks=False, **folders)
            )

    def remove(self, path: str, folder: str, is_folder: bool) -> None:
        with self._admit(path, folder, False, _REMOVE, if_missing=_STAT) as place:
            if stat.S_ISDIR(place.require().st_mode) != is_folder:
                raise failure(errno.ENOTDIR if is_folder else errno.EISDIR)
            if not is_folder and place.ends_in_slash:
                raise failure(errno.ENOTDIR)
            if _ends_in_dot(path):
                raise failure(errno.ENOTEMPTY if path.rstrip("/").endswith("..") else errno.EINVAL)
            self.space.remove(place)

    def rename(self, old: tuple[str, str], new: tuple[str, str], replaces: bool = True) -> None:
        src, fault = self._resolve(*old, False)
        target = None
        try:
            target, second_fault = self._resolve(*new, False)
            self._gate.admit_move((*old, src), (*new, target))
            if src is None or target is None:
                raise fault or second_fault or AssertionError
            src, target = self._recheck(src, old[0]), self._recheck(target, new[0])
            if _ends_in_dot(old[0]) or _ends_in_dot(new[0]):
                raise failure(errno.EBUSY)
            if src.require() and target.status and not replaces:
                raise failure(errno.EEXIST)
            renaming.rename(self.space, src, target)
        finally:
            _close(src, target)

    def truncate(self, path: str, folder: str, size: int) -> None:
        with self._admit(path, folder, True, _CHANGE) as place:
            if place.ends_in_slash:
                place.require_folder()
            before = place.require()
            with closing(self.space.open(place, os.O_WRONLY)) as descriptor:
                self._note_copy(place, before)
                if size < before.st_size:
                    self.space.keep_copy(place)
                else:
                    self.space.ledger.require(size - before.st_size)
                os.ftruncate(descriptor, size)
        self._after_opening()

    def set_attribute(self, path: str, folder: str, new: Attribute, follow: bool = True) -> None:
        change = functools.partial(apply_attribute, new)
        with self._admit(path, folder, follow, _CHANGE) as place:
            if place.ends_in_slash:
                place.require_folder()
            before = place.require()
            self.space.change_attributes(place, change, sets_times=not isinstance(new, int))
            self._note_copy(place, before)

    def _note_copy(self, place: Place, before: os.stat_result | None) -> None:
        if before and place.status and before.st_ino != place.status.st_ino and place.is_file:
            self.copied.append((identity(before), place.absolute))

    def _admit_lookup(self, path: str, folder: str, follow: bool = True) -> Place:
        place = self._admit(path, folder, follow or path[-1:] == "/", _STAT)
        if place.ends_in_slash and place.status and not place.is_folder:
            place.close()
            raise failure(errno.ENOTDIR)
        return place

    def _admit_creation(self, process: Process, path: str, folder: str, how: CallKind) -> Place:
        """Admit a creation. If the name exists it is only a read, so `exist_ok` works read-only."""
        place = self._admit(path, folder, False, _STAT, if_missing=how)
        if place.status or place.ends_in_slash:
            place.close()
            raise failure(errno.EEXIST if place.status else errno.ENOENT)
        os.umask(process.umask)
        return place

    def _admit(
        self,
        path: str,
        folder: str,
        follow: bool,
        how: CallKind,
        if_missing: CallKind | None = None,
        if_folder: CallKind | None = None,
    ) -> Place:
        """Resolve a path and admit the call, as `if_missing` or `if_folder` where those apply.

        A denial is raised before any error from resolving, which would reveal what is at the path.
        """
        place, fault = self._resolve(path, folder, follow)
        try:
            if if_missing and not (place and place.status):
                how = if_missing
            elif if_folder and place and place.is_folder:
                how = if_folder
            self._gate.admit(how, _failed_at(fault) or path, folder, place)
            if place is None:
                raise fault or AssertionError
            is_ordinary = not (self._gate.asks or place.missing or path[-1] in "./")
            return place if is_ordinary else self._recheck(place, path)
        except BaseException:
            _close(place)
            raise

    def _resolve(
        self, path: str, folder: str, follow: bool
    ) -> tuple[Place | None, Exception | None]:
        """Return the place, or else the error to raise once the call has been admitted."""
        if not path:
            raise failure(errno.ENOENT)
        try:
            return self.space.mounts.resolve(path, folder, follow or _ends_in_dot(path)), None
        except (OSError, UnwrapError) as fault:
            if isinstance(fault, Outside) and fault.path:
                raise
            return None, fault

    def _recheck(self, place: Place, path: str) -> Place:
        """Make the checks that follow admission."""
        if self._gate.asks:  # the file may have changed while `on_call` was deciding
            was_folder = place.is_folder
            place.refresh()
            if place.is_folder != was_folder:
                raise OSError(errno.EBUSY, "it changed while it was being opened")
        if place.missing:
            raise failure(errno.ENOENT)
        if path[-1] in "./" and _ends_in_dot(path):
            place.require_folder()
        return place


def apply_attribute(new: Attribute, file: int | str) -> None:
    if new is None:
        return os.utime(file)
    old = os.stat(file)
    if isinstance(new, tuple):
        accessed = old.st_atime_ns if new[0] is None else new[0]
        return os.utime(file, ns=(accessed, old.st_mtime_ns if new[1] is None else new[1]))
    # A folder may keep the set-ID bits that it has, which grant no privilege.
    if new & (stat.S_ISUID | stat.S_ISGID) & ~(old.st_mode if stat.S_ISDIR(old.st_mode) else 0):
        message = "A script can't set a set-user-ID or set-group-ID bit. Leave it out of the mode."
        raise not_permitted(message)
    os.chmod(file, new & 0o7777)


def check_owner(status: os.stat_result, user: int, group: int) -> None:
    if user not in (-1, status.st_uid) or group not in (-1, status.st_gid):
        raise not_permitted("A script can't change a file's owner.")


def _require_scratch(what: str, *places: Place) -> None:
    if not all(place.root.is_scratch for place in places):
        raise not_permitted(f"A script can make {what} only in /tmp.")


def _python_mode(flags: int) -> str:
    """Return the mode of Python's `open` that is closest to these flags, for `on_call`."""
    access = flags & os.O_ACCMODE
    if flags & EXCLUSIVE == EXCLUSIVE:
        kind = "x"
    elif flags & (os.O_TRUNC | os.O_APPEND):
        kind = "w" if flags & os.O_TRUNC else "a"
    else:
        return "r" if access == os.O_RDONLY and not flags & os.O_CREAT else "r+"
    return kind + "+" * (access == os.O_RDWR)


def _failed_at(fault: Exception | None) -> str | None:
    """Return where resolving failed. The error reveals what is there, so that path is judged."""
    at = getattr(fault, "filename", None)
    return at if isinstance(at, str) and at[:1] == "/" else None


def _is_removed_folder(path: str, folder: str) -> bool:
    """Return whether the path names a removed working directory, which Linux shows as empty."""
    return path in (".", "./") and folder.endswith(REMOVED)


def _ends_in_dot(path: str) -> bool:
    """Return whether the path ends in `.` or `..`, which can't be removed or renamed."""
    return path[-1] in "./" and path.rstrip("/").rpartition("/")[2] in (".", "..")


def _close(*places: Place | None) -> None:
    for place in filter(None, places):
        place.close()
