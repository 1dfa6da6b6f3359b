"""A supervisor's event loop. It ends when the application closes its socket, or dies."""

import contextlib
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
from .supervision import Supervision
from .system.library import Library


def main() -> None:
    gc.enable()
    orders, news, page = map(int, sys.argv[2:])
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it must outlast the application, to tidy up
    with contextlib.suppress(ValueError):  # it pins each file that a run is writing
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    meters = memoryview(mmap.mmap(page, said.METERS_BYTES)).cast("d")
    loop = Loop(Link(socket.socket(fileno=orders)), Link(socket.socket(fileno=news)), meters)
    try:
        with contextlib.suppress(Closed, ConnectionError):
            loop.run()
    finally:
        if loop.supervision:
            loop.supervision.detach()
    os._exit(0)


class Loop:
    """`orders` carries the application's requests and their answers.

    `news` carries what the supervisor says of its own accord, and the replies to that.
    """

    def __init__(self, orders: Link, news: Link, meters: "memoryview[float]") -> None:
        self.supervision: Supervision | None = None
        self._orders, self._news, self._meters = orders, news, meters
        self._library = Library(NO_GRANTS)
        self._holds = 0
        self._is_obeying = self._is_asking = self._has_answered = False
        self._spinner = Spinner()
        self._put_off: list[tuple[Any, list[int]]] = []

    def run(self) -> None:
        while True:
            if self._put_off:
                self._obey(*self._put_off.pop())
            elif self._serve_until(self._orders, serves_worker=True):
                self._obey(*self._orders.receive())

    def _serve_until(self, *links: Link, serves_worker: bool) -> Link | None:
        """Serve the worker and watch its files until a link has a message, and return that link."""
        poller, run = select.poll(), self.supervision
        by_number = {link.socket.fileno(): link for link in links}
        for number, link in by_number.items():
            if link.has_unread:
                return link
            poller.register(number, select.POLLIN)
        door = run.door if run and run.is_serving and serves_worker and not self._holds else None
        if door:
            poller.register(door.descriptor, select.POLLIN)
        while not (serves_worker and self._put_off):
            timeout = None
            if run and (next_look := run.next_look) != math.inf:
                timeout = (next_look - time.monotonic()) * 1000
                if timeout <= 0:
                    run.look()
                    return None  # looking may have asked the application, which reads its messages
            expects_more, self._has_answered = self._has_answered, False
            ready = (expects_more and self._spinner.watch(poller)) or poller.poll(timeout)
            for number, events in ready:
                if number in by_number:
                    return by_number[number]
                assert door and run
                if events & select.POLLIN:
                    door.serve()
                    if self._orders.has_unread or self._holds:
                        return None
                if events & select.POLLHUP:  # the worker has died
                    poller.unregister(number)
        return None

    def _obey(self, order: Any, descriptors: list[int]) -> None:
        run = self.supervision
        match order:
            case said.Attach():
                self._holds = 0
                self.supervision = Supervision(
                    order, descriptors, self._meters, self._ask, self._news.send
                )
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
            case said.Hold(is_on):
                self._holds = max(self._holds + (1 if is_on else -1), 0)
            case _:
                assert run
                self._answer(run, order, descriptors)

    def _answer(self, run: Supervision, order: Any, descriptors: list[int]) -> None:
        value, refusal, given = None, None, []
        was_obeying, self._is_obeying = self._is_obeying, True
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
            self._is_obeying = was_obeying
            os.umask(umask)
        # A reason for a trapped call may yet be asked for, so those warnings wait for the step's
        # end.
        warnings = [] if run.is_in_a_step else run.space.warnings[:]
        del run.space.warnings[: len(warnings)]
        try:
            self._orders.send(said.Answer(value, refusal, warnings), given)
        finally:
            for descriptor in given:
                os.close(descriptor)

    def _ask(self, question: said.Ask | said.DiskUse) -> Any:
        """Ask the application, whose own code may use `fs` before it replies."""
        if self._is_obeying:  # the thread that gave the order is waiting, and the others may not be
            self._orders.send(question)
            while type((message := self._orders.receive())[0]) is not said.Reply:
                self._put_off.insert(0, message)
            return message[0].value
        if self._put_off or self._is_asking:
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
                if isinstance(message[0], (said.EndStep, said.Detach)):  # no reply will come
                    self._put_off.append(message)
                    return _without_reply(question)
                self._obey(*message)


def _without_reply(question: said.Ask | said.DiskUse) -> None:
    """A call that nobody has allowed fails. The ledger makes do with the figures that it has."""
    if isinstance(question, said.Ask):
        raise failure(errno.ECANCELED)
