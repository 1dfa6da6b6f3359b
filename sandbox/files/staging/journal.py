"""Carries out a commit's plan, and writes it down first so that another process can finish it.

The work happens in `.capsand-commit`, a folder of the data directory that no script can reach.
Files wait there under generated names, called slots. First, everything that is removed or renamed
"departs" to a slot. Then the renamed and the new files "arrive" at their paths. Last, the appends
are made and folders get their modes.

Every step is safe to repeat, since the presence of a slot shows whether its rename was made. If the
folder has no journal, it holds only copies and removed files, and is simply deleted.
"""

import contextlib
import fcntl
import json
import mmap
import os
import re
import stat
from collections.abc import Iterator
from typing import NamedTuple

from ...paths import COMMIT_FOLDER as FOLDER
from ...results import UnwrapError, refuse
from ..beneath import EXCLUSIVE, READABLE_FOLDER, closing
from ..draft import append_whole, version, write_at
from ..errors import explained
from ..place import Root, is_plain
from ..scratch import remove_tree

# Format 1 has only departures and arrivals, and is still written for a plan that needs no more.
FORMATS = (1, 2)
_DEPARTING, _ARRIVING = "departing.json", "arriving.json"  # the journal's name gives the phase
_SLOT = re.compile(r"[a-z0-9-]+")
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)


class Arrival(NamedTuple):
    path: str
    slot: str | None  # None creates a folder
    replaces: list[int] | None  # the `version` of the file that it may replace


class Append(NamedTuple):
    path: str
    slot: str
    size: int  # the file's size when the plan was made


class Plan(NamedTuple):
    departures: list[tuple[str, str]]  # a path and its slot, the deepest first
    arrivals: list[Arrival]  # each folder before what it holds
    appends: list[Append]
    folders: dict[str, list[int]]  # a mode, and perhaps the two times


@contextlib.contextmanager
def locked(directory: Root) -> Iterator[int]:
    """Yield the commit folder, empty and locked. First finish any commit that was interrupted."""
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
    """Write the journal and apply it. If we are killed after that write, the next run finishes."""
    number = FORMATS[bool(plan.appends or plan.folders)]
    text = json.dumps({"format": number, **plan._asdict()})
    with closing(os.open("draft", os.O_WRONLY | EXCLUSIVE, 0o600, dir_fd=folder)) as descriptor:
        write_at(descriptor, 0, text.encode())
        os.fsync(descriptor)
    _rename_within(folder, "draft", _DEPARTING)
    _finish(directory, folder, is_resumed=False)


def recover(directory: Root) -> None:
    """Wait for a commit that is under way, or finish one whose host was killed."""
    with explained("a commit that was cut short"), _held(directory) as folder:
        if folder is not None:
            _finish(directory, folder)


@contextlib.contextmanager
def _held(directory: Root) -> Iterator[int | None]:
    """Lock and yield the commit folder. Yield None if it is gone by the time the lock is free."""
    try:
        folder = os.open(FOLDER, READABLE_FOLDER, dir_fd=directory.descriptor)
    except FileNotFoundError:
        yield None
        return
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield folder if _is_current(directory, folder) else None
    finally:
        # Explicitly, since a forked child may share the descriptor.
        fcntl.flock(folder, fcntl.LOCK_UN)
        os.close(folder)


def _is_current(directory: Root, folder: int) -> bool:
    named = directory.status(FOLDER)
    return named is not None and os.path.samestat(named, os.fstat(folder))


def _finish(real: Root, folder: int, is_resumed: bool = True) -> None:
    """Apply the journal, if there is one, and remove the commit folder."""
    names, stuck = os.listdir(folder), []
    if journal := next((name for name in (_DEPARTING, _ARRIVING) if name in names), None):
        plan = _read(folder, journal)
        if journal == _DEPARTING:
            stuck += [each[0] for each in plan.departures if not _depart(real, folder, *each)]
            _rename_within(folder, _DEPARTING, _ARRIVING)
        stuck += [each.path for each in plan.arrivals if not _arrive(real, folder, each, plan)]
        stuck += [each.path for each in plan.appends if not _append(real, folder, each, is_resumed)]
        for path in sorted(filter(None, plan.folders), reverse=True):
            _set_attributes(real, path, *plan.folders[path])
    if stuck:
        kept = f"capsand-{os.urandom(4).hex()}.unfinished"
        _rename_within(real.descriptor, FOLDER, kept)
        cause = f"A commit could not change {', '.join(stuck[:10])}"
        refuse("io_error", f"{cause}. All that it did not put in place is kept in {kept}.")
    if journal:
        os.unlink(_ARRIVING, dir_fd=folder)
    remove_tree(FOLDER, real.descriptor)
    if journal and "" in plan.folders:  # last, since it may forbid or be undone by that removal
        _set_attributes(real, "", *plan.folders[""])


def _read(folder: int, name: str) -> Plan:
    """Read a journal. It is untrusted, since it may have come out of a user's archive."""
    with contextlib.suppress(UnwrapError, *_MALFORMED), Root(folder, "").at(name) as place:
        with open(place.open_file(), "rb") as file:
            stored = json.load(file)
        plan = Plan(
            [(path, slot) for path, slot in stored["departures"]],
            [Arrival(*each) for each in stored["arrivals"]],
            [Append(path, slot, int(size)) for path, slot, size in stored.get("appends", ())],
            {k: [int(n) for n in v[:3]] for k, v in stored.get("folders", {}).items() if v},
        )
        if stored["format"] in FORMATS and _is_safe(plan):
            return plan
    cause = f"{FOLDER} holds an unfinished commit that this version of capsand can't read"
    refuse("io_error", f"{cause}. Run the version that began it, or move that folder away.")


def _is_safe(plan: Plan) -> bool:
    """Return whether every name stays inside its folder. A value of the wrong type raises."""
    steps = [*plan.departures, *((each.path, each.slot) for each in plan.appends)]
    steps += [(each.path, each.slot) for each in plan.arrivals if each.slot is not None]
    paths = [*dict(steps), *(each.path for each in plan.arrivals)]
    paths += filter(None, plan.folders)  # the empty path is the directory itself
    return (
        all(is_plain(path) and 0 not in os.fsencode(path) for path in paths)
        and all(_SLOT.fullmatch(slot) for _, slot in steps)
        and all(append.size >= 0 for append in plan.appends)
    )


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
        if there and version(there) != arrival.replaces:  # it changed after the commit was killed
            return False
        with real.at(arrival.path) as place:
            if arrival.slot:
                os.rename(arrival.slot, place.name, src_dir_fd=folder, dst_dir_fd=place.folder)
            else:  # a folder with its own mode stays private until that mode is set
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
                held.callback(os.close, tail := slot.open_file())
                access = os.O_RDWR if is_resumed else os.O_WRONLY
                held.callback(os.close, file := place.open_file(access | os.O_APPEND))
                if place.require().st_nlink > 1:  # another hard link may lie outside
                    return False
                start = _bytes_landed(file, tail, append.size) if is_resumed else 0
                append_whole(file, tail, start)
                os.fsync(file)
                slot.remove()
    except (OSError, UnwrapError):
        return False
    return True


def _bytes_landed(file: int, tail: int, start: int) -> int:
    """Return how much of an append was already written after `start`, before a kill."""
    added, size = os.fstat(file).st_size - start, os.fstat(tail).st_size
    if added <= 0 or not size:
        return 0
    with (
        mmap.mmap(file, 0, access=mmap.ACCESS_READ) as whole,
        mmap.mmap(tail, 0, access=mmap.ACCESS_READ) as wanted,
    ):
        if whole.find(wanted, start) >= 0:
            return size
        return added if added < size and whole[start:] == wanted[:added] else 0


def _set_attributes(real: Root, path: str, mode: int, *times: int) -> None:
    with (
        contextlib.suppress(OSError, OverflowError),  # CIFS and FUSE may refuse these calls
        real.at(path) as place,
        closing(place.open_folder()) as descriptor,
    ):
        os.fchmod(descriptor, mode & 0o1777 | place.require().st_mode & stat.S_ISGID)
        if len(times) == 2:
            os.utime(descriptor, ns=(times[0], times[1]))


def _rename_within(folder: int, old: str, new: str) -> None:
    os.rename(old, new, src_dir_fd=folder, dst_dir_fd=folder)
    with contextlib.suppress(OSError):  # fsync fails on a pin, and on some file systems
        os.fsync(folder)
