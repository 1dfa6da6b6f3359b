"""One named session, which is either awake in a worker or saved on disk.

The workspace's record lists the sessions that are awake. A name that is on that list, but has
neither a worker nor a saved file, has been lost. Its next step starts clean, and gets a warning.
`Sessions` calls the blocking methods on threads, and one at a time, except for `close`.
"""

import contextlib
import logging
import threading
from collections.abc import Iterator
from contextvars import ContextVar

import attrs

from ....sandbox.protocol.supervision import DiskUse
from ....sandbox.results import UnwrapError
from ...outcome import Call, Failure, Outcome
from ...runs.grants import OnCall
from ...runs.job import Job
from ...runs.runner import Runner
from ...runs.transcript import shortened
from ...session import Session, resumed, run_as_step
from ..refusals import Refusal
from .workspace import Workspace

NEVER_BEGAN = Outcome(error=Failure("interrupted", "The run was stopped before it began."))
# The `on_call` of the latest step of the session that the current thread is working on.
_LAST_ON_CALL: ContextVar[OnCall | None] = ContextVar("capsand_last_on_call")
# A busy machine can cause these failures to resume, so they must not cost the saved file.
_TRANSIENT_CAUSES = ("The host could not run the script", "was stopped at its time limit")
_NOT_RESUMED = "This session's earlier names and handles were lost, so this step started clean."
_LOST = (
    "This session's earlier names and handles were lost: the service was restarted before it "
    "could save them, they were too large to save (--max-disk), or a step had to be killed. "
    "This step started clean. The files are still there."
)


def no_such_session() -> Refusal:
    message = "The workspace has no session of that name."
    return Refusal(404, "session_not_found", message, "A run with that name starts one.")


class NamedSession:
    def __init__(self, name: str, workspace: Workspace) -> None:
        self.name, self.workspace = name, workspace
        self.users = 0
        self.last_used = 0.0
        self.is_busy = self.is_closed = self.has_begun = False
        self._session: Session | None = None
        self._lock = threading.Lock()  # `close` may be called while the session wakes
        self._on_call: OnCall | None = None
        self._loss = ""  # a warning about lost state that no client has received yet
        self._step: Job | None = None
        self._is_abandoned = False
        self._is_still_saved = False  # it has been resumed, but no step or fork has used it yet

    @property
    def has_worker(self) -> bool:
        return self._session is not None

    def run(self, job: Job) -> Outcome:
        self._step, self._is_abandoned, self._on_call = job, False, job.terms.on_call
        try:
            with self._awake() as session:
                if job.context.deadline.is_interrupted:
                    return NEVER_BEGAN
                self._drop_saved_files()
                outcome = run_as_step(session, job)
        finally:
            self._step = None
        if self._loss:
            outcome = attrs.evolve(
                outcome, warnings=[self._loss, *outcome.warnings], state_lost=True
            )
        self._loss = _LOST if self._is_abandoned and outcome.state_lost else ""
        return outcome

    def copy(self) -> Session:
        """Fork the session. Pass the result to the `adopt` of the new `NamedSession`."""
        if not (self._session or self.workspace.saved.find(self.name)):
            raise no_such_session()
        try:
            with self._awake() as session:
                branch = session.fork()
                self._drop_saved_files()  # a fork runs the script's at-fork hooks
                return branch
        except RuntimeError as error:
            advice = "End that in a step of the session, and fork it again."
            raise Refusal(409, "not_forkable", str(error), advice) from None

    def adopt(self, session: Session, source: "NamedSession") -> None:
        self._session, self.has_begun = session, True
        self._loss, self._on_call = source._loss, source._on_call

    def note(self, *, is_open: bool) -> bool:
        """Update the workspace's record. Return whether it listed the session before."""
        with contextlib.suppress(UnwrapError):  # a full disk need not stop a step
            return self.workspace.record.note_session(self.name, is_open=is_open)
        return False

    def interrupt(self) -> None:
        """Interrupt the current step, even if it is still waiting for the session to resume."""
        if step := self._step:
            step.context.deadline.interrupt()

    def abandon_step(self) -> None:
        """Stop a step whose client has gone. An interrupt keeps the variables, unlike a kill."""
        self._is_abandoned = True
        self.interrupt()

    def save(self) -> None:
        """Save the session and end its worker. If saving fails, the record shows it as lost."""
        session, self._session = self._session, None
        if session is None:
            return
        _LAST_ON_CALL.set(self._on_call)
        if self._is_still_saved:
            session.close()
            self.note(is_open=False)
            return
        saved, disk, size = self.workspace.saved, self.workspace.disk, 0
        try:
            with session:
                size = 0 if self._loss else saved.save(self.name, session)
        except (OSError, RuntimeError, ValueError) as error:
            cause = type(error).__name__  # the message may hold the script's data
            logging.getLogger("capsand").error(
                "A session of %s could not be saved: %s", self.workspace.name, cause
            )
        room = disk.room(self, use := DiskUse(size, 2))
        if has_room := bool(size) and room.size >= 0 and room.files >= 0:
            self.note(is_open=False)
        else:
            saved.remove(self.name)
        disk.end_step(self, use if has_room else DiskUse())

    def close(self) -> None:
        _LAST_ON_CALL.set(self._on_call)
        with self._lock:
            session, self._session = self._session, None
        if session:
            session.close()

    @contextlib.contextmanager
    def _awake(self) -> Iterator[Session]:
        _LAST_ON_CALL.set(self._on_call)
        try:
            with self._lock:
                if self.is_closed:
                    raise RuntimeError
                session = self._session = self._session or self._wake()
            yield session
        except RuntimeError:
            if not self.is_closed:
                raise
            message = "The session was deleted while this request waited."
            raise Refusal(409, "session_deleted", message, "Send it again for a new one.") from None

    def _wake(self) -> Session:
        runner = Runner(attrs.evolve(self.workspace.runner.terms, on_call=_apply_last_approvals))
        saved, was_open = self.workspace.saved.find(self.name), self.note(is_open=True)
        self.has_begun, self._is_still_saved = True, saved is not None
        self._loss = _LOST if was_open and not saved else ""
        if not saved:
            return runner.session()
        try:
            return resumed(runner.session(), saved)
        except (FileNotFoundError, RuntimeError, ValueError) as error:
            cause = shortened(str(error).replace(str(saved), "The saved session"), 1000)
            if any(transient in cause for transient in _TRANSIENT_CAUSES):
                advice = "The session is still saved. Try again, or delete it to start clean."
                raise Refusal(503, "resource_limit", cause, advice) from None
            self._loss = f"{_NOT_RESUMED} {cause}"
            return runner.session()

    def _drop_saved_files(self) -> None:
        """Delete the files once they go out of date, or a crash would roll the session back."""
        if self._is_still_saved:
            self.workspace.saved.remove(self.name)
            self._is_still_saved = False


def _apply_last_approvals(call: Call) -> object:
    """Apply the latest step's approvals, since saving, forking and closing run script code too."""
    on_call = _LAST_ON_CALL.get(None)
    return on_call and on_call(call)
