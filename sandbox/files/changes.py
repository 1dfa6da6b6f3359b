"""What a run has done to the data directory, for `Outcome.files` and `Outcome.changes`."""

from ..paths import after_move, is_kept_copy

MOST_CHANGES = 10_000


class ChangeLog:
    """Keeps the net effect on each path: a file that was made and then removed is no change.

    It takes paths as `Place.shown` gives them, and passes over all that are no result of the run.
    """

    def __init__(self) -> None:
        self.is_cut = False
        self._files: dict[str, tuple[bool, bool]] = {}  # whether it was there, and is now
        self._written: dict[str, bool] = {}  # in order. False: opened for writing, and unchanged

    def note(self, path: str, was_there: bool, is_there: bool) -> None:
        if not _is_a_result(path):
            return
        if path in self._files:
            was_there = self._files.pop(path)[0]
        elif len(self._files) >= MOST_CHANGES:
            self.is_cut = True
            return
        if was_there or is_there:
            self._files[path] = was_there, is_there

    def note_opened(self, path: str) -> None:
        if _is_a_result(path):
            self._written.setdefault(path, False)

    def note_written(self, path: str, *, is_new: bool = False) -> None:
        if _is_a_result(path):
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


def _is_a_result(path: str) -> bool:
    return path[:1] != "/" and not is_kept_copy(path)
