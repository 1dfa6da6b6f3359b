"""Keeps the message of each refusal, since a trapped call itself can return only an errno.

The worker fetches the message by reading the link at `paths.REASONS`. A message that is never
fetched becomes a warning, because native code and `os.walk` swallow errors.

SQLite first opens every file for reading and writing, and settles for reading if that is refused.
Such a refusal does a query no harm, so it becomes a warning only if the step fails.
"""

import errno

from ..files.errors import as_errno
from ..files.workspace import Workspace
from ..results import UnwrapError
from .processes.table import ProcessRefusal
from .system.view import NotFound

_MOST_KEPT = 1000
_ANY_THREAD = 0


class Reasons:
    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._last: dict[tuple[int, int], tuple[int, str]] = {}  # by thread and errno
        self._refused_update: tuple[str, str] | None = None  # the latest path, and its warning

    def note(self, thread: int, error: OSError | UnwrapError, is_of_a_program: bool) -> int:
        """Record why a call failed, and return its errno.

        A program probes many paths and reports its own failures, so of its file errors only a
        resource limit becomes a warning.
        """
        number, message = reason = as_errno(error)
        if isinstance(error, NotFound):
            number = errno.ENOENT
        elif isinstance(error, ProcessRefusal):
            self._space.warn(message)
        elif message and (not is_of_a_program or getattr(error, "code", "") == "resource_limit"):
            self._space.warn(_as_warning(message))
        if message or self._last:
            if len(self._last) >= _MOST_KEPT:  # most belong to threads that have ended
                self._last.clear()
            self._last[thread, number] = self._last[_ANY_THREAD, number] = reason
        return number

    def note_refused_update(self, path: str, refusal: UnwrapError) -> None:
        """Note a refused open with O_RDWR, unless another refusal has earned the same warning."""
        if (warning := _as_warning(as_errno(refusal)[1])) not in self._space.warnings:
            self._refused_update = path, warning

    def note_read(self, path: str) -> None:
        """Note an open with O_RDONLY, which may be the fallback after a refused update."""
        if self._refused_update and self._refused_update[0] == path:
            warning, self._refused_update = self._refused_update[1], None
            if warning in self._space.warnings:
                self._space.warnings.remove(warning)
                self._space.warning_on_failure = warning

    def explain(self, thread: int, number: int) -> tuple[int, str]:
        """Return the errno and message of the last failure with `number`, and drop its warning."""
        if number == errno.EFBIG:
            return errno.EDQUOT, self._space.ledger.size_message
        reason = self._last.get((thread, number)) or self._last.get((_ANY_THREAD, number))
        for warning in (reason[1], _as_warning(reason[1])) if reason else ():
            if warning in self._space.warnings:
                self._space.warnings.remove(warning)
        return reason or (number, "")


def _as_warning(message: str) -> str:
    return f"A file could not be used: {message}"
