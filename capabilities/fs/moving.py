"""Renaming and removing, and the cases in which they would lose something."""

import contextlib

from ...sandbox.results import UnwrapError
from ..core.budget import current_budget
from ..core.refusals import refuse
from .directory import MAX_DEPTH, DataDirectory
from .listing import files_below, levels_below
from .place import Place


def move(directory: DataDirectory, src: str, target: str) -> None:
    """As `fs.move`. A link at `target` must lead to room for a file, and is itself replaced."""
    with directory.locate(src, follow=False, writing=True) as old:
        old.require()
        with directory.locate(target, writing=True) as led_to:
            if led_to.path == old.path:
                return
            _check_not_into_itself(old, led_to)
            if led_to.status or not old.is_folder:
                led_to.require_room_for_file()
            if old.is_link and _leads_to(directory, old.path) == led_to.path:
                message = f"{old.path} is a link to {led_to.path}, and would replace it."
                refuse("invalid_argument", message)
        with directory.locate(target, follow=False, writing=True) as new:
            rename(directory, old, new)


def rename(directory: DataDirectory, old: Place, new: Place) -> None:
    _check_not_into_itself(old, new)
    goes_deeper = old.is_folder and new.depth > old.depth
    if goes_deeper and new.depth + levels_below(directory, old.path) > MAX_DEPTH:
        refuse("invalid_argument", f"A path may be {MAX_DEPTH} folders deep.")
    budget, watcher = current_budget(), directory.watcher
    budget.spend(files=len(new.missing))
    new.make_folders()
    old.rename_to(new)
    watcher.has_destroyed |= new.is_file
    watcher.moved(old.path, new.path)
    budget.note_gone(new.path, new.status)
    budget.note_gone(old.path, moved_to=new.path)
    for rest in files_below(directory, new.path) if old.is_folder else [""]:
        budget.changes.note(old.path + rest, True, False)
        budget.changes.note(new.path + rest, not rest and new.status is not None, True)
        if budget.changes.is_cut:
            break
    if old.is_file:
        budget.note_written(new.path)


def remove(directory: DataDirectory, place: Place) -> None:
    status, watcher = place.require(), directory.watcher
    if place.name == ".":
        refuse("invalid_argument", f"{place.path or 'The data directory'} itself can't be removed.")
    place.remove()
    if not place.is_folder:
        current_budget().changes.note(place.path, True, False)
    watcher.has_destroyed |= place.is_file
    watcher.removed(place.path)
    current_budget().note_gone(place.path, status)


def _check_not_into_itself(old: Place, new: Place) -> None:
    if old.name == "." or new.path.startswith(old.path + "/"):
        refuse("invalid_argument", f"{old.path or '.'} can't be moved into itself.")


def _leads_to(directory: DataDirectory, path: str) -> str | None:
    with contextlib.suppress(UnwrapError), directory.locate(path) as place:
        return place.path
    return None
