"""An overlay on the data directory. A file is copied only when it is about to change.

A script's path is looked up first in the upper folder, which holds everything that was written. If
it is not there, it leads to its "origin": the path that the file has in the real directory, which
differs after a staged rename.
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
from ..draft import copy_times, have_same_contents, new_copy
from ..errors import failure
from ..place import DataRoot, Identity, Listed, Place, Root, is_folder
from ..scratch import Scratch

Version = tuple[int, int, int, int] | None
_STALE = (0, 0, 0, 0)  # matches no real file, so the commit is a conflict


def conflict_version(status: os.stat_result | None) -> Version:
    """Return what must not change before a commit. For a folder, that is only its inode."""
    if status is None or stat.S_ISDIR(status.st_mode):
        return status and (status.st_ino, 0, 0, 0)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Copy(NamedTuple):
    """The state of a staged file at the moment when it was copied from its origin."""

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
        # The paths whose origin does not follow from their folder's. None hides the real file.
        self.origins: dict[str, str | None] = {}
        self.gone: set[str] = set()  # real paths that were removed or renamed over
        self.seen: dict[str, Version] = {}  # each real path's version when first read or changed
        self.read: set[str] = set()  # real paths whose contents the scripts may know
        # The real paths that were changed, and whether each was only ever opened for appending.
        self.changed: dict[str, bool] = {}
        self.copies: dict[str | None, Copy] = {}  # by origin
        # The upper inodes whose mode or times were set, and whether that included the times.
        self.adjusted: dict[int, bool] = {}

    def before_branching(self) -> None:
        """Treat appends so far as rewrites, or a session and its branch would each land them."""
        for path, _ in self.written():
            if (origin := self.origin(path)) in self.changed:
                self.changed[origin] = False

    def continue_from(self, other: "Stage", copies: Mapping[Identity, str]) -> None:
        """Take over the records of another stage, whose upper folder has been copied to ours."""
        self.origins, self.gone, self.seen = other.origins, other.gone, other.seen
        self.read, self.changed, self.copies = other.read, other.changed, other.copies
        by_inode = {inode: path for (_, inode), path in copies.items()}
        for inode in other.adjusted.keys() & by_inode.keys():
            self.adjusted[os.lstat(by_inode[inode]).st_ino] = other.adjusted[inode]

    def clear(self, keep: Collection[str] = ()) -> None:
        """Drop everything that is staged, apart from the files in `keep`."""
        self.seen = {path: self._version_behind(path) for path in keep}
        self.changed = {path: self.changed.get(self.origin(path) or "", False) for path in keep}
        self.origins, self.gone, self.adjusted = {}, set(), {}
        self.read &= set(keep)
        self.copies = {path: self.copy_at(path) for path in keep}
        if not keep:
            return self.upper.remove()
        for path, _ in reversed(list(self.upper.walk(""))):
            if not any((kept + "/").startswith(path + "/") for kept in keep):
                with self.upper.at(path) as place:
                    place.remove()

    def drop_untouched(self, keep: Collection[str]) -> None:
        """Remove copies that were opened for writing but not changed, before they go stale."""
        for path in [path for path in self.copies if path and path not in keep]:
            if self.origin(path) == path and self._is_untouched(path, stat.S_IFREG):
                with self.upper.at(path) as place:
                    place.remove()
                del self.copies[path]
                self.changed.pop(path, None)

    def origin(self, path: str) -> str | None:
        """Return the real path behind a script's path, or None if no real file shows through."""
        if not path or not self.origins:
            return path
        return self.origins[path] if path in self.origins else self.origin_by_folder(path)

    def origin_by_folder(self, path: str) -> str | None:
        """Return the real path that has this name in the origin of the path's folder."""
        folder, _, name = path.rpartition("/")
        above = self.origin(folder)
        return above if above is None else f"{above}/{name}" if above else name

    def layer_of(self, path: str) -> tuple[Root, str]:
        """Return the layer that holds what a script sees at `path`, and the path in that layer."""
        origin, found = self.origin(path), self.upper_status(path)
        # An upper folder may exist only to hold staged files. The real folder then shows.
        only_holds = is_folder(found) and found.st_ino not in self.adjusted
        if origin is None or (found and not (only_holds and self.lower.status(origin))):
            return self.upper, path
        return self.lower, origin

    def upper_status(self, path: str) -> os.stat_result | None:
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
        """Return the path and kind of everything in the upper folder, except untouched copies."""
        found = self.upper.walk("") if self.upper.is_made else ()
        top = [("", stat.S_IFDIR)] if self.layer_of("")[0] is self.upper else []
        return top + [(path, kind) for path, kind in found if not self._is_untouched(path, kind)]

    def copy_at(self, path: str, size: int | None = None) -> Copy:
        """Describe a staged file. With `size`, the digest covers only that many bytes."""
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
                self.seen[origin] = conflict_version(self.lower.status(origin))

    def note_change(self, path: str, *, appends: bool = False) -> None:
        """Record a change. From now on, anyone else's change to the origin is a conflict."""
        if (origin := self.origin(path)) is not None:
            if origin not in self.seen:
                folders = map(str, PurePosixPath(origin).parents)
                was_missing = any(self.seen.get(folder, True) is None for folder in folders)
                status = None if was_missing else self.lower.status(origin)
                self.seen[origin] = conflict_version(status)
            self.changed[origin] = appends and self.changed.get(origin, True)

    def forget(self, path: str) -> dict[str, str | None]:
        """Hide a path. Return the origins of it and of paths beneath it, keyed by suffix."""
        self.note_change(path)
        below = [key for key in self.origins if key.startswith(path + "/")]
        taken = {key[len(path) :]: self.origins.pop(key) for key in below}
        origin, self.origins[path] = self.origin(path), None
        return taken | {"": origin if self.lower.status(origin) else None}

    def place(self, folders: list[str], name: str) -> Place:
        for depth in range(1, len(folders) + 1):  # as in `Root.place`, a link is an error
            found = self.status("/".join(folders[:depth]))
            if not is_folder(found):
                raise failure(errno.ENOTDIR if found else errno.ENOENT)
        place = StagedPlace(self, folders, name)
        place.refresh()
        if place.status is None and (origin := self.origin(place.path)) is not None:
            self.seen.setdefault(origin, None)  # a script can act on a file's absence too
        return place

    def prepare_to_write(self, place: Place) -> None:
        """Check access, create the upper folders on the way, and open `place.folder` there."""
        super().prepare_to_write(place)
        if place.folder >= 0:
            return
        layer, folder = self.layer_of("/".join(place.folders))
        with layer.at(folder) as parent:
            if not parent.allows(os.W_OK | os.X_OK):  # the commit would fail
                raise failure(errno.EACCES)
        upper = Place(self.upper, self.upper.descriptor, [], place.name)
        upper.missing = place.folders[:]
        try:
            upper.make_folders()
        except BaseException:
            upper.close()
            raise
        place.folder = upper.folder

    def _version_behind(self, path: str) -> Version:
        """Return the real file's version if the staged copy equals it, and otherwise a stale one.

        A copy that lacks what others have written must never replace the real file.
        """
        with contextlib.suppress(OSError), self.upper.at(path) as copy, self.lower.at(path) as real:
            before = conflict_version(real.status)
            if have_same_contents(copy, real):
                return before
        return _STALE if self.lower.status(path) else None

    def _is_untouched(self, path: str, kind: int) -> bool:
        copy = self.copies.get(self.origin(path))
        if copy is None or kind != stat.S_IFREG or not (found := self.upper_status(path)):
            return False
        looks_untouched = (found.st_size, found.st_mtime_ns) == (copy.size, copy.modified)
        return looks_untouched and copy == self.copy_at(path)


class StagedPlace(Place):
    """A place in a stage. Its `folder` is in the upper layer, and opens in `prepare_to_write`."""

    def __init__(self, stage: Stage, folders: list[str], name: str) -> None:
        super().__init__(stage, -1, folders, name)
        self._stage = stage
        self._open_folders: list[int] = []

    def close(self) -> None:
        super().close()
        while self._open_folders:
            os.close(self._open_folders.pop())

    @property
    def is_in_the_directory(self) -> bool:
        return self._stage.layer_of(self.path) == (self._stage.lower, self.path)

    def real_location(self) -> tuple[int, str]:
        layer, path = self._stage.layer_of(self.path)
        *folders, name = path.split("/")
        self._open_folders.append(beneath.open_folder(layer.descriptor, folders))
        return self._open_folders[-1], name or "."

    def refresh(self) -> None:
        self.status = self._stage.status(self.path)

    def about_to_change(self) -> None:
        self._stage.note_change(self.path)

    def scan(self) -> Iterator[Listed]:
        os.close(self.open_folder())  # raises what listing the folder would raise
        return self._stage.scan(self.path)

    def open_file(self, flags: int = os.O_RDONLY, mode: int = 0) -> int:
        stage = self._stage
        if flags & os.O_ACCMODE != os.O_WRONLY:
            stage.note_read(self.path)
        if not flags & (os.O_ACCMODE | os.O_CREAT):
            return super().open_file(flags)
        stage.note_change(self.path, appends=bool(flags & os.O_APPEND))
        if self.status and not stage.upper_status(self.path):
            if not self.allows(os.W_OK):
                raise failure(errno.EACCES)
            self._copy_up()
        with stage.upper.at(self.path) as upper:
            descriptor = upper.open_file(flags, mode)
        self.status = upper.status
        return descriptor

    def prepare_for_attributes(self, *, sets_times: bool) -> None:
        stage, status = self._stage, self.require()
        if stage.layer_of(self.path)[0] is stage.lower:
            if os.geteuid() not in (0, status.st_uid):
                raise failure(errno.EPERM)
            if self.is_file:
                self.about_to_change()
                self._copy_up()
            elif self.is_folder:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(self.name, dir_fd=self.folder)
                os.chmod(self.name, stat.S_IMODE(status.st_mode), dir_fd=self.folder)
            elif self.is_link:
                self.about_to_change()
                os.symlink(self.read_link(), self.name, dir_fd=self.folder)
            else:
                raise failure(errno.EOPNOTSUPP)
            copy_times(status, self.name, self.folder)
        inode = os.lstat(self.name, dir_fd=self.folder).st_ino
        stage.adjusted[inode] = sets_times or stage.adjusted.get(inode, False)
        self.refresh()

    def remove(self) -> None:
        if self.is_folder and any(self.scan()):
            raise failure(errno.ENOTEMPTY)
        if own := self._stage.upper_status(self.path):
            super().remove()
            self._stage.adjusted.pop(own.st_ino, None)
        if origin := self._stage.forget(self.path)[""]:
            self._stage.gone.add(origin)

    def rename_to(self, new: Place) -> None:
        if new.status:
            new.remove()
        new.about_to_change()
        if self._stage.upper_status(self.path):
            super().rename_to(new)
        moved = self._stage.forget(self.path)
        self._stage.origins |= {new.path + rest: origin for rest, origin in moved.items()}

    def _copy_up(self) -> None:
        source, check_time = super().open_file(), self._stage.check_time
        with new_copy(source, self.folder, self.name, 0o600, check_time) as copy:
            os.fchmod(copy, self.require().st_mode & 0o777)
        self._stage.copies[self._stage.origin(self.path)] = self._stage.copy_at(self.path)
