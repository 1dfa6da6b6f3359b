"""A commit's renames, written down first so that another process can finish them.

All of it happens in the folder `.capsand-commit` of the data directory, which no path can lead to.
First, what is removed or renamed departs to a slot there. Then each slot arrives at its new name.
A step can be taken twice, since a slot shows by being there or not whether its rename was made.
Without a journal in it, the folder holds only copies and what was to be removed, and is cleared.
"""

import contextlib
import fcntl
import json
import os
import shutil
import stat
from collections.abc import Iterator
from typing import NamedTuple

from ....sandbox.paths import COMMIT_FOLDER as FOLDER
from ...core.refusals import refuse
from ..directory import DataDirectory, explained
from ..draft import write_at
from .stage import Layer

FORMAT = 1
_DEPARTING, _ARRIVING = "departing.json", "arriving.json"  # the journal's name says how far it is
_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Arrival(NamedTuple):
    path: str
    slot: str | None  # None makes a folder
    replaces: list[int] | None  # the `mark` of the file that it may take the place of


class Plan(NamedTuple):
    departures: list[tuple[str, str]]  # a path and its slot, the deepest first
    arrivals: list[Arrival]  # each folder before what it holds


def mark(status: os.stat_result | None) -> list[int] | None:
    return status and [status.st_ino, status.st_size, status.st_mtime_ns]


@contextlib.contextmanager
def locked(directory: DataDirectory) -> Iterator[int]:
    """The folder, empty and for this commit alone. One that was cut short is finished first."""
    while True:
        with contextlib.suppress(FileExistsError):
            os.mkdir(FOLDER, 0o700, dir_fd=directory.root)
        with _held(directory) as folder:
            if folder is not None and os.listdir(folder):
                _finish(directory, folder)
            elif folder is not None:
                try:
                    yield folder
                finally:
                    if _is_current(directory, folder):
                        _finish(directory, folder)
                return


def carry_out(directory: DataDirectory, folder: int, plan: Plan) -> None:
    """Once the journal has its name, the commit will be finished: here, or before the next run."""
    text = json.dumps({"format": FORMAT, **plan._asdict()})
    descriptor = os.open("draft", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    try:
        write_at(descriptor, 0, text.encode())
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
    _rename_within(folder, "draft", _DEPARTING)
    _finish(directory, folder)


def recover(directory: DataDirectory) -> None:
    """Wait for a commit that is under way, or finish one whose host was killed."""
    with explained("a commit that was cut short"), _held(directory) as folder:
        if folder is not None:
            _finish(directory, folder)


@contextlib.contextmanager
def _held(directory: DataDirectory) -> Iterator[int | None]:
    """None if the folder is gone by the time that its lock is free."""
    try:
        folder = os.open(FOLDER, _OPEN_FOLDER, dir_fd=directory.root)
    except FileNotFoundError:
        yield None
        return
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield folder if _is_current(directory, folder) else None
    finally:
        fcntl.flock(folder, fcntl.LOCK_UN)  # a child that the application forked has it open too
        os.close(folder)


def _is_current(directory: DataDirectory, folder: int) -> bool:
    named = Layer(directory.root).status(FOLDER)
    return named is not None and os.path.samestat(named, os.fstat(folder))


def _finish(directory: DataDirectory, folder: int) -> None:
    real, names, stuck = Layer(directory.root), os.listdir(folder), []
    if journal := next((name for name in (_DEPARTING, _ARRIVING) if name in names), None):
        plan = _read(folder, journal)
        if journal == _DEPARTING:
            stuck += [
                path for path, slot in plan.departures if not _depart(real, folder, path, slot)
            ]
            _rename_within(folder, _DEPARTING, _ARRIVING)
        stuck += [arrival.path for arrival in plan.arrivals if not _arrive(real, folder, arrival)]
    if stuck:
        kept = f"capsand-{os.urandom(4).hex()}.unfinished"
        _rename_within(directory.root, FOLDER, kept)
        cause = f"A commit could not change {', '.join(stuck[:10])}"
        refuse("io_error", f"{cause}. All that it did not put in place is kept in {kept}.")
    if journal:
        os.unlink(_ARRIVING, dir_fd=folder)
    shutil.rmtree(FOLDER, dir_fd=directory.root)


def _read(folder: int, name: str) -> Plan:
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=folder), "rb") as file:
        text = file.read()
    with contextlib.suppress(ValueError, TypeError, KeyError):
        if (stored := json.loads(text))["format"] == FORMAT:
            departures = [(path, slot) for path, slot in stored["departures"]]
            plan = Plan(departures, [Arrival(*each) for each in stored["arrivals"]])
            if all(_is_plain(step[0], step[1]) for step in (*plan.departures, *plan.arrivals)):
                return plan
    cause = f"{FOLDER} holds an unfinished commit that this version of capsand can't read"
    refuse("io_error", f"{cause}. Run the version that began it, or move that folder away.")


def _is_plain(path: object, slot: object) -> bool:
    """The application may have unpacked a user's archive here, so no name may lead anywhere."""
    if not (isinstance(path, str) and isinstance(slot, str | None)) or "\0" in f"{path}{slot}":
        return False
    return not {"", ".", ".."} & set(path.split("/")) and "/" not in (slot or "")


def _depart(real: Layer, folder: int, path: str, slot: str) -> bool:
    try:
        if not Layer(folder).status(slot) and real.status(path):
            with real.parent(path) as (parent, name):
                os.rename(name, slot, src_dir_fd=parent, dst_dir_fd=folder)
    except OSError:
        return False
    return True


def _arrive(real: Layer, folder: int, arrival: Arrival) -> bool:
    try:
        there = real.status(arrival.path)
        if arrival.slot is None and there:
            return stat.S_ISDIR(there.st_mode)
        if arrival.slot and not Layer(folder).status(arrival.slot):
            return True
        if there and mark(there) != arrival.replaces:  # changed since the host was killed
            return False
        with real.parent(arrival.path) as (parent, name):
            if arrival.slot:
                os.rename(arrival.slot, name, src_dir_fd=folder, dst_dir_fd=parent)
            else:
                os.mkdir(name, dir_fd=parent)
    except OSError:
        return False
    return True


def _rename_within(folder: int, old: str, new: str) -> None:
    os.rename(old, new, src_dir_fd=folder, dst_dir_fd=folder)
    with contextlib.suppress(OSError):  # not every kind of descriptor, or of disk, can be synced
        os.fsync(folder)
