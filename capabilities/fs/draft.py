"""A file being written. It takes its name only when it is whole."""

import contextlib
import errno
import os
from collections.abc import Callable

from ...sandbox.host import forks
from ...sandbox.paths import new_draft_name
from ..core.budget import current_budget
from .directory import DataDirectory
from .janitor import janitor
from .permissions import take_after
from .place import Place

_UNNAMED = getattr(os, "O_TMPFILE", 0) if os.path.isdir("/proc/self/fd") else 0
_COPY_BYTES = 1 << 20

_renaming = forks.lock()  # from the last look at a name until the draft has taken it


class Draft:
    """Has no name at all where the system allows, so that a killed host leaves nothing behind."""

    def __init__(self, directory: DataDirectory, place: Place) -> None:
        check_replaceable(place)
        place.about_to_change()
        self._directory = directory
        self.path = place.path
        self._process = os.getpid()
        self._folder = -1  # of its temporary name
        self._name: str | None = None
        try:
            self.descriptor = self._create(place)
        except BaseException:
            self._drop_name()
            raise

    def _create(self, place: Place) -> int:
        if _UNNAMED:
            with contextlib.suppress(OSError):  # not on every file system
                return os.open(".", _UNNAMED | os.O_RDWR, 0o666, dir_fd=place.folder)
        flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
        return os.open(self._choose_name(place), flags, 0o666, dir_fd=place.folder)

    def reopen(self, flags: int) -> int:
        """A descriptor with a position of its own."""
        if self._name:
            return os.open(self._name, flags | os.O_NOFOLLOW, dir_fd=self._folder)
        if _UNNAMED:
            return os.open(f"/proc/self/fd/{self.descriptor}", flags)
        with self._directory.locate(self.path) as place:
            return place.open_with(flags)

    def narrow(self, mode: int) -> None:
        with contextlib.suppress(PermissionError):  # as on CIFS and FUSE
            os.fchmod(self.descriptor, os.fstat(self.descriptor).st_mode & mode)

    def copy_from(self, source: int, size: int) -> None:
        """Hold the first `size` bytes of `source`, and no more."""
        os.ftruncate(self.descriptor, 0)
        copy_contents(source, self.descriptor, size)

    def save_as(self, path: str) -> bool:
        """Take another name than the one it was meant for, if that is free. No limit stops this."""
        with self._directory.locate(self.path) as meant:
            if meant.status and meant.is_file:
                with meant.holder() as (folder, name):
                    take_after(self.descriptor, folder, name, meant.status)
        with self._directory.locate(path, follow=False, writing=True) as place, _renaming:
            if place.look_again():
                return False
            place.make_folders()
            self._take_name(place)
        current_budget().files_made += 1
        current_budget().note_written(path, is_new=True)
        return True

    def commit(
        self,
        only_if: Callable[[os.stat_result | None], bool] = lambda _: True,
        *,
        is_a_change: bool = True,
    ) -> bool:
        """Take the name, if `only_if` accepts what is there at that moment."""
        # Located afresh: the folder may have been moved, or the name taken, since the draft began.
        with self._directory.locate(self.path, writing=True) as place:
            added = check_replaceable(place)
            if place.status:
                with place.holder() as (folder, name):
                    take_after(self.descriptor, folder, name, place.status)
            check_written(self.descriptor)
            self._make_durable(place.status)
            with _renaming:
                if not only_if(place.look_again()):
                    return False
                current_budget().spend(files=added)
                place.make_folders()
                self._take_name(place)
            watcher, self.path = self._directory.watcher, place.path
            if is_a_change:
                watcher.has_destroyed |= place.status is not None
                current_budget().note_written(place.path, is_new=place.status is None)
            watcher.replaced(self)
        return True

    def close(self) -> None:
        try:
            self._drop_name()
        finally:
            with contextlib.suppress(OSError):  # if it was wanted, `commit` has checked it
                os.close(self.descriptor)

    def _take_name(self, place: Place) -> None:
        place.about_to_change()
        if self._name is None:
            itself = f"/proc/self/fd/{self.descriptor}"
            if not place.status:
                with contextlib.suppress(FileExistsError):
                    return os.link(itself, place.name, dst_dir_fd=place.folder)
            os.link(itself, self._choose_name(place), dst_dir_fd=place.folder)
        assert self._name
        os.rename(self._name, place.name, src_dir_fd=self._folder, dst_dir_fd=place.folder)
        self._name = None

    def _choose_name(self, place: Place) -> str:
        """It is noted before it is made, since Ctrl-C or a kill may come right after."""
        self._folder = os.dup(place.folder)
        self._name = new_draft_name()
        path = "/".join([self._directory.host_paths[0], *place.folders, self._name])
        janitor.note(self._folder, path)  # no other draft has that descriptor while this one does
        return self._name

    def _drop_name(self) -> None:
        if self._name and self._process == os.getpid():  # else the application has forked
            with contextlib.suppress(OSError):
                os.unlink(self._name, dir_fd=self._folder)
        if self._folder >= 0:
            os.close(self._folder)

    def _make_durable(self, old: os.stat_result | None) -> None:
        """Or a power cut could lose the old text and the new. What this run made may wait."""
        budget = current_budget()
        if old and (old.st_dev, old.st_ino) not in budget.made:
            return os.fsync(self.descriptor)
        if old:
            budget.made.remove((old.st_dev, old.st_ino))
        budget.note_made(os.fstat(self.descriptor))


def check_replaceable(place: Place) -> int:
    """Refuses unless a file may be put here. Gives the number of files and folders it would add."""
    place.require_room_for_file()
    if place.status and not place.may_be_written():
        is_read_only = os.fstatvfs(place.folder).f_flag & os.ST_RDONLY
        raise OSError(errno.EROFS if is_read_only else errno.EACCES, "")
    added = 0 if place.status else len(place.missing) + 1
    current_budget().check_room(files=added)
    return added


def check_written(descriptor: int) -> None:
    """NFS tells of a full disk only when a descriptor is closed."""
    os.close(os.dup(descriptor))


def write_whole(directory: DataDirectory, path: str, data: bytes) -> None:
    with (
        directory.locate(path, writing=True) as place,
        contextlib.closing(Draft(directory, place)) as draft,
    ):
        current_budget().spend(len(data))
        write_at(draft.descriptor, 0, data)
        draft.commit()


def copy_contents(source: int, empty: int, size: int) -> None:
    """Holes stay holes."""
    for start in range(0, size, _COPY_BYTES):
        current_budget().check_time()
        piece = os.pread(source, min(_COPY_BYTES, size - start), start)
        if piece != bytes(len(piece)):
            write_at(empty, start, piece)
    os.ftruncate(empty, size)


def write_at(descriptor: int, offset: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        written = os.pwrite(descriptor, rest, offset)
        rest, offset = rest[written:], offset + written


def still(then: os.stat_result | None) -> Callable[[os.stat_result | None], bool]:
    """A test that a name has the same, unchanged file as it had then, or again none."""

    def version(status: os.stat_result | None) -> object:
        return status and (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)

    return lambda now: version(now) == version(then)
