"""What has become of files."""

from typing import Literal

import attrs

MOST_CHANGES = 10_000


@attrs.frozen
class Change:
    path: str
    kind: Literal["created", "modified", "removed"]


class ChangeLog:
    """Keeps the net effect on each path: a file that was made and then removed is no change."""

    def __init__(self) -> None:
        self._files: dict[str, tuple[bool, bool]] = {}  # whether it was there, and is now
        self.is_cut = False

    def note(self, path: str, was_there: bool, is_there: bool) -> None:
        if path in self._files:
            was_there = self._files.pop(path)[0]
        elif len(self._files) >= MOST_CHANGES:
            self.is_cut = True
            return
        if (was_there or is_there) and not path.startswith("/"):  # /tmp is no result
            self._files[path] = was_there, is_there

    def changes(self) -> list[Change]:
        return [
            Change(path, "removed" if not is_there else "modified" if was_there else "created")
            for path, (was_there, is_there) in sorted(self._files.items())
        ]
