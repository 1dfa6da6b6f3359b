"""The sections of a saved session, as they travel in parcels to and from the host.

A section is a series of chunks, each a 32-bit length and that many bytes. An empty chunk ends it.
"""

import io
from collections.abc import Iterable
from json import dumps, loads  # bound now, since a script may patch the module
from typing import Any

from ...protocol import messages
from ...protocol.wire import LENGTH
from ..host_client import host


class Writer:
    def __init__(self) -> None:
        self._unsent = bytearray()

    def write(self, data: Any) -> None:
        view = memoryview(data)
        for start in range(0, len(view), messages.PARCEL_BYTES):
            chunk = view[start : start + messages.PARCEL_BYTES]
            self._unsent += LENGTH.pack(len(chunk))
            self._unsent += chunk
            if len(self._unsent) >= messages.PARCEL_BYTES:
                self.flush()

    def end_section(self, pieces: Iterable[object] = ()) -> None:
        for piece in pieces:
            self.write(piece)
        self._unsent += LENGTH.pack(0)

    def write_json(self, value: object) -> None:
        self.end_section([dumps(value).encode()])

    def flush(self) -> None:
        host.ask(messages.frame(messages.Parcel(bytes(self._unsent))))
        self._unsent.clear()


class Reader(io.RawIOBase):
    """A file that ends where the current section ends."""

    def __init__(self) -> None:
        self._parcel = memoryview(b"")
        self._left: int | None = None  # bytes of the current chunk; None at a section's end

    def next_section(self) -> "Reader":
        """Skip the rest of the current section."""
        while self.read(io.DEFAULT_BUFFER_SIZE):
            pass
        self._left = 0
        return self

    def read_json(self) -> Any:
        return loads(self.next_section().readall())

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        """Stay open for the next section when a BufferedReader around this one is dropped."""

    def readinto(self, buffer: Any) -> int:
        if self._left == 0:
            length = b"".join(self._take(1) for _ in range(LENGTH.size))
            self._left = LENGTH.unpack(length)[0] or None
        if self._left is None:
            return 0
        data = self._take(min(self._left, len(buffer)))
        buffer[: len(data)] = data
        self._left -= len(data)
        return len(data)

    def _take(self, most: int) -> memoryview:
        self._parcel = self._parcel or memoryview(host.ask(messages.frame(messages.Parcel(b""))))
        if not self._parcel:
            raise EOFError("the file ends too soon")
        data, self._parcel = self._parcel[:most], self._parcel[most:]
        return data
