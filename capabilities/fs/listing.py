"""Listing folders, and matching patterns against them."""

import contextlib
import fnmatch
import os
import re
import stat
import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple

import attrs

from ...sandbox.paths import COMMIT_FOLDER
from ...sandbox.protocol.wire import MAX_VALUE_BYTES, TooLarge
from ...sandbox.results import UnwrapError
from ..core.budget import current_budget
from ..core.refusals import refuse
from .directory import MAX_DEPTH, DataDirectory, split_path, unless_short_of_means

MAX_ENTRIES = 200_000  # as records, about as many as fit in one message
_LONGEST_PART = 255  # compiling a pattern can take quadratic time


@attrs.frozen
class Entry:
    path: str
    isDirectory: bool


class _Found(NamedTuple):
    name: str
    kind: int  # as in a mode


def list_folder(directory: DataDirectory, path: str) -> list[Entry]:
    prefix = "" if (folder := os.path.normpath(path)) == "." else folder + "/"
    entries = []
    for found in _scan(directory, path):
        entries.append(Entry(prefix + found.name, _is_folder(directory, prefix, found)))
        _check_count(len(entries))
    return sorted(entries, key=lambda entry: entry.path)


def entries_in(directory: DataDirectory, path: str) -> bytes:
    """For `os.scandir`. Callers take a refusal for an empty folder, so too many end the run."""
    entries = bytearray()
    for found in _scan(directory, path):
        entries += entry(found.kind, found.name)
        if len(entries) > MAX_VALUE_BYTES:
            raise TooLarge("a folder's names take more than 64 MiB")
    return bytes(entries)


def entry(kind: int, name: str) -> bytes:
    return b"%c%s\0" % (kind >> 12, os.fsencode(name))


def glob(directory: DataDirectory, pattern: str) -> list[str]:
    """As a shell does: `*` passes over hidden names, and `**` follows no link."""
    parts = split_path(os.fspath(pattern))
    if len(parts) > MAX_DEPTH or any(len(part) > _LONGEST_PART for part in parts):
        limits = f"{MAX_DEPTH} parts, each of {_LONGEST_PART} characters"
        refuse("invalid_argument", f"A pattern may have {limits}.")
    if parts[-1:] == ["**"]:
        parts.append("*")
    # The fixed start is checked as any path is, so that one which leads outside says so.
    fixed = next((i for i, part in enumerate(parts) if re.search(r"[*?[]", part)), len(parts) - 1)
    with directory.locate("/".join(parts[:fixed])):
        matches = {"".join(part + "/" for part in parts[:fixed])}
    for position, part in enumerate(parts[fixed:], fixed + 1):
        if part == "..":
            refuse("path_outside_root", "A pattern can't have '..' after its fixed start.")
        is_last = position == len(parts)
        accepts = name_matcher(part)
        found: set[str] = set()
        for prefix in sorted(matches):
            if part == "**":
                _descend(directory, prefix, found)
            else:
                found.update(_match(directory, prefix, accepts, is_last))
            _check_count(len(found))
        matches = found
    return sorted(matches - {""})


def files_below(directory: DataDirectory, folder: str, rest: str = "") -> Iterator[str]:
    """Each as the rest of its path. It never raises, since it describes what is done already."""
    with contextlib.suppress(UnwrapError):
        for found in list(_scan(directory, folder + rest)):
            below = f"{rest}/{found.name}"
            yield from (
                files_below(directory, folder, below) if found.kind == stat.S_IFDIR else [below]
            )


def levels_below(directory: DataDirectory, folder: str) -> int:
    deepest, pending = 0, [(folder, 1)]
    while pending:
        path, level = pending.pop()
        for found in _scan(directory, path):
            deepest = max(deepest, level)
            if found.kind == stat.S_IFDIR:
                pending.append((f"{path}/{found.name}", level + 1))
    return deepest


def name_matcher(part: str) -> Callable[[str], object]:
    not_hidden = "" if part.startswith(".") else r"(?!\.)"
    return re.compile(not_hidden + fnmatch.translate(unicodedata.normalize("NFC", part))).match


def _match(
    directory: DataDirectory, prefix: str, accepts: Callable[[str], object], is_last: bool
) -> Iterator[str]:
    for found in _scan_if_possible(directory, prefix):
        if not accepts(unicodedata.normalize("NFC", found.name)):
            continue
        if is_last:
            yield prefix + found.name
        elif _is_folder(directory, prefix, found):
            yield f"{prefix}{found.name}/"


def _descend(directory: DataDirectory, start: str, seen: set[str]) -> None:
    pending = [start]
    while pending:
        if (prefix := pending.pop()) not in seen:
            seen.add(prefix)
            _check_count(len(seen))
            for found in _scan_if_possible(directory, prefix):
                if found.kind == stat.S_IFDIR and not found.name.startswith("."):
                    pending.append(f"{prefix}{found.name}/")


def _scan(directory: DataDirectory, path: str) -> Iterator[_Found]:
    budget = current_budget()
    budget.check_time()
    with directory.locate(path) as place:
        for name, kind in place.scan():
            budget.check_time()
            if name != COMMIT_FOLDER:
                yield _Found(name, kind)


def _scan_if_possible(directory: DataDirectory, path: str) -> Iterator[_Found]:
    try:
        yield from _scan(directory, path)
    except UnwrapError as refusal:
        unless_short_of_means(refusal.error, refusal.code)


def _is_folder(directory: DataDirectory, prefix: str, found: _Found) -> bool:
    if found.kind != stat.S_IFLNK:
        return found.kind == stat.S_IFDIR
    try:
        with directory.locate(prefix + found.name) as place:
            return place.is_folder
    except UnwrapError as refusal:
        unless_short_of_means(refusal.error, refusal.code)
        return False


def _check_count(count: int) -> None:
    if count > MAX_ENTRIES:
        refuse(
            "resource_limit", f"More than {MAX_ENTRIES} entries. Use a narrower fs.glob pattern."
        )
