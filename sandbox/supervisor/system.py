"""What a trapped call finds outside the mounts: libraries to read, and a few made-up files.

Every other path of the host gets the same answer whether or not it exists, since it is never looked
up. Each path given here is absolute and normalized.
"""

import errno
import functools
import os
import re
import stat
import sys
import sysconfig
from collections.abc import Iterable

from ..files.errors import Outside, Refusal, failure
from ..paths import DATA_ROOT
from ..protocol.descriptors import file_holding

_DEVICES = ("/dev/null", "/dev/random", "/dev/urandom")
_LOADER_CACHE = "/etc/ld.so.cache"
_SHARED_LIBRARY = re.compile(r"(lib|ld-)[^/]*\.so(\.\d+)*")
_WRITING = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# Libraries look for optional files in these places, and go on if they are told "not found".
_OF_THE_KERNEL = ("/proc/", "/sys/", "/dev/")
_OF_THE_SYSTEM = ("/etc/", "/usr/", "/lib", "/opt/", "/run/", "/var/", "/.")


class NotFound(Outside):
    """Native code is told that this path outside is not there. Python's `open` says why."""


class Library:
    """The files that one fork server's workers may read."""

    def __init__(self, readable: list[str], listable: list[str]) -> None:
        real = functools.cache(os.path.realpath)  # of folders, which most entries share
        entries = (
            os.path.join(real(folder), name) for folder, name in map(os.path.split, readable)
        )
        self.readable = {*readable, *(real(e) if os.path.islink(e) else e for e in entries)}
        self._listable = set(listable)
        system = ["lib", "lib64", f"lib/{sysconfig.get_config_var('MULTIARCH')}"]
        prefixes = ["/", "/usr", "/usr/local", sys.base_prefix]
        self._linked = {os.path.join(prefix, name) for prefix in prefixes for name in system}
        self.above = folders_above([*self.readable, *(f"{folder}/." for folder in self._linked)])

    def has(self, path: str) -> bool:
        while path and path not in self.readable:
            path = path.rpartition("/")[0]
        return bool(path)

    def has_beside(self, path: str) -> bool:
        """Return whether it is one of the system's own files that Python or a package may need."""
        folder, _, name = path.rpartition("/")
        is_linked = folder in self._linked and _SHARED_LIBRARY.fullmatch(name)
        return bool(is_linked) or path in (_LOADER_CACHE, *_DEVICES) or path in self._listable


class System:
    def __init__(self, library: Library, points: list[str], cores: int, memory_mb: int) -> None:
        """`points` are the paths at which there are mounts."""
        self._library = library
        name, memory = "user" if os.getuid() else "root", f"{memory_mb << 10} kB\n"
        self._made_up = {
            "/etc/passwd": f"{name}:x:{os.getuid()}:{os.getgid()}:{name}:{DATA_ROOT}:/bin/sh\n",
            "/etc/group": f"{name}:x:{os.getgid()}:\n",
            "/proc/meminfo": "".join(f"Mem{n}: {memory}" for n in ("Total", "Free", "Available")),
            "/sys/devices/system/cpu/online": f"0-{cores - 1}\n",
            "/sys/devices/system/cpu/possible": f"0-{cores - 1}\n",
        }
        self._made_up_folders = folders_above(
            [*points, *self._made_up, "/proc/self/fd/0", "/dev/fd/0"]
        )
        # Python may well be installed under /tmp or /data, where a mount would hide it.
        self._hidden_by_mounts = tuple(point + "/" for point in points if point in library.above)

    def takes_precedence(self, path: str, is_a_look: bool) -> bool:
        """Return whether an absolute path is the library's, though it lies under a mount point."""
        if not path.startswith(self._hidden_by_mounts):
            return False
        path = os.path.normpath(path)
        is_above = (
            is_a_look and path in self._library.above and f"{path}/" not in self._hidden_by_mounts
        )
        return is_above or self._library.has(path) or self._library.has_beside(path)

    def is_readable(self, path: str) -> bool:
        return self._library.has(path) or self._library.has_beside(path)

    def open(self, path: str, flags: int) -> int:
        if path == os.devnull:
            return os.open(path, flags & (os.O_ACCMODE | os.O_APPEND | os.O_DIRECTORY))
        if flags & _WRITING:
            raise self.refusal_to_change(path)
        if path in self._made_up:
            return file_holding(self._made_up[path].encode())
        if not self.is_readable(path):
            if path.startswith(_OF_THE_KERNEL) or path.endswith(".pyc"):
                raise failure(errno.ENOENT)
            raise (NotFound if path.startswith(_OF_THE_SYSTEM) else Outside)(path)
        descriptor = os.open(path, flags & (os.O_DIRECTORY | os.O_NOFOLLOW) | os.O_NOCTTY)
        # A link in a package must not lead to a file that is not granted.
        real = os.readlink(f"/proc/self/fd/{descriptor}")
        if not (real == path or self._library.has(real) or self._library.has_beside(path)):
            os.close(descriptor)
            raise Outside(path)
        return descriptor

    def status(self, path: str, follow: bool) -> os.stat_result:
        if self.is_readable(path) or (
            path in self._library.above and path not in self._made_up_folders
        ):
            return os.stat(path, follow_symlinks=follow)
        if path in self._made_up_folders:
            return os.stat("/")
        if path not in self._made_up:
            raise failure(errno.ENOENT)
        with open(self.open(path, os.O_RDONLY), "rb", 0) as file:
            return os.fstat(file.fileno())

    def read_link(self, path: str) -> str:
        if not stat.S_ISLNK(self.status(path, follow=False).st_mode):
            raise failure(errno.EINVAL)
        return os.readlink(path)

    def refusal_to_change(self, path: str) -> Refusal | Outside:
        if self._library.has(path):
            message = "Python and its packages are read-only"
            return Refusal(message, "permission_denied", errno.EACCES)
        return Outside(path)


def folders_above(paths: Iterable[str]) -> set[str]:
    above = {"/"}
    for path in paths:
        while (path := os.path.dirname(path)) not in above and path:
            above.add(path)
    return above
