"""The read-only tree that a run sees outside its mounts.

It consists of granted host files and made-up entries. Symbolic links are followed here, one name at
a time, and only if they are part of the tree. No other host path is ever looked up, so each gets
the same answer whether or not it exists.
"""

import contextlib
import errno
import os
import stat
import zlib
from collections.abc import Callable, Iterator
from typing import TypeVar

from ...files import beneath
from ...files.errors import Outside, Refusal, failure
from ...files.mounts import MAX_DEPTH, MountTable
from ...files.place import Listed
from ...files.scratch import Scratch
from ...protocol.descriptors import file_holding
from ..processes.table import ProcessTable
from . import machine
from .library import Library, folders_above
from .proc import Link, MadeUp, ProcFolders

T = TypeVar("T")

_WRITING = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_MOST_LINKS, _MOST_CACHED = 40, 10_000
_SMALL_BYTES, _MOST_COPIED_BYTES = 1 << 12, 4 << 20  # of made-up files
_WRITABLE_DEVICES = ("/dev/null", "/dev/full")
# Libraries look for optional files in these places, and go on if they are told "not found".
_KERNEL_FOLDERS = ("/proc/", "/sys/", "/dev/")
_SYSTEM_FOLDERS = ("/etc/", "/usr/", "/lib", "/opt/", "/run/", "/var/", "/.")


class NotFound(Outside):
    """An outside path that native code sees as ENOENT. Python's `open` gives the real reason."""


class System:
    def __init__(
        self,
        library: Library,
        mounts: MountTable,
        table: ProcessTable,
        machine_files: dict[str, Callable[[], str]],
        home: str,
    ) -> None:
        self._library, self._mounts, self._files = library, mounts, machine_files
        self.grants_programs = library.grants_programs
        self._table = table
        self._proc = ProcFolders(table, self.name_of)
        self._folders = folders_above([*mounts.points, *machine_files, *machine.LINKS])
        # Opening a made-up folder opens an empty stand-in beneath this root.
        self.stand_ins = Scratch(home, "/system")
        self._copies: list[tuple[int, int]] = []  # each large made-up file, and its size
        # No script can change this tree, so lookups are cached.
        self._real_paths: dict[str, str] = {}
        self._kinds: dict[str, MadeUp | bool] = {}
        # The data directory may lie in a folder of programs. Reached that way, it would bypass
        # `on_call` and the stage.
        self._data_on_host = tuple(path.rstrip("/") + "/" for path in mounts.data.host_paths)
        self._points = tuple(point + "/" for point in mounts.points)
        # Python may well be installed under /tmp or /data, where a mount would hide it.
        self._hidden_by_mounts = tuple(p + "/" for p in mounts.points if p in library.above)

    def close(self) -> None:
        self.stand_ins.remove()
        while self._copies:
            os.close(self._copies.pop()[0])

    def claim(self, path: str, is_lookup: bool) -> str | None:
        """Return the normalized path if this tree answers for it, or None if a mount does.

        Granted files show through a mount that would hide them. The folders above them show only if
        `is_lookup`, which is set for calls such as `stat` that neither open nor change anything.
        """
        if not (path + "/").startswith(self._points):
            if "/." in path or "//" in path or path[-1] == "/":
                # Resolve rather than normalize, since `..` goes up from a link's target.
                path = self.resolve(path, follow=path[-1] == "/")
            return None if (path + "/").startswith(self._points) else path
        if not path.startswith(self._hidden_by_mounts):
            return None
        path = os.path.normpath(path)
        if self._is_granted(path):  # such as the standard library's folder, which Python lists
            return path
        is_above = path in self._library.above and f"{path}/" not in self._hidden_by_mounts
        return path if (is_lookup if is_above else self._made_up(path)) else None

    def resolve(self, path: str, follow: bool = True) -> str:
        if not path or path.count("/") > MAX_DEPTH:  # an empty path: a host link led outside
            raise failure(errno.ENAMETOOLONG if path else errno.ENOENT)
        return self._resolve(path, follow, 0) or "/"

    def name_of(self, host_path: str) -> str | None:
        """Return the path by which a script knows a file that /proc names, if it has one."""
        if (path := self.stand_ins.path_of(host_path)) is not None:
            return "/" + path
        if (path := self._mounts.path_of(host_path)) is not None:
            return path
        return host_path if self._is_granted(host_path) else None

    def is_program(self, real: str) -> bool:
        return self._library.has_program(real) and not (real + "/").startswith(self._data_on_host)

    def is_made_up(self, real: str) -> bool:
        return self._made_up(real) is not None

    def open(self, path: str, flags: int) -> int:
        real = self.resolve(path, not flags & os.O_NOFOLLOW)
        if real == "/dev/zero":  # a writable descriptor could map memory that no limit counts
            return os.open(os.devnull if flags & os.O_WRONLY else real, flags & os.O_WRONLY)
        if real in _WRITABLE_DEVICES:
            return os.open(real, flags & (os.O_ACCMODE | os.O_APPEND | os.O_DIRECTORY))
        if real == "/dev/tty":
            raise failure(errno.ENXIO)
        if flags & _WRITING:
            # Libuuid tries to keep its clock file there, and copes with ENOENT.
            raise NotFound(path) if real.startswith("/var/lib/") else self.refusal_to_change(real)
        if (made_up := self._made_up(real)) is not None:
            return self._open_made_up(real, made_up, flags)
        if not self._is_granted(real):
            if real.startswith(_KERNEL_FOLDERS) or real.endswith(".pyc"):
                raise failure(errno.ENOENT)
            is_a_probe = real.startswith(_SYSTEM_FOLDERS) or self._table.caller.is_program
            raise (NotFound if is_a_probe else Outside)(path)
        follows = 0 if self._library.has_support_file(real) else os.O_NOFOLLOW
        descriptor = os.open(real, flags & os.O_DIRECTORY | follows | os.O_NOCTTY)
        if not (os.fstat(descriptor).st_mode & stat.S_IROTH or self._library.has(real)):
            os.close(descriptor)  # the supervisor may be root, and such a file may hold a key
            raise failure(errno.EACCES)
        return descriptor

    def status(self, path: str, follow: bool) -> os.stat_result:
        real = self.resolve(path, follow)
        if (made_up := self._made_up(real)) is not None:
            return _status_of(real, made_up)
        if not (self._is_granted(real) or self._is_link_above(real)):
            raise failure(errno.ENOENT)
        return os.stat(real, follow_symlinks=follow)

    def read_link(self, path: str) -> str:
        if not stat.S_ISLNK(self.status(path, follow=False).st_mode):
            raise failure(errno.EINVAL)
        made_up = self._made_up(real := self.resolve(path, follow=False))
        return made_up if isinstance(made_up, Link) else os.readlink(real)

    def entries_in(self, folder: str) -> Iterator[Listed]:
        """Yield the entries of a made-up folder."""
        made_up = self._made_up(folder)
        names = set(made_up) if isinstance(made_up, list) else set()
        for name in names.union(self._proc.pids() if folder == "/proc" else ()):
            if (path := f"{folder.rstrip('/')}/{name}") in self._mounts.points:
                yield name, stat.S_IFDIR, 1
                continue
            with contextlib.suppress(OSError):  # this machine lacks it
                status = self.status(path, follow=False)
                yield name, stat.S_IFMT(status.st_mode), status.st_ino

    def open_stand_in(self, folder: str) -> int:
        """Open the empty folder that stands in for a made-up folder, creating it if necessary."""
        at = os.dup(self.stand_ins.descriptor)
        for name in filter(None, folder.split("/")):
            with beneath.closing(at) as above:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=above)
                    os.chmod(name, 0o755, dir_fd=above)  # `mkdir` applied the script's umask
                at = beneath.open_folder(above, [name])
        with beneath.closing(at):
            return os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=at)

    def refusal_to_change(self, path: str) -> Refusal | Outside:
        if self._library.has(path):
            message = "Python and its packages are read-only"
            return Refusal(message, "permission_denied", errno.EACCES)
        return Outside(path)

    def _is_granted(self, path: str) -> bool:
        return self._kind_of(path) is True

    def _is_link_above(self, path: str) -> bool:
        return path in self._library.above and os.path.islink(path)

    def _made_up(self, path: str) -> MadeUp | None:
        return None if isinstance(kind := self._kind_of(path), bool) else kind

    def _kind_of(self, path: str) -> MadeUp | bool:
        """Return the made-up entry at a resolved path, or else whether the file is granted."""
        if (kind := self._kinds.get(path)) is None:
            if path[:6] == "/proc/" and path not in self._files:
                return False if (found := self._proc.find(path)) is None else found
            kind = _bounded(self._kinds)[path] = self._find_kind(path)
        return kind

    def _find_kind(self, path: str) -> MadeUp | bool:
        library = self._library
        if target := library.links.get(path) or machine.LINKS.get(path):
            return Link(target)
        if path in library.made_up:
            return lambda: library.made_up[path]
        is_granted = library.has(path) or library.has_support_file(path) or self.is_program(path)
        is_above = path in library.above and not (is_granted or os.path.islink(path))
        if is_above or path in self._folders:
            return [*library.above.get(path, ()), *self._folders.get(path, ())]
        return self._files.get(path, is_granted)

    def _open_made_up(self, path: str, made_up: MadeUp, flags: int) -> int:
        if isinstance(made_up, Link):
            raise failure(errno.ELOOP)
        if isinstance(made_up, list):
            return self.open_stand_in(path)
        if flags & os.O_DIRECTORY:
            raise failure(errno.ENOTDIR)
        if len(text := os.fsencode(made_up())) <= _SMALL_BYTES:
            return file_holding(text)
        # No limit counts these copies, so the oldest are emptied, even if they are still open.
        while sum(size for _, size in self._copies) > _MOST_COPIED_BYTES:
            with beneath.closing(self._copies.pop(0)[0]) as oldest:
                os.ftruncate(oldest, 0)
        self._copies.append((copy := file_holding(text, is_sealed=False), len(text)))
        return os.open(f"/proc/self/fd/{copy}", os.O_RDONLY)

    def _resolve(self, path: str, follow: bool, links: int) -> str:
        """Resolve a path through the cache. The root is the empty string here."""
        if not follow:
            return self._look_up(path, False, links)
        if (real := self._real_paths.get(path)) is None:
            real = self._look_up(path, True, links)
            if "/proc" not in path + real and "/dev" not in path:  # those differ by process
                _bounded(self._real_paths)[path] = real
        return real

    def _look_up(self, path: str, follow: bool, links: int) -> str:
        folder, _, name = path.rpartition("/")
        folder = folder and self._resolve(folder, True, links)
        if name in ("", ".", ".."):
            return folder.rpartition("/")[0] if name == ".." else folder
        path = f"{folder}/{name}"
        if not (follow and (target := self._target_of(path))):
            return path
        if links >= _MOST_LINKS:
            raise failure(errno.ELOOP)
        return self._resolve(target if target[0] == "/" else f"{folder}/{target}", True, links + 1)

    def _target_of(self, path: str) -> str | None:
        """Return the target of a link that this tree follows, or None."""
        library, kind = self._library, self._kind_of(path)
        if not isinstance(kind, bool):
            return kind if isinstance(kind, Link) else None
        if path in library.above or path in library.named:  # the library has its real path too
            return os.path.realpath(path) if os.path.islink(path) else None
        # Leave a system library's links to the kernel, since they may lead through hidden folders.
        if kind and (self.is_program(path) or not library.has_support_file(path)):
            try:
                return os.readlink(path)
            except OSError:
                pass
        return None


def _bounded(cache: dict[str, T]) -> dict[str, T]:
    if len(cache) >= _MOST_CACHED:
        cache.clear()
    return cache


def _status_of(path: str, made_up: MadeUp) -> os.stat_result:
    if isinstance(made_up, Link):
        mode, size = stat.S_IFLNK | 0o777, len(made_up)
    elif isinstance(made_up, list):
        mode, size = stat.S_IFDIR | 0o755, 4096
    else:
        size = 0 if path.startswith(_KERNEL_FOLDERS) else len(os.fsencode(made_up()))
        mode = stat.S_IFREG | (0o555 if "/bin/" in path else 0o444)
    # Each path needs its own inode, or `find` would report a loop.
    fields = mode, zlib.crc32(os.fsencode(path)) or 1, 1, 1, 0, 0, size, 0, 0, 0
    times = dict.fromkeys(("st_atime_ns", "st_mtime_ns", "st_ctime_ns", "st_rdev", "st_blocks"), 0)
    return os.stat_result(fields, times | {"st_blksize": 4096})
