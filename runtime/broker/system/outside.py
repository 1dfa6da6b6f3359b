"""What a trapped call finds outside the data directory and `/tmp`: libraries, and little else."""

import errno
import os
import re
import stat
import sys
import sysconfig
import weakref

from ....sandbox import paths
from ....sandbox.host.launcher import ForkServer
from ....sandbox.protocol.messages import Started

DEVICES = ("/dev/null", "/dev/random", "/dev/urandom")
CORES = ("/sys/devices/system/cpu/online", "/sys/devices/system/cpu/possible")
_LOADER_CACHE = "/etc/ld.so.cache"
_SHARED_LIBRARY = re.compile(r"(lib|ld-)[^/]*\.so(\.\d+)*")
_OF_A_PROCESS = re.compile(r"/proc/\d")
_OF_THE_KERNEL = ("/proc/", "/sys/", "/dev/")
_OF_THE_SYSTEM = ("/etc/", "/usr/", "/lib", "/opt/", "/run/", "/var/", "/.")
_known: "weakref.WeakKeyDictionary[ForkServer, Library]" = weakref.WeakKeyDictionary()


class Library:
    """The files that a fork server's workers may read. Each path given here is normalized."""

    def __init__(self, started: Started) -> None:
        self._readable = {*started.readable, *map(os.path.realpath, started.readable)}
        self._listable = set(started.listable)
        system = ["lib", "lib64", f"lib/{sysconfig.get_config_var('MULTIARCH')}"]
        prefixes = ["/", "/usr", "/usr/local", sys.base_prefix]
        self._linked = {os.path.join(prefix, name) for prefix in prefixes for name in system}
        self._above = {"/"}
        for path in (*self._readable, *(f"{folder}/." for folder in self._linked)):
            while (path := os.path.dirname(path)) not in self._above and path:
                self._above.add(path)
        self._above -= {*paths.DATA_ROOTS, paths.SCRATCH_ROOT}

    def has(self, path: str) -> bool:
        """Whether it is on Landlock's list."""
        while path and path not in self._readable:
            path = path.rpartition("/")[0]
        return bool(path)

    def has_beside(self, path: str) -> bool:
        """The host opens these, since Landlock could grant them only with all around them."""
        folder, _, name = path.rpartition("/")
        is_linked = folder in self._linked and _SHARED_LIBRARY.fullmatch(name)
        return bool(is_linked) or path in (_LOADER_CACHE, *DEVICES) or path in self._listable

    def may_look_at(self, path: str) -> bool:
        return path in self._above or self.has(path) or self.has_beside(path)


def library_of(server: ForkServer) -> Library:
    if server not in _known:
        _known[server] = Library(server.started)
    return _known[server]


def open_beside(path: str, flags: int) -> int:
    """Only /dev/null can be written."""
    access = flags & os.O_ACCMODE if path == os.devnull else os.O_RDONLY
    descriptor = os.open(path, access | flags & os.O_DIRECTORY | os.O_NONBLOCK | os.O_NOCTTY)
    if stat.S_ISDIR(os.fstat(descriptor).st_mode) and not flags & os.O_DIRECTORY:
        os.close(descriptor)
        raise IsADirectoryError(errno.EISDIR, "")
    return descriptor


def is_a_probe(path: str, *, by_python: bool) -> bool:
    """Libraries look for these, and go on without them if they are told "not found"."""
    # The bytecode of a package that is one file lies in a folder that others share.
    is_optional = path.startswith(_OF_THE_SYSTEM) or path.endswith(".pyc")
    is_probed = path.startswith(_OF_THE_KERNEL) or (is_optional and not by_python)
    return is_probed and not _OF_A_PROCESS.match(path)
