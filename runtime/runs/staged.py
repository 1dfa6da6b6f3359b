"""Atomic runs, dry runs, and the changes of a staged session.

All three use a stage: the supervisor holds changes back from the data directory until a commit.
This module is imported on first use.
"""

import contextlib
import difflib
import os
from typing import Any

import attrs

from ...capabilities.fs.text import decode_text
from ...sandbox.host.file_client import LOST, FileClient
from ...sandbox.protocol import messages
from ...sandbox.protocol.supervision import Manage
from ...sandbox.results import Err, Ok, Result, UnwrapError, refuse
from ..outcome import Change, Failure, Outcome
from .files import new_client
from .interpreter import Interpreter
from .job import Job

_MOST_BYTES_COMPARED = 1 << 20  # a larger file gets a one-line diff
_MOST_LINES_COMPARED = 20_000
_LONGEST_DIFF = 1 << 20


class Staged:
    """The host's handle on a stage. The supervisor creates the stage when a file is first used."""

    def __init__(self, files: FileClient) -> None:
        self._files = files

    def changes(self) -> list[Change]:
        return [Change(*change) for change in self._manage("review", "changes") or ()]

    def diff(self) -> str:
        """Return a unified diff. A binary or very long file gets a single line."""
        parts, size = [], 0
        for change in self.changes():
            most = _MOST_BYTES_COMPARED if size < _LONGEST_DIFF else -1
            parts.append(_diff_of(change, self._manage("review", "both_sides", change.path, most)))
            size += len(parts[-1])
        return "".join(parts)

    def commit(self) -> Result[None]:
        try:
            self._manage("commit")
        except UnwrapError as refusal:
            return Err(refusal.error, refusal.code)
        return Ok(None)

    def discard(self) -> list[tuple[int, int]]:
        """Drop the changes. Return the device and inode of each staged file still open to write."""
        self._files.has_lost_stage = False  # a new supervisor may have staged more since
        with contextlib.suppress(UnwrapError):
            return list(self._manage("discard") or ())
        self._files.has_lost_stage = False
        return []

    def _manage(self, method: str, *arguments: object) -> Any:
        """Call a method of the supervisor's. Return False if no supervisor has been taken yet."""
        if not self._files.has_lost_stage:
            try:
                return self._files.is_attached and self._files.request(Manage(method, arguments))[0]
            except UnwrapError:
                if not self._files.has_lost_stage:
                    raise
                if method == "commit":
                    fate = "The next run finishes the commit if it had begun to land."
                    refuse("io_error", f"{LOST}. {fate} Call discard() to go on.")
        refuse("io_error", f"{LOST}, and the staged changes with it. Call discard() to go on.")


def perform_atomically(job: Job) -> Outcome:
    """Run the job on a stage, and commit its changes only if it succeeds."""
    with contextlib.closing(_Attempt(job)) as attempt:
        outcome = attempt.perform()
        if outcome.ok and not job.is_unwanted:
            landed = attempt.commit()
            if not isinstance(landed, Err):
                return outcome
            outcome = _failed(outcome, landed)
    note = ["The run was atomic, so no file was changed."] * bool(outcome.changes)
    warnings = outcome.warnings + note
    return attrs.evolve(outcome, value=None, files=[], changes=[], warnings=warnings)


def perform_dry(job: Job) -> tuple[Outcome, str]:
    """Run the job on a stage that is then discarded. Return its outcome and its diff."""
    with contextlib.closing(_Attempt(job)) as attempt:
        outcome = attempt.perform()
        return outcome, attempt.diff() if outcome.changes else ""


class _Attempt(Staged):
    """A single run on a stage of its own."""

    def __init__(self, job: Job) -> None:
        super().__init__(new_client(job.terms, is_staged=True))
        self._job = job

    def perform(self) -> Outcome:
        outcome = Interpreter(self._job.terms, messages.RUN, self._files).perform(self._job)
        try:
            return attrs.evolve(outcome, changes=self.changes())
        except UnwrapError as refusal:
            return _failed(outcome, refusal) if outcome.ok else outcome

    def close(self) -> None:
        try:
            self.discard()
        finally:
            self._files.close()


def _failed(outcome: Outcome, cause: Err | UnwrapError) -> Outcome:
    return attrs.evolve(outcome, error=Failure("err", cause.error, cause.code), exit_code=1)


def _diff_of(change: Change, sides: list[bytes | None]) -> str:
    names, texts = [f"a/{change.path}", f"b/{change.path}"], list(map(_lines, sides))
    for side, absence in enumerate(("created", "removed")):
        if change.kind == absence:
            names[side], texts[side] = os.devnull, []
    old_name, new_name = (name if name.isprintable() else ascii(name) for name in names)
    old, new = texts
    lines = [] if old is None or new is None else difflib.unified_diff(old, new, old_name, new_name)
    ended = (
        line if line[-1] == "\n" else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
    return "".join(ended) or f"Files {old_name} and {new_name} differ\n"


def _lines(data: bytes | None) -> list[str] | None:
    """Split a file into lines, or return None if it is not text or is too long to compare."""
    with contextlib.suppress(UnwrapError):
        if data is not None and "\0" not in (text := decode_text(data, "", None)):
            *whole, last = text.split("\n")
            lines = [line + "\n" for line in whole] + [last] * bool(last)
            return lines if len(lines) <= _MOST_LINES_COMPARED else None
    return None
