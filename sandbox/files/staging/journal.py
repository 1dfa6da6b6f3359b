"""A commit's renames, written down first so that another process can finish them.

All of it happens in the folder `.capsand-commit` of the data directory, which no path can lead to.
First, what is removed or renamed departs to a slot there. Then each slot arrives at its new name.
Last, what was appended is added to its files, and folders get their modes.
A step can be taken twice, since a slot shows by being there or not whether its rename was made.
Without a journal in it, the folder holds only copies and what was to be removed, and is cleared.
"""

import contextlib
import fcntl
import json
import mmap
import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from ...paths import COMMIT_FOLDER as FOLDER
from ...results import UnwrapError, refuse
from ..draft import append_whole, version, write_at
from ..errors import explained
from ..place import Root
from ..scratch import remove_tree

# Format 1 has only departures and arrivals, and is still written for a plan that needs no more.
FORMATS = (1, 2)
_DEPARTING, _ARRIVING = "departing.json", "arriving.json"  # the journal's name says how far it is
_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Arrival(NamedTuple):
    path: str
    slot: str | None  # None makes a folder
    replaces: list[int] | None  # the `version` of the file that it may take the place of


class Append(NamedTuple):
    path: str
    slot: str
    size: int  # of the file, when the plan was made


class Plan(NamedTuple):
    departures: list[tuple[str, str]]  # a path and its slot, the deepest first
    arrivals: list[Arrival]  # each folder before what it holds
    appends: list[Append]
    folders: dict[str, list[int]]  # a mode, and perhaps the two times


@contextlib.contextmanager
def locked(directory: Root) -> Iterator[int]:
    """The folder, empty and for this commit alone. One that was cut short is finished first."""
    while True:
        with contextlib.suppress(FileExistsError):
            os.mkdir(FOLDER, 0o700, dir_fd=directory.descriptor)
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


def carry_out(directory: Root, folder: int, plan: Plan) -> None:
    """Once the journal has its name, the commit will be finished: here, or before the next run."""
    number = FORMATS[bool(plan.appends or plan.folders)]
    text = json.dumps({"format": number, **plan._asdict()})
    descriptor = os.open("draft", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    try:
        write_at(descriptor, 0, text.encode())
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
    _rename_within(folder, "draft", _DEPARTING)
    _finish(directory, folder, is_resumed=False)


def recover(directory: Root) -> None:
    """Wait for a commit that is under way, or finish one whose host was killed."""
    with explained("a commit that was cut short"), _held(directory) as folder:
        if folder is not None:
            _finish(directory, folder)


@contextlib.contextmanager
def _held(directory: Root) -> Iterator[int | None]:
    """None if the folder is gone by the time that its lock is free."""
    try:
        folder = os.open(FOLDER, _OPEN_FOLDER, dir_fd=directory.descriptor)
    except FileNotFoundError:
        yield None
        return
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield folder if _is_current(directory, folder) else None
    finally:
        fcntl.flock(folder, fcntl.LOCK_UN)  # a child that the application forked has it open too
        os.close(folder)


def _is_current(directory: Root, folder: int) -> bool:
    named = directory.status(FOLDER)
    return named is not None and os.path.samestat(named, os.fstat(folder))


def _finish(real: Root, folder: int, is_resumed: bool = True) -> None:
    names, stuck = os.listdir(folder), []
    if journal := next((name for name in (_DEPARTING, _ARRIVING) if name in names), None):
        plan = _read(folder, journal)
        if journal == _DEPARTING:
            stuck += [
                path for path, slot in plan.departures if not _depart(real, folder, path, slot)
            ]
            _rename_within(folder, _DEPARTING, _ARRIVING)
        stuck += [each.path for each in plan.arrivals if not _arrive(real, folder, each, plan)]
        stuck += [each.path for each in plan.appends if not _append(real, folder, each, is_resumed)]
        for path in sorted(plan.folders, reverse=True):
            _set_attributes(real, path, *plan.folders[path])
    if stuck:
        kept = f"capsand-{os.urandom(4).hex()}.unfinished"
        _rename_within(real.descriptor, FOLDER, kept)
        cause = f"A commit could not change {', '.join(stuck[:10])}"
        refuse("io_error", f"{cause}. All that it did not put in place is kept in {kept}.")
    if journal:
        os.unlink(_ARRIVING, dir_fd=folder)
    remove_tree(FOLDER, real.descriptor)


def _read(folder: int, name: str) -> Plan:
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=folder), "rb") as file:
        text = file.read()
    with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError):
        if (stored := json.loads(text))["format"] in FORMATS:
            departures = [(path, slot) for path, slot in stored["departures"]]
            arrivals = [Arrival(*each) for each in stored["arrivals"]]
            appends = [
                Append(path, slot, int(size)) for path, slot, size in stored.get("appends", ())
            ]
            folders = {
                k: [int(n) for n in v[:3]] for k, v in stored.get("folders", {}).items() if v
            }
            steps = (*departures, *arrivals, *appends, *((path, None) for path in folders))
            if all(_is_plain(step[0], step[1]) for step in steps):
                return Plan(departures, arrivals, appends, folders)
    cause = f"{FOLDER} holds an unfinished commit that this version of capsand can't read"
    refuse("io_error", f"{cause}. Run the version that began it, or move that folder away.")


def _is_plain(path: object, slot: object) -> bool:
    """The application may have unpacked a user's archive here, so no name may lead anywhere."""
    if not (isinstance(path, str) and isinstance(slot, str | None)) or "\0" in f"{path}{slot}":
        return False
    return not {"", ".", ".."} & set(path.split("/")) and "/" not in (slot or "")


def _depart(real: Root, folder: int, path: str, slot: str) -> bool:
    try:
        if not Root(folder, "").status(slot) and real.status(path):
            with real.at(path) as place:
                os.rename(place.name, slot, src_dir_fd=place.folder, dst_dir_fd=folder)
    except OSError:
        return False
    return True


def _arrive(real: Root, folder: int, arrival: Arrival, plan: Plan) -> bool:
    try:
        there = real.status(arrival.path)
        if arrival.slot is None and there:
            return stat.S_ISDIR(there.st_mode)
        if arrival.slot and not Root(folder, "").status(arrival.slot):
            return True
        if there and version(there) != arrival.replaces:  # changed since the host was killed
            return False
        with real.at(arrival.path) as place:
            if arrival.slot:
                os.rename(arrival.slot, place.name, src_dir_fd=folder, dst_dir_fd=place.folder)
            else:  # a folder with a mode of its own stays private until it gets that
                mode = 0o700 if arrival.path in plan.folders else 0o777
                os.mkdir(place.name, mode, dir_fd=place.folder)
    except OSError:
        return False
    return True


def _append(real: Root, folder: int, append: Append, is_resumed: bool) -> bool:
    try:
        with Root(folder, "").at(append.slot) as slot, contextlib.ExitStack() as held:
            if slot.status:
                place = held.enter_context(real.at(append.path))
                held.callback(os.close, end := slot.open_file())
                access = os.O_RDWR if is_resumed else os.O_WRONLY
                held.callback(os.close, file := place.open_file(access | os.O_APPEND))
                if place.require().st_nlink > 1:  # its other name may lie outside
                    return False
                append_whole(file, end, _bytes_landed(file, end, append.size) if is_resumed else 0)
                os.fsync(file)
                slot.remove()
    except (OSError, UnwrapError):
        return False
    return True


def _bytes_landed(file: int, end: int, start: int) -> int:
    """Return how much of an append a process had written after `start` when it was killed."""
    added, size = os.fstat(file).st_size - start, os.fstat(end).st_size
    if added <= 0 or not size:
        return 0
    with (
        mmap.mmap(file, 0, access=mmap.ACCESS_READ) as whole,
        mmap.mmap(end, 0, access=mmap.ACCESS_READ) as wanted,
    ):
        if whole.find(wanted, start) >= 0:
            return size
        return added if added < size and whole[start:] == wanted[:added] else 0


def _set_attributes(real: Root, path: str, mode: int, *times: int) -> None:
    with contextlib.suppress(OSError), real.at(path) as place:  # CIFS and FUSE refuse these
        descriptor = place.open_folder()
        try:
            os.fchmod(descriptor, mode & 0o1777 | place.require().st_mode & stat.S_ISGID)
            if len(times) == 2:
                os.utime(descriptor, ns=(times[0], times[1]))
        finally:
            os.close(descriptor)


def _rename_within(folder: int, old: str, new: str) -> None:
    os.rename(old, new, src_dir_fd=folder, dst_dir_fd=folder)
    with contextlib.suppress(OSError):  # not every kind of descriptor, or of disk, can be synced
        os.fsync(folder)
