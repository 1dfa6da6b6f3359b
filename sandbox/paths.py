"""The paths and flags on which a script's worker, its supervisor and the host agree."""

import os
import re
import sys

DATA_ROOT = "/data"  # what a script calls its data directory; the real path stays the host's
DATA_ROOTS = (DATA_ROOT, "/mnt/data")
SCRIPT = f"{DATA_ROOT}/script.py"  # its `__file__`
SCRATCH_ROOT = "/tmp"
SCRATCH_ROOTS = (SCRATCH_ROOT, "/dev/shm")

# A child Python runs in this virtual environment. It exists only in the supervisor's answers, and
# holds the granted packages.
VENV = "/opt/capsand"
PYTHON = f"{VENV}/bin/python"
SITE_PACKAGES = f"{VENV}/lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"

# capsand keeps these folders at the top of a data directory.
COMMIT_FOLDER = ".capsand-commit"  # the journal of a commit that is under way
PENDING_FOLDER = ".capsand-pending"  # what must be tidied up if a run under way is killed
OLD_FOLDER = ".capsand-old"  # the old contents of what failed runs removed or overwrote

# A trapped call can return only an errno. Reading the link at this path, followed by the errno,
# gives the reason for the last call that failed with that errno.
REASONS = "/proc/self/capsand-reason/"

# Python's `open` adds these flags as a hint to the supervisor. They have no effect on a regular
# file. With "r+", the supervisor then keeps the old contents at once. When text is appended, it
# sets the new descriptor's position to the index of the file's byte order mark in
# `byte_order.NUMBERED_MARKS`. The hint is untrusted, but it affects only files that the script may
# already write.
WILL_READ = os.O_NOCTTY | os.O_ASYNC

SPARE_DESCRIPTORS = 128  # what a script may have open beyond `Limits.handles`

_RESERVED = re.compile(r"\.capsand-(commit|pending|[0-9a-f]{16}\.tmp)", re.IGNORECASE)


def descriptors_for(handles: int) -> int:
    return min(handles, 1 << 20) + SPARE_DESCRIPTORS


def new_temporary_name() -> str:
    return f".capsand-{os.urandom(8).hex()}.tmp"


def is_reserved(name: str) -> bool:
    """Return whether only capsand may use this file name. No listing shows such a name."""
    return _RESERVED.fullmatch(name) is not None


def is_kept_copy(path: str) -> bool:
    """Return whether a path of the data directory lies in the folder of old contents."""
    return path[:1] == "." and path.partition("/")[0].casefold() == OLD_FOLDER


def below(root: str, path: str) -> str | None:
    """Return the rest of an absolute path, if it is in `root`."""
    path = "/" + path.lstrip("/")
    return path[len(root) :].lstrip("/") if (path + "/").startswith(root + "/") else None


def in_data(path: str) -> str | None:
    """Return the rest of an absolute path, if it is in the data directory."""
    return next((rest for root in DATA_ROOTS if (rest := below(root, path)) is not None), None)


def in_scratch(path: str) -> bool:
    return path[:1] == "/" and any(below(root, path) is not None for root in SCRATCH_ROOTS)


def after_move(path: str, old: str, new: str) -> str:
    """Return what `path` is called once `old` has been renamed to `new`."""
    return new + path[len(old) :] if (path + "/").startswith(old + "/") else path
