"""Finds the files that `--each` names. It matches as `fs.glob` does, with no limit on entries."""

import os
import unicodedata
from collections.abc import Callable, Collection, Iterator

from ...sandbox.files.listing import name_matcher


def matching_files(
    root: str, pattern: str, excluded: Collection[os.stat_result], warn: Callable[[str], object]
) -> list[str]:
    """Return sorted paths relative to `root`, a real path, without the files in `excluded`."""
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    if not parts or pattern.startswith("/") or ".." in parts:
        raise ValueError(f"--each takes a pattern inside --data, like '**/*.pdf', not {pattern!r}")
    if parts[-1] == "**":
        parts.append("*")
    walk = _Walk(root, warn)
    folders = {""}
    for part in parts[:-1]:
        folders = walk.below(folders) if part == "**" else walk.into(folders, part)
    return sorted(walk.files(folders, parts[-1], excluded))


class _Walk:
    """Folders are relative to the root, and written as prefixes: empty, or ending in a slash."""

    def __init__(self, root: str, warn: Callable[[str], object]) -> None:
        self._root = os.path.join(root, "")
        self._warn = warn
        self._unreadable: set[str] = set()

    def below(self, folders: set[str]) -> set[str]:
        seen, pending = set(), list(folders)
        while pending:
            if (folder := pending.pop()) not in seen:
                seen.add(folder)
                for path, entry in self._entries({folder}, "*"):
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(path + "/")
        return seen

    def into(self, folders: set[str], part: str) -> set[str]:
        found = set()
        for path, entry in self._entries(folders, part):
            if os.path.isdir(entry):
                if os.path.join(os.path.realpath(entry), "").startswith(self._root):
                    found.add(path + "/")
                else:
                    self._warn(f"{path} is passed over: it leads outside the data directory.")
        return found

    def files(
        self, folders: set[str], part: str, excluded: Collection[os.stat_result]
    ) -> Iterator[str]:
        inodes = {status.st_ino for status in excluded}
        for path, entry in self._entries(folders, part):
            # Try the listing's type and inode first: a stat is a round trip on a network disk.
            if (entry.is_file(follow_symlinks=False) and entry.inode() not in inodes) or (
                os.path.isfile(entry)
                and not any(os.path.samestat(entry.stat(), s) for s in excluded)
            ):
                yield path

    def _entries(self, folders: set[str], part: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
        accepts = name_matcher(part)
        for folder in folders:
            try:
                with os.scandir(self._root + folder) as entries:
                    for entry in entries:
                        if accepts(unicodedata.normalize("NFC", entry.name)):
                            yield folder + entry.name, entry
            except OSError as error:
                if folder not in self._unreadable:
                    self._unreadable.add(folder)
                    self._warn(f"{folder or '.'} is passed over: {error.strerror}.")
