"""Keeps the old contents of files that a step removes or overwrites, until the step succeeds.

Each step gets a folder inside `.capsand-pending`. That is on the data directory's disk, so a
removed file can be kept by a hard link. A kept file has a random name, its "slot". The folder's
index maps each slot to the original path, and also lists the temporary names of drafts. If the step
fails, the kept files move to `.capsand-old`.

The folder is locked while its step runs. An unlocked folder therefore belongs to a process that was
killed, and whoever finds it treats that step as failed.
"""

import contextlib
import fcntl
import os
import stat
from collections.abc import Callable, Iterator

from ..paths import OLD_FOLDER, PENDING_FOLDER, after_move, is_reserved
from ..results import UnwrapError
from .beneath import READABLE_FOLDER
from .draft import have_same_contents, new_copy
from .permissions import copy_permissions
from .place import Identity, Place, Root, identity, is_plain
from .scratch import remove_tree

MOST_COPIED_MB, MOST_KEPT_FILES = 1024, 20_000
_INDEX, _DRAFT = "index", "draft"
_MOST_NAMED, _MOST_MOVES = 20, 1000


class Pending:
    def __init__(self, root: Root, check_time: Callable[[], None], *, keeps_old: bool) -> None:
        self._root, self._check_time, self._keeps_old = root, check_time, keeps_old
        self._process = os.getpid()
        self._reset()

    def _reset(self) -> None:
        self._name = ""
        self._folder = self._index = -1
        self._copied = 0
        self._kept: dict[Identity, str] = {}  # the path under which each file is kept
        self._paths: set[str] = set()
        self._original_paths: dict[Identity, str] = {}  # of files that the step has renamed
        self._moved_folders: list[tuple[str, str]] = []
        self._lost: list[str] = []

    def note_draft(self, place: Place, name: str) -> None:
        if place.root is self._root:
            with contextlib.suppress(OSError):  # the record matters only if we are killed
                self._record(_DRAFT, "/".join([*place.folders, name]))

    def note_renamed(self, place: Place) -> None:
        if self._keeps_old and place.root is self._root:
            self._original_paths.setdefault(identity(place.require()), self._original_path(place))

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
            if slot:  # the file is still in place, and must not be left with a second hard link
                self._paths.remove(self._kept.pop(identity(place.require())))
                os.unlink(slot, dir_fd=self._folder)
            raise

    def keep_copy(self, place: Place) -> None:
        """Keep a file that is about to be changed in place."""
        self._keep(place, may_link=False)

    @contextlib.contextmanager
    def exclusively(self) -> Iterator[None]:
        """Hold a lock that all runs on this data directory share, if it can be taken."""
        with contextlib.ExitStack() as held:
            with contextlib.suppress(OSError):  # the top of the directory may not be writable
                self._open()
                shared = os.open("..", READABLE_FOLDER, dir_fd=self._folder)
                held.callback(os.close, shared)
                fcntl.flock(shared, fcntl.LOCK_EX)
            yield

    def finish(self, *, has_failed: bool) -> list[str]:
        """End the step, and return the warnings for it."""
        warnings = []
        try:
            if self._folder >= 0 and self._process == os.getpid():  # not in a forked child
                warnings = _settle(self._root, self._name, self._folder, has_failed)
            if self._lost and has_failed:
                warnings.append(
                    f"The old contents of {_listed(self._lost)} could not be kept. "
                    f"At most {MOST_COPIED_MB} MB of copies and {MOST_KEPT_FILES} files are kept, "
                    "and only while the disk has room."
                )
        finally:
            if self._folder >= 0:
                os.close(self._index)
                os.close(self._folder)
            self._reset()
        return warnings

    def _keep(self, place: Place, *, may_link: bool) -> str | None:
        """Keep a file and return its slot. Return None if it isn't kept, or was kept before."""
        is_wanted = self._keeps_old and place.root is self._root and place.is_file
        if not is_wanted or place.is_kept_copy or (key := identity(place.require())) in self._kept:
            return None
        path = self._original_paths.get(key) or self._original_path(place)
        while path in self._paths:  # after a folder's rename, two files can have had the same path
            path += "~"
        slot = os.urandom(8).hex()
        try:
            if len(self._kept) >= MOST_KEPT_FILES:
                raise OSError
            self._record(slot, path)
            if not (may_link and self._link(place, slot)):
                self._copy(place, slot)
        except OSError:
            self._lost.append(path)
            return None
        self._kept[key] = path
        self._paths.add(path)
        return slot

    def _original_path(self, place: Place) -> str:
        """Return the path that a place had before this step renamed any folder above it."""
        path = place.path
        for old, new in reversed(self._moved_folders):
            path = after_move(path, new, old)
        return path

    def _link(self, place: Place, slot: str) -> bool:
        folders = {"src_dir_fd": place.folder, "dst_dir_fd": self._folder}
        try:
            os.link(place.name, slot, follow_symlinks=False, **folders)
        except OSError:  # the file is on another disk, or the file system has no hard links
            return False
        return True

    def _copy(self, place: Place, slot: str) -> None:
        """Copy a file into its slot. The rename ensures that a slot never holds half a copy."""
        if self._copied + (status := place.require()).st_size > MOST_COPIED_MB << 20:
            raise OSError
        with new_copy(place.open_file(), self._folder, "copy", 0o600, self._check_time) as copy:
            copy_permissions(copy, place.folder, place.name, status)
            os.rename("copy", slot, src_dir_fd=self._folder, dst_dir_fd=self._folder)
        self._copied += status.st_size

    def _record(self, slot: str, path: str) -> None:
        self._open()
        os.write(self._index, os.fsencode(f"{slot} {path}\0"))

    def _open(self) -> None:
        """Create and lock the step's folder. Retry if another process tidies it away first."""
        while self._folder < 0:
            self._root.check_present()
            with contextlib.suppress(FileExistsError):
                os.mkdir(PENDING_FOLDER, dir_fd=self._root.descriptor)
            self._name = os.urandom(8).hex()
            with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as held:
                with self._root.place([PENDING_FOLDER], self._name) as place:
                    os.mkdir(self._name, 0o700, dir_fd=place.folder)
                    folder = os.open(self._name, READABLE_FOLDER, dir_fd=place.folder)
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
    """Clean up after processes that were killed, and return the warnings about that."""
    return [each for name, folder in abandoned(root) for each in _settle(root, name, folder, True)]


def _settle(root: Root, name: str, folder: int, has_failed: bool) -> list[str]:
    """Clean up one step's folder, first publishing its files if it failed. Return warnings."""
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
        return [f"The old contents of {_listed(stuck)} are in {where}, which has an index of them."]
    with contextlib.suppress(OSError), root.place([PENDING_FOLDER], name) as place:
        remove_tree(name, place.folder)
        os.rmdir(PENDING_FOLDER, dir_fd=root.descriptor)
    cause = "A run that failed had removed or overwritten files. Their old contents are kept as"
    return [f"{cause} {_listed(kept)}."] if kept else []


def _read_index(folder: int) -> Iterator[tuple[str, str]]:
    """Yield each slot and path. The index is untrusted: it may come from an unpacked archive."""
    with contextlib.suppress(OSError, UnwrapError), Root(folder, "").at(_INDEX) as place:
        with open(place.open_file(), "rb") as index:
            records = os.fsdecode(index.read()).split("\0")[:-1]
        for slot, _, path in (record.partition(" ") for record in records):
            if slot.isalnum() and is_plain(path):
                yield slot, path


def _publish(root: Root, pending: Root, slot: str, path: str) -> bool:
    """Move a kept file to `.capsand-old`, unless its path still has the same contents."""
    with pending.at(slot) as old:
        if not old.is_file:
            return False
        with contextlib.suppress(OSError), root.at(path) as present:
            if have_same_contents(old, present):
                return False
        *folders, name = [OLD_FOLDER, *path.split("/")]
        for depth, folder in enumerate(folders):
            with root.place(folders[:depth], folder) as place:
                if place.status and not place.is_folder:  # an older kept file is in the way
                    place.remove()
                with contextlib.suppress(FileExistsError):
                    # The folder that held the old file may have been private.
                    os.mkdir(folder, stat.S_IRWXU, dir_fd=place.folder)
        with root.place(folders, name) as new:
            if new.is_folder:
                remove_tree(name, new.folder)
            old.rename_to(new)
    return True


def _listed(paths: list[str]) -> str:
    more = f" and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else ""
    return ", ".join(paths[:_MOST_NAMED]) + more
