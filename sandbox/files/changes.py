"""Records what a run did to the data directory, for `Outcome.files` and `Outcome.changes`."""

from ..paths import after_move, is_kept_copy

MOST_CHANGES = 10_000


class ChangeLog:
    """Keeps the net effect on each path: a file that was created and then removed is no change.

    Paths are given as `Place.shown` spells them. Paths outside the data directory, and the kept
    copies in `.capsand-old`, are ignored.
    """

    def __init__(self) -> None:
        self.is_truncated = False
        # Whether each file existed before the step, and whether it exists now.
        self._files: dict[str, tuple[bool, bool]] = {}
        # The files in the order of their first open for writing, and whether each was then written.
        self._written: dict[str, bool] = {}

    def note(self, path: str, was_there: bool, is_there: bool) -> None:
        if not _is_reported(path):
            return
        if path in self._files:
            was_there = self._files.pop(path)[0]
        elif len(self._files) >= MOST_CHANGES:
            self.is_truncated = True
            return
        if was_there or is_there:
            self._files[path] = was_there, is_there

    def note_opened(self, path: str) -> None:
        if _is_reported(path):
            self._written.setdefault(path, False)

    def note_written(self, path: str, *, is_new: bool = False) -> None:
        if _is_reported(path):
            self.note(path, not is_new, True)
            self._written[path] = True

    def note_gone(self, path: str) -> None:
        self.note(path, True, False)
        self._written.pop(path, None)

    def note_folder_moved(self, old: str, new: str) -> None:
        self._written = {after_move(path, old, new): was for path, was in self._written.items()}

    def written(self) -> list[str]:
        return [path for path, was_written in self._written.items() if was_written]

    def changes(self) -> list[tuple[str, str]]:
        return [
            (path, "removed" if not is_there else "modified" if was_there else "created")
            for path, (was_there, is_there) in sorted(self._files.items())
        ]


def _is_reported(path: str) -> bool:
    return path[:1] != "/" and not is_kept_copy(path)
