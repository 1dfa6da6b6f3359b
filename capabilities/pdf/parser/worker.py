"""The program of a PDFium worker: take one open file, and answer questions about it."""

import heapq  # noqa: F401 (Counter imports it late, and a worker can import nothing)
import socket
from collections.abc import Callable
from typing import Any

from ....sandbox import wire
from ....sandbox.channel import Channel
from ....sandbox.results import Err, Ok, Result, UnwrapError
from .document import Document

_FONT_FOLDERS = [
    "/usr/share/fonts",
    "/usr/share/X11/fonts",
    "/usr/local/share/fonts",
]


class Program:
    def __init__(self, settings: None, *, confined: bool, may_open: bool) -> None:
        self.readable = _FONT_FOLDERS

    def warm(self) -> None:
        """Nothing to do: beside parsing a document, the page faults are small."""

    def serve(self, channel: Channel, cap_memory: Callable[[int], None]) -> None:
        files = socket.recv_fds(channel.socket, 1, 1)[1]
        memory_mb, password = channel.receive()
        cap_memory(memory_mb)
        document = None
        while True:
            question, *arguments = channel.receive()
            answer: Result[Any]
            try:
                document = document or Document(files[0], password)
                answer = Ok(getattr(document, question)(*arguments))
            except UnwrapError as refusal:
                answer = Err(refusal.error, refusal.code)
            try:
                channel.send(answer)
            except wire.TooLarge as error:
                channel.send(Err(f"The answer is too large: {error}.", "resource_limit"))
