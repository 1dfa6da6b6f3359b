"""Folders that are private to one run or session: its scratch space, and its stage."""

import contextlib
import functools
import os
import stat

from ..paths import new_temporary_name
from . import beneath
from .place import Place, Root

_real_path = functools.cache(os.path.realpath)


class Scratch(Root):
    """A writable root that is created on first use, in a `home` that only this user can enter."""

    is_scratch = True

    def __init__(self, home: str, point: str) -> None:
        self.point, self.host_paths = point, ()
        self._home, self.host_path = home, os.path.join(home, os.path.basename(point))
        self._descriptor = -1

    @property
    def is_made(self) -> bool:
        return self._descriptor >= 0

    @property
    def descriptor(self) -> int:  # type: ignore[override]
        if not self.is_made:
            with contextlib.suppress(FileExistsError):
                os.mkdir(self._home, 0o700)
            if (home := os.lstat(self._home)).st_uid != os.geteuid() or stat.S_ISLNK(home.st_mode):
                raise PermissionError  # another user has taken the name in the temporary folder
            os.chmod(self._home, 0o700)  # `mkdir` applied the script's umask
            os.mkdir(self.host_path)
            os.chmod(self.host_path, 0o755)
            self._descriptor = os.open(self.host_path, beneath.FOLDER)
        return self._descriptor

    def path_of(self, host_path: str) -> str | None:
        return super().path_of(host_path) if self.is_made else None

    def prepare_to_write(self, place: Place) -> None:
        """A script may write anywhere here."""

    def remove(self) -> None:
        if self.is_made:
            os.close(self._descriptor)
            self._descriptor = -1
            remove_tree(self.host_path)
            with contextlib.suppress(OSError):  # another root in the same home is still in use
                os.rmdir(self._home)


def new_home() -> str:
    """Return a path for a private folder. Its name is reserved, so no script can reach it."""
    import tempfile  # slow to load

    return os.path.join(_real_path(tempfile.gettempdir()), new_temporary_name())


def open_removed_folder() -> int:
    """Return a descriptor of an empty folder that has no name."""
    os.mkdir(path := new_home(), 0o700)
    try:
        return os.open(path, beneath.READABLE_FOLDER)
    finally:
        os.rmdir(path)


def remove_tree(path: str, folder: int | None = None) -> None:
    """Remove a tree, even if a script made parts of it read-only. Follow no symbolic link."""
    with contextlib.suppress(OSError):
        try:
            inner = os.open(path, beneath.READABLE_FOLDER, dir_fd=folder)
        except PermissionError:
            os.chmod(path, 0o700, dir_fd=folder, follow_symlinks=False)
            inner = os.open(path, beneath.READABLE_FOLDER, dir_fd=folder)
        with beneath.closing(inner):
            if os.fstat(inner).st_mode & 0o700 != 0o700:
                os.fchmod(inner, 0o700)
            for entry in list(os.scandir(inner)):
                if entry.is_dir(follow_symlinks=False):
                    remove_tree(entry.name, inner)
                else:
                    os.unlink(entry.name, dir_fd=inner)
        os.rmdir(path, dir_fd=folder)
