"""Asking one document's worker, which may hang, die or lie. The next question gets a new one."""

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
from ...sandbox.host.launcher import ConfinementError, Worker, describe_exit, log_fault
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
# Opening a document again is slow. So one that another thread is working through counts as idle
# only after a pause, and otherwise gives way to those who wait only at the end of its turn.
_PAUSE_SECONDS, _TURN_SECONDS = 0.05, 1.0


class Connection:
    """Failures are refusals. No process starts until a question needs one."""

    def __init__(
        self,
        parser: Parser,
        subject: str,
        file: int | None,
        arguments: tuple[object, ...] = (),
        cache: Cache | None = None,
        status: os.stat_result | None = None,
    ) -> None:
        """Takes over the descriptor `file`, by which a worker gets the file that has `status`.

        Messages call the document `subject`.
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
        self._started_at: float | None = None  # of a worker that has yet to answer
        self._last_thread = 0
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._worker: Worker | None = None
        self._is_asked = False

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
        """Let a worker begin on what will be asked next, if one can be had at once."""
        with self._lock, contextlib.suppress(OSError, Closed, Expired, ConfinementError):
            if worker := self._new_worker():
                self._worker, self.last_used = worker, time.monotonic()
                worker.channel.send_frame(_frame(Question(method, ())))
                self._is_asked = True

    def ask(self, shape: object, method: str, *arguments: object, keep: bool = False) -> Any:
        """What the parser's method returns, once that has been seen to have `shape`.

        With `keep`, the answer is cached for later runs, so nobody may change it.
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
        """For members that return no Result, and so can't return an Err."""
        try:
            return self.ask(shape, method, *arguments, keep=keep)
        except UnwrapError as refusal:
            raise Unreadable(refusal.error, refusal.code) from None

    @property
    def identity(self) -> Hashable | None:
        """What is equal for two connections to the same unchanged file. None if that is unsure."""
        return self._version and (self._parser, self.subject, self._version)

    @property
    def has_worker(self) -> bool:
        return self._worker is not None

    def require_open(self) -> None:
        if not self._close_file.alive:
            raise ValueError(f"this {self._parser.noun.partition(' ')[2]} is closed")

    def give_up_if_idle(self) -> bool:
        is_mine = self._last_thread == threading.get_ident()
        if not (is_mine or time.monotonic() - self.last_used > _PAUSE_SECONDS):
            return False
        if not self._lock.acquire(blocking=False):
            return False
        try:
            self._drop_workers()
        finally:
            self._lock.release()
        return True

    def close(self) -> None:
        with self._lock:
            self._drop_workers()
            self._close_file()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _guarded_answer(self, question: Question) -> object:
        try:
            answer = self._answer(question)
            if fault := _fault_in(answer):  # its worker is ending
                log_fault(fault)
                refuse("internal_error", _OUR_FAULT)
        except BaseException as error:  # a worker may be halfway through a question or an answer
            self._drop_workers()
            if isinstance(error, OSError):
                self._explain(error)
            raise
        self.last_used, self._last_thread = time.monotonic(), threading.get_ident()
        if self._started_at is not None:  # a turn is at least as long as the opening was
            opening, self._started_at = self.last_used - self._started_at, None
            self._turn_ends = self.last_used + max(_TURN_SECONDS, opening)
        if worker_cap.seats.are_wanted and self.last_used > self._turn_ends:
            self._drop_workers()
        return answer

    def _answer(self, question: Question) -> object:
        frame, context, failures = _frame(question), current_run(), self._parser.failures
        is_asked, self._is_asked = self._is_asked, False
        if self._worker and not is_asked and self._worker.channel.has_news():  # it died while idle
            self._drop_worker()
        worker = self._worker = self._worker or self._new_worker() or self._wait_for_worker()
        worker.channel.deadline = min(time.monotonic() + self._parser.seconds, context.deadline.at)
        try:
            with context.deadline.interruptible(worker.kill):
                with contextlib.suppress(Closed):  # a worker that has died may have said why
                    if not is_asked:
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
        """None if the process has as many as it may, and all are busy."""
        return worker_cap.seats.seat(self, self._start_worker, wait=False)

    def _wait_for_worker(self) -> Worker:
        self._drop_workers()  # or two documents could each wait for the other's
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
            with contextlib.suppress(Closed, Expired):  # the first question will show it
                worker.channel.send_frame(self._opening)
        except BaseException:
            worker.close()
            raise
        self._started_at = time.monotonic()
        return worker

    def _drop_workers(self) -> None:
        """A subclass may have more than one."""
        self._drop_worker()

    def _drop_worker(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker, self._is_asked = None, False
            self._pool.refill()

    def _too_slow(self) -> NoReturn:
        current_run().deadline.check()
        self._fail("resource_limit", self._parser.failures.too_slow)

    def _explain(self, error: OSError) -> NoReturn:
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
