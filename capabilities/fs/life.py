"""The life of a file's new contents, from the open to their name. It is decided here alone.

A replacement is written to a draft, which takes the file's name only once it is known to be whole.
The table says what each event makes of it. Appends and native updates have no draft.
"""

import contextlib
import enum
import os
import weakref
from collections.abc import Callable

from ...sandbox.results import UnwrapError
from ..core.budget import current_budget
from ..core.refusals import refuse
from .directory import DataDirectory
from .draft import Draft, still
from .in_place import append_whole
from .place import Place


class State(enum.Enum):
    UNTOUCHED = enum.auto()  # opened for an update that has not begun
    WRITING = enum.auto()
    SET_ASIDE = enum.auto()  # closed by an exception, which may yet end the run
    DOUBTFUL = enum.auto()  # last written by a session's step that failed
    SPOILED = enum.auto()  # a write has failed
    # The three ends:
    NAMED = enum.auto()  # it is the file now
    DROPPED = enum.auto()  # the old file stays, and the run is told
    GONE = enum.auto()  # nothing is lost by letting it go


class Event(enum.Enum):
    WRITE = enum.auto()
    BAD_WRITE = enum.auto()
    CLOSE = enum.auto()  # on purpose
    FORGET = enum.auto()  # closed by a finalizer
    UNWIND = enum.auto()  # closed by an exception
    RECOVER = enum.auto()  # the script got past that exception
    BAD_STEP = enum.auto()  # a step that used it has failed, and the session goes on
    SUCCESS = enum.auto()  # of the run, or the session's end
    FAILURE = enum.auto()
    REMOVAL = enum.auto()  # the script removed the file, or began it anew


_TABLE = """
               UNTOUCHED  WRITING    SET_ASIDE  DOUBTFUL   SPOILED
    WRITE      WRITING    .          WRITING    WRITING    .
    BAD_WRITE  SPOILED    SPOILED    SPOILED    SPOILED    .
    CLOSE      GONE       NAMED      NAMED      NAMED      DROPPED
    FORGET     GONE       NAMED      .          DROPPED    DROPPED
    UNWIND     GONE       SET_ASIDE  .          DROPPED    DROPPED
    RECOVER    .          .          NAMED      .          .
    BAD_STEP   .          DOUBTFUL   DROPPED    .          .
    SUCCESS    GONE       NAMED      NAMED      DROPPED    DROPPED
    FAILURE    GONE       DROPPED    DROPPED    DROPPED    DROPPED
    REMOVAL    GONE       GONE       GONE       GONE       GONE
"""
_BEFORE, *_ROWS = (line.split() for line in _TABLE.strip().splitlines())
_NEXT = {
    (State[before], Event[event]): State[after]
    for event, *row in _ROWS
    for before, after in zip(_BEFORE, row, strict=True)
    if after != "."
}
_ENDS = (State.NAMED, State.DROPPED, State.GONE)
_LONGEST_STEM = 200  # bytes, which leaves room for the ending in a name
_MOST_KEPT = 100  # unfinished copies of one file


class NewContents:
    def __init__(self, directory: DataDirectory, place: Place, mode: str) -> None:
        """`mode` is how they land: w replaces the file, x makes it, r updates it, a adds to it."""
        self.draft = Draft(directory, place)
        self.mode = mode
        self.state = State.UNTOUCHED if mode in "ra" and place.status else State.WRITING
        self.original = place.status
        self.is_fresh = True  # opened or written in this step
        self._directory = directory
        self._copied = 0
        self._close: Callable[[], object] = weakref.finalize(self, self.draft.close)

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDS

    def start_from(self, source: int, size: int) -> None:
        """Copy that much of the old file. The copy is counted until it has taken the name."""
        current_budget().spend(size)
        self._copied, self.mode = size, "r"
        self.draft.copy_from(source, size)

    def meet(self, event: Event) -> None:
        """Raises if they were to take the name and could not. They have then been dropped."""
        self.is_fresh |= event is Event.WRITE
        before, self.state = self.state, _NEXT.get((self.state, event), self.state)
        if self.state is before or not self.has_ended:
            return
        try:
            if self.state is State.NAMED:
                self.state = State.DROPPED
                self._land()
                self.state = State.NAMED
        finally:
            if self.state is State.DROPPED:
                self._drop()
            self._close()

    def _land(self) -> None:
        path = self.draft.path
        if self.mode == "a":
            append_whole(self._directory, path, self.draft.descriptor)
        elif self.mode == "w":
            self.draft.commit()
        elif not self.draft.commit(only_if=still(self.original)):
            refuse("io_error", f"{path} changed while it was open, so this was not written.")
        elif self.original and not self._is_held(self.original):
            current_budget().spend(-self._copied)

    def _is_held(self, file: os.stat_result) -> bool:
        return current_budget().is_held(file) or self._directory.watcher.holds(file)

    def _drop(self) -> None:
        """Once a run has removed or replaced a file, this may be the only copy of its data."""
        path, kept = self.draft.path, None
        if self._directory.watcher.has_destroyed and os.fstat(self.draft.descriptor).st_size:
            with contextlib.suppress(UnwrapError):
                kept = self._keep()
        ending = f" What was written is in {kept}." if kept else ""
        current_budget().warn(f"{path} was not finished, so it was left as it was.{ending}")

    def _keep(self) -> str | None:
        folder, name = os.path.split(self.draft.path)
        stem = os.path.join(folder, os.fsdecode(os.fsencode(name)[:_LONGEST_STEM]))
        for number in range(1, _MOST_KEPT):
            if self.draft.save_as(path := f"{stem}{f'.{number}' * (number > 1)}.unfinished"):
                return path
        return None
