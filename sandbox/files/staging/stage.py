"""The data directory as it would be. A file is copied only when it is about to be changed.

A path as scripts see it is looked up first in the upper folder, which has all that was written.
Failing that it leads to its origin: the real path that it had before any rename.
"""

import contextlib
import errno
import hashlib
import os
import stat
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from ...paths import after_move
from .. import beneath
from ..draft import copy_contents, copy_times, have_same_contents
from ..errors import failure
from ..place import DataRoot, Identity, Listed, Place, Root
from ..scratch import Scratch

Version = tuple[int, int, int, int] | None
_STALE = (0, 0, 0, 0)  # the version of no file


def version(status: os.stat_result | None) -> Version:
    """A folder's times change with what is in it, which is judged by itself."""
    if status is None or stat.S_ISDIR(status.st_mode):
        return status and (status.st_ino, 0, 0, 0)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Copy(NamedTuple):
    """What a staged file was when it was copied, whatever has become of its origin since."""

    size: int = 0
    digest: bytes = hashlib.sha256().digest()
    modified: int = 0
    mode: int = 0


class Stage(DataRoot):
    is_staged = True

    def __init__(self, lower: DataRoot, home: str, check_time: Callable[[], None]) -> None:
        super().__init__(lower.descriptor, lower.host_paths, lower.protected)
        self.lower, self.upper = lower, Scratch(home, "stage")
        self.check_time = check_time
        self.origins: dict[str, str | None] = {}  # where it is not the folder's, plus the name
        self.gone: set[str] = set()  # real paths that were removed or renamed over
        self.seen: dict[str, Version] = {}  # of real paths, when first read or changed
        self.read: set[str] = set()  # real paths whose contents the scripts may know
        # Real paths that were changed, each with whether it was only ever opened for appending.
        self.changed: dict[str, bool] = {}
        self.copies: dict[str | None, Copy] = {}  # by origin
        # Inodes in the upper folder whose mode or times were set, each with whether its times were.
        self.adjusted: dict[int, bool] = {}

    def continue_from(self, other: "Stage", copies: Mapping[Identity, str]) -> None:
        """Take over what another stage knows. The upper folder is a copy of that one's."""
        self.origins, self.gone, self.seen = other.origins, other.gone, other.seen
        self.read, self.changed, self.copies = other.read, other.changed, other.copies
        by_inode = {inode: path for (_, inode), path in copies.items()}
        for inode in other.adjusted.keys() & by_inode.keys():
            self.adjusted[os.lstat(by_inode[inode]).st_ino] = other.adjusted[inode]

    def clear(self, but: Collection[str] = ()) -> None:
        """Forget all that is staged, except the files in `but`."""
        self.seen = {path: self._version_behind(path) for path in but}
        self.changed = {path: self.changed.get(self.origin(path) or "", False) for path in but}
        self.origins, self.gone, self.adjusted = {}, set(), {}
        self.read &= set(but)
        self.copies = {path: self.copy_at(path) for path in but}
        if not but:
            return self.upper.remove()
        for path, _ in reversed(list(self.upper.walk(""))):
            if not any((kept + "/").startswith(path + "/") for kept in but):
                with self.upper.at(path) as place:
                    place.remove()

    def drop_untouched(self, but: Collection[str]) -> None:
        """Remove copies that were opened for writing and left as they were. They would go stale."""
        for path in [path for path in self.copies if path and path not in but]:
            if self.origin(path) == path and self._is_untouched(path, stat.S_IFREG):
                with self.upper.at(path) as place:
                    place.remove()
                del self.copies[path]
                self.changed.pop(path, None)

    def origin(self, path: str) -> str | None:
        """Return the real path behind a path, or None if nothing of the real directory shows."""
        if not path or not self.origins:
            return path
        if path in self.origins:
            return self.origins[path]
        folder, _, name = path.rpartition("/")
        above = self.origin(folder)
        return above if above is None else f"{above}/{name}" if above else name

    def layer_of(self, path: str) -> tuple[Root, str]:
        """Return where what a script sees at `path` really is."""
        origin, found = self.origin(path), self.own_status(path)
        is_folder = found and stat.S_ISDIR(found.st_mode) and found.st_ino not in self.adjusted
        if origin is None or (found and not (is_folder and self.lower.status(origin))):
            return self.upper, path
        return self.lower, origin

    def own_status(self, path: str) -> os.stat_result | None:
        return self.upper.status(path) if self.upper.is_made else None

    def status(self, path: str | None) -> os.stat_result | None:
        if path is None:
            return None
        layer, real_path = self.layer_of(path)
        return layer.status(real_path)

    def scan(self, path: str | None) -> Iterator[Listed]:
        assert path is not None
        prefix = f"{path}/" if path else ""
        own = {entry[0]: entry for entry in self.upper.scan(path)} if self.upper.is_made else {}
        for moved, origin in self.origins.items():
            folder, _, name = moved.rpartition("/")
            if folder == path and name not in own and (found := self.lower.status(origin)):
                own[name] = name, stat.S_IFMT(found.st_mode), found.st_ino
        yield from own.values()
        for entry in self.lower.scan(self.origin(path)):
            if entry[0] not in own and prefix + entry[0] not in self.origins:
                yield entry

    def path_of(self, host_path: str) -> str | None:
        if (path := self.upper.path_of(host_path)) is not None:
            return path
        if (real := self.lower.path_of(host_path)) is None:
            return None
        moved = (after_move(real, old, new) for new, old in self.origins.items() if old)
        return next((path for path in (real, *moved) if self.origin(path) == real), None)

    def written(self) -> list[tuple[str, int]]:
        """Return each path of the upper folder with its kind, but for copies that are untouched."""
        found = self.upper.walk("") if self.upper.is_made else ()
        return [(path, kind) for path, kind in found if not self._is_untouched(path, kind)]

    def copy_at(self, path: str, size: int | None = None) -> Copy:
        """Describe a staged file. With `size`, the digest is of only so many bytes."""
        digest = hashlib.sha256()
        with self.upper.at(path) as place, open(place.open_file(), "rb") as file:
            status = place.require()
            left = status.st_size if size is None else size
            while left and (piece := file.read(min(left, 1 << 20))):
                digest.update(piece)
                left -= len(piece)
        return Copy(status.st_size, digest.digest(), status.st_mtime_ns, status.st_mode)

    def note_read(self, path: str) -> None:
        if (origin := self.origin(path)) is not None:
            self.read.add(origin)
            if origin not in self.changed and self.seen.get(origin) is None:
                self.seen[origin] = version(self.lower.status(origin))

    def note_change(self, path: str, *, appends: bool = False) -> None:
        """From now on, a change that anyone else makes to its origin is a conflict."""
        if (origin := self.origin(path)) is not None:
            if origin not in self.seen:
                folders = map(str, PurePosixPath(origin).parents)
                was_missing = any(self.seen.get(folder, True) is None for folder in folders)
                self.seen[origin] = None if was_missing else version(self.lower.status(origin))
            self.changed[origin] = appends and self.changed.get(origin, True)

    def forget(self, path: str) -> dict[str, str | None]:
        """Take a path out of view. Return the origins of it and all below, by the rest of each."""
        self.note_change(path)
        below = [key for key in self.origins if key.startswith(path + "/")]
        taken = {key[len(path) :]: self.origins.pop(key) for key in below}
        origin, self.origins[path] = self.origin(path), None
        return taken | {"": origin if self.lower.status(origin) else None}

    def place(self, folders: list[str], name: str) -> Place:
        for depth in range(1, len(folders) + 1):  # as when the kernel is told to follow no link
            found = self.status("/".join(folders[:depth]))
            if not (found and stat.S_ISDIR(found.st_mode)):
                raise failure(errno.ENOTDIR if found else errno.ENOENT)
        place = StagedPlace(self, folders, name)
        place.look_again()
        if place.status is None and (origin := self.origin(place.path)) is not None:
            self.seen.setdefault(origin, None)  # that a file is missing can be acted on too
        return place

    def prepare_to_write(self, place: Place) -> None:
        """What is written goes to the upper folder, which gets the folders on the way."""
        super().prepare_to_write(place)
        if place.folder >= 0:
            return
        layer, folder = self.layer_of("/".join(place.folders))
        with layer.at(folder) as parent:
            if not parent.may(os.W_OK | os.X_OK):  # the commit would fail
                raise failure(errno.EACCES)
        mirror = Place(self.upper, self.upper.descriptor, [], place.name)
        mirror.missing = place.folders[:]
        try:
            mirror.make_folders()
        except BaseException:
            mirror.close()
            raise
        place.folder = mirror.folder

    def _version_behind(self, path: str) -> Version:
        """A copy that lacks what others have written must never replace the real file."""
        with contextlib.suppress(OSError), self.upper.at(path) as copy, self.lower.at(path) as real:
            before = version(real.status)
            if have_same_contents(copy, real):
                return before
        return _STALE if self.lower.status(path) else None

    def _is_untouched(self, path: str, kind: int) -> bool:
        copy = self.copies.get(self.origin(path))
        if copy is None or kind != stat.S_IFREG or not (found := self.own_status(path)):
            return False
        looks_so = (found.st_size, found.st_mtime_ns) == (copy.size, copy.modified)
        return looks_so and copy == self.copy_at(path)


class StagedPlace(Place):
    """Its `folder` is in the upper layer, and is open only once it is prepared for writing."""

    def __init__(self, stage: Stage, folders: list[str], name: str) -> None:
        super().__init__(stage, -1, folders, name)
        self._stage = stage
        self._holders: list[int] = []

    def close(self) -> None:
        super().close()
        while self._holders:
            os.close(self._holders.pop())

    @property
    def is_in_the_directory(self) -> bool:
        return self._stage.layer_of(self.path) == (self._stage.lower, self.path)

    def holder(self) -> tuple[int, str]:
        layer, path = self._stage.layer_of(self.path)
        *folders, name = path.split("/")
        self._holders.append(beneath.open_folder(layer.descriptor, folders))
        return self._holders[-1], name or "."

    def look_again(self) -> None:
        self.status = self._stage.status(self.path)

    def about_to_change(self) -> None:
        self._stage.note_change(self.path)

    def scan(self) -> Iterator[Listed]:
        os.close(self.open_folder())  # for its errors
        return self._stage.scan(self.path)

    def open_file(self, flags: int = os.O_RDONLY, mode: int = 0) -> int:
        stage = self._stage
        if flags & os.O_ACCMODE != os.O_WRONLY:
            stage.note_read(self.path)
        if not flags & (os.O_ACCMODE | os.O_CREAT):
            return super().open_file(flags)
        stage.note_change(self.path, appends=bool(flags & os.O_APPEND))
        if self.status and not stage.own_status(self.path):
            if not self.may(os.W_OK):
                raise failure(errno.EACCES)
            self._copy_up()
        with stage.upper.at(self.path) as upper:
            descriptor = upper.open_file(flags, mode)
        self.status = upper.status
        return descriptor

    def make_own(self, *, sets_times: bool) -> None:
        stage, status = self._stage, self.require()
        if stage.layer_of(self.path)[0] is stage.lower:
            if os.geteuid() not in (0, status.st_uid) or self.name == ".":
                raise failure(errno.EPERM)
            if self.is_file:
                self.about_to_change()
                self._copy_up()
            elif self.is_folder:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(self.name, dir_fd=self.folder)
                os.chmod(self.name, stat.S_IMODE(status.st_mode), dir_fd=self.folder)
            else:
                raise failure(errno.EOPNOTSUPP)
        inode = os.lstat(self.name, dir_fd=self.folder).st_ino
        stage.adjusted[inode] = sets_times or stage.adjusted.get(inode, False)
        self.look_again()

    def remove(self) -> None:
        if self.is_folder and any(self.scan()):
            raise failure(errno.ENOTEMPTY)
        if own := self._stage.own_status(self.path):
            super().remove()
            self._stage.adjusted.pop(own.st_ino, None)
        if origin := self._stage.forget(self.path)[""]:
            self._stage.gone.add(origin)

    def rename_to(self, new: Place) -> None:
        if new.status:
            new.remove()
        new.about_to_change()
        if self._stage.own_status(self.path):
            super().rename_to(new)
        moved = self._stage.forget(self.path)
        self._stage.origins |= {new.path + rest: origin for rest, origin in moved.items()}

    def _copy_up(self) -> None:
        with contextlib.ExitStack() as held:
            held.callback(os.close, source := super().open_file())
            flags, status = os.O_WRONLY | os.O_CREAT | os.O_EXCL, self.require()
            held.callback(os.close, copy := os.open(self.name, flags, 0o600, dir_fd=self.folder))
            try:
                copy_contents(source, copy, status.st_size, self._stage.check_time)
                os.fchmod(copy, status.st_mode & 0o777)
                copy_times(status, copy)
            except BaseException:
                os.unlink(self.name, dir_fd=self.folder)
                raise
        self._stage.copies[self._stage.origin(self.path)] = self._stage.copy_at(self.path)
