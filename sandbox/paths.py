"""What a script's worker and the host agree on about files."""

import os

DATA_ROOT = "/data"  # what a script calls its data directory; the real path stays the host's
DATA_ROOTS = (DATA_ROOT, "/mnt/data")
SCRIPT = f"{DATA_ROOT}/script.py"  # its `__file__`
SCRATCH_ROOT = "/tmp"
STDIN = "/dev/stdin"
COMMIT_FOLDER = ".capsand-commit"  # holds the journal of a commit, so no path may lead there

CHANNEL = 3  # the descriptor of a worker's socket
# The host gives a script's files numbers from here up. So the filter can trap a write, a copy or a
# close of one, and let those of pipes and library files pass.
FIRST_FILE = 128
SPARE_FILES = 128  # numbers beyond `Limits.handles`: for folders, copies and native code's reading

# Among the flags of an `open` call, these say that Python's `open` made it. They have no effect.
BY_PYTHON = os.O_NOCTTY | os.O_ASYNC


def descriptors_for(handles: int) -> int:
    return FIRST_FILE + min(handles, 1 << 20) + SPARE_FILES


def new_draft_name() -> str:
    """For a file that is being written, where the disk has no unnamed files (NFS, CIFS)."""
    return f".capsand-{os.urandom(8).hex()}.tmp"


def is_unlisted(name: str | bytes) -> bool:
    """Whether it is a draft's own name, or that of the folder for commits."""
    text = os.fsdecode(name)
    return text == COMMIT_FOLDER or (len(text) == 29 and text[:9] + text[25:] == ".capsand-.tmp")


def below(root: str, path: str) -> str | None:
    """The rest of an absolute path, if it is in `root`."""
    path = "/" + path.lstrip("/")
    return path[len(root) :].lstrip("/") if (path + "/").startswith(root + "/") else None


def in_data(path: str) -> str | None:
    """The rest of an absolute path, if it is in the data directory."""
    return next((rest for root in DATA_ROOTS if (rest := below(root, path)) is not None), None)
