"""Trapped calls that take a path. Each path is read once, and the host acts on its own copy."""

import errno
import os
from typing import NoReturn

from ....capabilities.core.refusals import refuse
from ....capabilities.fs import naming, opening
from ....capabilities.fs.life import Event
from ....sandbox import paths
from ....sandbox.host.listener import Listener, Trap
from . import layouts, outside
from .descriptors import STREAMS, Descriptors, holding
from .layouts import as_int

HERE = -100  # AT_FDCWD
NO_FOLLOW, REMOVE_FOLDER = 0x100, 0x200
_NO_REPLACE = 1
_WRITING = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC | os.O_APPEND


class PathTraps:
    """Each method has the arguments of its system call, as registers."""

    def __init__(
        self, listener: Listener, files: Descriptors, library: outside.Library, cores: int
    ) -> None:
        self._listener = listener
        self._files = files
        self._space = files.space
        self._library = library
        self._cores = cores

    def openat(self, trap: Trap, at: int, address: int, flags: int, mode: int) -> int | None:
        path, flags = self._listener.read_path(address), as_int(flags)
        if path.startswith("/") and path != paths.STDIN and path not in STREAMS.values():
            plain, only_reads = _normal(path), not flags & _WRITING
            if only_reads and self._library.has(plain):
                # The path can be changed now, and the flags can't. Landlock judges it again.
                return None if not flags & os.O_PATH else -errno.EPERM
            if plain == os.devnull or (only_reads and self._library.has_beside(plain)):
                descriptor = outside.open_beside(plain, flags)
                try:
                    return self._listener.give(trap, descriptor)
                finally:
                    os.close(descriptor)
            if only_reads and plain in outside.CORES:
                cores = holding(b"0-%d\n" % (self._cores - 1), plain)
                return self._listener.give(trap, cores.descriptor)
            by_python = flags & paths.BY_PYTHON == paths.BY_PYTHON
            if only_reads and outside.is_a_probe(plain, by_python=by_python):
                return -errno.ENOENT
            if self._library.has(plain):
                refuse("permission_denied", "Python and its packages are read-only")
        number = self._files.open(path, flags, mode, self._folder(at, path))
        try:
            return self._listener.give(trap, self._files.files[number].descriptor, number)
        except OSError:
            self._files.close(number, Event.REMOVAL)
            raise

    def newfstatat(self, _: Trap, at: int, address: int, answer: int, flags: int) -> int:
        path, follow = self._listener.read_path(address), not flags & NO_FOLLOW
        if own := self._of_the_host(path):
            status = os.stat(own, follow_symlinks=follow)
        else:
            status = naming.status(self._space, self._inside(at, path), follow)
        self._listener.write(answer, layouts.pack_status(status))
        return 0

    def faccessat(self, _: Trap, at: int, address: int, mode: int) -> int:
        path, mode = self._listener.read_path(address), mode & 0o7
        if own := self._of_the_host(path):
            may = os.stat(own) and (not mode & os.W_OK or own == os.devnull)
        else:
            may = naming.may_access(self._space, self._inside(at, path), mode)
        return 0 if may else -errno.EACCES

    def readlinkat(self, _: Trap, at: int, address: int, answer: int, room: int) -> int:
        path = self._listener.read_path(address)
        own = self._of_the_host(path)
        target = os.readlink(own) if own else naming.read_link(self._space, self._inside(at, path))
        self._listener.write(answer, spelled := os.fsencode(target)[: max(as_int(room), 0)])
        return len(spelled)

    def getcwd(self, _: Trap, answer: int, room: int) -> int:
        spelled = os.fsencode(naming.absolute(self._space.folder)) + b"\0"
        if len(spelled) > room:
            return -errno.ERANGE
        self._listener.write(answer, spelled)
        return len(spelled)

    def chdir(self, _: Trap, address: int) -> int:
        naming.change_folder(self._space, self._path(HERE, address))
        return 0

    def fchdir(self, _: Trap, number: int) -> int:
        naming.change_folder(self._space, self._name_of(number))
        return 0

    def mkdirat(self, _: Trap, at: int, address: int) -> int:
        path = self._listener.read_path(address)
        if (own := self._of_the_host(path)) and os.path.lexists(own):
            return -errno.EEXIST
        naming.make_folder(self._space, self._files.inside(path, self._folder(at, path)))
        return 0

    def unlinkat(self, _: Trap, at: int, address: int, flags: int) -> int:
        naming.remove(self._space, self._path(at, address), bool(flags & REMOVE_FOLDER))
        return 0

    def renameat2(self, _: Trap, at: int, src: int, to: int, target: int, flags: int = 0) -> int:
        if as_int(flags) not in (0, _NO_REPLACE):
            return -errno.EINVAL
        naming.rename(self._space, self._path(at, src), self._path(to, target), not as_int(flags))
        return 0

    def truncate(self, _: Trap, address: int, size: int) -> int:
        opening.truncate(self._space, self._path(HERE, address), layouts.as_offset(size))
        return 0

    def fchmodat(self, _: Trap, at: int, address: int, mode: int) -> int:
        naming.set_mode(self._space, self._path(at, address), mode)
        return 0

    def fchmod(self, _: Trap, number: int, mode: int) -> int:
        naming.set_mode(self._space, self._name_of(number), mode)
        return 0

    def utimensat(self, _: Trap, at: int, address: int, times: int) -> int:
        path = self._path(at, address) if address else self._name_of(at)
        naming.set_times(self._space, path, layouts.read_times(self._listener, times))
        return 0

    def link(self, _: Trap) -> NoReturn:
        refuse("permission_denied", "A script can make no link. Copy the file")

    def _of_the_host(self, path: str) -> str | None:
        """The host's path to look at, if this is one of a library or of a folder above one."""
        if not path.startswith("/"):
            return None
        plain = _normal(path)
        if plain == "/mnt":  # the host may have no such folder above /mnt/data
            return "/"
        return plain if self._library.may_look_at(plain) else None

    def _inside(self, at: int, path: str) -> str:
        """For a call that only looks. To that, all else of the host is simply not there."""
        if path.startswith("/") and self._space.route(path) is None:
            raise FileNotFoundError(errno.ENOENT, "")
        return self._files.inside(path, self._folder(at, path))

    def _path(self, at: int, address: int) -> str:
        path = self._listener.read_path(address)
        if path.startswith("/") and self._library.has(_normal(path)):
            refuse("permission_denied", "Python and its packages are read-only")
        return self._files.inside(path, self._folder(at, path))

    def _folder(self, at: int, path: str) -> str | None:
        if as_int(at) == HERE or path.startswith("/"):
            return None
        if not (folder := self._files.find(as_int(at))).is_folder:
            raise NotADirectoryError(errno.ENOTDIR, "")
        return folder.path

    def _name_of(self, number: int) -> str:
        file = self._files.files.get(as_int(number))
        if file is None or file not in self._space.open_files or not file.has_name:
            raise PermissionError(errno.EPERM, "")
        return file.path


def _normal(path: str) -> str:
    return "/" + os.path.normpath(path).lstrip("/")
