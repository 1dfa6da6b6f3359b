"""Trapped calls: the kernel holds the calling thread, and asks the run's supervisor what to answer.

These rules come before those of `seccomp`, in the filter of a script's worker. They give it files
and threads. A trapped call has no effect unless the supervisor brings one about.
"""

import contextlib
import errno
import fcntl
import mmap
import os

from . import bpf, privileges, syscalls
from .bpf import TRAP, Argument, Rule, fail_with, has_bits

_NEW_LISTENER, _WAIT_KILLABLE = 1 << 3, 1 << 5
_ADD_DESCRIPTOR = 0x4018_2103
_GROWS_DOWN, _NO_RESERVE, _STACK, _HUGE_PAGES = 0x100, 0x4000, 0x20000, 0x40000
# VM, FS, FILES, SIGHAND and THREAD. A thread may also ask for SYSVSEM, its TLS and its ids.
_A_THREAD, _THREAD_OPTIONS = 0x0001_0F00, 0x017C_0000
_THREAD_NAME = (15, 16)
_IS_ANONYMOUS = has_bits(3, mmap.MAP_ANONYMOUS)

RULES = (
    # Every call that takes a path. `newfstatat` is among them even with AT_EMPTY_PATH, with which
    # some versions of glibc make `fstat` out of it, since that flag lets any path through.
    Rule("open openat creat stat lstat newfstatat access faccessat faccessat2", action=TRAP),
    Rule("readlink readlinkat statfs getcwd chdir fchdir truncate mknod mknodat", action=TRAP),
    Rule("mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2", action=TRAP),
    Rule("link linkat symlink symlinkat umask", action=TRAP),
    # These would work on a read-only descriptor too, so the supervisor makes them itself.
    Rule("chmod fchmod fchmodat utimensat chown fchown lchown fchownat", action=TRAP),
    # The supervisor keeps a file's old contents first, and knows what a folder shows.
    Rule("ftruncate getdents64", action=TRAP),
    # Memory that no limit would count is refused. What is only reserved is added to the limit.
    Rule("mmap", (has_bits(3, _GROWS_DOWN),), fail_with(errno.EPERM)),
    Rule("mmap", (has_bits(3, _HUGE_PAGES),), fail_with(errno.EPERM)),
    Rule("mmap", (_IS_ANONYMOUS, has_bits(3, mmap.MAP_SHARED)), fail_with(errno.EPERM)),
    Rule("mmap", (_IS_ANONYMOUS, has_bits(3, _STACK)), TRAP),
    Rule("mmap", (_IS_ANONYMOUS, has_bits(3, _NO_RESERVE), has_bits(2, mmap.PROT_WRITE)), TRAP),
    Rule("mmap"),
    # Threads, which the supervisor counts. Any other use of `clone` would make a process.
    Rule("clone", (Argument(0, (_A_THREAD,), mask=0xFFFF_FFFF & ~_THREAD_OPTIONS),), TRAP),
    Rule("exit tgkill", action=TRAP),
    Rule("set_robust_list rseq membarrier eventfd2 getcpu sched_getparam sched_getscheduler"),
    Rule("prctl", (Argument(0, _THREAD_NAME),)),
    # The answers to these describe the sandbox, and not the machine.
    Rule("sched_getaffinity uname sysinfo", action=TRAP),
    # Callers of these fall back on the calls above.
    Rule("clone3 statx openat2 fchmodat2", action=fail_with(errno.ENOSYS)),
)


def trapped_calls() -> dict[int, str]:
    numbers = syscalls.this_architecture().numbers
    names = {name for rule in RULES if rule.action == TRAP for name in rule.names.split()}
    return {number: name for name in names if (number := numbers[name]) is not None}


def open_self() -> list[int]:
    """Open this process's memory and its folder in /proc. Under Yama no supervisor could."""
    return [os.open("/proc/self/mem", os.O_RDWR), os.open("/proc/self", os.O_PATH)]


def install(program: bytes) -> int:
    """Return the listener. Before Linux 5.19, a signal can cut into a call that is being served."""
    try:
        return bpf.install_with(program, _NEW_LISTENER | _WAIT_KILLABLE)
    except OSError:
        return bpf.install_with(program, _NEW_LISTENER)


def is_possible() -> bool:
    """Try it in a child. It fails under gVisor, before Linux 5.9, and beneath another listener."""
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
