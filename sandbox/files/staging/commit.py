"""Turns a stage into a `journal.Plan`: the renames and appends that apply it to the directory."""

import contextlib
import errno
import os
import stat
from collections.abc import Collection
from typing import NoReturn

from ...results import refuse
from .. import draft, openers
from ..beneath import EXCLUSIVE, closing
from ..permissions import copy_permissions
from ..place import is_file, is_folder
from . import journal, review
from .journal import Append, Arrival, Plan
from .stage import Copy, Stage, conflict_version


def commit(stage: Stage, own_processes: Collection[int], umask: int) -> None:
    """Land the stage, or refuse with `conflict` and change nothing."""
    written = stage.written()
    moved = {path: origin for path, origin in stage.origins.items() if origin is not None}
    if not (written or moved or stage.gone):
        return
    with journal.locked(stage.lower) as folder:
        appends = [each for path, _ in written if (each := _as_append(stage, path))]
        rest = [each for each in written if each[0] not in {append.path for append in appends}]
        new = [(path, kind) for path, kind in rest if _is_new(stage, path, kind)]
        folders = _folder_attributes(stage, rest, umask)
        plan = Plan(*_renames(stage, new, moved), appends, folders)
        # Rewriting a file with the bytes that it has now can still hide a lost update.
        rewritten = {stage.origin(path) for path, kind in rest if kind != stat.S_IFDIR}
        rewritten |= {append.path for append in appends} & stage.read
        _check_conflicts(stage, new, plan, rewritten, own_processes)
        for arrival in plan.arrivals:
            if arrival.slot and arrival.slot.startswith("new"):
                _copy_to_slot(stage, arrival.path, folder, arrival.slot)
        for append in appends:
            _copy_tail_to_slot(stage, append, folder)
        # Check again, since copying may have taken a while.
        _check_conflicts(stage, new, plan, rewritten, own_processes)
        journal.carry_out(stage.lower, folder, plan)


def _as_append(stage: Stage, path: str) -> Append | None:
    """Return an `Append` if the staged file is only the real file with data added at its end."""
    if stage.origin(path) != path or not stage.changed.get(path):
        return None
    copy, real = stage.copies.get(path, Copy()), stage.lower.status(path)
    if not (is_file(real) and real.st_nlink == 1):
        return None
    if stage.copy_at(path, copy.size).digest != copy.digest:  # it was truncated or overwritten
        return None
    return Append(path, f"end-{os.urandom(8).hex()}", real.st_size)


def _is_new(stage: Stage, path: str, kind: int) -> bool:
    """Return whether the real directory lacks this staged file or folder as it now is."""
    if (origin := stage.origin(path)) is None:
        return True
    if kind == stat.S_IFDIR:
        return not is_folder(stage.lower.status(origin))
    # A file that was rewritten with the same bytes still has a new time, on which `make` relies.
    ours, theirs = stage.upper_status(path), stage.lower.status(origin)
    has_new_time = ours and theirs and ours.st_mtime_ns != theirs.st_mtime_ns
    return bool(has_new_time) or review.differs(stage, path, origin)


def _folder_attributes(
    stage: Stage, written: list[tuple[str, int]], umask: int
) -> dict[str, list[int]]:
    """Return the mode, and the times if they were set, of each folder that needs them applied."""
    attributes = {}
    for path in (path for path, kind in written if kind == stat.S_IFDIR):
        status = stage.upper_status(path)
        assert status
        is_unusual = _is_new(stage, path, stat.S_IFDIR) and status.st_mode & 0o777 != 0o777 & ~umask
        if is_unusual or status.st_ino in stage.adjusted:
            times = [status.st_atime_ns, status.st_mtime_ns] * stage.adjusted.get(status.st_ino, 0)
            attributes[path] = [status.st_mode & 0o1777, *times]
    return attributes


def _renames(
    stage: Stage, written: list[tuple[str, int]], moved: dict[str, str]
) -> tuple[list[tuple[str, str]], list[Arrival]]:
    """Return the plan's departures and arrivals."""
    leaving = stage.gone | set(moved.values())
    slots = {path: f"old-{number}" for number, path in enumerate(sorted(leaving))}
    sources: dict[str, str | None] = {path: slots[origin] for path, origin in moved.items()}
    for number, (path, kind) in enumerate(written):
        sources[path] = None if kind == stat.S_IFDIR else f"new-{number}"
    arrivals = []
    for path, slot in sorted(sources.items()):
        # A file that another file replaces does not depart first, so its path is never empty.
        old, new, folder = stage.lower.status(path), stage.status(path), os.path.dirname(path)
        are_files = all(each and not stat.S_ISDIR(each.st_mode) for each in (old, new))
        if path in stage.gone and are_files and stage.origin(folder) == folder:
            del slots[path]
        real_path = stage.origin_by_folder(path)
        replaced = None if real_path in slots else stage.lower.status(real_path)
        arrivals.append(Arrival(path, slot, draft.version(replaced)))
    return sorted(slots.items(), reverse=True), arrivals


def _check_conflicts(
    stage: Stage,
    written: list[tuple[str, int]],
    plan: Plan,
    rewritten: set[str | None],
    own_processes: Collection[int],
) -> None:
    """Refuse if the plan would overwrite another writer's work, or would cross disks."""
    leaving = {path for path, _ in plan.departures}
    replaced = stage.gone | {stage.origin_by_folder(each.path) for each in plan.arrivals}
    replaced |= {stage.origin(path) for path, kind in written if kind != stat.S_IFDIR}
    new_folders = {stage.origin_by_folder(path) for path, kind in written if kind == stat.S_IFDIR}
    device = os.fstat(stage.descriptor).st_dev
    for path in sorted(path for path in replaced | leaving | rewritten if path is not None):
        now = stage.lower.status(path)
        is_as_seen = conflict_version(now) == stage.seen.get(path)
        if is_folder(now) and path in stage.gone:  # it was empty in the stage, and must be here too
            is_as_seen &= all(f"{path}/{each[0]}" in leaving for each in stage.lower.scan(path))
        if not (is_as_seen or (is_folder(now) and path in new_folders and path not in leaving)):
            _conflict(f"{path} has changed since it was read or staged")
        if path in replaced and is_file(now):
            with stage.lower.at(path) as place, closing(place.pin()) as pin:
                is_open = openers.is_open_elsewhere(pin, own_processes, for_writing=True)
            if is_open:
                _conflict(f"Another process has {path} open for writing, and would lose its work")
        folder = stage.lower.status(os.path.dirname(path))
        if folder and (folder.st_dev != device or (is_folder(now) and now.st_dev != device)):
            raise OSError(errno.EXDEV, f"{path} is on another disk than the data directory")


def _conflict(cause: str) -> NoReturn:
    refuse("conflict", f"{cause}. Nothing was written. Discard these changes, and make them again.")


def _copy_to_slot(stage: Stage, path: str, folder: int, slot: str) -> None:
    """Copy a staged file to the directory's own disk, where a rename can put it in place."""
    with stage.upper.at(path) as staged:
        if staged.is_link:
            os.symlink(staged.read_link(), slot, dir_fd=folder)
            return draft.copy_times(staged.require(), slot, folder)
        source, mode = staged.open_file(), staged.require().st_mode & 0o777
    with draft.new_copy(source, folder, slot, mode, lambda: None) as copy:
        origin = stage.origin(path) or path
        if is_file(old := stage.lower.status(origin)):
            with stage.lower.at(origin) as place:
                copy_permissions(copy, place.folder, place.name, old)
        if (old or os.fstat(copy)).st_mode & 0o777 != mode:
            with contextlib.suppress(PermissionError):  # CIFS and FUSE may refuse this
                os.fchmod(copy, mode)
        os.fsync(copy)


def _copy_tail_to_slot(stage: Stage, append: Append, folder: int) -> None:
    """Copy only the appended bytes of a staged file to their slot."""
    flags = os.O_WRONLY | os.O_APPEND | EXCLUSIVE
    with (
        stage.upper.at(append.path) as staged,
        closing(staged.open_file()) as source,
        closing(os.open(append.slot, flags, 0o600, dir_fd=folder)) as tail,
    ):
        draft.append_whole(tail, source, stage.copies.get(append.path, Copy()).size)
        os.fsync(tail)
