"""The host's connection to the worker that parses one document.

The worker reads a hostile file, so it may hang, die or lie. Each question has a deadline, and each
answer must have an expected shape. The connection keeps the file open, so after a failure, or after
giving its worker up to another document, it starts a new worker for the next question.
"""

import contextlib
import copy
import errno
import os
import threading
import time
import weakref
from collections.abc import Hashable
from typing import Any, NoReturn, Self

from ...sandbox.host import forks
from ...sandbox.host.launcher import ConfinementError
from ...sandbox.host.worker import Worker, describe_exit, log_fault
from ...sandbox.protocol import messages, wire
from ...sandbox.protocol.channel import Expired
from ...sandbox.protocol.descriptors import Closed
from ...sandbox.results import Err, Ok, UnwrapError
from . import worker_cap
from .annotations import spell
from .branching import Branch
from .cache import Cache, version_of
from .context import current_run
from .parser_messages import RAISED, Opening, Question
from .parsers import Parser
from .refusals import Unreadable, refuse
from .shapes import check_for

_LONGEST_ERROR = 500
_OUR_FAULT = (
    "capsand's own code failed here, which says nothing against the file. The application's log "
    "has the cause. Other calls may still work."
)
# Reopening a document is slow. So a document that another thread is using counts as idle only after
# a pause. While it is busy, it yields its worker to waiting documents only after a full turn.
_PAUSE_SECONDS, _TURN_SECONDS = 0.05, 1.0


class Connection:
    """Every failure is raised as UnwrapError. No process starts until a question needs one."""

    def __init__(
        self,
        parser: Parser,
        subject: str,
        file: int | None,
        arguments: tuple[object, ...] = (),
        cache: Cache | None = None,
        status: os.stat_result | None = None,
    ) -> None:
        """Take ownership of the descriptor `file`, through which workers get the document.

        `status` is the document's `stat` result, and error messages call the document `subject`.
        """
        self._close_file = weakref.finalize(self, _close, file)
        self.subject = subject
        self.status = status
        self._parser = parser
        self._pool = parser.pool
        self._file = file
        self._opening = _frame(Opening(parser.seconds, arguments))
        self._cache = cache or Cache()
        secret = self._opening if any(each is not None for each in arguments) else b""
        self._version = None if cache is None or status is None else version_of(status, secret)
        self.last_used = self._turn_ends = 0.0
        self._started_at: float | None = None  # set until a new worker has first answered
        self._last_thread = 0
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._worker: Worker | None = None
        self._was_asked_ahead = False

    def for_branch(self, branch: Branch) -> Self:
        """Return another connection to the same file, or to the branch's copy of it."""
        twin = copy.copy(self)
        if self._file is not None:
            twin._file = branch.for_parser(self._file, self.status)
        twin._close_file = weakref.finalize(twin, _close, twin._file)
        twin.after_fork()
        forks.watch(twin)
        return twin

    def ask_ahead(self, method: str) -> None:
        """Send the next question early, if a worker is available without waiting."""
        with self._lock, contextlib.suppress(OSError, Closed, Expired, ConfinementError):
            if worker := self._new_worker():
                self._worker, self.last_used = worker, time.monotonic()
                worker.channel.send_frame(_frame(Question(method, ())))
                self._was_asked_ahead = True

    def ask(self, shape: object, method: str, *arguments: object, keep: bool = False) -> Any:
        """Call a method of the parser, and return its result once that is known to have `shape`.

        With `keep`, the result is cached for later runs, so the caller must not change it.
        """
        question, fits = Question(method, arguments), check_for(shape)
        key = (self._version, question) if keep and self._version else None
        with self._lock:
            self.require_open()
            if key and (kept := self._cache.get(key)):
                return kept[0]
            answer = self._guarded_answer(question)
        failures = self._parser.failures
        match answer:
            case Ok(value) if fits(value):
                if key:
                    self._cache.put(key, (value,))
                return value
            case Err(error, code) if code == RAISED:
                self._fail(failures.code, failures.raised, error)
            case Err(error, code) if code == failures.code or code in failures.other_codes:
                self._fail(code, failures.refused, error)
            case Err(error) if self._parser.blames_the_file:
                self._fail(failures.code, failures.refused, error)
        self._fail(failures.code, failures.senseless, f"{method}() gave no {spell(shape)}")

    def ask_or_raise(
        self, shape: object, method: str, *arguments: object, keep: bool = False
    ) -> Any:
        """Do what `ask` does for a member that returns no Result. A failure raises Unreadable."""
        try:
            return self.ask(shape, method, *arguments, keep=keep)
        except UnwrapError as refusal:
            raise Unreadable(refusal.error, refusal.code) from None

    @property
    def identity(self) -> Hashable | None:
        """A key that is equal for connections to the same unchanged file, or None if unsure."""
        return self._version and (self._parser, self.subject, self._version)

    @property
    def has_worker(self) -> bool:
        return self._worker is not None

    def require_open(self) -> None:
        if not self._close_file.alive:
            raise ValueError(f"this {self._parser.noun.partition(' ')[2]} is closed")

    def give_up_if_idle(self) -> bool:
        """End the workers unless another thread is using them, and return whether they ended."""
        is_mine = self._last_thread == threading.get_ident()
        if not (is_mine or time.monotonic() - self.last_used > _PAUSE_SECONDS):
            return False
        acquired: list[bool] = []
        try:
            # One C call takes the lock and records that, so Ctrl-C can't come in between.
            acquired.extend(map(self._lock.acquire, [False]))
            if acquired[0]:
                self._drop_workers()
            return acquired[0]
        finally:
            if True in acquired:
                self._lock.release()

    def close(self) -> None:
        with self._lock:
            self._drop_workers()
            self._close_file()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _guarded_answer(self, question: Question) -> object:
        """Return the worker's raw answer. Drop the worker if it fails, or if its turn is over."""
        try:
            answer = self._answer(question)
            if fault := _fault_in(answer):  # the worker is exiting
                log_fault(fault)
                refuse("internal_error", _OUR_FAULT)
        except BaseException as error:  # a worker may be halfway through a question or an answer
            self._drop_workers()
            if isinstance(error, OSError):
                self._fail_to_start(error)
            raise
        self.last_used, self._last_thread = time.monotonic(), threading.get_ident()
        if self._started_at is not None:  # a turn lasts at least as long as opening the file did
            opening, self._started_at = self.last_used - self._started_at, None
            self._turn_ends = self.last_used + max(_TURN_SECONDS, opening)
        if worker_cap.seats.are_wanted and self.last_used > self._turn_ends:
            self._drop_workers()
        return answer

    def _answer(self, question: Question) -> object:
        frame, context, failures = _frame(question), current_run(), self._parser.failures
        was_asked, self._was_asked_ahead = self._was_asked_ahead, False
        if self._worker and not was_asked and self._worker.channel.has_news():  # it died while idle
            self._drop_worker()
        worker = self._worker = self._worker or self._new_worker() or self._wait_for_worker()
        worker.channel.deadline = min(time.monotonic() + self._parser.seconds, context.deadline.at)
        try:
            with context.deadline.interruptible(worker.kill):
                with contextlib.suppress(Closed):  # a worker that has died may have said why
                    if not was_asked:
                        worker.channel.send_frame(frame)
                return worker.channel.receive()
        except Expired:
            self._too_slow()
        except (Closed, wire.Malformed):
            context.deadline.check()
            if (exit_code := worker.stop()) == messages.OUT_OF_MEMORY:
                self._fail("resource_limit", failures.out_of_memory)
            self._fail(failures.code, failures.crashed, describe_exit(exit_code))

    def _new_worker(self) -> Worker | None:
        """Start a worker, or return None if the process is at its cap and no worker is idle."""
        return worker_cap.seats.seat(self, self._start_worker, wait=False)

    def _wait_for_worker(self) -> Worker:
        self._drop_workers()  # otherwise two documents could each wait for the other's worker
        worker = worker_cap.seats.seat(self, self._start_worker, wait=True)
        assert worker
        return worker

    def _start_worker(self) -> Worker:
        try:
            worker = self._pool.take()
        except ValueError as error:  # the cause may name paths of the host
            import logging  # slow to load

            logging.getLogger("capsand").error("A parser did not start: %s", error)
            self._fail(self._parser.failures.unavailable_code, self._parser.failures.unavailable)
        try:
            worker.allow(messages.Allowance(self._parser.memory_mb), self._file)
            worker.channel.deadline = time.monotonic() + self._parser.seconds
            with contextlib.suppress(Closed, Expired):  # the first question will report the failure
                worker.channel.send_frame(self._opening)
        except BaseException:
            worker.close()
            raise
        self._started_at = time.monotonic()
        return worker

    def _drop_workers(self) -> None:
        """End all workers. A subclass that reads ahead has more than one."""
        self._drop_worker()

    def _drop_worker(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker, self._was_asked_ahead = None, False
            self._pool.refill()

    def _too_slow(self) -> NoReturn:
        current_run().deadline.check()
        self._fail("resource_limit", self._parser.failures.too_slow)

    def _fail_to_start(self, error: OSError) -> NoReturn:
        if error.errno in (errno.EMFILE, errno.ENFILE):
            text = "The host has too many files open to use {subject}. Close some, or try later."
            self._fail("resource_limit", text)
        self._fail("io_error", "No parser could be started for {subject}. Try again later.")

    def _fail(self, code: str, text: str, cause: str = "") -> NoReturn:
        parser = self._parser
        facts = {"noun": parser.noun, "seconds": parser.seconds, "memory_mb": parser.memory_mb}
        refuse(code, text.format(subject=self.subject, cause=cause[:_LONGEST_ERROR], **facts))


def _frame(message: Opening | Question) -> bytes:
    try:
        return wire.encode(message)
    except wire.TooLarge as error:
        refuse("resource_limit", f"The input is too large: {error}. Use a smaller one.")


def _fault_in(answer: object) -> messages.Fault | None:
    if type(answer) is tuple:
        with contextlib.suppress(wire.Malformed):
            if type(fault := messages.recognize(answer)) is messages.Fault:
                return fault
    return None


def _close(file: int | None) -> None:
    if file is not None:
        os.close(file)
