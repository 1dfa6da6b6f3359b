"""The log, on standard error: one line for each request, with no token and no script text."""

import contextlib
import logging
import os
import queue
import threading
import time
import traceback
from collections.abc import Iterator
from urllib.parse import quote

from .tokens import Tokens
from .web.call import Call

_MOST_UNWRITTEN = 10_000
_LONGEST_PATH = 300
_SECONDS_TO_FINISH = 2
_logger = logging.getLogger("capsand.service")


def log_call(call: Call, tokens: Tokens) -> None:
    """Log a request, without its query. The path is escaped, so it can't forge a line or field."""
    request = tokens.hidden_in(f"{call.scope['method']} {call.scope['path']}")
    method, _, path = request.partition(" ")
    path = quote(path[:_LONGEST_PATH], "/@+=:[]", errors="surrogateescape")
    client, took = (call.scope.get("client") or "-")[0], (time.monotonic() - call.began) * 1000
    fields = f"{client} {method:.20} {path} {call.status} {took:.0f}ms {call.outcome}"
    _logger.info(fields.rstrip())


class _Lines(logging.Handler):
    """Queues lines for a writer thread, so that a blocked stderr delays no request."""

    def __init__(self) -> None:
        super().__init__()
        self.unwritten: queue.Queue[str | None] = queue.Queue(_MOST_UNWRITTEN)

    def emit(self, record: logging.LogRecord) -> None:
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        line = f"{when} {record.getMessage().strip()}\n"
        if error := record.exc_info and record.exc_info[1]:  # its message may quote a request
            line += f"{''.join(traceback.format_tb(error.__traceback__))}{type(error).__name__}\n"
        with contextlib.suppress(queue.Full):
            self.unwritten.put_nowait(line)

    def write_all(self) -> None:
        while line := self.unwritten.get():
            with contextlib.suppress(OSError):
                os.write(2, line.encode(errors="backslashreplace"))


@contextlib.contextmanager
def logging_to_stderr() -> Iterator[None]:
    logging.getLogger().addHandler(lines := _Lines())
    _logger.setLevel(logging.INFO)
    logging.getLogger("mcp").setLevel(logging.CRITICAL)  # it quotes the requests that it refuses
    logging.getLogger("uvicorn").setLevel(logging.ERROR)
    writer = threading.Thread(target=lines.write_all, name="capsand-log", daemon=True)
    writer.start()
    try:
        yield
    finally:
        with contextlib.suppress(queue.Full):
            lines.unwritten.put_nowait(None)
        writer.join(_SECONDS_TO_FINISH)
