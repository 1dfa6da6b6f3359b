"""Keeps the old contents of what a step removes or overwrites, until it is known to have succeeded.

They wait in a folder of their own inside `.capsand-pending`, which is on the data directory's disk,
so a file that is removed is kept by a hard link. The folder's index says which path each numbered
file had, and lists the temporary names of drafts. If the step fails, the files move to
`.capsand-old`. The folder is locked while its step goes on, so one that is not locked belongs to a
process that was killed, and whoever finds it treats that step as failed.
"""

import contextlib
import fcntl
import os
import stat
from collections.abc import Callable, Iterator

from ..paths import OLD_FOLDER, PENDING_FOLDER, after_move, is_reserved
from ..results import UnwrapError
from .draft import copy_contents, copy_times, have_same_contents
from .permissions import take_after
from .place import Identity, Place, Root, identity
from .scratch import remove_tree

MOST_COPIED_MB, MOST_KEPT_FILES = 1024, 20_000
_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_INDEX, _DRAFT = "index", "draft"
_MOST_NAMED, _MOST_MOVES = 20, 1000


class Pending:
    def __init__(self, root: Root, check_time: Callable[[], None], *, keeps_old: bool) -> None:
        self._root, self._check_time, self._keeps_old = root, check_time, keeps_old
        self._process = os.getpid()
        self._begin()

    def _begin(self) -> None:
        self._name = ""
        self._folder = self._index = -1
        self._copied = 0
        self._slots: dict[Identity, str] = {}
        self._paths: set[str] = set()
        self._first_paths: dict[Identity, str] = {}  # of files that the step has renamed
        self._moved_folders: list[tuple[str, str]] = []
        self._lost: list[str] = []

    def note_draft(self, place: Place, name: str) -> None:
        if place.root is self._root:
            with contextlib.suppress(OSError):  # the write is as good, unless it is killed
                self._record(_DRAFT, "/".join([*place.folders, name]))

    def note_renamed(self, place: Place) -> None:
        if self._keeps_old and place.root is self._root:
            self._first_paths.setdefault(identity(place.require()), self._first_path(place))

    def note_folder_moved(self, old: Place, new: Place) -> None:
        if self._keeps_old and old.root is self._root and len(self._moved_folders) < _MOST_MOVES:
            self._moved_folders.append((old.path, new.path))

    @contextlib.contextmanager
    def keeping(self, place: Place) -> Iterator[None]:
        """Keep the file that the block removes or replaces."""
        slot = self._keep(place, may_link=True)
        try:
            yield
        except BaseException:
            if slot:  # the file is still there, and must not be left with a second name
                del self._slots[identity(place.require())]
                os.unlink(slot, dir_fd=self._folder)
            raise

    def keep_copy(self, place: Place) -> None:
        """Keep a file that is about to be changed in place."""
        self._keep(place, may_link=False)

    @contextlib.contextmanager
    def exclusively(self) -> Iterator[None]:
        """Keep other runs on this directory out of their own such blocks."""
        with contextlib.ExitStack() as held:
            with contextlib.suppress(OSError):  # the top of the directory may not be writable
                self._open()
                held.callback(os.close, shared := os.open("..", _OPEN_FOLDER, dir_fd=self._folder))
                fcntl.flock(shared, fcntl.LOCK_EX)
            yield

    def finish(self, *, has_failed: bool) -> list[str]:
        """End the step, and return the warnings for it."""
        warnings = []
        try:
            if self._folder >= 0 and self._process == os.getpid():  # else the caller has forked
                warnings = _settle(self._root, self._name, self._folder, has_failed)
            if self._lost and has_failed:
                limit = (
                    f"At most {MOST_COPIED_MB} MB of copies and {MOST_KEPT_FILES} files are kept"
                )
                lost = f"The old contents of {_some(self._lost)} could not be kept."
                warnings.append(f"{lost} {limit}, and only while the disk has room.")
        finally:
            if self._folder >= 0:
                os.close(self._index)
                os.close(self._folder)
            self._begin()
        return warnings

    def _keep(self, place: Place, *, may_link: bool) -> str | None:
        """Return the slot, if the file has just been kept."""
        is_wanted = self._keeps_old and place.root is self._root and place.is_file
        if not is_wanted or place.is_kept_copy or (key := identity(place.require())) in self._slots:
            return None
        path = self._first_paths.get(key) or self._first_path(place)
        while path in self._paths:  # a folder was renamed, and another file has had this path
            path += "~"
        slot = os.urandom(8).hex()
        try:
            if len(self._slots) >= MOST_KEPT_FILES:
                raise OSError
            self._record(slot, path)
            if not (may_link and self._link(place, slot)):
                self._copy(place, slot)
        except OSError:
            self._lost.append(path)
            return None
        self._slots[key] = slot
        self._paths.add(path)
        return slot

    def _first_path(self, place: Place) -> str:
        path = place.path
        for old, new in reversed(self._moved_folders):
            path = after_move(path, new, old)
        return path

    def _link(self, place: Place, slot: str) -> bool:
        folders = {"src_dir_fd": place.folder, "dst_dir_fd": self._folder}
        try:
            os.link(place.name, slot, follow_symlinks=False, **folders)
        except OSError:  # it is on another disk, or on one without hard links
            return False
        return True

    def _copy(self, place: Place, slot: str) -> None:
        """The copy takes its slot's name only when it is whole."""
        if self._copied + (status := place.require()).st_size > MOST_COPIED_MB << 20:
            raise OSError
        with contextlib.ExitStack() as held:
            held.callback(os.close, source := place.open_file())
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            held.callback(os.close, copy := os.open("copy", flags, 0o600, dir_fd=self._folder))
            try:
                copy_contents(source, copy, status.st_size, self._check_time)
                copy_times(status, copy)
                take_after(copy, place.folder, place.name, status)
                os.rename("copy", slot, src_dir_fd=self._folder, dst_dir_fd=self._folder)
            except BaseException:
                os.unlink("copy", dir_fd=self._folder)
                raise
        self._copied += status.st_size

    def _record(self, slot: str, path: str) -> None:
        self._open()
        os.write(self._index, os.fsencode(f"{slot} {path}\0"))

    def _open(self) -> None:
        """Try again if another process removes the empty folders before they are locked."""
        while self._folder < 0:
            self._root.check_present()
            with contextlib.suppress(FileExistsError):
                os.mkdir(PENDING_FOLDER, dir_fd=self._root.descriptor)
            self._name = os.urandom(8).hex()
            with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as held:
                with self._root.place([PENDING_FOLDER], self._name) as place:
                    os.mkdir(self._name, 0o700, dir_fd=place.folder)
                    folder = os.open(self._name, _OPEN_FOLDER, dir_fd=place.folder)
                held.callback(os.close, folder)
                fcntl.flock(folder, fcntl.LOCK_EX)
                flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
                self._index = os.open(_INDEX, flags, 0o600, dir_fd=folder)
                self._folder = folder
                held.pop_all()


def abandoned(root: Root) -> Iterator[tuple[str, int]]:
    """Yield the name and locked descriptor of each folder whose process has been killed."""
    for name, _, _ in list(root.scan(PENDING_FOLDER)):
        with contextlib.ExitStack() as held:
            try:
                with root.place([PENDING_FOLDER], name) as place:
                    held.callback(os.close, folder := place.open_folder())
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:  # it is in use, has just been removed, or is another user's
                continue
            yield name, folder


def recover(root: Root) -> list[str]:
    """Tidy up after processes that were killed, and return the warnings about that."""
    return [each for name, folder in abandoned(root) for each in _settle(root, name, folder, True)]


def _settle(root: Root, name: str, folder: int, has_failed: bool) -> list[str]:
    kept, stuck = [], []
    for slot, path in _read_index(folder):
        try:
            if slot == _DRAFT and is_reserved(os.path.basename(path)):
                with contextlib.suppress(OSError), root.at(path) as draft:
                    draft.remove()
            elif slot != _DRAFT and has_failed and _publish(root, Root(folder, ""), slot, path):
                kept.append(f"{OLD_FOLDER}/{path}")
        except (OSError, UnwrapError):
            stuck.append(path)
    if stuck:  # the folder stays, and the next run tries again
        where = f"{PENDING_FOLDER}/{name}"
        return [f"The old contents of {_some(stuck)} are in {where}, which has an index of them."]
    with contextlib.suppress(OSError), root.place([PENDING_FOLDER], name) as place:
        remove_tree(name, place.folder)
        os.rmdir(PENDING_FOLDER, dir_fd=root.descriptor)
    cause = "A run that failed had removed or overwritten files. Their old contents are kept as"
    return [f"{cause} {_some(kept)}."] if kept else []


def _read_index(folder: int) -> Iterator[tuple[str, str]]:
    """The application may have unpacked a user's archive here, so no name may lead anywhere."""
    with contextlib.suppress(OSError, UnwrapError), Root(folder, "").at(_INDEX) as place:
        with open(place.open_file(), "rb") as index:
            records = os.fsdecode(index.read()).split("\0")[:-1]
        for slot, _, path in (record.partition(" ") for record in records):
            if slot.isalnum() and not {"", ".", ".."} & set(path.split("/")):
                yield slot, path


def _publish(root: Root, pending: Root, slot: str, path: str) -> bool:
    """Move a kept file to the folder of old contents, unless its path has those contents still."""
    with pending.at(slot) as old:
        if not old.is_file:
            return False
        with contextlib.suppress(OSError), root.at(path) as present:
            if have_same_contents(old, present):
                return False
        *folders, name = [OLD_FOLDER, *path.split("/")]
        for depth, folder in enumerate(folders):
            with root.place(folders[:depth], folder) as place:
                if place.status and not place.is_folder:  # the copy of a file of that name
                    place.remove()
                with contextlib.suppress(FileExistsError):
                    # The folder that held the old file may have been private.
                    os.mkdir(folder, stat.S_IRWXU, dir_fd=place.folder)
        with root.place(folders, name) as new:
            if new.is_folder:
                remove_tree(name, new.folder)
            old.rename_to(new)
    return True


def _some(paths: list[str]) -> str:
    more = f" and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else ""
    return ", ".join(paths[:_MOST_NAMED]) + more
