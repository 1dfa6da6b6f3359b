"""Renaming, and the cases in which it would lose something."""

import contextlib
import os

from ...sandbox.results import UnwrapError
from ..core.budget import current_budget
from ..core.refusals import refuse
from .directory import MAX_DEPTH, DataDirectory
from .listing import levels_below
from .place import Place


def move(directory: DataDirectory, src: str, target: str) -> None:
    with directory.locate(src, follow=False, writing=True) as old:
        old.require()
        with directory.locate(target, writing=True) as new:
            if new.path == old.path:
                return
            _check_move(directory, old, new)
            budget = current_budget()
            budget.spend(files=len(new.missing))
            new.make_folders()
            os.rename(old.name, new.name, src_dir_fd=old.folder, dst_dir_fd=new.folder)
            budget.note_gone(old.path, moved_to=new.path)
            if old.is_file:
                budget.note_written(new.path)


def _check_move(directory: DataDirectory, old: Place, new: Place) -> None:
    if not old.path or new.path.startswith(old.path + "/"):
        refuse("invalid_argument", f"{old.path or '.'} can't be moved into itself.")
    if new.status or not old.is_folder:
        new.require_room_for_file()
    if old.is_link and _leads_to(directory, old.path) == new.path:
        refuse("invalid_argument", f"{old.path} is a link to {new.path}, and would replace it.")
    goes_deeper = old.is_folder and new.depth > old.depth
    if goes_deeper and new.depth + levels_below(directory, old.path) > MAX_DEPTH:
        refuse("invalid_argument", f"A path may be {MAX_DEPTH} folders deep.")


def _leads_to(directory: DataDirectory, path: str) -> str | None:
    with contextlib.suppress(UnwrapError), directory.locate(path) as place:
        return place.path
    return None
