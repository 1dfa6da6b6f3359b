"""Lists folders and matches glob patterns. Results keep the caller's spelling of the path."""

import fnmatch
import os
import re
import stat
import unicodedata
from collections.abc import Callable, Iterator

from ..paths import OLD_FOLDER, is_reserved
from ..results import UnwrapError, refuse
from .errors import explained, reraise_if_resource_limit
from .mounts import MAX_DEPTH, check_spelling, names_in
from .place import Listed, Place
from .workspace import Workspace

MAX_ENTRIES = 200_000  # about as many as fit in one message
_LONGEST_PART = 255  # compiling a pattern can take quadratic time


def visible_entries(space: Workspace, place: Place) -> Iterator[Listed]:
    """Yield the entries of a folder that a script may see.

    capsand's reserved names are hidden. So is `.capsand-old`, or a script that walks the directory
    would count each kept file twice.
    """
    is_top = place.root.is_data and place.name == "."
    for count, entry in enumerate(place.scan()):
        if not count % 256:
            space.check_time()
        name = entry[0]
        if name[0] != "." or not (is_reserved(name) or (is_top and name == OLD_FOLDER)):
            yield entry


def list_folder(space: Workspace, path: str) -> list[tuple[str, bool]]:
    """Return each path in a folder, and whether it is a folder."""
    prefix = "" if (folder := os.path.normpath(path)) == "." else folder + "/"
    entries = []
    for name, kind, _ in _scan(space, check_spelling(path)):
        entries.append((prefix + name, _is_folder(space, prefix + name, kind)))
        _check_count(len(entries))
    return sorted(entries)


def glob(space: Workspace, pattern: str) -> list[str]:
    """Match as a shell does: `*` skips hidden names, and `**` follows no symbolic link."""
    parts = names_in(check_spelling(pattern))
    if len(parts) > MAX_DEPTH or any(len(part) > _LONGEST_PART for part in parts):
        limits = f"{MAX_DEPTH} parts, each of {_LONGEST_PART} characters"
        refuse("invalid_argument", f"A pattern may have {limits}.")
    if parts[-1:] == ["**"]:
        parts.append("*")
    # Resolve the part before the first wildcard, so that a pattern that leads outside is refused.
    fixed = next((i for i, part in enumerate(parts) if re.search(r"[*?[]", part)), len(parts) - 1)
    start = "/" * pattern.startswith("/") + "".join(part + "/" for part in parts[:fixed])
    with explained(start), space.mounts.resolve(start, space.folder, loosely=True):
        matches = {start}
    for position, part in enumerate(parts[fixed:], fixed + 1):
        if part == "..":
            refuse("path_outside_root", "A pattern can't have '..' after its fixed start.")
        is_last = position == len(parts)
        accepts = name_matcher(part)
        found: set[str] = set()
        for prefix in sorted(matches):
            if part == "**":
                _descend(space, prefix, found)
            else:
                found.update(_match(space, prefix, accepts, is_last))
            _check_count(len(found))
        matches = found
    return sorted(matches - {""})


def name_matcher(part: str) -> Callable[[str], object]:
    """Compile one component of a pattern. The result expects names in NFC."""
    not_hidden = "" if part.startswith(".") else r"(?!\.)"
    return re.compile(not_hidden + fnmatch.translate(unicodedata.normalize("NFC", part))).match


def _match(
    space: Workspace, prefix: str, accepts: Callable[[str], object], is_last: bool
) -> Iterator[str]:
    for name, kind, _ in _scan_if_possible(space, prefix):
        if not accepts(unicodedata.normalize("NFC", name)):
            continue
        if is_last:
            yield prefix + name
        elif _is_folder(space, prefix + name, kind):
            yield f"{prefix}{name}/"


def _descend(space: Workspace, start: str, seen: set[str]) -> None:
    """Add `start` and every folder beneath it to `seen`, except hidden folders."""
    pending = [start]
    while pending:
        if (prefix := pending.pop()) not in seen:
            seen.add(prefix)
            _check_count(len(seen))
            for name, kind, _ in _scan_if_possible(space, prefix):
                if kind == stat.S_IFDIR and not name.startswith("."):
                    pending.append(f"{prefix}{name}/")


def _scan(space: Workspace, path: str) -> Iterator[Listed]:
    space.check_time()
    with explained(path), space.mounts.resolve(path, space.folder, loosely=True) as place:
        yield from visible_entries(space, place)


def _scan_if_possible(space: Workspace, path: str) -> Iterator[Listed]:
    try:
        yield from _scan(space, path)
    except UnwrapError as refusal:
        reraise_if_resource_limit(refusal)


def _is_folder(space: Workspace, path: str, kind: int) -> bool:
    if kind != stat.S_IFLNK:
        return kind == stat.S_IFDIR
    try:
        with explained(path), space.mounts.resolve(path, space.folder, loosely=True) as place:
            return place.is_folder
    except UnwrapError as refusal:
        reraise_if_resource_limit(refusal)
        return False


def _check_count(count: int) -> None:
    if count > MAX_ENTRIES:
        advice = "Use a narrower fs.glob pattern."
        refuse("resource_limit", f"More than {MAX_ENTRIES} entries. {advice}")
