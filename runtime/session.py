"""`Session`: scripts that share their variables and handles, as the cells of a notebook do.

A session keeps one `Interpreter`, and so one worker, from step to step. If the worker dies, the
next step gets a new one. The files belong to the session, so a stage outlives a worker. Every
operation first waits for its turn in the session, and a step then waits under `max_concurrent`.
"""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeVar
from weakref import WeakSet

from ..capabilities.core.context import RUNNING
from ..sandbox.host import forks
from ..sandbox.protocol import messages
from ..sandbox.results import Ok, Result
from .outcome import Change, Outcome
from .runs.admission import Gate, Ticket
from .runs.commands import Text, command_for
from .runs.files import new_client
from .runs.grants import Terms
from .runs.interpreter import Interpreter
from .runs.job import SECONDS_TO_FINISH, Job, OnOutput

if TYPE_CHECKING:
    from .runs.staged import Staged

T = TypeVar("T")
_STATE_LOST = "The session's earlier names and handles were lost, so this step started clean."
_NO_TRAPS = "that needs the kernel boundary, on a kernel that can trap system calls"


class Session:
    """Made by `SandboxRuntime.session()`. Steps run one at a time, in the order of the calls."""

    def __init__(self, terms: Terms, staged: bool, all_open: "WeakSet[Session]") -> None:
        """Add the session to `all_open`, the set of sessions that its runtime closes."""
        self._files = new_client(terms, is_staged=staged)
        self._staged: Staged | None = None
        if staged:
            from .runs import staged as staging  # most applications never need it

            self._staged = staging.Staged(self._files)
        self._terms = terms
        self._turns = Gate(1)
        self._lock = forks.lock()
        self._interpreter: Interpreter | None = None
        self._running: Job | None = None
        self._has_unreported_loss = False  # the state was lost, and no Outcome has said so
        self._closed = False
        self._all_open = all_open
        all_open.add(self)
        self._pending_warnings: list[str] = []  # warnings for the next step

    def run(
        self,
        source: str,
        *,
        inputs: Mapping[str, Any] | None = None,
        seconds: float | None = None,
        on_output: OnOutput | None = None,
        stdin: str | bytes | None = None,
    ) -> Outcome:
        """Run one step, with the arguments of `SandboxRuntime.run`."""
        job = self._job(source, inputs, seconds, on_output, stdin)
        return Ticket(self._turns).around(lambda: self._step(job))

    async def arun(
        self,
        source: str,
        *,
        inputs: Mapping[str, Any] | None = None,
        seconds: float | None = None,
        on_output: OnOutput | None = None,
        stdin: str | bytes | None = None,
    ) -> Outcome:
        """Do what `run` does. Cancelling stops the worker, so the session's state is lost."""
        job = self._job(source, inputs, seconds, on_output, stdin)
        return await job.in_thread(lambda: self._step(job), Ticket(self._turns))

    def exec(
        self,
        command: str | Sequence[Text],
        *,
        stdin: str | bytes | None = None,
        cwd: Text | None = None,
        env: Mapping[str, str] | None = None,
        seconds: float | None = None,
        on_output: OnOutput | None = None,
    ) -> Outcome:
        """Run a program as a step, in the session's working directory and environment."""
        program = command_for(self._terms, command, cwd, env)
        job = self._job("", None, seconds, on_output, stdin, command=program)
        return Ticket(self._turns).around(lambda: self._step(job))

    async def aexec(
        self,
        command: str | Sequence[Text],
        *,
        stdin: str | bytes | None = None,
        cwd: Text | None = None,
        env: Mapping[str, str] | None = None,
        seconds: float | None = None,
        on_output: OnOutput | None = None,
    ) -> Outcome:
        """Do what `exec` does. Cancelling acts like `interrupt`, so the session keeps its state."""
        program = command_for(self._terms, command, cwd, env)
        job = self._job("", None, seconds, on_output, stdin, command=program)

        def stop() -> None:
            deadline = job.context.deadline
            (deadline.interrupt if self._running is job else deadline.cancel)()

        return await job.in_thread(lambda: self._step(job), Ticket(self._turns), stop)

    def fork(self) -> "Session":
        """Return a branch: an exact copy of this session as it is between two steps.

        Raise RuntimeError if the session has something that can't be copied, such as a running
        thread.
        """
        from .runs.branching import Branching

        job = self._job("", None, max(self._terms.limits.seconds, SECONDS_TO_FINISH))
        if not self._terms.pool.started.trapped:
            raise RuntimeError(f"The session can't be forked: {_NO_TRAPS}.")
        branch = Session(self._terms, self._files.is_staged, self._all_open)
        job.branching = branching = Branching(branch._files)

        def work() -> None:
            failure = self._internal_step(job).error
            if failure or job.is_unwanted or not self._interpreter:
                cause = failure.message.rstrip(".") if failure else "it has been closed"
                raise RuntimeError(f"The session can't be forked: {cause}.")
            branch._interpreter = self._interpreter.branch(branching)
            branch._pending_warnings = self._pending_warnings[:]

        try:
            Ticket(self._turns).around(work)
        except BaseException:
            branch.close()
            raise
        return branch

    def interrupt(self) -> None:
        """End the running step, if there is one, as a timeout would. Any thread may call this."""
        if running := self._running:
            running.context.deadline.interrupt()

    @property
    def changes(self) -> list[Change]:
        """The changes that `commit` would apply. The list is empty unless the session is staged."""
        return self._between_steps(lambda staged: staged.changes(), [])

    def diff(self) -> str:
        """Return the staged changes as a unified diff."""
        return self._between_steps(lambda staged: staged.diff(), "")

    def commit(self) -> Result[None]:
        """Apply all the staged changes, or none: `Err(conflict)` if a file changed meanwhile."""
        done: Result[None] = Ok(None)
        return self._between_steps(lambda staged: staged.commit(), done)

    def discard(self) -> None:
        """Drop the staged changes. The session keeps its variables."""
        self._between_steps(self._discard, None)

    def save(self, path: str | os.PathLike[str]) -> list[str]:
        """Write a file for `runtime.session(resume=path)`. Return the names that were not saved."""
        from .runs.saved_file import save

        return save(self._job(""), path, self._transfer)

    def close(self) -> None:
        """Stop any running step, end the worker, close the handles and discard the stage."""
        with self._lock:
            self._closed = True
            if running := self._running:
                return running.context.deadline.cancel()  # the step then releases everything
        self._release()

    def __reduce_ex__(self, _: object) -> NoReturn:
        """Refuse `copy` and `pickle`, because a copy would share the worker."""
        raise TypeError("a Session can't be copied or pickled. Use its fork() or save().")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """Close on a thread, so that the loop is free to await each handle's async `close`."""
        await Job(self._terms, "").in_thread(self.close, Ticket(Gate(1)))

    def _transfer(self, job: Job, transfer: messages.Transfer) -> Outcome:
        """Save or resume the session, as a step."""

        def work() -> Outcome:
            self._require_open()
            if self._staged and self._staged.changes():
                raise RuntimeError("this Session has staged changes. Commit or discard them first.")
            unreported = self._pending_warnings + [_STATE_LOST] * self._has_unreported_loss
            job.transfer = transfer._replace(
                has_supervisor=self._files.is_attached, warnings=unreported
            )
            return self._internal_step(job)

        return Ticket(self._turns).around(work)

    def _internal_step(self, job: Job) -> Outcome:
        """Run a step whose Outcome the caller never sees, and keep its warnings for the next."""
        outcome = self._step(job)
        self._pending_warnings = outcome.warnings[:]
        self._has_unreported_loss |= outcome.state_lost
        return outcome

    def _discard(self, staged: "Staged") -> None:
        still_open = staged.discard()
        if self._interpreter:
            self._interpreter.discarded += still_open

    def _between_steps(self, action: Callable[["Staged"], T], otherwise: T) -> T:
        """Apply `action` to the stage when no step is running. Without one, return `otherwise`."""
        self._require_usable()
        if not (staged := self._staged):
            return otherwise

        def work() -> T:
            self._require_open()  # a `close` during the wait has discarded the stage
            return action(staged)

        return Ticket(self._turns).around(work)

    def _job(self, *request: Any, command: messages.Command | None = None) -> Job:
        self._require_usable()
        return Job(self._terms, *request, command=command)

    def _require_usable(self) -> None:
        """Raise if the session is closed, or if the caller would deadlock on its own step."""
        self._require_open()
        if (running := self._running) and running.context is RUNNING.get():
            raise RuntimeError("a session's step can't wait for another step of the same session")

    def _step(self, job: Job) -> Outcome:
        try:
            return job.gate.around(lambda: self._perform(job))
        finally:
            # This comes first, because Ctrl-C may interrupt the wait for the lock.
            self._running = None
            with self._lock:
                is_closed = self._closed
            if is_closed:
                self._release()

    def _perform(self, job: Job) -> Outcome:
        with self._lock:
            self._require_open()
            if job.is_unwanted:  # cancelled while it waited
                return Outcome()
            self._running = job
        outcome = None
        while self._pending_warnings:
            job.context.output.warn(self._pending_warnings.pop(0))
        interpreter = self._live_interpreter(job)
        try:
            outcome = interpreter.perform(job)
            return outcome
        finally:
            self._has_unreported_loss = interpreter.has_ended and (
                job.context.deadline.is_cancelled or not outcome
            )

    def _live_interpreter(self, job: Job) -> Interpreter:
        """Return the interpreter, replacing it if its worker has ended or belongs to a parent."""
        old = self._interpreter
        if old and not old.has_ended and not old.is_inherited:
            return old
        if self._has_unreported_loss or (old and not old.has_ended):
            job.context.output.warn(_STATE_LOST)
        self._interpreter = Interpreter(self._terms, messages.STEP, self._files)
        return self._interpreter

    def _release(self) -> None:
        with self._lock:
            interpreter, self._interpreter = self._interpreter, None
        is_live = interpreter and not interpreter.has_ended and not interpreter.is_inherited
        if interpreter and is_live and (failure := interpreter.close()):
            warnings.warn(failure.message, RuntimeWarning, stacklevel=3)
        if self._staged:
            self._staged.discard()
        self._files.close()

    def _require_open(self) -> None:
        if self._closed:
            raise RuntimeError("this Session is closed")


def run_as_step(session: Session, job: Job) -> Outcome:
    """Run a job of the service, whose terms may have another `on_call` and more grants."""
    return Ticket(session._turns).around(lambda: session._step(job))


def resumed(session: Session, path: str | os.PathLike[str]) -> Session:
    """Load a saved file into a new session, and close the session if that fails."""
    from .runs.saved_file import resume

    try:
        resume(session._job(""), path, session._transfer)
    except BaseException:
        session.close()
        raise
    return session
