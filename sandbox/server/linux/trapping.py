"""Trapped calls: the kernel holds the calling thread, and asks the host what to answer.

These rules come before those of `seccomp`, in the filter of a script's worker. They give it files
and threads. A trapped call has no effect unless the host brings one about.
"""

import contextlib
import errno
import fcntl
import mmap
import os
import resource

from ...paths import CHANNEL, FIRST_FILE, SPARE_FILES
from . import bpf, privileges, syscalls
from .bpf import TRAP, Argument, Rule, fail_with

_NEW_LISTENER, _WAIT_KILLABLE = 1 << 3, 1 << 5
_ADD_DESCRIPTOR = 0x4018_2103
_GROWS_DOWN, _NO_RESERVE, _STACK, _HUGE_PAGES = 0x100, 0x4000, 0x20000, 0x40000
_EMPTY_PATH = 0x1000
# VM, FS, FILES, SIGHAND and THREAD. A thread may also ask for SYSVSEM, its TLS and its ids.
_A_THREAD, _THREAD_OPTIONS = 0x0001_0F00, 0x017C_0000
_LOCKS = (5, 6, 7, 36, 37, 38)  # to test, take and wait for a lock: a process's, or a descriptor's
_THREAD_NAME = (15, 16)


def _has(position: int, bits: int) -> Argument:
    return Argument(position, (bits,), mask=bits)


def _is_low(position: int) -> Argument:
    return Argument(position, (0,), mask=0xFFFF_FFFF & -FIRST_FILE)


_IS_OUTPUT = Argument(0, (1, 2))
_COPIES = Argument(1, (fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC))
_SETS_FLAGS = Argument(1, (fcntl.F_SETFL,))
_WRITES = "write writev pwrite64 pwritev"
_IS_ANONYMOUS = _has(3, mmap.MAP_ANONYMOUS)

RULES = (
    # Every call that takes a path. With an empty one, `newfstatat` is the C library's `fstat`.
    Rule("newfstatat", (_has(3, _EMPTY_PATH),)),
    Rule("open openat creat stat lstat newfstatat access faccessat faccessat2", action=TRAP),
    Rule("readlink readlinkat getcwd chdir fchdir mkdir mkdirat rmdir truncate", action=TRAP),
    Rule("unlink unlinkat rename renameat renameat2 link linkat symlink symlinkat", action=TRAP),
    # The host does these itself. The first three would work on a read-only descriptor.
    Rule("chmod fchmod fchmodat utimensat ftruncate", action=TRAP),
    # The host makes every write to a file. RLIMIT_FSIZE is 0, so a worker's own would fail.
    Rule(f"{_WRITES} close dup dup2 dup3", (_IS_OUTPUT,), TRAP),
    Rule("fcntl", (_COPIES, _IS_OUTPUT), TRAP),
    # Nothing may take the place of the host's socket, since `sendmsg` is allowed there. On another
    # socket, it could bring a file's descriptor back under a number that is not trapped.
    Rule("close", (Argument(0, (CHANNEL,)),), TRAP),
    Rule("dup2 dup3", (Argument(1, (1, 2, CHANNEL)),), TRAP),
    Rule("sendmsg", (Argument(0, (CHANNEL,)),)),
    Rule(f"{_WRITES} close dup getdents64", (_is_low(0),)),
    Rule("dup2 dup3", (_is_low(0), _is_low(1))),
    Rule("fcntl", (_COPIES, _is_low(0))),
    Rule(f"{_WRITES} close dup dup2 dup3 getdents64", action=TRAP),
    Rule("fcntl", (_COPIES,), TRAP),
    # The host writes through the same open file, so it must know whether that appends.
    Rule("fcntl", (_SETS_FLAGS, _is_low(0))),
    Rule("fcntl", (_SETS_FLAGS,), TRAP),
    Rule("fcntl", (Argument(1, _LOCKS),)),
    Rule("preadv flock fsync fdatasync msync fadvise64 fstatfs"),
    # Memory that no limit would count is refused. What is only reserved is added to the limit.
    Rule("mmap", (_has(3, _GROWS_DOWN),), fail_with(errno.EPERM)),
    Rule("mmap", (_has(3, _HUGE_PAGES),), fail_with(errno.EPERM)),
    Rule("mmap", (_IS_ANONYMOUS, _has(3, mmap.MAP_SHARED)), fail_with(errno.EPERM)),
    Rule("mmap", (_IS_ANONYMOUS, _has(3, _STACK)), TRAP),
    Rule("mmap", (_IS_ANONYMOUS, _has(3, _NO_RESERVE), _has(2, mmap.PROT_WRITE)), TRAP),
    Rule("mmap", (_IS_ANONYMOUS,)),
    Rule("mmap", (_is_low(4),)),  # no file that can be written has such a number
    Rule("mmap", action=TRAP),
    # Threads, which the host counts. Any other use of `clone` would make a process.
    Rule("clone", (Argument(0, (_A_THREAD,), mask=0xFFFF_FFFF & ~_THREAD_OPTIONS),), TRAP),
    Rule("tgkill sched_getaffinity", action=TRAP),
    Rule("set_robust_list rseq membarrier eventfd2 pipe pipe2 getcpu sysinfo"),
    Rule("sched_getparam sched_getscheduler"),
    Rule("prctl", (Argument(0, _THREAD_NAME),)),
    # Callers of these fall back on the calls above.
    Rule("clone3 statx openat2 close_range", action=fail_with(errno.ENOSYS)),
    Rule("sendfile copy_file_range", action=fail_with(errno.ENOSYS)),
    Rule("fallocate listxattr llistxattr flistxattr", action=fail_with(errno.EOPNOTSUPP)),
)


def trapped_calls() -> dict[int, str]:
    numbers = syscalls.this_architecture().numbers
    names = {name for rule in RULES if rule.action == TRAP for name in rule.names.split()}
    return {number: name for name in names if (number := numbers[name]) is not None}


def open_self() -> list[int]:
    """This process's memory and status, for the host. Neither could be opened from outside."""
    privileges.allow_dumps(True)
    try:
        return [os.open("/proc/self/mem", os.O_RDWR), os.open("/proc/self/status", os.O_RDONLY)]
    finally:
        privileges.allow_dumps(False)


def install(program: bytes) -> int:
    """Gives the listener. Before Linux 5.19, a signal can cut into a call that the host has."""
    try:
        return bpf.install_with(program, _NEW_LISTENER | _WAIT_KILLABLE)
    except OSError:
        return bpf.install_with(program, _NEW_LISTENER)


def is_possible() -> bool:
    """Tried in a child. It fails under gVisor, before Linux 5.9, and beneath another listener."""
    if 0 <= resource.getrlimit(resource.RLIMIT_NOFILE)[1] < FIRST_FILE + SPARE_FILES:
        return False
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    exit_code = 1
    try:
        privileges.forbid_new_privileges()
        open_self()
        listener = install(bpf.assemble(syscalls.this_architecture(), [], bpf.ALLOW))
        with contextlib.suppress(FileNotFoundError):  # the kernel looked for the call
            fcntl.ioctl(listener, _ADD_DESCRIPTOR, bytes(24))
        exit_code = 0
    finally:
        os._exit(exit_code)
