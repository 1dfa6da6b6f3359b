"""The system calls that take a path, for both doors: resolve it, admit the call, and make it.

Each method takes a path and the absolute path of the folder that it starts from. It raises
`Outside` for a path that lies in no mount.
"""

import errno
import os
import stat
from collections.abc import Callable

from ..files import listing, renaming
from ..files.errors import Outside, Refusal, failure
from ..files.place import Identity, Listed, Place, identity
from ..files.workspace import Workspace
from ..results import UnwrapError
from .gate import Gate, How
from .processes.process import Process

Times = tuple[int | None, int | None] | None
_EXCLUSIVE = os.O_CREAT | os.O_EXCL
_LOOK: How = "fs.stat", "read", {}
_LIST: How = "fs.list", "read", {}
_MAKE_FOLDER: How = "fs.mkdir", "write", {}
_REMOVE: How = "fs.remove", "write", {}
_OPEN: dict[str, How] = {
    mode: ("fs.openFile", "read" if mode == "r" else "write", {"mode": mode})
    for mode in ("r", "r+", "w", "w+", "a", "a+", "x", "x+")
}
_CHANGE, _CREATE = _OPEN["r+"], _OPEN["x"]


class Fifo(Exception):
    """The path is a FIFO, which `pin` holds. Opening it may block until its other end is opened."""

    def __init__(self, pin: int) -> None:
        self.pin = pin


class FileCalls:
    def __init__(self, space: Workspace, gate: Gate, after_opening: Callable[[], None]) -> None:
        """`after_opening` is called when a file has been opened for writing."""
        self.space = space
        # Files that have just been replaced by copies. A descriptor that reads one should follow.
        self.copied: list[tuple[Identity, str]] = []
        self._gate = gate
        self._after_opening = after_opening

    def open(self, process: Process, path: str, folder: str, flags: int, mode: int) -> int:
        kind = _as_a_mode(flags)
        follow = not flags & os.O_NOFOLLOW and flags & _EXCLUSIVE != _EXCLUSIVE
        if path[-1:] == "/":
            follow = not flags & os.O_CREAT
        place = self._admitted(
            path, folder, follow, _OPEN[kind], None, _LIST if kind == "r" else None
        )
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
        """Open a folder. Raise for most other things that are not plainly a regular file."""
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
        (place := self._look(path, folder, follow)).close()
        return place.status or place.require()

    def check_access(self, path: str, folder: str, access: int, follow: bool = True) -> None:
        with self._look(path, folder, follow) as place:
            place.require()
            if access & os.W_OK and not self._may_write(place):
                raise failure(errno.EROFS)
            if not (place.is_link or place.may(access & 0o7)):
                raise failure(errno.EACCES)

    def read_link(self, path: str, folder: str) -> str:
        with self._look(path, folder, follow=False) as place:
            if not stat.S_ISLNK(place.require().st_mode):
                raise failure(errno.EINVAL)
            return self.space.mounts.link_text(place)

    def find_folder(self, path: str, folder: str) -> str:
        """Return the absolute path of a folder that is to become the working directory."""
        with self._look(path, folder) as place:
            place.require_folder()
            if not place.may(os.X_OK):
                raise failure(errno.EACCES)
            return place.absolute

    def pin(self, path: str, folder: str) -> int:
        with self._look(path, folder) as place:
            place.require()
            return place.pin()

    def entries(self, path: str, folder: str) -> list[Listed]:
        with self._admitted(path, folder, True, _LIST) as place:
            place.require_folder()
            return sorted(listing.visible_entries(self.space, place))

    def make_folder(self, process: Process, path: str, folder: str, mode: int) -> None:
        with self._to_make(process, path.rstrip("/") or path, folder, _MAKE_FOLDER) as place:
            self.space.make_folder(place, mode)

    def make_symlink(self, process: Process, path: str, folder: str, target: str) -> None:
        with self._to_make(process, path, folder, _CREATE) as place:
            self.space.make_symlink(place, target)

    def make_fifo(self, process: Process, path: str, folder: str, mode: int) -> None:
        with self._to_make(process, path, folder, _CREATE) as place:
            _require_scratch("a FIFO", place)
            self.space.make(place, lambda name, at: os.mkfifo(name, mode & 0o777, dir_fd=at))

    def make_socket(
        self, process: Process, path: str, folder: str, bind: Callable[[str, int], None]
    ) -> None:
        with self._to_make(process, path, folder, _CREATE) as place:
            _require_scratch("a socket", place)
            self.space.make(place, bind)

    def make_hard_link(
        self, process: Process, old: tuple[str, str], new: tuple[str, str], follow: bool
    ) -> None:
        with self._look(*old, follow) as source, self._to_make(process, *new, _CREATE) as place:
            source.require()
            _require_scratch("a hard link", source, place)
            folders = {"src_dir_fd": source.folder, "dst_dir_fd": place.folder}
            self.space.make(
                place, lambda name, _: os.link(source.name, name, follow_symlinks=False, **folders)
            )

    def remove(self, path: str, folder: str, is_folder: bool) -> None:
        with self._admitted(path, folder, False, _REMOVE, if_missing=_LOOK) as place:
            if stat.S_ISDIR(place.require().st_mode) != is_folder:
                raise failure(errno.ENOTDIR if is_folder else errno.EISDIR)
            if not is_folder and place.ends_in_slash:
                raise failure(errno.ENOTDIR)
            if _ends_in_dot(path):
                raise failure(errno.ENOTEMPTY if path.rstrip("/").endswith("..") else errno.EINVAL)
            self.space.remove(place)

    def rename(self, old: tuple[str, str], new: tuple[str, str], replaces: bool = True) -> None:
        src, fault = self._try(*old, False)
        try:
            target, second_fault = self._try(*new, False)
        except BaseException:
            _close(src)
            raise
        try:
            self._gate.admit_move((*old, src), (*new, target))
            if src is None or target is None:
                raise fault or second_fault or AssertionError
            src, target = self._checked(src, old[0]), self._checked(target, new[0])
            if _ends_in_dot(old[0]) or _ends_in_dot(new[0]):
                raise failure(errno.EBUSY)
            if src.require() and target.status and not replaces:
                raise failure(errno.EEXIST)
            renaming.rename(self.space, src, target)
        finally:
            _close(src, target)

    def truncate(self, path: str, folder: str, size: int) -> None:
        with self._admitted(path, folder, True, _CHANGE) as place:
            if place.ends_in_slash:
                place.require_folder()
            before = place.require()
            descriptor = self.space.open(place, os.O_WRONLY)
            try:
                self._note_copy(place, before)
                if size < before.st_size:
                    self.space.keep_copy(place)
                else:
                    self.space.ledger.require(size - before.st_size)
                os.ftruncate(descriptor, size)
            finally:
                os.close(descriptor)
        self._after_opening()

    def set_mode(self, path: str, folder: str, mode: int, follow: bool = True) -> None:
        self._adjust(path, folder, follow, lambda file: change_mode(file, mode), sets_times=False)

    def set_times(self, path: str, folder: str, times: Times, follow: bool = True) -> None:
        self._adjust(path, folder, follow, lambda file: change_times(file, times), sets_times=True)

    def _adjust(
        self,
        path: str,
        folder: str,
        follow: bool,
        change: Callable[[int | str], None],
        sets_times: bool,
    ) -> None:
        with self._admitted(path, folder, follow, _CHANGE) as place:
            if place.ends_in_slash:
                place.require_folder()
            before = place.require()
            self.space.change_attributes(place, change, sets_times=sets_times)
            self._note_copy(place, before)

    def _note_copy(self, place: Place, before: os.stat_result | None) -> None:
        if before and place.status and before.st_ino != place.status.st_ino and place.is_file:
            self.copied.append((identity(before), place.absolute))

    def _may_write(self, place: Place) -> bool:
        return place.root.is_scratch or (place.root.is_data and self._gate.allows_writes)

    def _look(self, path: str, folder: str, follow: bool = True) -> Place:
        place = self._admitted(path, folder, follow or path[-1:] == "/", _LOOK)
        if place.ends_in_slash and place.status and not place.is_folder:
            place.close()
            raise failure(errno.ENOTDIR)
        return place

    def _to_make(self, process: Process, path: str, folder: str, how: How) -> Place:
        """A name that is taken is only looked at, so `exist_ok` works under `read_only`."""
        place = self._admitted(path, folder, False, _LOOK, if_missing=how)
        if place.status or place.ends_in_slash:
            place.close()
            raise failure(errno.EEXIST if place.status else errno.ENOENT)
        os.umask(process.umask)
        return place

    def _admitted(
        self,
        path: str,
        folder: str,
        follow: bool,
        how: How,
        if_missing: How | None = None,
        if_folder: How | None = None,
    ) -> Place:
        """Resolve a path and admit the call. A denial comes before any news of what is there."""
        place, fault = self._try(path, folder, follow)
        try:
            if if_missing and not (place and place.status):
                how = if_missing
            elif if_folder and place and place.is_folder:
                how = if_folder
            self._gate.admit(how, _failed_at(fault) or path, folder, place)
            if place is None:
                raise fault or AssertionError
            is_plain = not (self._gate.asks or place.missing or path[-1] in "./")
            return place if is_plain else self._checked(place, path)
        except BaseException:
            _close(place)
            raise

    def _try(self, path: str, folder: str, follow: bool) -> tuple[Place | None, Exception | None]:
        if not path:
            raise failure(errno.ENOENT)
        try:
            return self.space.mounts.resolve(path, folder, follow or _ends_in_dot(path)), None
        except (OSError, UnwrapError) as fault:
            if isinstance(fault, Outside) and fault.path:
                raise
            return None, fault

    def _checked(self, place: Place, path: str) -> Place:
        if self._gate.asks:  # the answer may have taken long
            was_folder = place.is_folder
            place.look_again()
            if place.is_folder != was_folder:
                raise OSError(errno.EBUSY, "it changed while it was being opened")
        if place.missing:
            raise failure(errno.ENOENT)
        if path[-1] in "./" and _ends_in_dot(path):
            place.require_folder()
        return place


def change_mode(file: int | str, mode: int) -> None:
    """A folder may keep the set-group-ID bit that it has, which only passes its group on."""
    status = os.stat(file)
    present = status.st_mode if stat.S_ISDIR(status.st_mode) else 0
    if mode & (stat.S_ISUID | stat.S_ISGID) & ~present:
        message = "A script can't set a set-user-ID or set-group-ID bit. Leave it out of the mode."
        raise Refusal(message, "permission_denied", errno.EPERM)
    os.chmod(file, mode & 0o7777)


def change_times(file: int | str, times: Times) -> None:
    if times is None:
        return os.utime(file)
    old, (read, changed) = os.stat(file), times
    read = old.st_atime_ns if read is None else read
    os.utime(file, ns=(read, old.st_mtime_ns if changed is None else changed))


def check_owner(status: os.stat_result, user: int, group: int) -> None:
    if user not in (-1, status.st_uid) or group not in (-1, status.st_gid):
        raise Refusal("A script can't change a file's owner.", "permission_denied", errno.EPERM)


def _require_scratch(what: str, *places: Place) -> None:
    if not all(place.root.is_scratch for place in places):
        message = f"A script can make {what} only in /tmp."
        raise Refusal(message, "permission_denied", errno.EPERM)


def _as_a_mode(flags: int) -> str:
    """Return the nearest of Python's modes, for `on_call`."""
    access = flags & os.O_ACCMODE
    if flags & _EXCLUSIVE == _EXCLUSIVE:
        kind = "x"
    elif flags & (os.O_TRUNC | os.O_APPEND):
        kind = "w" if flags & os.O_TRUNC else "a"
    else:
        return "r" if access == os.O_RDONLY and not flags & os.O_CREAT else "r+"
    return kind + "+" * (access == os.O_RDWR)


def _failed_at(fault: Exception | None) -> str | None:
    """The error tells what is at that path, so the call is judged by it."""
    at = getattr(fault, "filename", None)
    return at if isinstance(at, str) and at[:1] == "/" else None


def _ends_in_dot(path: str) -> bool:
    """Such a path leads to a folder, and has no name that could be removed or changed."""
    return path[-1] in "./" and path.rstrip("/").rpartition("/")[2] in (".", "..")


def _close(*places: Place | None) -> None:
    for place in filter(None, places):
        place.close()
