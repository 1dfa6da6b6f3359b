"""The system calls that a worker may make. Any other fails with EPERM.

Left out on purpose, though Landlock lets them through: chmod, chown, utime, xattrs, truncate,
readlink, inotify, kill and its kin, ptrace, process_vm_readv, socket, clone, execve, memfd,
System V and POSIX IPC, keyrings, io_uring, and prctl (which could undo `die_with`).
A script's worker also has `script_rules`, and those of `trapping` where the kernel can trap calls.
Its children inherit the filter.
"""

import errno
import fcntl
import mmap
import os
import resource
import socket

from . import trapping
from .bpf import Argument, Rule, assemble, fail_with, is_null
from .syscalls import Architecture

_FIONBIO, _FIONCLEX, _FIOCLEX = 0x5421, 0x5450, 0x5451
_FIONREAD, _FICLONE = 0x541B, 0x4004_9409
_LOCKS = (5, 6, 7, 36, 37, 38)  # to test, take and wait for a lock: a process's, or a descriptor's
_FLAGS_AND_COPIES = (
    *(fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_SETFL),
    *(fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC),
)
_HARMLESS_ADVICE = (0, 1, 2, 3, 4, 8, 14, 15)  # access patterns, giving pages back, huge pages
_NOT_JUST_READING = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC | os.O_APPEND | os.O_PATH

RULES = (
    # Descriptors that the worker already has.
    Rule("read readv pread64 write writev lseek fstat close dup dup2 dup3 recvfrom recvmsg"),
    Rule("sendto", (Argument(5, (0,)),)),  # with no address
    # Not F_SETOWN, F_SETSIG or FIOSETOWN, which signal other processes; no locks and no leases.
    Rule("fcntl", (Argument(1, _FLAGS_AND_COPIES),)),
    Rule("ioctl", (Argument(1, (_FIONBIO, _FIONCLEX, _FIOCLEX)),)),
    # Private memory. Shared pages outlive a shrunken mapping, and so escape RLIMIT_AS.
    Rule("mmap", (Argument(3, (0,), mask=mmap.MAP_SHARED),)),
    Rule("brk munmap mremap mprotect futex"),
    Rule("madvise", (Argument(2, _HARMLESS_ADVICE),)),
    # Time, waiting and randomness.
    Rule("clock_gettime clock_getres gettimeofday time times getrusage getrandom"),
    Rule("nanosleep clock_nanosleep sched_yield restart_syscall poll ppoll select pselect6"),
    # An event loop. Streams only: one end of a datagram pair can send to any socket's address.
    Rule("epoll_create1 epoll_ctl epoll_wait epoll_pwait getsockname"),
    Rule("socketpair", (Argument(0, (socket.AF_UNIX,)), Argument(1, (socket.SOCK_STREAM,), 0xF))),
    # The worker's own signals, identity and end.
    Rule("rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack alarm setitimer getitimer"),
    Rule("getpid gettid getuid geteuid getgid getegid getcwd umask uname sched_getaffinity"),
    Rule("prlimit64", (Argument(0, (0,)),)),  # its own limits, which it can only lower
    Rule("getrlimit setrlimit exit exit_group"),
    # The C library makes fstat out of these, and the importer needs them.
    Rule("stat lstat newfstatat statx"),
)

# These apply only where Landlock limits the files. They check the flags, since before ABI 3
# Landlock lets O_RDONLY | O_TRUNC empty a file.
OPENING_RULES = (
    Rule("openat", (Argument(2, (0,), mask=_NOT_JUST_READING),)),
    Rule("open", (Argument(1, (0,), mask=_NOT_JUST_READING),)),
    Rule("getdents64"),
)


def script_rules(channel: int) -> tuple[Rule, ...]:
    """Return what a script may do with the real descriptors that its supervisor hands it."""
    is_the_channel, is_file_size = Argument(0, (channel,)), Argument(1, (resource.RLIMIT_FSIZE,))
    xattrs = (
        f"{how}{verb}xattr" for how in ("", "l", "f") for verb in ("get", "set", "list", "remove")
    )
    return (
        Rule("pwrite64 pwritev pwritev2 preadv preadv2 ftruncate sendfile copy_file_range"),
        Rule("fsync fdatasync msync fadvise64 fstatfs flock pipe pipe2"),
        Rule("fcntl", (Argument(1, _LOCKS),)),
        Rule("ioctl", (Argument(1, (_FIONREAD, _FIONBIO, _FIONCLEX, _FIOCLEX)),)),
        Rule("getppid getpgrp getgroups getresuid getresgid rt_sigpending rt_sigtimedwait pause"),
        # RLIMIT_FSIZE is the write limit. A script may read it, and only its supervisor may set it.
        Rule("prlimit64", (Argument(0, (0,)), *is_null(2))),
        Rule("prlimit64", (is_file_size,), fail_with(errno.EPERM)),
        Rule("setrlimit", (is_file_size._replace(position=0),), fail_with(errno.EPERM)),
        # The worker sends its descriptors to the host once it is confined, and keeps that socket.
        Rule("sendmsg", (is_the_channel,)),
        Rule("close", (is_the_channel,), fail_with(errno.EBADF)),
        Rule("dup2 dup3", (is_the_channel._replace(position=1),), fail_with(errno.EBADF)),
        # Callers fall back on other calls when they get these errnos. `fallocate` would fill a disk
        # faster than the supervisor can measure it.
        Rule("close_range", action=fail_with(errno.ENOSYS)),
        Rule(" ".join(["fallocate", *xattrs]), action=fail_with(errno.EOPNOTSUPP)),
        Rule("ioctl", (Argument(1, (_FICLONE,)),), fail_with(errno.EOPNOTSUPP)),
        Rule("ioctl", action=fail_with(errno.ENOTTY)),
    )


def program(
    architecture: Architecture, *, may_open: bool, traps: bool, channel: int | None
) -> bytes:
    """Return the filter. `channel` is a script worker's socket, and None for other workers."""
    of_a_script = () if channel is None else script_rules(channel)
    trapped = trapping.rules(channel) if traps and channel is not None else ()
    rules = trapped + of_a_script + RULES + OPENING_RULES * may_open
    return assemble(architecture, rules, default=fail_with(errno.EPERM))
