"""Trapped calls: the kernel holds the calling thread, and asks the run's supervisor what to answer.

These rules come before those of `seccomp`, in the filter of a script's worker. They give it files,
threads and processes. A trapped call has no effect unless the supervisor brings one about.
"""

import contextlib
import errno
import fcntl
import mmap
import os
import resource
import signal
import socket

from ...supervisor.branching.router import MARK
from . import bpf, privileges, syscalls
from .bpf import TRAP, Argument, Rule, fail_with, has_bits, is_null

_NEW_LISTENER, _WAIT_KILLABLE = 1 << 3, 1 << 5
_ADD_DESCRIPTOR = 0x4018_2103
_GROWS_DOWN, _NO_RESERVE, _STACK, _HUGE_PAGES = 0x100, 0x4000, 0x20000, 0x40000
# VM, FS, FILES, SIGHAND and THREAD. A thread may also ask for SYSVSEM, its TLS and its ids.
_A_THREAD, _THREAD_OPTIONS = 0x0001_0F00, 0x017C_0000
# A process may ask for its ids and its TLS, and may borrow its parent's memory as `vfork` does.
_PROCESS_OPTIONS, _AS_VFORK = 0x0138_0000, 0x4100
_HARMLESS_PRCTL = (3, 15, 16, 23, 39, 0x5356_4D41)  # questions, and naming a thread or a mapping
_ADVICE_ON_FORKS_AND_DUMPS = (10, 11, 16, 17, 18, 19)
_PIPE_SIZE_AND_SEALS = (1032, 1034)  # to read, not to set
# Of the level SOL_SOCKET: the type, errors, buffer sizes, credentials and timeouts.
_SOCKET_OPTIONS = (2, 3, 4, 7, 8, 9, 13, 16, 17, 20, 21, 30, 38, 39)
_BUFFER_SIZES = (socket.SO_SNDBUF, socket.SO_RCVBUF)
_LIMITS_OF_OURS = (resource.RLIMIT_FSIZE, resource.RLIMIT_CORE, MARK)
_IS_LOCAL = Argument(0, (socket.AF_UNIX,))
_IS_ANONYMOUS = has_bits(3, mmap.MAP_ANONYMOUS)

_OF_FILES = (
    # Every call that takes a path. `newfstatat` is among them even with AT_EMPTY_PATH, with which
    # some versions of glibc make `fstat` out of it, since that flag lets any path through.
    Rule("open openat creat stat lstat newfstatat access faccessat faccessat2", action=TRAP),
    Rule("readlink readlinkat statfs getcwd chdir fchdir truncate mknod mknodat", action=TRAP),
    Rule("mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2", action=TRAP),
    Rule("link linkat symlink symlinkat umask", action=TRAP),
    # These calls work even on a read-only descriptor, so the supervisor checks and makes them
    # itself.
    Rule("chmod fchmod fchmodat utimensat chown fchown lchown fchownat", action=TRAP),
    # The supervisor keeps a file's old contents first, and knows what a folder shows.
    Rule("ftruncate getdents64", action=TRAP),
    # Callers of these fall back on the calls above.
    Rule("statx openat2 fchmodat2 memfd_create inotify_init1", action=fail_with(errno.ENOSYS)),
    Rule("splice tee sync_file_range"),
    Rule("fcntl", (Argument(1, _PIPE_SIZE_AND_SEALS),)),
)

_OF_MEMORY = (
    # Memory that no limit would count is refused. The supervisor counts what is shared, and adds
    # what is only reserved to the limit.
    Rule("mmap", (has_bits(3, _GROWS_DOWN),), fail_with(errno.EPERM)),
    Rule("mmap", (has_bits(3, _HUGE_PAGES),), fail_with(errno.EPERM)),
    Rule("mmap", (_IS_ANONYMOUS, has_bits(3, mmap.MAP_SHARED)), TRAP),
    Rule("mmap", (_IS_ANONYMOUS, has_bits(3, _STACK)), TRAP),
    Rule("mmap", (_IS_ANONYMOUS, has_bits(3, _NO_RESERVE), has_bits(2, mmap.PROT_WRITE)), TRAP),
    Rule("mmap mlock munlock"),
    Rule("madvise", (Argument(2, _ADVICE_ON_FORKS_AND_DUMPS),)),
)

_OF_PROCESSES = (
    # The supervisor counts threads and processes. Other flags would make namespaces, or share more.
    Rule("clone", (Argument(0, (_A_THREAD,), mask=0xFFFF_FFFF & ~_THREAD_OPTIONS),), TRAP),
    Rule(
        "clone",
        (
            Argument(
                0, (signal.SIGCHLD, signal.SIGCHLD | _AS_VFORK), 0xFFFF_FFFF & ~_PROCESS_OPTIONS
            ),
        ),
        TRAP,
    ),
    # Every C library calls `set_tid_address` as a program starts, which lets the supervisor act
    # before the program reads its arguments.
    Rule("fork vfork execve set_tid_address exit", action=TRAP),
    Rule("clone3 execveat pidfd_open", action=fail_with(errno.ENOSYS)),
    # A process may signal and regroup only those of its own run.
    Rule("kill tkill tgkill setpgid setsid", action=TRAP),
    # SIGCHLD must not fail the parent's trapped call with EINTR, so the supervisor adds SA_RESTART
    # to its handler.
    Rule("rt_sigaction", is_null(1)),
    Rule("rt_sigaction", (Argument(0, (signal.SIGCHLD,)),), TRAP),
    # A timer's SIGCONT could wake a suspended process, so the supervisor checks each new timer.
    Rule("timer_create", action=TRAP),
    Rule("timer_settime timer_gettime timer_getoverrun timer_delete"),
    Rule("timerfd_create timerfd_settime timerfd_gettime signalfd4 eventfd2 rt_sigsuspend"),
    Rule("wait4 waitid getpgid getsid arch_prctl set_robust_list rseq membarrier getcpu"),
    Rule("sched_getparam sched_getscheduler sched_get_priority_max sched_get_priority_min"),
    Rule("epoll_create epoll_pwait2"),
    Rule("getpriority setpriority", (Argument(0, (os.PRIO_PROCESS,)), Argument(1, (0,)))),
    Rule("prctl", (Argument(0, _HARMLESS_PRCTL),)),
    # capsand relies on the real values of these limits, so the supervisor keeps a script's values
    # separately.
    Rule("prlimit64", (Argument(1, _LIMITS_OF_OURS),), TRAP),
    Rule("setrlimit", (Argument(0, _LIMITS_OF_OURS),), fail_with(errno.EPERM)),
    # The answers to these describe the sandbox, and not the machine.
    Rule("sched_getaffinity uname sysinfo", action=TRAP),
)

# The supervisor resolves the addresses of Unix sockets. Datagram sockets are refused, since each
# datagram can name an address.
_OF_SOCKETS = (
    Rule("socket", (_IS_LOCAL, Argument(1, (socket.SOCK_STREAM,), 0xF))),
    Rule("socketpair", (_IS_LOCAL, Argument(1, (socket.SOCK_SEQPACKET,), 0xF))),
    Rule("bind connect getsockname getpeername", action=TRAP),
    # These calls succeed without effect, as Linux itself may silently lower a backlog or a buffer's
    # size. The sizes stay as the memory limit counts them, and the supervisor has already called
    # `listen`.
    Rule("listen", action=fail_with(0)),
    Rule(
        "setsockopt", (Argument(1, (socket.SOL_SOCKET,)), Argument(2, _BUFFER_SIZES)), fail_with(0)
    ),
    Rule("accept accept4 shutdown sendmsg"),
    Rule(
        "getsockopt setsockopt", (Argument(1, (socket.SOL_SOCKET,)), Argument(2, _SOCKET_OPTIONS))
    ),
)


def rules(channel: int) -> tuple[Rule, ...]:
    """Return all the rules. `channel` is the worker's socket, which only children may close."""
    return (
        *_OF_FILES,
        *_OF_MEMORY,
        *_OF_PROCESSES,
        *_OF_SOCKETS,
        Rule("close", (Argument(0, (channel,)),), TRAP),
        Rule("close_range", action=TRAP),
        # `make` and other programs set the ids that they already have.
        *_keeping_id("uid", os.geteuid()),
        *_keeping_id("gid", os.getegid()),
    )


def _keeping_id(kind: str, own: int) -> list[Rule]:
    same = tuple(Argument(position, (own, 0xFFFF_FFFF)) for position in range(3))
    return [Rule(f"set{form}{kind}", same[: n + 1]) for n, form in enumerate(("", "re", "res"))]


def trapped_calls() -> dict[int, str]:
    numbers = syscalls.this_architecture().numbers
    names = {name for rule in rules(0) if rule.action == TRAP for name in rule.names.split()}
    return {number: name for name in names if (number := numbers[name]) is not None}


def open_self() -> list[int]:
    """Open this process's /proc folder and memory. Under Yama, a supervisor could not do so."""
    return [os.open("/proc/self", os.O_PATH), os.open("/proc/self/mem", os.O_RDWR)]


def install(program: bytes) -> int:
    """Install the filter, and return its listener.

    Before Linux 5.19 there is no WAIT_KILLABLE, so a signal can interrupt a call that is being
    served.
    """
    try:
        return bpf.install_with(program, _NEW_LISTENER | _WAIT_KILLABLE)
    except OSError:
        return bpf.install_with(program, _NEW_LISTENER)


def is_possible() -> bool:
    """Return whether calls can be trapped, by trying it in a child.

    Trapping fails under gVisor, before Linux 5.9, and beneath another seccomp listener.
    """
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    exit_code = 1
    try:
        privileges.forbid_new_privileges()
        open_self()
        listener = install(bpf.assemble(syscalls.this_architecture(), [], bpf.ALLOW))
        # ENOENT shows that the kernel knows this ioctl.
        with contextlib.suppress(FileNotFoundError):
            fcntl.ioctl(listener, _ADD_DESCRIPTOR, bytes(24))
        exit_code = 0
    finally:
        os._exit(exit_code)
