"""A file being written. It takes its name only when it is whole."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Callable

from ...sandbox.host import forks
from ..core.budget import current_budget
from .directory import DataDirectory
from .janitor import janitor
from .place import Place

_UNNAMED = getattr(os, "O_TMPFILE", 0) if os.path.isdir("/proc/self/fd") else 0
_COPY_BYTES = 1 << 20

_renaming = forks.lock()  # from the last look at a name until the draft has taken it


class Draft:
    """Has no name at all where the system allows, so that a killed host leaves nothing behind."""

    def __init__(self, directory: DataDirectory, place: Place) -> None:
        check_replaceable(place)
        self._directory = directory
        self._path = place.path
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

    def write_at(self, offset: int, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            written = os.pwrite(self.descriptor, rest, offset)
            rest, offset = rest[written:], offset + written

    def extend_from(self, source: int, most: int = sys.maxsize) -> None:
        start, copied = os.fstat(self.descriptor).st_size, 0
        while piece := os.pread(source, min(_COPY_BYTES, most - copied), copied):
            current_budget().check_time()
            self.write_at(start + copied, piece)
            copied += len(piece)

    def commit(self, only_if: Callable[[os.stat_result | None], bool] = lambda _: True) -> bool:
        """Take the name, if `only_if` accepts what is there at that moment."""
        # Located afresh: the folder may have been moved, or the name taken, since the draft began.
        with self._directory.locate(self._path, writing=True) as place:
            added = check_replaceable(place)
            if place.status:
                self._take_after(place.status)
            self._make_durable(place.status)
            with _renaming:
                if not only_if(place.look_again()):
                    return False
                current_budget().spend(files=added)
                place.make_folders()
                self._take_name(place)
            current_budget().note_written(place.path)
        return True

    def close(self) -> None:
        try:
            self._drop_name()
        finally:
            os.close(self.descriptor)

    def _take_name(self, place: Place) -> None:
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
        self._name = f".capsand-{os.urandom(8).hex()}.tmp"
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
        made = current_budget().made
        if old and (old.st_dev, old.st_ino) not in made:
            return os.fsync(self.descriptor)
        own = os.fstat(self.descriptor)
        made -= {(old.st_dev, old.st_ino)} if old else set()
        made.add((own.st_dev, own.st_ino))

    def _take_after(self, old: os.stat_result) -> None:
        with contextlib.suppress(OSError):  # only root may give a file away
            os.fchown(self.descriptor, old.st_uid, old.st_gid)
        # New contents never inherit set-user-ID, as with any write.
        os.fchmod(self.descriptor, stat.S_IMODE(old.st_mode) & 0o777)


def check_replaceable(place: Place) -> int:
    """Refuses unless a file may be put here. Gives the number of files and folders it would add."""
    place.require_room_for_file()
    if place.status and not os.access(place.name, os.W_OK, dir_fd=place.folder):
        is_read_only = os.fstatvfs(place.folder).f_flag & os.ST_RDONLY
        raise OSError(errno.EROFS if is_read_only else errno.EACCES, "")
    added = 0 if place.status else len(place.missing) + 1
    current_budget().check_room(files=added)
    return added


def write_whole(directory: DataDirectory, path: str, data: bytes) -> None:
    with (
        directory.locate(path, writing=True) as place,
        contextlib.closing(Draft(directory, place)) as draft,
    ):
        current_budget().spend(len(data))
        draft.write_at(0, data)
        draft.commit()


def append_whole(directory: DataDirectory, path: str, addition: int) -> None:
    """Replace the file with itself and the addition, starting over if another writer gets in."""
    while True:
        current_budget().check_time()
        with directory.locate(path, writing=True) as place, contextlib.ExitStack() as held:
            draft = held.enter_context(contextlib.closing(Draft(directory, place)))
            copied = None
            if place.status:
                original = place.open_file()
                held.callback(os.close, original)  # while it is open, its inode is not reused
                copied = os.fstat(original)
                if current_budget().is_held(copied):
                    current_budget().spend(copied.st_size)
                draft.extend_from(original)
            draft.extend_from(addition)
            if draft.commit(only_if=still(copied)):
                return


def still(then: os.stat_result | None) -> Callable[[os.stat_result | None], bool]:
    """A test that a name has the same, unchanged file as it had then, or again none."""

    def version(status: os.stat_result | None) -> object:
        return status and (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)

    return lambda now: version(now) == version(then)
