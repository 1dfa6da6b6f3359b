"""How a stage differs from the real directory."""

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
    for path in sorted(_doubtful_paths(stage)):
        was_there, is_there = _is_a_file(stage.lower.status(path)), _is_a_file(stage.status(path))
        if was_there != is_there:
            found.append((path, "created" if is_there else "removed"))
        elif is_there and differs(stage, path, path):
            found.append((path, "modified"))
    return [change for change in found if not is_kept_copy(change[0])]


def differs(stage: Stage, path: str, real_path: str) -> bool:
    """Return whether the file that scripts see at `path` is unlike the real one at `real_path`."""
    layer, own_path = stage.layer_of(path)
    ours, theirs = layer.status(own_path), stage.lower.status(real_path)
    if not (ours and theirs) or (ours.st_mode ^ theirs.st_mode) & ~0o7000:
        return True
    if layer is stage.upper and stage.adjusted.get(ours.st_ino):
        return True
    with layer.at(own_path) as first, stage.lower.at(real_path) as second:
        return not (os.path.samestat(ours, theirs) or have_same_contents(first, second))


def both_sides(stage: Stage, path: str, most_bytes: int) -> list[bytes | None]:
    """Return the old and the new contents. None stands for a file that is larger, or unreadable."""
    return [_contents(*side, most_bytes) for side in ((stage.lower, path), stage.layer_of(path))]


def _contents(layer: Root, path: str, most_bytes: int) -> bytes | None:
    with contextlib.suppress(OSError, UnwrapError), layer.at(path) as place:
        if place.require().st_size <= most_bytes:
            with open(place.open_file(), "rb") as file:
                return file.read(most_bytes)
    return None


def _doubtful_paths(stage: Stage) -> set[str]:
    """A copy that is still as its origin was is left out, whatever has become of that since."""
    paths = {path for path, _ in stage.written()} | stage.gone
    for moved, origin in stage.origins.items():
        if origin is not None:
            below = [path[len(origin) :] for path, _ in stage.lower.walk(origin)]
            paths |= {start + rest for start in (moved, origin) for rest in ("", *below)}
    return paths


def _is_a_file(status: os.stat_result | None) -> bool:
    return status is not None and not stat.S_ISDIR(status.st_mode)
