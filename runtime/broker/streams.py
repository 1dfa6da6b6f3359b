"""Reads the pipes that a worker has as its standard output and error."""

import codecs
import os
import select
from collections.abc import Callable, Sequence

from ...sandbox.protocol.channel import Channel

_READ_BYTES = 1 << 16
_MOST_READS = 16  # as many as empty a pipe on any machine. A thread may be filling it again
_Decoder = codecs.getincrementaldecoder("utf-8")


class Streams:
    def __init__(
        self,
        channel: Channel,
        pipes: list[int],
        writers: Sequence[Callable[[str], object]],
    ) -> None:
        """Until `finish`, the pipes are also read during any wait on `channel`."""
        self._channel = channel
        self._writers = dict(zip(pipes, writers, strict=True))
        self._decoders: dict[int, codecs.IncrementalDecoder] = {}
        self._poller = select.poll()
        for pipe in pipes:
            self._poller.register(pipe, select.POLLIN)
            channel.attend_to(pipe, self.catch_up)

    def catch_up(self) -> None:
        """Take all that has been written so far."""
        for _ in range(_MOST_READS):
            if not any([self._read(pipe) for pipe, _ in self._poller.poll(0)]):  # noqa: C419
                return

    def finish(self) -> None:
        self.catch_up()
        for pipe, decoder in self._decoders.items():
            if rest := decoder.decode(b"", final=True):  # half a character
                self._writers[pipe](rest)

    def _read(self, pipe: int) -> bool:
        """Return whether there may be more."""
        if not (data := os.read(pipe, _READ_BYTES)):
            self._poller.unregister(pipe)
            self._channel.ignore(pipe)
            return False
        if pipe not in self._decoders:
            self._decoders[pipe] = _Decoder("backslashreplace")
        self._writers[pipe](self._decoders[pipe].decode(data))
        return len(data) == _READ_BYTES
