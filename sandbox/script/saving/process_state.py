"""What a script has set up outside its variables: /tmp, the working directory and some settings."""

import os
import sys
from typing import Any

from ...paths import DATA_ROOT, SCRATCH_ROOTS
from ...protocol import messages, wire
from ..host_client import host
from .stream import Reader, Writer

# For each module that has state worth keeping, the functions that get and set it.
MODULE_STATE = {
    "random": ("getstate", "setstate"),
    "numpy.random": ("get_state", "set_state"),
    "decimal": ("getcontext", "setcontext"),
    "sys": ("getrecursionlimit", "setrecursionlimit"),
}


class Settings:
    """Only the script's changes are saved, so that the resuming runtime's own `env` applies."""

    def __init__(self) -> None:
        self._environment, self._path = dict(os.environ), sys.path[:]

    def changes(self, *, has_supervisor: bool) -> dict[str, Any]:
        """Make no file call for a session that has made none, since that takes a supervisor."""
        names = sorted({*self._environment, *os.environ})
        umask, folder = None, DATA_ROOT
        if has_supervisor:
            os.umask(umask := os.umask(0o077))
            try:
                folder = os.getcwd()
            except FileNotFoundError:  # it has been removed
                folder = ""
        return {
            "environment": {
                name: os.getenv(name)
                for name in names
                if os.getenv(name) != self._environment.get(name)
            },
            "path": [os.fsdecode(entry) for entry in sys.path if entry not in self._path],
            "path_is_first": bool(sys.path) and sys.path[0] not in self._path,
            "umask": umask,
            "folder": folder,
        }


def apply(changes: dict[str, Any]) -> None:
    for name, value in changes["environment"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    at = 0 if changes["path_is_first"] else len(sys.path)
    sys.path[at:at] = changes["path"]
    if changes["umask"] is not None:
        os.umask(changes["umask"])
    if (folder := changes["folder"]) != DATA_ROOT:
        try:
            os.chdir(folder)
        except OSError as error:
            cause = f"{folder or 'the saved one'} can't be entered: {error.strerror}"
            host.warn(f"The working directory is now {DATA_ROOT}, since {cause}.")


def scratch_entries() -> list[str]:
    return [f"{root}/{name}" for root in SCRATCH_ROOTS for name in os.listdir(root)]


def write_scratch(writer: Writer, entries: list[str], limits: messages.Transfer) -> None:
    """Write a tar archive, which keeps links, modes and times."""
    import tarfile

    size = count = 0

    def admit(member: tarfile.TarInfo) -> tarfile.TarInfo:
        """Many steps may have filled /tmp, but it has to be restored within the limits of one."""
        nonlocal size, count
        size, count = size + member.size, count + 1
        if size > limits.write_mb * (1 << 20) or count > limits.files:
            most = f"{limits.write_mb:g} MB or {limits.files} files"
            raise wire.TooLarge(f"/tmp holds more than the limit of {most}. Remove some.")
        return member

    file: Any = writer
    with tarfile.open(fileobj=file, mode="w|", bufsize=1 << 18) as archive:
        for path in entries:
            archive.add(path, filter=admit)
    writer.end_section()


def read_scratch(reader: Reader) -> None:
    """Extract with no filter: the archive can do no more than the pickles that follow it."""
    import tarfile

    with tarfile.open(fileobj=reader.next_section(), mode="r|", bufsize=1 << 16) as archive:
        archive.extraction_filter = lambda member, _: member
        archive.extractall("/", numeric_owner=True)
