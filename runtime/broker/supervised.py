"""The application's part in a script's file calls, which its supervisor serves.

The application only has to notice the first call, so that a supervisor is taken. After that it
hears from the supervisor if there is an `on_call` to ask, or a limit has been passed.
"""

import contextlib
import select
from collections.abc import Callable

from ...sandbox import paths
from ...sandbox.host.file_client import FileClient
from ...sandbox.host.launcher import Worker
from ...sandbox.protocol import messages, supervision
from ...sandbox.protocol.descriptors import Closed
from ...sandbox.results import UnwrapError
from ..limits import Limits


class Unsupervised(Exception):
    """No supervisor can serve the worker, for the reason given."""


class Supervised:
    def __init__(
        self,
        files: FileClient,
        worker: Worker,
        limits: Limits,
        judge: Callable[[supervision.Ask], tuple[str, str] | None],
        stop: Callable[[supervision.Exceeded], None],
    ) -> None:
        self._files, self._worker, self._limits = files, worker, limits
        self._judge, self._stop = judge, stop
        if files.has_open_files or files.has_processes:
            self._begin()
        else:
            self._door = worker.for_supervisor[0]
            worker.channel.attend_to(self._door, self._notice_call)

    def _notice_call(self) -> None:
        poller = select.poll()
        poller.register(self._door, select.POLLIN)
        events = sum(events for _, events in poller.poll(0))
        if events:
            self._worker.channel.ignore(self._door)
        if events and not events & select.POLLHUP:  # with that, the worker has died
            self._begin()

    def _begin(self) -> None:
        self._worker.enforce_deadline()
        try:
            self._news = self._files.serve(self._worker, self._describe)
        except UnwrapError as refusal:
            raise Unsupervised(refusal.error) from None
        self._worker.channel.attend_to(self._news.socket.fileno(), self._hear)

    def _describe(self, with_library: bool) -> supervision.Adopt:
        worker, limits, started = self._worker, self._limits, self._worker.server.started
        assert isinstance(worker.report, messages.Ready)
        return supervision.Adopt(
            worker.report.pid,
            started.trapped,
            started.grants if with_library else None,
            worker.server.pool_size,
            limits.threads,
            limits.processes,
            limits.memory_mb,
            worker.report.held,
            paths.descriptors_for(limits.handles),
        )

    def _hear(self) -> None:
        while True:
            try:
                news, _ = self._news.receive()
            except (Closed, OSError):
                self._files.note_lost()
                raise Unsupervised from None
            if isinstance(news, supervision.Exceeded):
                self._stop(news)
            else:
                is_a_call = isinstance(news, supervision.Ask)
                reply = (
                    supervision.Reply(self._judge(news))
                    if is_a_call
                    else self._files.answer_on_disk(news)
                )
                with contextlib.suppress(OSError):  # the next read will show that it has died
                    self._news.send(reply)
            if not self._news.has_unread:
                return
