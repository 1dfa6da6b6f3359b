"""Saves and restores /tmp, the working directory, the umask, the environment and `sys.path`."""

import os
import sys
import time
from typing import Any

from ...paths import DATA_ROOT, SCRATCH_ROOTS
from ...protocol import messages, wire
from ..host_client import host
from .stream import Reader, Writer


class Settings:
    """Finds the script's changes. Only those are saved, so the resuming runtime's `env` applies."""

    def __init__(self) -> None:
        self._environment, self._path = dict(os.environ), sys.path[:]

    def changes(self, *, has_supervisor: bool) -> dict[str, Any]:
        """Return the changes. Without a supervisor, avoid the file calls that would start one."""
        first = next((n for n, entry in enumerate(sys.path) if entry in self._path), 0)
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
            "path": [os.fsdecode(entry) for entry in sys.path[:first]],
            "path_is_first": True,
            "path_last": [os.fsdecode(each) for each in sys.path[first:] if each not in self._path],
            "umask": umask,
            "folder": folder,
        }


def apply(changes: dict[str, Any]) -> None:
    for name, value in changes["environment"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in changes["environment"]:
        time.tzset()
    sys.path += changes.get("path_last", ())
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
        """Count a file. Many steps may have filled /tmp, but a single step has to restore it."""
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
    """Extract with no filter, since the pickles that follow can do anything that it could."""
    import tarfile

    with tarfile.open(fileobj=reader.next_section(), mode="r|", bufsize=1 << 16) as archive:
        archive.extraction_filter = lambda member, _: member
        archive.extractall("/", numeric_owner=True)
