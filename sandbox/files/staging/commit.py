"""From a stage to the renames and appends that make the real directory like it."""

import contextlib
import errno
import os
import stat
from collections.abc import Collection
from typing import NoReturn

from ...results import refuse
from .. import draft, openers
from ..permissions import take_after
from . import journal, review
from .journal import Append, Arrival, Plan
from .stage import Copy, Stage, version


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
        # A file that was written with the bytes that it has now may still hide a lost update.
        rewritten = {stage.origin(path) for path, kind in rest if kind != stat.S_IFDIR}
        rewritten |= {append.path for append in appends} & stage.read
        _check(stage, new, plan, rewritten, own_processes)
        for arrival in plan.arrivals:
            if arrival.slot and arrival.slot.startswith("new"):
                _bring_in(stage, arrival.path, folder, arrival.slot)
        for append in appends:
            _bring_in_end(stage, append, folder)
        _check(stage, new, plan, rewritten, own_processes)  # the copies may have taken a while
        journal.carry_out(stage.lower, folder, plan)


def _as_append(stage: Stage, path: str) -> Append | None:
    """Return an append if the scripts have only added to a file that is there to be added to."""
    if stage.origin(path) != path or not stage.changed.get(path):
        return None
    copy, real = stage.copies.get(path, Copy()), stage.lower.status(path)
    if not (real and stat.S_ISREG(real.st_mode) and real.st_nlink == 1):
        return None
    if stage.copy_at(path, copy.size).digest != copy.digest:  # it was truncated or overwritten
        return None
    return Append(path, f"end-{os.urandom(8).hex()}", real.st_size)


def _is_new(stage: Stage, path: str, kind: int) -> bool:
    if (origin := stage.origin(path)) is None:
        return True
    if kind == stat.S_IFDIR:
        return not ((found := stage.lower.status(origin)) and stat.S_ISDIR(found.st_mode))
    return review.differs(stage, path, origin)


def _folder_attributes(
    stage: Stage, written: list[tuple[str, int]], umask: int
) -> dict[str, list[int]]:
    attributes = {}
    for path in (path for path, kind in written if kind == stat.S_IFDIR):
        status = stage.own_status(path)
        assert status
        is_unusual = _is_new(stage, path, stat.S_IFDIR) and status.st_mode & 0o777 != 0o777 & ~umask
        if is_unusual or status.st_ino in stage.adjusted:
            times = [status.st_atime_ns, status.st_mtime_ns] * stage.adjusted.get(status.st_ino, 0)
            attributes[path] = [status.st_mode & 0o1777, *times]
    return attributes


def _renames(
    stage: Stage, written: list[tuple[str, int]], moved: dict[str, str]
) -> tuple[list[tuple[str, str]], list[Arrival]]:
    leaving = stage.gone | set(moved.values())
    slots = {path: f"old-{number}" for number, path in enumerate(sorted(leaving))}
    sources: dict[str, str | None] = {path: slots[origin] for path, origin in moved.items()}
    for number, (path, kind) in enumerate(written):
        sources[path] = None if kind == stat.S_IFDIR else f"new-{number}"
    arrivals = []
    for path, slot in sorted(sources.items()):
        # A file that only gives way to another is replaced in one step, and is never missing.
        old, new, folder = stage.lower.status(path), stage.status(path), os.path.dirname(path)
        are_files = all(each and not stat.S_ISDIR(each.st_mode) for each in (old, new))
        if path in stage.gone and are_files and stage.origin(folder) == folder:
            del slots[path]
        replaced = stage.lower.status(_real_path(stage, path))
        is_kept = replaced and _real_path(stage, path) not in slots
        arrivals.append(Arrival(path, slot, draft.version(replaced) if is_kept else None))
    return sorted(slots.items(), reverse=True), arrivals


def _real_path(stage: Stage, path: str) -> str | None:
    """Return the real path of what comes along with its folder to be at `path`."""
    folder, _, name = path.rpartition("/")
    above = stage.origin(folder)
    return above if above is None else f"{above}/{name}" if above else name


def _check(
    stage: Stage,
    written: list[tuple[str, int]],
    plan: Plan,
    rewritten: set[str | None],
    own_processes: Collection[int],
) -> None:
    leaving = {path for path, _ in plan.departures}
    replaced = stage.gone | {_real_path(stage, each.path) for each in plan.arrivals}
    replaced |= {stage.origin(path) for path, kind in written if kind != stat.S_IFDIR}
    new_folders = {_real_path(stage, path) for path, kind in written if kind == stat.S_IFDIR}
    device = os.fstat(stage.descriptor).st_dev
    for path in sorted(path for path in replaced | leaving | rewritten if path is not None):
        now = stage.lower.status(path)
        is_folder = now is not None and stat.S_ISDIR(now.st_mode)
        is_as_seen = version(now) == stage.seen.get(path)
        if is_folder and path in stage.gone:  # it was empty in the stage, and must be so here
            is_as_seen &= all(f"{path}/{each[0]}" in leaving for each in stage.lower.scan(path))
        if not (is_as_seen or (is_folder and path in new_folders and path not in leaving)):
            _conflict(f"{path} has changed since it was read or staged")
        if path in replaced and now and stat.S_ISREG(now.st_mode):
            with stage.lower.at(path) as place, contextlib.ExitStack() as held:
                held.callback(os.close, pin := place.pin())
                if openers.is_open_elsewhere(pin, own_processes, for_writing=True):
                    _conflict(
                        f"Another process has {path} open for writing, and would lose its work"
                    )
        folder = stage.lower.status(os.path.dirname(path))
        if folder and (folder.st_dev != device or (is_folder and now and now.st_dev != device)):
            raise OSError(errno.EXDEV, f"{path} is on another disk than the data directory")


def _conflict(cause: str) -> NoReturn:
    refuse("conflict", f"{cause}. Nothing was written. Discard these changes, and make them again.")


def _bring_in(stage: Stage, path: str, folder: int, slot: str) -> None:
    """Copy a staged file to the directory's own disk, where a rename can put it in place."""
    with stage.upper.at(path) as staged, contextlib.ExitStack() as held:
        if staged.is_link:
            return os.symlink(staged.read_link(), slot, dir_fd=folder)
        held.callback(os.close, source := staged.open_file())
        flags, mode = os.O_WRONLY | os.O_CREAT | os.O_EXCL, staged.require().st_mode & 0o777
        held.callback(os.close, copy := os.open(slot, flags, mode, dir_fd=folder))
        draft.copy_contents(source, copy, staged.require().st_size, lambda: None)
        draft.copy_times(staged.require(), copy)
        origin = stage.origin(path) or path
        if (old := stage.lower.status(origin)) and stat.S_ISREG(old.st_mode):
            with stage.lower.at(origin) as place:
                take_after(copy, place.folder, place.name, old)
        if (old or os.fstat(copy)).st_mode & 0o777 != mode:
            with contextlib.suppress(PermissionError):  # as on CIFS and FUSE
                os.fchmod(copy, mode)
        os.fsync(copy)


def _bring_in_end(stage: Stage, append: Append, folder: int) -> None:
    with stage.upper.at(append.path) as staged, contextlib.ExitStack() as held:
        held.callback(os.close, source := staged.open_file())
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND
        held.callback(os.close, end := os.open(append.slot, flags, 0o600, dir_fd=folder))
        draft.append_whole(end, source, stage.copies.get(append.path, Copy()).size)
        os.fsync(end)
