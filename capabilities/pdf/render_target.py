"""Checks and counts the file that pageImage writes, since a reader may write it by any means."""

import contextlib
import os
from collections.abc import Callable

from ...sandbox.results import Result, UnwrapError
from ..core.budget import current_budget
from ..fs.directory import DataDirectory
from ..fs.draft import check_replaceable
from .protocols import Image


def render_to(
    directory: DataDirectory, target: str, render: Callable[[str], Result[Image.Size]]
) -> Result[Image.Size]:
    budget = current_budget()
    with directory.locate(target, writing=True) as place:
        check_replaceable(place)
        budget.check_room(1)
        target, is_new, folders = place.path, place.status is None, len(place.missing)
        budget.spend(files=folders)
        place.make_folders()
    spent = budget.bytes_written
    try:
        result = render(target)
        if result.isOk and budget.bytes_written == spent:  # not written through a FileSystem
            _count(directory, target, is_new)
        if result.isOk:
            folders = 0
        return result
    finally:
        _take_back_folders(directory, target, folders)


def _count(directory: DataDirectory, target: str, is_new: bool) -> None:
    budget = current_budget()
    with directory.locate(target) as place:
        if place.status is None:
            return
        try:
            budget.spend(place.status.st_size, files=is_new)
        except UnwrapError:
            budget.bytes_written += place.status.st_size  # so that no later call gets this far
            if is_new:
                place.remove()
            raise
        budget.note_written(target, is_new=is_new)


def _take_back_folders(directory: DataDirectory, path: str, count: int) -> None:
    with contextlib.suppress(UnwrapError):  # another run has put something there
        for _ in range(count):
            path = os.path.dirname(path)
            with directory.locate(path, follow=False, writing=True) as place:
                place.require()
                place.remove()
            current_budget().files_made -= 1
