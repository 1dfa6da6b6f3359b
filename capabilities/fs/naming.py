"""The system calls that look at a workspace's names, or change them."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable

from ...sandbox.paths import DATA_ROOT
from ...sandbox.results import UnwrapError
from ..core.budget import current_budget
from . import listing, moving
from .draft import Draft
from .life import Event
from .open_file import identity
from .place import Place
from .workspace import Workspace, ends_in_dot


def status(space: Workspace, path: str, follow: bool = True) -> os.stat_result:
    space.admit("stat", "read", {"path": path}, follow=follow)
    with space.locate(path, follow=follow or path.endswith("/")) as place:
        if place.ends_in_slash:
            space.require_folder(place)
        if contents := space.draft_at(place.path):
            return os.fstat(contents.draft.descriptor)
        return place.require()


def may_access(space: Workspace, path: str, mode: int) -> bool:
    rights = status(space, path).st_mode >> 6
    may_write = path.startswith("/") or current_budget().may_write
    return (rights if may_write else rights & ~os.W_OK) & mode == mode


def read_link(space: Workspace, path: str) -> str:
    """Where it leads in the end. The link's own text may be a path of the host."""
    if not stat.S_ISLNK(status(space, path, follow=False).st_mode):
        raise OSError(errno.EINVAL, "")
    with space.locate(path) as place:
        return absolute(place.path)


def absolute(path: str) -> str:
    return path if path.startswith("/") else f"{DATA_ROOT}/{path}".rstrip("/")


def change_folder(space: Workspace, path: str) -> None:
    if not stat.S_ISDIR(status(space, path).st_mode):
        raise NotADirectoryError(errno.ENOTDIR, "")
    with space.locate(path) as place:
        space.folder = place.path


def names_in(space: Workspace, path: str) -> bytes:
    """Each name after a byte for its kind, as `d_type` has it, and before a NUL."""
    space.admit("list", "read", {"path": path})
    with space.locate(path) as place:
        space.require_folder(place)
        new = space.names_to_come(place.path)
    drafts = b"".join(listing.entry(stat.S_IFREG, name) for name in new)
    return listing.entries_in(space.directory_of(path), path) + drafts


def entries_beyond_the_kernels(space: Workspace, folder: str) -> tuple[list[bytes], bool]:
    """Those of drafts; and under a stage all others too, which the second value then says."""
    directory = space.directory_of(folder)
    entries = [listing.entry(stat.S_IFREG, name) for name in space.names_to_come(folder)]
    entries += [listing.entries_in(directory, folder)] if directory.stage else []
    return b"".join(entries).split(b"\0")[:-1], directory.stage is not None


def make_folder(space: Workspace, path: str) -> None:
    with contextlib.suppress(FileNotFoundError):  # so that `exist_ok` asks for no write
        _look_first(space, path)
        raise FileExistsError(errno.EEXIST, "")
    space.admit("mkdir", "write", {"path": path})
    with space.locate(path, follow=False, writing=True) as place:
        current_budget().check_room(files=1)
        place.about_to_change()
        os.mkdir(place.name, dir_fd=place.folder)
        current_budget().spend(files=1)
        current_budget().note_made(os.stat(place.name, dir_fd=place.folder, follow_symlinks=False))


def remove(space: Workspace, path: str, is_folder: bool) -> None:
    if stat.S_ISDIR(_look_first(space, path).st_mode) != is_folder:
        raise OSError(errno.ENOTDIR if is_folder else errno.EISDIR, "")
    if not is_folder and path.endswith("/"):
        raise NotADirectoryError(errno.ENOTDIR, "")
    if ends_in_dot(path):
        raise OSError(errno.EINVAL, "")
    space.admit("remove", "write", {"path": path})
    with space.locate(path, follow=False, writing=True) as place:
        if is_folder and space.names_to_come(place.path):
            raise OSError(errno.ENOTEMPTY, "")
        contents = space.draft_at(place.path)
        if place.status or not contents:
            moving.remove(space.directory_of(path), place)
        if contents:
            contents.meet(Event.REMOVAL)
        space.removed(place.path)


def rename(space: Workspace, src: str, target: str, replaces: bool = True) -> None:
    space.admit("move", "write", {"src": src, "target": target})
    directory = space.directory_of(target)
    with (
        space.locate(src, follow=False, writing=True) as old,
        space.locate(target, follow=False, writing=True) as new,
    ):
        if ends_in_dot(src) or ends_in_dot(target):
            raise OSError(errno.EBUSY, "a path that ends in a dot can't be renamed")
        if number := _obstacle_to_renaming(space, old, new, replaces):
            raise OSError(number, "")
        if old.path == new.path:
            return
        if contents := space.draft_at(old.path):
            contents.meet(Event.CLOSE)
            old.status = old.look_again()
        if directory is space.directory_of(src):
            moving.rename(directory, old, new)
        else:
            _carry_over(space, old, new)
        if directory is not space.data or directory is not space.directory_of(src):
            space.moved(old.path, new.path)


def _obstacle_to_renaming(space: Workspace, old: Place, new: Place, replaces: bool) -> int:
    """An errno or 0. The kernel would not count drafts, and it looks in this order."""
    if not space.has_something_at(old):
        return errno.ENOENT
    if not replaces and space.has_something_at(new):
        return errno.EEXIST
    if not old.is_folder and (old.ends_in_slash or new.ends_in_slash):
        return errno.ENOTDIR
    if old.path.startswith(new.path + "/"):
        return errno.ENOTEMPTY
    if old.path == new.path or new.path.startswith(old.path + "/"):  # `moving` words the latter
        return 0
    if space.has_something_at(new) and old.is_folder != new.is_folder:
        return errno.ENOTDIR if old.is_folder else errno.EISDIR
    return errno.ENOTEMPTY if new.is_folder and space.names_to_come(new.path) else 0


def set_mode(space: Workspace, path: str, mode: int) -> None:
    def change(descriptor: int) -> None:
        is_folder = stat.S_ISDIR(os.fstat(descriptor).st_mode)
        os.fchmod(descriptor, mode & 0o777 | 0o700 * is_folder)

    _change_own(space, path, change)


def set_times(space: Workspace, path: str, nanoseconds: tuple[int | None, int | None]) -> None:
    """When it was read, and when it was changed. None leaves one as it is."""

    def change(descriptor: int) -> None:
        old, (read, changed) = os.fstat(descriptor), nanoseconds
        read = old.st_atime_ns if read is None else read
        os.utime(descriptor, ns=(read, old.st_mtime_ns if changed is None else changed))

    _change_own(space, path, change)


def _change_own(space: Workspace, path: str, change: Callable[[int], None]) -> None:
    """Only what this run made is changed. A refusal for the rest would stop `shutil.copytree`."""
    found, budget = status(space, path), current_budget()
    with space.locate(path) as place:
        if contents := space.draft_at(place.path):
            return change(contents.draft.descriptor)
        if identity(found) not in budget.made and not path.startswith("/"):
            if not budget.may_write:
                raise PermissionError(errno.EACCES, "")
            return budget.warn(f"{path or '.'} is not this run's, so its mode and times stay.")
        descriptor = place.open_folder() if place.is_folder else place.open_file()
        try:
            if os.path.samestat(found, os.fstat(descriptor)):  # it may have been swapped since
                with contextlib.suppress(PermissionError):  # as on CIFS and FUSE
                    change(descriptor)
        finally:
            os.close(descriptor)


def _look_first(space: Workspace, path: str) -> os.stat_result:
    try:
        return status(space, path.rstrip("/") or path, follow=False)
    except UnwrapError as refusal:
        if refusal.code == "file_not_found":
            raise FileNotFoundError(errno.ENOENT, "") from None
        raise


def _carry_over(space: Workspace, old: Place, new: Place) -> None:
    """Between `/tmp` and the data directory. Scripts expect that of a file, as on one disk."""
    if not old.is_file or new.is_link:
        raise OSError(errno.EXDEV, "")
    source = old.open_file()
    try:
        with contextlib.closing(Draft(space.directory_of(new.path), new)) as draft:
            current_budget().spend(size := os.fstat(source).st_size)
            draft.copy_from(source, size)
            followers = space.files_at(old.path)
            for replaced in space.files_at(new.path):
                replaced.has_name = False
            draft.commit()
            for file in followers:
                file.move_to(draft.reopen, None)
            moving.remove(space.directory_of(old.path), old)
            for file in followers:
                file.has_name = True
    finally:
        os.close(source)
