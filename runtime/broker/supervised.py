"""The application's part in a script's file calls, which a supervisor serves.

The application only has to notice the step's first file call, and hand the worker to a supervisor.
After that, the supervisor writes only to ask `on_call` or a shared disk limit, or to report an
exceeded limit.
"""

import contextlib
import select
from collections.abc import Callable

from ...sandbox import paths
from ...sandbox.host.file_client import FileClient
from ...sandbox.host.worker import Worker
from ...sandbox.protocol import messages, supervision
from ...sandbox.protocol.descriptors import Closed
from ...sandbox.results import UnwrapError
from ..limits import Limits


class Unsupervised(Exception):
    """No supervisor can serve the worker. The message, if any, gives the reason."""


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

    def watch(self) -> None:
        """Hand the worker over at its first file call, or now if an earlier step requires that."""
        if self._files.has_open_files or self._files.has_processes:
            self._hand_over()
        else:
            self._first_call = self._worker.for_supervisor[0]  # readable while a call waits
            self._worker.channel.attend_to(self._first_call, self._notice_call)

    def _notice_call(self) -> None:
        poller = select.poll()
        poller.register(self._first_call, select.POLLIN)
        events = sum(events for _, events in poller.poll(0))
        if events:
            self._worker.channel.ignore(self._first_call)
        if events and not events & select.POLLHUP:  # POLLHUP means that the worker has died
            self._hand_over()

    def _hand_over(self) -> None:
        self._worker.enforce_deadline()
        try:
            self._news = self._files.serve(self._worker, self._describe)
        except UnwrapError as refusal:
            raise Unsupervised(refusal.error) from None
        self._worker.channel.attend_to(self._news.socket.fileno(), self._answer_supervisor)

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

    def _answer_supervisor(self) -> None:
        while True:
            try:
                news, _ = self._news.receive()
            except (Closed, OSError):
                self._files.note_lost()
                raise Unsupervised from None
            if isinstance(news, supervision.Exceeded):
                self._stop(news)
            elif isinstance(news, supervision.Ask):
                self._reply(supervision.Reply(self._judge(news)))
            else:
                self._reply(self._files.answer_on_disk(news))
            if not self._news.has_unread:
                return

    def _reply(self, reply: supervision.Reply) -> None:
        with contextlib.suppress(OSError):  # the next read will show that the supervisor has died
            self._news.send(reply)
