"""Settings of `prctl` and `capset`: privileges, core dumps, orphans, and dying with the parent."""

import os
import signal
import struct

from . import libc

_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522


def drop_capabilities() -> None:
    """Drop every capability, so that even root can't raise a hard limit."""
    libc.call("capset", struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24))


def forbid_new_privileges() -> None:
    """Set no_new_privs, which both Landlock and seccomp require."""
    libc.call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def forbid_dumps() -> None:
    """Forbid core dumps. Unlike RLIMIT_CORE, this also binds a core handler behind a pipe."""
    libc.call("prctl", _PR_SET_DUMPABLE, 0, 0, 0, 0)


def adopt_orphans() -> None:
    """Become a subreaper.

    Orphans would otherwise go to pid 1, which in a container may not reap.
    """
    libc.call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with(parent: int) -> None:
    libc.call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if os.getppid() != parent:  # the parent died before the request was made
        os._exit(1)
