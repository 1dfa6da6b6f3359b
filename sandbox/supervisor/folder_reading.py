"""Answers `getdents64` for a folder in a mount, or for a made-up folder.

The kernel's own listing would show capsand's reserved names, would miss what a stage holds, and
would come in a different order on every disk. The position in the listing is still kept in the open
folder's file offset, so `rewinddir` and `dup` need no trap. The supervisor can't seek the worker's
descriptor, so it replaces that descriptor by one at the new offset.
"""

import errno
import os
import stat
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..files.errors import failure
from ..files.place import Listed
from . import layouts

# A position's high bits are the number of a bookmark, and its low bits count entries past that
# bookmark. A bookmark is a name, so no entry is skipped if the folder changes between two reads.
_COUNT_BITS = 12
END = (1 << 31) - 2
_MOST_BYTES, _MOST_CACHED = 1 << 16, 8


class Folder(NamedTuple):
    path: str
    inode: int
    entries: Callable[[], Iterable[Listed]]
    open: Callable[[], int]


class FolderReader:
    def __init__(self) -> None:
        self._bookmarks = [""]
        # By bookmark: a path, and what is left.
        self._after: dict[int, tuple[str, list[Listed]]] = {}

    def read(
        self, folder: Folder, position: int, room: int, replace: Callable[[int], None]
    ) -> bytes:
        """Return packed entries from `position`, and pass `replace` a descriptor past them."""
        bookmark, count = divmod(position, 1 << _COUNT_BITS)
        entries, batch = self._entries_after(bookmark, folder), bytearray()
        for entry in entries[count : 1 << _COUNT_BITS]:
            packed = layouts.pack_entry(*entry, bookmark << _COUNT_BITS | count + 1)
            if len(batch) + len(packed) > min(room, _MOST_BYTES):
                if not batch:
                    raise failure(errno.EINVAL)
                break
            batch += packed
            count += 1
        position = END
        if count < len(entries):
            is_among_dots = not bookmark and count <= 2
            position = count if is_among_dots else self._mark(folder.path, entries, count)
        descriptor = folder.open()
        try:
            os.lseek(descriptor, position, os.SEEK_SET)
            replace(descriptor)
        finally:
            os.close(descriptor)
        return bytes(batch)

    def _entries_after(self, bookmark: int, folder: Folder) -> list[Listed]:
        if bookmark >= len(self._bookmarks):
            raise failure(errno.EINVAL)
        path, entries = self._after.pop(bookmark, ("", []))
        if path == folder.path:
            return entries
        inode, last = folder.inode, self._bookmarks[bookmark]
        dots = [] if bookmark else [(".", stat.S_IFDIR, inode), ("..", stat.S_IFDIR, inode)]
        return dots + sorted(entry for entry in folder.entries() if entry[0] > last)

    def _mark(self, folder: str, entries: list[Listed], count: int) -> int:
        """Add a bookmark after the first `count` entries, and return its position."""
        if (bookmark := len(self._bookmarks)) + 1 >= END >> _COUNT_BITS:
            raise failure(errno.EOVERFLOW)
        self._bookmarks.append(entries[count - 1][0])
        self._after[bookmark] = folder, entries[count:]
        if len(self._after) > _MOST_CACHED:
            del self._after[next(iter(self._after))]
        return bookmark << _COUNT_BITS
