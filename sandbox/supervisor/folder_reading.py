"""Answers `getdents64` for a folder in a mount, or for a made-up folder.

The kernel's own listing would show capsand's reserved names, would miss what a stage holds, and
would come in a different order on every disk. The position in the listing is still kept in the open
folder's file offset, so `rewinddir` and `dup` need no trap. The supervisor can't seek the worker's
descriptor, so it replaces that descriptor by one at the new offset.
"""

import errno
import stat
from collections.abc import Iterable

from ..files.errors import failure
from ..files.place import Listed
from . import layouts

# A position's high bits are the number of a bookmark, and its low bits count entries past that
# bookmark. A bookmark is a name, so no entry is skipped if the folder changes between two reads.
_COUNT_BITS = 12
END = (1 << 31) - 2
_MOST_BYTES, _MOST_CACHED = 1 << 16, 8


class FolderReader:
    def __init__(self) -> None:
        self._bookmarks = [""]
        # By bookmark: a path, and what is left.
        self._after: dict[int, tuple[str, list[Listed]]] = {}

    def read(
        self, path: str, position: int, room: int, inode: int, listing: Iterable[Listed]
    ) -> tuple[bytes, int]:
        """Return the packed entries from `position` that fit in `room`, and the next position.

        `listing` should be lazy, since it is not read if the rest of the folder is cached.
        """
        bookmark, count = divmod(position, 1 << _COUNT_BITS)
        if bookmark >= len(self._bookmarks):
            raise failure(errno.EINVAL)
        cached_path, entries = self._after.pop(bookmark, ("", []))
        if cached_path != path:
            dots = [] if bookmark else [(".", stat.S_IFDIR, inode), ("..", stat.S_IFDIR, inode)]
            last = self._bookmarks[bookmark]
            entries = dots + sorted(entry for entry in listing if entry[0] > last)
        batch = bytearray()
        for entry in entries[count : 1 << _COUNT_BITS]:
            packed = layouts.pack_entry(*entry, bookmark << _COUNT_BITS | count + 1)
            if len(batch) + len(packed) > min(room, _MOST_BYTES):
                if not batch:
                    raise failure(errno.EINVAL)
                break
            batch += packed
            count += 1
        if count >= len(entries):
            return bytes(batch), END
        is_among_dots = not bookmark and count <= 2
        return bytes(batch), count if is_among_dots else self._mark(path, entries, count)

    def _mark(self, folder: str, entries: list[Listed], count: int) -> int:
        """Add a bookmark after the first `count` entries, and return its position."""
        if (bookmark := len(self._bookmarks)) + 1 >= END >> _COUNT_BITS:
            raise failure(errno.EOVERFLOW)
        self._bookmarks.append(entries[count - 1][0])
        self._after[bookmark] = folder, entries[count:]
        if len(self._after) > _MOST_CACHED:
            del self._after[next(iter(self._after))]
        return bookmark << _COUNT_BITS
