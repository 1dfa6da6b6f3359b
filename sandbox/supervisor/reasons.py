"""A trapped call can return only an errno, so a refusal's reason is kept until it is asked for.

A reason that nobody asks for becomes a warning, since native code and `os.walk` swallow errors.
"""

import errno

from ..files.errors import as_errno
from ..files.workspace import Workspace
from ..results import UnwrapError
from .system import NotFound

_MOST_KEPT = 1000
_ANY_THREAD = 0


class Reasons:
    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._last: dict[tuple[int, int], tuple[int, str]] = {}  # by thread and errno

    def note(self, thread: int, error: OSError | UnwrapError) -> int:
        """Return the errno for a call that has failed."""
        number, message = reason = as_errno(error)
        if isinstance(error, NotFound):
            number = errno.ENOENT
        elif message:
            self._space.warn(_as_warning(message))
        if message or self._last:
            if len(self._last) >= _MOST_KEPT:  # most are of threads that have ended
                self._last.clear()
            self._last[thread, number] = self._last[_ANY_THREAD, number] = reason
        return number

    def explain(self, thread: int, number: int) -> tuple[int, str]:
        """Return the errno and words to raise for the last call that failed with `number`."""
        reason = self._last.get((thread, number)) or self._last.get((_ANY_THREAD, number))
        if reason and (warning := _as_warning(reason[1])) in self._space.warnings:
            self._space.warnings.remove(warning)
        return reason or (number, "")


def _as_warning(message: str) -> str:
    return f"A file could not be used: {message}"
