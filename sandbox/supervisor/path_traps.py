"""Handles the trapped calls that take a path or name a file by its descriptor.

Each handler is named after its system call, takes that call's registers, and returns its result.
The supervisor performs the call itself, on its own copy of the path, so another thread can't change
the path after it was checked. Paths in a mount go to `FileCalls`. All others raise `Outside`, and
the `System` tree answers them.
"""

import contextlib
import errno
import functools
import os
import re
import stat
import time
from collections.abc import Callable

from ..files import beneath, listing, openers
from ..files.errors import Outside, failure, not_permitted
from ..paths import DATA_ROOT, REASONS
from ..results import UnwrapError
from . import layouts
from .affinity import SharedCore
from .file_calls import Attribute, Fifo, FileCalls, apply_attribute, check_owner
from .folder_reading import END, FolderReader
from .layouts import as_int
from .listener import ANSWERED, Listener
from .processes.process import Process
from .reasons import Reasons
from .system.view import System
from .waiting_calls import WaitingCalls

AT_FDCWD = -100
_UNSIGNED_AT_FDCWD = AT_FDCWD & 0xFFFF_FFFF
AT_NOFOLLOW, AT_REMOVEDIR, AT_FOLLOW, AT_EMPTY_PATH = 0x100, 0x200, 0x400, 0x1000
_RENAME_NOREPLACE = 1
_MOST_CACHED = 5000
_FLAGS_WITH_O_PATH = os.O_DIRECTORY | os.O_NOFOLLOW | os.O_CLOEXEC
_STREAMS = {"/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2}
# The kernel's "magic links". The groups are the pid, the descriptor, cwd or exe, and the rest.
_MAGIC_LINK = re.compile(
    r"/(?:dev(?=/fd/)|proc/(?:self|thread-self|(\d{1,9})))/(?:fd/(\d{1,9})|(cwd|exe))(/.*)?",
    re.DOTALL | re.ASCII,
)


class Nameless(Exception):
    """The path leads to a descriptor that has no path, such as a pipe or a removed file."""

    def __init__(self, number: int) -> None:
        self.number = number


class PathTraps:
    # The call that is being served. `Traps.serve` sets these.
    process: Process
    call: int
    thread: int

    def __init__(
        self,
        listener: Listener,
        calls: FileCalls,
        system: System,
        core: SharedCore,
        most_descriptors: int,
        reasons: Reasons,
    ) -> None:
        self.listener, self.calls, self.system = listener, calls, system
        self._mounts = calls.space.mounts
        self.folders = FolderReader()
        # Packed results of `stat` outside the mounts, which no script can change. Every child
        # Python checks the same library files.
        self.stat_cache: dict[tuple[str, int], bytes] = {}
        self.waiting = WaitingCalls(listener)
        self._most_descriptors = most_descriptors
        self._reasons, self._core = reasons, core

    # Opening.

    def openat(self, at: int, address: int, flags: int, mode: int) -> int:
        flags, process = as_int(flags), self.process
        if is_o_path := flags & os.O_PATH:  # seccomp can't hand over an O_PATH descriptor
            flags &= _FLAGS_WITH_O_PATH
        if flags & os.O_TRUNC and process.has_no_free_number(self._most_descriptors):
            raise failure(errno.EMFILE)  # fail now, or the file would be emptied first
        spelled = process.read_path(address)
        try:
            path, folder = self.locate(spelled, at, False, flags & os.O_NOFOLLOW)
            descriptor = self.calls.open(process, path, folder, flags, mode)
        except Outside as outside:
            descriptor = self.system.open(_path_in(outside), flags)
        except Nameless as nameless:
            pin = process.pin(nameless.number)
            return self._reopen(pin, flags, may_read=process.reads(nameless.number, pin))
        except Fifo as fifo:
            return self._reopen(fifo.pin, flags)
        except OSError as error:
            if is_o_path and error.errno == errno.ELOOP:  # a link itself can't be opened
                raise failure(errno.EOPNOTSUPP) from None
            raise
        except UnwrapError as refusal:
            if flags & os.O_RDWR:
                self._reasons.note_refused_update(spelled, refusal)
            raise
        if not flags & os.O_ACCMODE:
            self._reasons.note_read(spelled)
        if self.calls.copied:
            self._follow_copies()
        self._core.before_handing_over(self.thread)
        self.listener.answer_with(self.call, descriptor, flags)
        return ANSWERED

    def _reopen(self, pin: int, flags: int, may_read: bool = False) -> int:
        """Answer an open of a pipe, a FIFO or an unlinked file, and close `pin`."""
        name = os.readlink(f"/proc/self/fd/{pin}")
        if stat.S_ISFIFO(os.fstat(pin).st_mode) and not name.startswith("pipe:"):
            return self.waiting.open_fifo(self.call, self.process, self.thread, pin, flags)
        with beneath.closing(pin):
            # In any other case, the new descriptor could have more rights than the old one.
            if not (name.startswith("pipe:") or (may_read and not flags & os.O_ACCMODE)):
                raise failure(errno.ENXIO if name.startswith("socket:") else errno.EACCES)
            access = flags & (os.O_ACCMODE | os.O_NONBLOCK | os.O_DIRECTORY)
            self.listener.answer_with(self.call, os.open(f"/proc/self/fd/{pin}", access), flags)
        return ANSWERED

    def _follow_copies(self) -> None:
        """Move the caller's readers to the copy of a hard-linked file, so they see its changes."""
        while self.calls.copied:
            old, path = self.calls.copied.pop()
            for duplicates in self.process.numbers_of(old):
                with (
                    contextlib.suppress(OSError),
                    self._mounts.locate(path) as place,
                    open(place.open_file(), "rb", 0) as copy,
                ):
                    for number in duplicates:
                        position, flags = self.process.position_and_flags(number)
                        copy.seek(position)
                        self.listener.replace(self.call, number, copy.fileno(), flags)

    def getdents64(self, number: int, answer: int, room: int) -> int | None:
        process, number = self.process, as_int(number)
        if (path := self.system.name_of(process.host_path_of(number))) is None:
            return None
        if not stat.S_ISDIR((status := process.status_of(number)).st_mode):
            return -errno.ENOTDIR
        is_mounted = self.system.claim(path, is_lookup=True) is None
        if not (is_mounted or self.system.is_made_up(path)):
            return None
        position, flags = process.position_and_flags(number)
        if position == END:
            return 0
        read = functools.partial(self.folders.read, path, position, room & 0xFFFF_FFFF)
        if is_mounted:
            with self._mounts.locate(path) as place:
                entries = listing.visible_entries(self.calls.space, place)
                packed, position = read(place.require().st_ino, entries)
                reopened = place.open_folder()
        else:
            packed, position = read(status.st_ino, self.system.entries_in(path))
            reopened = self.system.open_stand_in(path)
        try:
            os.lseek(reopened, position, os.SEEK_SET)
            self.listener.replace(self.call, number, reopened, flags)
        finally:
            os.close(reopened)
        process.write(answer, packed)
        return len(packed)

    # Reading metadata.

    def newfstatat(self, at: int, address: int, answer: int, flags: int) -> int:
        process = self.process
        path = process.read_path(address) if address or not flags & AT_EMPTY_PATH else ""
        if (packed := self.stat_cache.get((path, flags))) is None:
            packed = layouts.pack_status(self._status(at, path, flags))
        process.write(answer, packed)
        return 0

    def faccessat(self, at: int, address: int, access: int, flags: int = 0) -> int:
        follow = not flags & AT_NOFOLLOW
        try:
            self.calls.check_access(*self._named(at, address, True), access, follow)
        except Outside as outside:
            mode = self.system.status(outside.path, True).st_mode
            if access & os.W_OK and not stat.S_ISCHR(mode):
                return -errno.EROFS
            return -errno.EACCES if access & os.X_OK and not mode & 0o111 else 0
        except Nameless:
            pass
        return 0

    def readlinkat(self, at: int, address: int, answer: int, room: int) -> int:
        path = self.process.read_path(address)
        if path.startswith(REASONS) and (number := path[len(REASONS) :]).isdecimal():
            target = "%d %s" % self._reasons.explain(self.thread, int(number))  # noqa: UP031
        else:
            try:
                target = self.calls.read_link(*self.locate(path, at, True, no_follow=True))
            except Outside as outside:
                target = self.system.read_link(_path_in(outside))
        self.process.write(answer, spelled := os.fsencode(target)[: max(as_int(room), 0)])
        return len(spelled)

    def statfs(self, address: int, answer: int) -> int:
        try:
            pin = self.calls.pin(*self._named(AT_FDCWD, address, True))
        except Outside as outside:  # report the data directory's disk, not the host's
            self.system.status(outside.path, True)
            pin = os.dup(self._mounts.data.descriptor)
        with beneath.closing(pin):
            self.process.write(answer, openers.file_system_of(pin))
        return 0

    def _status(self, at: int, path: str, flags: int) -> os.stat_result:
        # Some glibc versions implement `fstat` with AT_EMPTY_PATH. The filter can't let that
        # through, because the kernel accepts any path with the flag.
        process = self.process
        try:
            if flags & AT_EMPTY_PATH and not path:
                if at & 0xFFFF_FFFF != _UNSIGNED_AT_FDCWD:
                    return process.status_of(at & 0xFFFF_FFFF)
                return self.calls.status(".", process.folder)
            no_follow = flags & AT_NOFOLLOW
            return self.calls.status(*self.locate(path, at, True, no_follow), not no_follow)
        except Outside as outside:
            status = self.system.status(outside.path, not flags & AT_NOFOLLOW)
            is_fixed = path == outside.path and not path.startswith(("/proc", "/dev"))
            if is_fixed and len(self.stat_cache) < _MOST_CACHED:
                self.stat_cache[path, flags] = layouts.pack_status(status)
            return status
        except Nameless as nameless:
            return self.process.status_of(nameless.number)

    # The working directory.

    def getcwd(self, answer: int, room: int) -> int:
        spelled = os.fsencode(self.calls.working_folder(self.process)) + b"\0"
        if len(spelled) > room:
            return -errno.ERANGE
        self.process.write(answer, spelled)
        return len(spelled)

    def chdir(self, address: int) -> int:
        return self._enter(lambda: self._named(AT_FDCWD, address, True))

    def fchdir(self, number: int) -> int:
        return self._enter(lambda: (".", self._folder_of(as_int(number))))

    def _enter(self, named: Callable[[], tuple[str, str]]) -> int:
        """Change the working directory. `named` is a function because it may raise `Outside`."""
        try:
            self.process.enter(self.calls.find_folder(*named()))
        except Outside as outside:
            if not stat.S_ISDIR(self.system.status(outside.path, True).st_mode):
                return -errno.ENOTDIR
            self.process.enter(self.system.resolve(outside.path))
        return 0

    # Changing names.

    def mkdirat(self, at: int, address: int, mode: int) -> int:
        try:
            self.calls.make_folder(self.process, *self._named(at, address), mode)
        except Outside as outside:
            with contextlib.suppress(OSError):
                self.system.status(outside.path, False)
                return -errno.EEXIST
            raise
        return 0

    def mknodat(self, at: int, address: int, mode: int) -> int:
        named = self._named(at, address)
        if stat.S_ISFIFO(mode & 0xFFFF):
            self.calls.make_special(
                self.process, *named, "a FIFO", lambda n, at: os.mkfifo(n, mode & 0o777, dir_fd=at)
            )
        elif stat.S_IFMT(mode & 0xFFFF) in (0, stat.S_IFREG):
            os.close(self.calls.open(self.process, *named, os.O_CREAT | os.O_EXCL, mode))
        else:
            raise not_permitted("A script can make no device.")
        return 0

    def symlinkat(self, target: int, at: int, address: int) -> int:
        text = self.process.read_path(target)
        self.calls.make_symlink(self.process, *self._named(at, address), text)
        return 0

    def linkat(self, at: int, old: int, to: int, new: int, flags: int) -> int:
        names = self._named(at, old, no_follow=not flags & AT_FOLLOW), self._named(to, new)
        self.calls.make_hard_link(self.process, *names, bool(flags & AT_FOLLOW))
        return 0

    def unlinkat(self, at: int, address: int, flags: int) -> int:
        self.calls.remove(*self._named(at, address, no_follow=True), bool(flags & AT_REMOVEDIR))
        return 0

    def renameat2(self, at: int, old: int, to: int, new: int, flags: int = 0) -> int:
        if as_int(flags) not in (0, _RENAME_NOREPLACE):
            return -errno.EINVAL
        names = self._named(at, old, no_follow=True), self._named(to, new, no_follow=True)
        self.calls.rename(*names, not as_int(flags))
        return 0

    # Changing sizes, modes, times and owners.

    def truncate(self, address: int, size: int) -> int:
        if size >> 63:
            return -errno.EINVAL
        self.calls.truncate(*self._named(AT_FDCWD, address), size)
        self._follow_copies()
        return 0

    def ftruncate(self, number: int, size: int) -> None:
        """Keep the old contents, and then let the kernel check and run the call."""
        number = as_int(number)
        is_writable = (
            self.process.status_of(number).st_size > size
            and self.process.position_and_flags(number)[1] & os.O_ACCMODE
        )
        if is_writable and (path := self._path_of(number)):
            with contextlib.suppress(OSError, Outside), self._mounts.locate(path) as place:
                self.calls.space.keep_copy(place)

    def fchmodat(self, at: int, address: int | None, mode: int) -> int:
        return self._set_attribute(at, address, mode, follow=True)

    def utimensat(self, at: int, address: int, packed: int, flags: int) -> int:
        raw = packed and self.process.read(packed, layouts.TIMES.size)
        times = layouts.unpack_times(raw, time.time_ns()) if raw else None
        return self._set_attribute(at, address or None, times, not flags & AT_NOFOLLOW)

    def fchownat(self, at: int, address: int, user: int, group: int, flags: int) -> int:
        path = self.process.read_path(address) if address else ""
        check_owner(self._status(at, path, flags), as_int(user), as_int(group))
        return 0

    def _set_attribute(self, at: int, address: int | None, new: Attribute, follow: bool) -> int:
        """Change a file's mode or times. If `address` is None, `at` is the file itself."""
        try:
            named = self._of_descriptor(as_int(at)) if address is None else self._named(at, address)
            self.calls.set_attribute(*named, new, follow)
            self._follow_copies()
        except Nameless as nameless:
            with beneath.closing(self.process.pin(nameless.number)) as pin:
                if os.fstat(pin).st_nlink:  # it has a name after all, which may lie outside
                    return -errno.EPERM
                apply_attribute(new, f"/proc/self/fd/{pin}")
        return 0

    # Finding the path that a call names.

    def _named(
        self, at: int, address: int, is_lookup: bool = False, no_follow: int = False
    ) -> tuple[str, str]:
        return self.locate(self.process.read_path(address), at, is_lookup, no_follow)

    def locate(
        self, path: str, at: int = AT_FDCWD, is_lookup: bool = False, no_follow: int = False
    ) -> tuple[str, str]:
        """Return a path and the folder that it starts from. Raise `Outside` if it is in no mount.

        A magic link such as /dev/stdout leads to its open file. With `no_follow`, a path that ends
        in such a link names the link itself. `System.claim` explains `is_lookup`.
        """
        if path[:1] != "/":
            if at & 0xFFFF_FFFF == _UNSIGNED_AT_FDCWD or not path:
                folder = self.process.folder
            else:
                folder = self._folder_of(as_int(at))
            if folder != DATA_ROOT and path:
                self._raise_if_outside(f"{folder.rstrip('/')}/{path}", False)
            return path, folder
        if path.startswith(("/dev/", "/proc/")):
            if path in _STREAMS and not no_follow:
                return self._of_descriptor(_STREAMS[path])
            link = _MAGIC_LINK.fullmatch(path)
            is_own = link and int(link[1] or self.process.pid) == self.process.pid
            if link and is_own and (link[4] or not no_follow):
                return self._follow_magic_link(link)
        self._raise_if_outside(path, is_lookup)
        return path, "/"

    def _follow_magic_link(self, link: re.Match[str]) -> tuple[str, str]:
        """Follow one of the caller's own links in /proc."""
        number, name, rest = link[2], link[3], link[4] or ""
        if number and not rest:
            return self._of_descriptor(int(number))
        if name == "exe":
            path, folder = self.process.program_path() + rest, "/"
        else:
            path = "." + rest
            folder = self._folder_of(int(number)) if number else self.process.folder
        self._raise_if_outside(os.path.join(folder, path), False)
        return path, folder

    def _raise_if_outside(self, path: str, is_lookup: bool) -> None:
        if (outside := self.system.claim(path, is_lookup)) is not None:
            raise Outside(outside)

    def _of_descriptor(self, number: int) -> tuple[str, str]:
        if (path := self._path_of(number)) is None:
            raise Nameless(number)
        self._raise_if_outside(path, False)
        return path, "/"

    def _folder_of(self, number: int) -> str:
        if not stat.S_ISDIR(self.process.status_of(number).st_mode):
            raise failure(errno.ENOTDIR)
        if (path := self._path_of(number)) is None:
            raise failure(errno.ENOENT)
        return path

    def _path_of(self, number: int) -> str | None:
        """Return the path by which the script knows an open file, if it has one."""
        host_path = self.process.host_path_of(number)
        if host_path.endswith(" (deleted)"):
            with contextlib.suppress(OSError):  # a file may really have such a name
                if os.path.samestat(os.lstat(host_path), self.process.status_of(number)):
                    return self._mounts.path_of(host_path)
            return None
        return self.system.name_of(host_path) if host_path[:1] == "/" else None


def _path_in(outside: Outside) -> str:
    """Return the path that lay outside. Re-raise if a link of the host's led there."""
    if not outside.path:
        raise outside
    return outside.path
