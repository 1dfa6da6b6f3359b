"""Reads the pipes that are a worker's standard output and standard error."""

import codecs
import os
import select
from collections.abc import Callable

from ...sandbox.protocol.channel import Channel

_READ_BYTES = 1 << 16
# This many reads empty a pipe on any machine. The bound stops a script that keeps refilling it.
_MOST_READS = 16
_Decoder = codecs.getincrementaldecoder("utf-8")


class Streams:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._writers: dict[int, Callable[[str], object]] = {}
        self._decoders: dict[int, codecs.IncrementalDecoder] = {}
        self._poller = select.poll()

    def watch(self, pipe: int, write: Callable[[str], object]) -> None:
        """Pass the pipe's text to `write`. The pipe is also read during any wait on the channel."""
        self._writers[pipe] = write
        self._poller.register(pipe, select.POLLIN)
        self._channel.attend_to(pipe, self.catch_up)

    def catch_up(self) -> None:
        """Read everything that has been written so far."""
        for _ in range(_MOST_READS):
            if not any([self._read(pipe) for pipe, _ in self._poller.poll(0)]):  # noqa: C419
                return

    def finish(self) -> None:
        self.catch_up()
        for pipe, decoder in self._decoders.items():
            if rest := decoder.decode(b"", final=True):  # an incomplete UTF-8 sequence
                self._writers[pipe](rest)

    def _read(self, pipe: int) -> bool:
        """Read once from a pipe, and return whether it may hold more."""
        if not (data := os.read(pipe, _READ_BYTES)):
            self._poller.unregister(pipe)
            self._channel.ignore(pipe)
            return False
        if pipe not in self._decoders:
            self._decoders[pipe] = _Decoder("backslashreplace")
        self._writers[pipe](self._decoders[pipe].decode(data))
        return len(data) == _READ_BYTES
