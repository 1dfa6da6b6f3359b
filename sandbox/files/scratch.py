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
    """A root that is made on first use, inside `home`, a folder that only this user can enter."""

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
                raise PermissionError  # another user of the temporary folder has taken the name
            os.chmod(self._home, 0o700)  # whatever the script's umask is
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
            with contextlib.suppress(OSError):  # another of its folders is still in use
                os.rmdir(self._home)


def new_home() -> str:
    """Return a path for a private folder. No script can use such a name, wherever it lies."""
    import tempfile  # slow to load

    return os.path.join(_real_path(tempfile.gettempdir()), new_temporary_name())


def remove_tree(path: str, folder: int | None = None) -> None:
    """Remove a folder whole, even if a script has made parts of it read-only. Follow no link."""
    with contextlib.suppress(OSError):
        try:
            inner = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
        except PermissionError:
            os.chmod(path, 0o700, dir_fd=folder, follow_symlinks=False)
            inner = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
        try:
            if os.fstat(inner).st_mode & 0o700 != 0o700:
                os.fchmod(inner, 0o700)
            for entry in list(os.scandir(inner)):
                if entry.is_dir(follow_symlinks=False):
                    remove_tree(entry.name, inner)
                else:
                    os.unlink(entry.name, dir_fd=inner)
        finally:
            os.close(inner)
        os.rmdir(path, dir_fd=folder)
