"""The data directory as it would be. A file is copied only when it is opened for writing.

A path as scripts see it is looked up first in the upper folder, which has all that was written.
Failing that it leads to its origin: the real path that it had before any rename.
"""

import contextlib
import errno
import hashlib
import os
import stat
from collections.abc import Iterator
from typing import Any

import attrs

from .. import beneath
from ..directory import DataDirectory, explained, spellings
from ..draft import copy_contents
from ..place import Place
from ..scratch import Scratch

Version = tuple[int, int, int, int] | None


def version(status: os.stat_result | None) -> Version:
    """A folder's times change with what is in it, which is judged by itself."""
    if status is None or stat.S_ISDIR(status.st_mode):
        return status and (status.st_ino, 0, 0, 0)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_under(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder + "/")


class Layer:
    """One of the two real folders. Its paths have no link, so one that appears leads nowhere."""

    def __init__(self, root: int) -> None:
        self.root = root

    @contextlib.contextmanager
    def parent(self, path: str) -> Iterator[tuple[int, str]]:
        *folders, name = path.split("/")
        folder = beneath.open_folder(self.root, folders)
        try:
            yield folder, name or "."
        finally:
            os.close(folder)

    def status(self, path: str | None) -> os.stat_result | None:
        try:
            if path is not None:
                with self.parent(path) as (folder, name):
                    return os.stat(name, dir_fd=folder, follow_symlinks=False)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                raise
        return None

    @contextlib.contextmanager
    def place(self, path: str) -> Iterator[Place]:
        with self.parent(path) as (folder, name):
            yield Place(folder, path.split("/")[:-1], [], name, self.status(path))

    def scan(self, path: str | None) -> Iterator[tuple[str, int]]:
        """Each name with its kind. Nothing, unless that is a folder."""
        if path is not None and (found := self.status(path)) and stat.S_ISDIR(found.st_mode):
            with self.place(path) as place:
                yield from place.scan()

    def walk(self, path: str) -> Iterator[tuple[str, int]]:
        """All that lies below, each folder before what it holds."""
        for name, kind in list(self.scan(path)):
            yield (below := f"{path}/{name}" if path else name), kind
            if kind == stat.S_IFDIR:
                yield from self.walk(below)


class Stage(DataDirectory):
    def __init__(self, real: DataDirectory) -> None:
        vars(self).update(vars(real))  # its root, and what may not be written there
        self.real = real
        self.lower = Layer(self.root)
        self._scratch: Scratch | None = None
        self.origins: dict[
            str, str | None
        ] = {}  # where that is not the folder's own, plus the name
        self.gone: set[str] = set()  # real paths that were removed or renamed over
        self.seen: dict[str, Version] = {}  # of real paths, when last read or first changed
        self._copies: dict[str | None, bytes] = {}  # by origin
        self._changed: set[str] = set()

    @property
    def upper(self) -> Layer:
        if self._scratch is None:
            with explained("/tmp"):
                self._scratch = Scratch()
        return Layer(self._scratch.root)

    def clear(self, but: frozenset[str] = frozenset()) -> None:
        """Forget all that is staged. The files in `but` stay, as copies of what is real now."""
        self.origins, self.gone, self._changed = {}, set(), set(but)
        self.seen = {path: version(self.lower.status(path)) for path in but}
        self._copies = {path: self._digest(path) for path in but}
        if self._scratch and not but:
            self._scratch.remove()
            self._scratch = None
        for path, kind in reversed(list(self.upper.walk("")) if but else []):
            if not any(is_under(kept, path) for kept in but):
                with self.upper.parent(path) as (folder, name):
                    (os.rmdir if kind == stat.S_IFDIR else os.unlink)(name, dir_fd=folder)

    def origin(self, path: str) -> str | None:
        """None where nothing of the real directory shows."""
        if not path or not self.origins:
            return path
        if path in self.origins:
            return self.origins[path]
        folder, _, name = path.rpartition("/")
        above = self.origin(folder)
        return above if above is None else f"{above}/{name}" if above else name

    def layer_of(self, path: str) -> tuple[Layer, str]:
        """Where what a script sees at `path` really is."""
        origin = self.origin(path)
        found = self._scratch and self.upper.status(path)
        is_mirror = found and stat.S_ISDIR(found.st_mode) and self.lower.status(origin)
        return (
            (self.upper, path)
            if origin is None or (found and not is_mirror)
            else (self.lower, origin)
        )

    def status(self, path: str) -> os.stat_result | None:
        layer, real_path = self.layer_of(path)
        return layer.status(real_path)

    def scan(self, path: str) -> Iterator[tuple[str, int]]:
        prefix = f"{path}/" if path else ""
        own = dict(self.upper.scan(path)) if self._scratch else {}
        for moved, origin in self.origins.items():
            folder, _, name = moved.rpartition("/")
            if folder == path and name not in own and (found := self.lower.status(origin)):
                own[name] = stat.S_IFMT(found.st_mode)
        yield from own.items()
        for name, kind in self.lower.scan(self.origin(path)):
            if name not in own and prefix + name not in self.origins:
                yield name, kind

    def written(self) -> list[tuple[str, int]]:
        """Each path of the upper folder, with its kind, but for copies that were not changed."""
        found = self.upper.walk("") if self._scratch else ()
        return [(path, kind) for path, kind in found if not self._is_a_mere_copy(path)]

    def note_copied(self, path: str) -> None:
        """Its digest tells later that it is unchanged, whatever has become of its origin."""
        self._copies[self.origin(path)] = self._digest(path)

    def note_read(self, path: str) -> None:
        if (origin := self.origin(path)) is not None and origin not in self._changed:
            self.seen[origin] = version(self.lower.status(origin))

    def note_change(self, path: str) -> None:
        """From now on, a change that anyone else makes to its origin is a conflict."""
        if (origin := self.origin(path)) is not None and origin not in self._changed:
            self.seen.setdefault(origin, version(self.lower.status(origin)))
            self._changed.add(origin)

    def forget(self, path: str) -> dict[str, str | None]:
        """Take it out of view. Gives the origins of it and all below, by the rest of each path."""
        self.note_change(path)
        below = [key for key in self.origins if key.startswith(path + "/")]
        taken = {key[len(path) :]: self.origins.pop(key) for key in below}
        origin, self.origins[path] = self.origin(path), None
        return taken | {"": origin if self.lower.status(origin) else None}

    def _is_a_mere_copy(self, path: str) -> bool:
        digest = self._copies.get(origin := self.origin(path))
        found = origin and digest and self.upper.status(path)
        return bool(found and stat.S_ISREG(found.st_mode)) and digest == self._digest(path)

    def _digest(self, path: str) -> bytes:
        with self.upper.place(path) as place, open(place.open_file(), "rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    def _place(self, folders: list[str], name: str) -> Place:
        for depth in range(1, len(folders) + 1):  # as when the kernel is told to follow no link
            if not (found := self.status("/".join(folders[:depth]))) or not stat.S_ISDIR(
                found.st_mode
            ):
                raise OSError(errno.ENOTDIR if found else errno.ENOENT, "")
        for spelling in spellings(name):
            if status := self.status("" if name == "." else "/".join([*folders, spelling])):
                name = spelling
                break
        return StagedPlace(-1, folders[:], [], name, status, stage=self)

    def _prepare_to_write(self, place: Place) -> None:
        """What is written goes to the upper folder, which gets the folders on the way."""
        super()._prepare_to_write(place)
        layer, folder = self.layer_of("/".join(place.folders))
        with layer.parent(folder) as (parent, name):
            if not os.access(name, os.W_OK | os.X_OK, dir_fd=parent):  # the commit would fail
                raise PermissionError(errno.EACCES, "")
        mirror = Place(os.dup(self.upper.root), [], place.folders[:], place.name, None)
        try:
            mirror.make_folders()
        finally:
            place.folder = mirror.folder


@attrs.define(kw_only=True)
class StagedPlace(Place):
    """Its `folder` is in the upper layer, and is open only where it was located for writing."""

    stage: Stage

    @property
    def is_staged(self) -> bool:
        return self.stage.layer_of(self.path) != (self.stage.lower, self.path)

    def holder(self) -> Any:
        layer, path = self.stage.layer_of(self.path)
        return layer.parent(path)

    def look_again(self) -> os.stat_result | None:
        return self.stage.status(self.path)

    def scan(self) -> Iterator[tuple[str, int]]:
        os.close(self.open_folder())  # for its errors
        return self.stage.scan(self.path)

    def open_with(self, flags: int, mode: int = 0) -> int:
        if flags & os.O_ACCMODE == os.O_RDONLY and not flags & os.O_CREAT:
            self.stage.note_read(self.path)
            return super().open_with(flags)
        self.about_to_change()
        if self.status and not self.stage.upper.status(self.path):
            self._copy_up(self.status)
        with self.stage.upper.place(self.path) as upper:
            return upper.open_with(flags, mode)

    def about_to_change(self) -> None:
        self.stage.note_change(self.path)

    def remove(self) -> None:
        if self.is_folder and any(self.scan()):
            raise OSError(errno.ENOTEMPTY, "")
        if self.stage.upper.status(self.path):
            super().remove()
        if origin := self.stage.forget(self.path)[""]:
            self.stage.gone.add(origin)

    def rename_to(self, new: Place) -> None:
        if new.status:
            if new.is_folder != self.is_folder:
                raise OSError(errno.EISDIR if new.is_folder else errno.ENOTDIR, "")
            new.remove()
        new.about_to_change()
        if self.stage.upper.status(self.path):
            super().rename_to(new)
        moved = self.stage.forget(self.path)
        self.stage.origins |= {new.path + rest: origin for rest, origin in moved.items()}

    def _copy_up(self, status: os.stat_result) -> None:
        if not self.may_be_written():
            raise PermissionError(errno.EACCES, "")
        with contextlib.ExitStack() as held:
            held.callback(os.close, source := super().open_with(os.O_RDONLY))
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            held.callback(os.close, copy := os.open(self.name, flags, 0o600, dir_fd=self.folder))
            try:
                copy_contents(source, copy, os.fstat(source).st_size)
                os.fchmod(copy, status.st_mode & 0o777 | 0o600)
                os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
            except BaseException:
                os.unlink(self.name, dir_fd=self.folder)
                raise
        self.stage.note_copied(self.path)
