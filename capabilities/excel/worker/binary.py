"""Reads the fields of one binary record of an xls or xlsb file, in order."""

import struct
from typing import Any

_NO_TEXT = 0xFFFF_FFFF


class Cursor:
    """A `layout` is a format of `struct`. Reading past the record's end raises `struct.error`."""

    def __init__(self, data: bytes, at: int = 0) -> None:
        self._data, self._at = data, at

    @property
    def is_at_end(self) -> bool:
        return self._at >= len(self._data)

    def numbers(self, layout: str) -> tuple[Any, ...]:
        found = struct.unpack_from(layout := f"<{layout}", self._data, self._at)
        self._at += struct.calcsize(layout)
        return found

    def number(self, layout: str) -> int:
        return int(self.numbers(layout)[0])

    def skip(self, size: int) -> None:
        self._at += size

    def take(self, size: int) -> bytes:
        if (end := self._at + size) > len(self._data):
            raise struct.error("a record is cut short")
        found, self._at = self._data[self._at : end], end
        return found

    def rest(self) -> bytes:
        return self.take(max(len(self._data) - self._at, 0))

    def wide_text(self, layout_of_length: str = "I") -> str:
        """Read an xlsb string: a length, and then UTF-16."""
        length = self.number(layout_of_length)
        return "" if length == _NO_TEXT else self.take(2 * length).decode("utf-16-le", "replace")

    def text(self, layout_of_length: str) -> str:
        """Read an xls string: a length, a flag for one or two bytes a character, and the text."""
        length, flags = self.numbers(layout_of_length + "B")
        if flags & 1:
            return self.take(2 * length).decode("utf-16-le", "replace")
        return self.take(length).decode("latin-1")
