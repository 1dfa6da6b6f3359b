"""How a stage differs from the real directory."""

import contextlib
import difflib
import os
import stat
from collections.abc import Iterator

from ....sandbox.results import UnwrapError
from ...core.changes import Change
from ..text import decode_text
from .stage import Layer, Stage

_PIECE_BYTES = 1 << 20
_MOST_BYTES_COMPARED = 1 << 20  # by lines
_MOST_LINES_COMPARED = 20_000
_LONGEST_DIFF = 1 << 20


def changes(stage: Stage) -> list[Change]:
    found = []
    for path in sorted(_doubtful_paths(stage)):
        was_there, is_there = _is_a_file(stage.lower.status(path)), _is_a_file(stage.status(path))
        if was_there != is_there:
            found.append(Change(path, "created" if is_there else "removed"))
        elif is_there and not are_alike((stage.lower, path), stage.layer_of(path)):
            found.append(Change(path, "modified"))
    return found


def diff(stage: Stage) -> str:
    """In the unified format. Text that is too long to compare, or no text, gets one line."""
    parts, size = [], 0
    for change in changes(stage):
        names = [f"a/{change.path}", f"b/{change.path}"]
        sides = [(stage.lower, change.path), stage.layer_of(change.path)]
        texts: list[list[str] | None] = [[], []]
        for side, absence in enumerate(("created", "removed")):
            if change.kind == absence:
                names[side] = os.devnull
            else:
                texts[side] = _lines(*sides[side]) if size < _LONGEST_DIFF else None
        names = [name if name.isprintable() else ascii(name) for name in names]
        old, new = texts
        lines = (
            []
            if old is None or new is None
            else list(difflib.unified_diff(old, new, names[0], names[1]))
        )
        ended = (
            line if line[-1] == "\n" else f"{line}\n\\ No newline at end of file\n"
            for line in lines
        )
        parts.append("".join(ended) or f"Files {names[0]} and {names[1]} differ\n")
        size += len(parts[-1])
    return "".join(parts)


def are_alike(one: tuple[Layer, str], other: tuple[Layer, str]) -> bool:
    first, second = (layer.status(path) for layer, path in (one, other))
    if not (first and second) or first.st_size != second.st_size:
        return False
    if os.path.samestat(first, second) or not (
        stat.S_ISREG(first.st_mode) and stat.S_ISREG(second.st_mode)
    ):
        return os.path.samestat(first, second)
    with opened(*one) as left, opened(*other) as right:
        starts = range(0, first.st_size, _PIECE_BYTES)
        return all(
            os.pread(left, _PIECE_BYTES, at) == os.pread(right, _PIECE_BYTES, at) for at in starts
        )


@contextlib.contextmanager
def opened(layer: Layer, path: str) -> Iterator[int]:
    with layer.place(path) as place:
        descriptor = place.open_file()
    try:
        yield descriptor
    finally:
        os.close(descriptor)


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


def _lines(layer: Layer, path: str) -> list[str] | None:
    with contextlib.suppress(OSError, UnwrapError), opened(layer, path) as descriptor:
        data = os.pread(descriptor, _MOST_BYTES_COMPARED + 1, 0)
        if len(data) <= _MOST_BYTES_COMPARED and "\0" not in (
            text := decode_text(data, path, None)
        ):
            *whole, last = text.split("\n")
            lines = [line + "\n" for line in whole] + [last] * bool(last)
            return lines if len(lines) <= _MOST_LINES_COMPARED else None
    return None
