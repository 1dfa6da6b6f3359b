"""From a stage to the renames that make the real directory like it."""

import errno
import os
import stat

from ...core.refusals import refuse
from ..directory import explained
from ..draft import copy_contents
from ..permissions import take_after
from . import journal
from .journal import Arrival, Plan
from .review import are_alike, opened
from .stage import Stage, version


def commit(stage: Stage) -> None:
    """Refuses with `conflict`, and changes nothing, if another has changed what the stage did."""
    with explained("the staged changes"):
        written = [(path, kind) for path, kind in stage.written() if _is_new(stage, path, kind)]
        moved = {path: origin for path, origin in stage.origins.items() if origin is not None}
        if not (written or moved or stage.gone):
            return
        with journal.locked(stage.real) as folder:
            plan = _plan(stage, written, moved)
            _check(stage, written, plan)
            for arrival in plan.arrivals:
                if arrival.slot and arrival.slot.startswith("new"):
                    _bring_in(stage, arrival.path, folder, arrival.slot)
            _check(stage, written, plan)  # again, since the copies may have taken a while
            journal.carry_out(stage.real, folder, plan)


def _is_new(stage: Stage, path: str, kind: int) -> bool:
    if (origin := stage.origin(path)) is None:
        return True
    if kind == stat.S_IFDIR:
        return not ((found := stage.lower.status(origin)) and stat.S_ISDIR(found.st_mode))
    return not are_alike((stage.upper, path), (stage.lower, origin))


def _plan(stage: Stage, written: list[tuple[str, int]], moved: dict[str, str]) -> Plan:
    leaving = stage.gone | set(moved.values())
    slots = {path: f"old-{number}" for number, path in enumerate(sorted(leaving))}
    sources: dict[str, str | None] = {path: slots[origin] for path, origin in moved.items()}
    for number, (path, kind) in enumerate(written):
        sources[path] = None if kind == stat.S_IFDIR else f"new-{number}"
    arrivals = []
    for path, slot in sorted(sources.items()):
        # A file that only gives way to another is replaced in one step, and is never missing.
        old, new = stage.lower.status(path), stage.status(path)
        are_files = all(each and not stat.S_ISDIR(each.st_mode) for each in (old, new))
        if (
            path in stage.gone
            and are_files
            and stage.origin(os.path.dirname(path)) == os.path.dirname(path)
        ):
            del slots[path]
        replaced = stage.lower.status(_real_path(stage, path))
        is_kept = replaced and _real_path(stage, path) not in slots
        arrivals.append(Arrival(path, slot, journal.mark(replaced) if is_kept else None))
    return Plan(sorted(slots.items(), reverse=True), arrivals)


def _real_path(stage: Stage, path: str) -> str | None:
    """Of what will be at `path` before the arrival there: it comes along with its folder."""
    folder, _, name = path.rpartition("/")
    above = stage.origin(folder)
    return above if above is None else f"{above}/{name}" if above else name


def _check(stage: Stage, written: list[tuple[str, int]], plan: Plan) -> None:
    leaving = {path for path, _ in plan.departures}
    touched = stage.gone | leaving | {_real_path(stage, each.path) for each in plan.arrivals}
    new_folders = {_real_path(stage, path) for path, kind in written if kind == stat.S_IFDIR}
    device = os.fstat(stage.lower.root).st_dev
    for path in sorted(path for path in touched if path is not None):
        now = stage.lower.status(path)
        is_folder = now is not None and stat.S_ISDIR(now.st_mode)
        is_as_seen = version(now) == stage.seen.get(path)
        if is_folder and path in stage.gone:  # it was empty in the stage, and must be so here
            is_as_seen &= all(f"{path}/{name}" in leaving for name, _ in stage.lower.scan(path))
        if not (is_as_seen or (is_folder and path in new_folders and path not in leaving)):
            advice = "Nothing was written. Discard these changes, and make them again."
            refuse("conflict", f"{path} has changed since it was read or staged. {advice}")
        folder = stage.lower.status(os.path.dirname(path))
        if folder and (folder.st_dev != device or (is_folder and now and now.st_dev != device)):
            raise OSError(errno.EXDEV, f"{path} is on another disk than the data directory")


def _bring_in(stage: Stage, path: str, folder: int, slot: str) -> None:
    """Copy a staged file to the directory's own disk, where a rename can put it in place."""
    origin = stage.origin(path) or path
    with opened(stage.upper, path) as source:
        status = os.fstat(source)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        copy = os.open(slot, flags, status.st_mode & 0o777, dir_fd=folder)
        try:
            copy_contents(source, copy, status.st_size)
            os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
            if (old := stage.lower.status(origin)) and stat.S_ISREG(old.st_mode):
                with stage.lower.parent(origin) as (parent, name):
                    take_after(copy, parent, name, old)
            os.fsync(copy)
        finally:
            os.close(copy)
