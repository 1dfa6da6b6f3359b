"""Answers `getdents64` for a folder in a mount.

The kernel's own listing would show capsand's names, would miss what a stage holds, and would come
in a different order on every disk. The position in the listing is kept where the kernel keeps it,
in the open folder, so `rewinddir` and `dup` need no trap. Since the supervisor can't move the
worker's position, it replaces the worker's descriptor by one that is at the new position.
"""

import errno
import os
import stat
from collections.abc import Callable

from ..files import listing
from ..files.errors import failure
from ..files.place import Listed
from ..files.workspace import Workspace
from . import layouts

# A position has the number of a snapshot in its high bits, and an index into that in the others.
_INDEX_BITS, _SNAPSHOTS = 24, 100
_END = (1 << 31) - 2
_MOST_BYTES = 1 << 16


class FolderReader:
    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._snapshots: dict[int, tuple[str, list[Listed]]] = {}
        self._last = 0

    def read(self, folder: str, position: int, room: int, replace: Callable[[int], None]) -> bytes:
        """Return the entries from `position`. `replace` gets the descriptor that follows them."""
        if position == _END:
            return b""
        number, index = divmod(position, 1 << _INDEX_BITS)
        with self._space.mounts.locate(folder) as place:
            listed, entries = self._snapshots.pop(number, ("", []))
            if listed != folder:
                number = self._last = self._last % _SNAPSHOTS + 1
                inode = place.require().st_ino
                entries = [(".", stat.S_IFDIR, inode), ("..", stat.S_IFDIR, inode)]
                entries += sorted(listing.visible_entries(self._space, place))
            if len(entries) >> _INDEX_BITS:
                raise failure(errno.EOVERFLOW)
            batch = bytearray()
            while index < len(entries):
                after = _END if index + 1 == len(entries) else number << _INDEX_BITS | index + 1
                packed = layouts.pack_entry(*entries[index], after)
                if len(batch) + len(packed) > min(room, _MOST_BYTES):
                    self._snapshots[number] = folder, entries
                    if not batch:
                        raise failure(errno.EINVAL)
                    break
                batch += packed
                index, position = index + 1, after
            descriptor = place.open_folder()
        try:
            os.lseek(descriptor, position, os.SEEK_SET)
            replace(descriptor)
        finally:
            os.close(descriptor)
        return bytes(batch)
