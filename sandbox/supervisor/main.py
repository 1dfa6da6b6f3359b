"""A supervisor's event loop. It ends when the application closes its socket, or dies."""

import contextlib
import ctypes
import errno
import gc
import math
import mmap
import os
import resource
import select
import signal
import socket
import sys
import time
from typing import Any

from ..files.errors import failure
from ..protocol import supervision as said
from ..protocol.descriptors import Closed
from ..protocol.messages import NO_GRANTS, Grants
from ..protocol.spinning import Spinner
from ..protocol.supervision import Link
from ..results import UnwrapError
from .branching.division import Division, refusing
from .supervision import Supervision
from .system.library import Library

_ORDERS_THAT_CANCEL_QUESTIONS = said.EndStep, said.Detach, said.Branch
_BRANCH_DESCRIPTORS = 7
_CLONE, _CLONE_PARENT = {"x86_64": 56, "aarch64": 220}, 0x8000


def main() -> None:
    gc.enable()
    orders, news, page = map(int, sys.argv[2:])
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # outlive the application, to clean up
    with contextlib.suppress(ValueError):  # we pin every file that a run is writing
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    loop = Loop(orders, news, page)
    try:
        with contextlib.suppress(Closed, ConnectionError):
            loop.run()
    finally:
        if loop.supervision:
            loop.supervision.detach()
    os._exit(0)


class Loop:
    """Serves the application's orders and the worker's calls, on one thread.

    The `orders` socket carries the application's requests and their answers. The `news` socket
    carries the messages that the supervisor starts, and their replies. `page` is the shared memory
    for the meters.
    """

    def __init__(self, orders: int, news: int, page: int) -> None:
        self._connect(orders, news, page)
        self._library = Library(NO_GRANTS)
        self._spinner = Spinner()

    def _connect(self, orders: int, news: int, page: int) -> None:
        self.supervision: Supervision | None = None
        self._orders, self._news = (Link(socket.socket(fileno=each)) for each in (orders, news))
        self._page = mmap.mmap(page, said.METERS_BYTES)
        self._meters = memoryview(self._page).cast("d")
        os.close(page)
        self._holds = 0  # while this is above 0, the worker's calls are not served
        self._is_answering = self._is_asking = self._has_answered = False
        self._deferred: list[tuple[Any, list[int]]] = []

    def run(self) -> None:
        while True:
            if self._deferred:
                self._handle(*self._deferred.pop())
            elif self._serve_until(self._orders, serves_worker=True):
                self._handle(*self._orders.receive())

    def _serve_until(self, *links: Link, serves_worker: bool) -> Link | None:
        """Serve the worker and run the periodic checks until a link has a message, and return it.

        Return None if anything else happened that the caller must look at first.
        """
        poller, run = select.poll(), self.supervision
        by_number = {link.socket.fileno(): link for link in links}
        for number, link in by_number.items():
            if link.has_unread:
                return link
            poller.register(number, select.POLLIN)
        is_serving = run and run.is_serving and serves_worker and not self._holds
        frontend = run.frontend if run and is_serving else None
        if frontend:
            poller.register(frontend.descriptor, select.POLLIN)
        while not (serves_worker and self._deferred):
            timeout = None
            if run and (next_check := run.next_check) != math.inf:
                timeout = (next_check - time.monotonic()) * 1000
                if timeout <= 0:
                    run.check()
                    return None  # a check may have read ahead from the application
            expects_more, self._has_answered = self._has_answered, False
            ready = (expects_more and self._spinner.watch(poller)) or poller.poll(timeout)
            for number, events in ready:
                if number in by_number:
                    return by_number[number]
                assert frontend and run
                if events & select.POLLIN:
                    frontend.serve()
                    if self._orders.has_unread or self._holds:
                        return None
                if events & select.POLLHUP:  # the worker has died
                    poller.unregister(number)
        return None

    def _handle(self, order: Any, descriptors: list[int]) -> None:
        run = self.supervision
        match order:
            case said.Attach():
                self._holds = 0
                self.supervision = self._supervise(order, descriptors)
            case said.Adopt() if run:
                self._library = Library(Grants(*order.library)) if order.library else self._library
                run.adopt(order, descriptors, self._library)
            case said.BeginStep() if run:
                run.begin_step(order)
            case said.Serve() if run:
                run.serve()
            case said.Detach() if run:
                self.supervision = None
                run.detach()
            case said.Branch() if run:
                self._branch(run, order, descriptors)
            case said.Hold(is_on):
                self._holds = max(self._holds + (1 if is_on else -1), 0)
            case _:
                assert run
                self._answer(run, order, descriptors)

    def _supervise(self, terms: said.Attach, descriptors: list[int]) -> Supervision:
        return Supervision(terms, descriptors, self._meters, self._ask, self._news.send)

    def _branch(self, run: Supervision, order: said.Branch, descriptors: list[int]) -> None:
        """Clone this process for a new branch. The original answers with the clone's pid."""
        try:
            with refusing():
                if len(descriptors) < _BRANCH_DESCRIPTORS:
                    raise failure(errno.EMFILE)
                division = Division(run, order)
                try:
                    clone = _clone()
                except OSError:
                    division.close()
                    raise
        except UnwrapError as error:
            answer = said.Answer(None, (error.error, error.code), [])
        else:
            if not clone:
                return self._become_branch(division, *descriptors)
            division.close()
            self._holds += 1  # until the step ends, since the clone is copying the files
            answer = said.Answer(clone, None, [])
        for descriptor in descriptors:
            os.close(descriptor)
        return self._orders.send(answer)

    def _become_branch(
        self, division: Division, orders: int, news: int, page: int, stderr: int, *streams: int
    ) -> None:
        """Take over the branch, in the clone, and close every descriptor of the session.

        They are closed by number. So a `Supervision` that can branch must hold no socket or file
        object, which would close its number again when it is garbage collected.
        """
        self.supervision = None  # a failure must not clean up the session's files
        os.dup2(stderr, 2)
        self._meters.release()
        for each in (self._orders, self._news, self._page):
            each.close()
        listed = {*map(int, os.listdir("/proc/self/fd"))} - {0, 1, 2, orders, news, page}
        inherited = [number for number in listed if os.path.lexists(f"/proc/self/fd/{number}")]
        self._connect(orders, news, page)
        try:
            with refusing():
                self.supervision = division.new_supervision(self._supervise)
                answer = said.Answer(division.copy_into(self.supervision, *streams), None, [])
        except UnwrapError as error:
            answer = said.Answer(None, (error.error, error.code), [])
        for descriptor in inherited:
            os.close(descriptor)
        self._orders.send(answer)

    def _answer(self, run: Supervision, order: Any, descriptors: list[int]) -> None:
        value, refusal, given = None, None, []
        was_answering, self._is_answering = self._is_answering, True
        umask = os.umask(0o022)  # an order may come in the middle of a call of the worker
        try:
            match order:
                case said.Use():
                    self._has_answered = True
                    value = run.use(order, descriptors)
                    if order.method == "open_for_parser":
                        assert isinstance(value, tuple)
                        value, *given = value
                case said.Manage(method, arguments):
                    value = getattr(run, method)(*arguments)
                case said.EndStep():
                    self._holds = 0
                    value = run.end_step(order)
        except UnwrapError as error:
            refusal = error.error, error.code
        finally:
            self._is_answering = was_answering
            os.umask(umask)
        # During a step the worker may still fetch a refusal's message, which withdraws its warning.
        # So those warnings wait for the end of the step.
        warnings = [] if run.is_in_a_step else run.space.warnings[:]
        del run.space.warnings[: len(warnings)]
        try:
            self._orders.send(said.Answer(value, refusal, warnings), given)
        finally:
            for descriptor in given:
                os.close(descriptor)

    def _ask(self, question: said.Ask | said.DiskUse) -> Any:
        """Ask the application, and return its reply. Its `on_call` may use `fs` meanwhile."""
        if self._is_answering:  # ask the thread that is waiting for our answer
            self._orders.send(question)
            while type((message := self._orders.receive())[0]) is not said.Reply:
                self._deferred.insert(0, message)
            return message[0].value
        if self._deferred or self._is_asking:
            return _without_reply(question)
        self._news.send(question)
        self._is_asking = True
        try:
            return self._await_reply(question)
        finally:
            self._is_asking = False

    def _await_reply(self, question: said.Ask | said.DiskUse) -> Any:
        while True:
            link = self._serve_until(self._news, self._orders, serves_worker=False)
            if link is self._news:
                return self._news.receive()[0].value
            if link:
                message = self._orders.receive()
                if isinstance(message[0], _ORDERS_THAT_CANCEL_QUESTIONS):
                    self._deferred.append(message)
                    return _without_reply(question)
                self._handle(*message)


def _without_reply(question: said.Ask | said.DiskUse) -> None:
    """Handle an unanswered question: a file call fails, and the ledger keeps its old figures."""
    if isinstance(question, said.Ask):
        raise failure(errno.ECANCELED)


def _clone() -> int:
    """Fork with CLONE_PARENT, so that the clone is the application's child like any supervisor."""
    arguments = _CLONE[os.uname().machine], _CLONE_PARENT | signal.SIGCHLD, 0, 0, 0, 0
    if (pid := int(ctypes.PyDLL(None, use_errno=True).syscall(*map(ctypes.c_long, arguments)))) < 0:
        raise failure(ctypes.get_errno())
    return pid
