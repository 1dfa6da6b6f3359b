"""Compares a stage with the real directory."""

import contextlib
import os
import stat

from ...paths import is_kept_copy
from ...results import UnwrapError
from ..draft import have_same_contents
from ..place import Root
from .stage import Stage


def changes(stage: Stage) -> list[tuple[str, str]]:
    """Return each file that a commit would change, with the kind of change."""
    found = []
    for path in sorted(_candidate_paths(stage)):
        was_there = _is_non_folder(stage.lower.status(path))
        is_there = _is_non_folder(stage.status(path))
        if was_there != is_there:
            found.append((path, "created" if is_there else "removed"))
        elif is_there and differs(stage, path, path):
            found.append((path, "modified"))
    return [change for change in found if not is_kept_copy(change[0])]


def differs(stage: Stage, path: str, real_path: str) -> bool:
    """Return whether the staged file at `path` differs from the real file at `real_path`."""
    layer, own_path = stage.layer_of(path)
    ours, theirs = layer.status(own_path), stage.lower.status(real_path)
    if not (ours and theirs) or (ours.st_mode ^ theirs.st_mode) & ~0o7000:
        return True
    if layer is stage.upper and stage.adjusted.get(ours.st_ino):
        return True
    with layer.at(own_path) as first, stage.lower.at(real_path) as second:
        return not (os.path.samestat(ours, theirs) or have_same_contents(first, second))


def both_sides(stage: Stage, path: str, most_bytes: int) -> list[bytes | None]:
    """Return the old and new contents, with None for a missing, unreadable or larger file."""
    return [_contents(*side, most_bytes) for side in ((stage.lower, path), stage.layer_of(path))]


def _contents(layer: Root, path: str, most_bytes: int) -> bytes | None:
    with contextlib.suppress(OSError, UnwrapError), layer.at(path) as place:
        if place.require().st_size <= most_bytes:
            with open(place.open_file(), "rb") as file:
                return file.read(most_bytes)
    return None


def _candidate_paths(stage: Stage) -> set[str]:
    """Return the paths that may have changed. An untouched copy is not among them."""
    paths = {path for path, _ in stage.written()} | stage.gone
    for moved, origin in stage.origins.items():
        if origin is not None:
            below = [path[len(origin) :] for path, _ in stage.lower.walk(origin)]
            paths |= {start + rest for start in (moved, origin) for rest in ("", *below)}
    return paths


def _is_non_folder(status: os.stat_result | None) -> bool:
    return status is not None and not stat.S_ISDIR(status.st_mode)
