"""Answers `getdents64` for a folder in a mount, or one that is made up.

The kernel's own listing would show capsand's names, would miss what a stage holds, and would come
in a different order on every disk. The position in the listing is kept where the kernel keeps it,
in the open folder, so `rewinddir` and `dup` need no trap. Since the supervisor can't move the
worker's position, it replaces the worker's descriptor by one that is at the new position.
"""

import errno
import os
import stat
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..files.errors import failure
from ..files.place import Listed
from . import layouts

# A position has the number of a bookmark in its high bits, and in the others how many entries after
# that. A bookmark is a name, so a folder may change between two reads and no entry is skipped.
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
        self._after: dict[int, tuple[str, list[Listed]]] = {}  # a cache, by bookmark

    def read(
        self, folder: Folder, position: int, room: int, replace: Callable[[int], None]
    ) -> bytes:
        """Return the entries from `position`. `replace` gets the descriptor that follows them."""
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
        """Return the position of a new bookmark, which is after `count` of the entries."""
        if (bookmark := len(self._bookmarks)) + 1 >= END >> _COUNT_BITS:
            raise failure(errno.EOVERFLOW)
        self._bookmarks.append(entries[count - 1][0])
        self._after[bookmark] = folder, entries[count:]
        if len(self._after) > _MOST_CACHED:
            del self._after[next(iter(self._after))]
        return bookmark << _COUNT_BITS
