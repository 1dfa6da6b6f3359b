"""Landlock rules, under which a process may read or run the listed paths and open nothing else."""

import errno
import os
import stat
import struct
from collections.abc import Collection, Iterable

from . import libc

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on every architecture
_ASK_VERSION = 1
_RULE_PATH_BENEATH = 1
_EXECUTE, _READ_FILE, _READ_DIR = 1 << 0, 1 << 2, 1 << 3

# What each ABI version can refuse in addition to the one before: (file rights, network rights,
# scopes).
_ADDED_BY_ABI = {
    1: ((1 << 13) - 1, 0, 0),  # execute, read, write, remove, and make each kind of file
    2: (1 << 13, 0, 0),  # link and rename across folders
    3: (1 << 14, 0, 0),  # truncate
    4: (0, 0b11, 0),  # bind and connect over TCP
    5: (1 << 15, 0, 0),  # ioctl on devices
    6: (0, 0, 0b11),  # abstract sockets and signals
}


def abi() -> int:
    """Return the kernel's Landlock version, or 0 if it is missing, disabled or filtered out."""
    try:
        return libc.syscall("landlock", _CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def make_ruleset(version: int, readable: Iterable[str], executable: Collection[str] = ()) -> int:
    """Return a ruleset's descriptor for `restrict`. Paths that don't exist are skipped."""
    ruleset = _refuse_everything(min(version, max(_ADDED_BY_ABI)))
    for path in (*readable, *executable):
        try:
            target = os.open(path, os.O_PATH)
        except OSError:
            continue
        is_folder = stat.S_ISDIR(os.fstat(target).st_mode)
        rights = _READ_FILE | _READ_DIR * is_folder | _EXECUTE * (path in executable)
        rule = struct.pack("=Qi", rights, target)
        libc.syscall("landlock_add_rule", _ADD_RULE, ruleset, _RULE_PATH_BENEATH, rule, 0)
        os.close(target)
    return ruleset


def restrict(ruleset: int) -> None:
    libc.syscall("landlock_restrict_self", _RESTRICT_SELF, ruleset, 0)
    # The ruleset is shared with the fork server, so a rule added here would reach later workers.
    os.close(ruleset)


def _refuse_everything(version: int) -> int:
    known = [rights for number, rights in _ADDED_BY_ABI.items() if number <= version]
    handled = struct.pack("=QQQ", *map(sum, zip(*known, strict=True)))
    try:
        return libc.syscall("landlock_create_ruleset", _CREATE_RULESET, handled, len(handled), 0)
    except OSError as error:
        # Some backported kernels report a version whose flags they don't all take.
        if version > 1 and error.errno in (errno.EINVAL, errno.E2BIG):
            return _refuse_everything(version - 1)
        raise
