"""Atomic runs, dry runs, and a staged session's changes. Loaded on first use."""

import contextlib
import contextvars
from collections.abc import Callable
from typing import TypeVar

import attrs

from ...capabilities.core.changes import Change
from ...capabilities.fs.directory import explained
from ...capabilities.fs.staging import review
from ...capabilities.fs.staging.commit import commit
from ...capabilities.fs.staging.stage import Stage
from ...capabilities.fs.workspace import Workspace
from ...sandbox.protocol import messages
from ...sandbox.results import Err, Ok, Result, UnwrapError
from ..outcome import Failure, Outcome
from .grants import Terms
from .interpreter import Interpreter
from .job import Job

T = TypeVar("T")


class Staged:
    def __init__(self, terms: Terms) -> None:
        self.stage = Stage(terms.open_directory or terms.directory)

    def changes(self) -> list[Change]:
        return _outside_any_run(lambda: review.changes(self.stage))

    def diff(self) -> str:
        return _outside_any_run(lambda: review.diff(self.stage))

    def commit(self, workspace: Workspace | None) -> Result[None]:
        """A file that is still open for writing stays in the stage, for what is yet to come."""
        still_open = frozenset(file.path for file in workspace.being_changed()) if workspace else ()
        try:
            _outside_any_run(lambda: commit(self.stage))
            _outside_any_run(lambda: self.stage.clear(but=frozenset(still_open)))
        except UnwrapError as refusal:
            return Err(refusal.error, refusal.code)
        return Ok(None)

    def discard(self, workspace: Workspace | None) -> None:
        if workspace:
            workspace.discard()
        self.stage.clear()


def perform_atomically(job: Job) -> Outcome:
    with contextlib.closing(_Attempt(job)) as attempt:
        outcome = attempt.perform()
        if outcome.ok and not job.is_unwanted:
            landed = attempt.commit(None)
            if not isinstance(landed, Err):
                return outcome
            outcome = _failed(outcome, landed)
    note = ["The run was atomic, so no file was changed."] * bool(outcome.changes)
    warnings = outcome.warnings + note
    return attrs.evolve(outcome, value=None, files=[], changes=[], warnings=warnings)


def perform_dry(job: Job) -> tuple[Outcome, str]:
    """The outcome has the changes that would have been made. With it comes their diff."""
    with contextlib.closing(_Attempt(job)) as attempt:
        return attempt.perform(), attempt.diff()


class _Attempt(Staged):
    def __init__(self, job: Job) -> None:
        super().__init__(job.terms)
        self._job = job

    def perform(self) -> Outcome:
        outcome = Interpreter(self._job.terms, messages.RUN, self.stage).perform(self._job)
        try:
            return attrs.evolve(outcome, changes=self.changes())
        except UnwrapError as refusal:
            return _failed(outcome, refusal)

    def close(self) -> None:
        self.discard(None)


def _failed(outcome: Outcome, cause: Err | UnwrapError) -> Outcome:
    return attrs.evolve(outcome, error=Failure("err", cause.error, cause.code), exit_code=1)


def _outside_any_run(action: Callable[[], T]) -> T:
    """If a capability asks for this, its own run's limits and stage have no say in it."""
    with explained("the staged changes"):
        return contextvars.Context().run(action)
