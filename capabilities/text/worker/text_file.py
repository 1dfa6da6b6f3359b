"""`TextFile` is the parser class whose methods the host calls. Pages and lines count from 1."""

import bisect
import os
import re
from typing import BinaryIO

from ....sandbox.byte_order import codec_and_mark
from ...core.refusals import refuse

_MOST_MB = 200
_PAGE_BYTES = 4000  # about a printed page. A longer line is never cut
_LONGEST_RECORD = 50_000  # bytes. A quote that is open for longer is taken for a plain character
_LONGEST_FIRST_LINE, _SAMPLE_BYTES = 2000, 1 << 14
_MOST_HEADINGS = 10_000
_HEADING_OR_FENCE = re.compile(rb"^ {0,3}(?:(#{1,6})[ \t]+(.*)|(`{3,}|~{3,}))", re.MULTILINE)


class TextFile:
    def __init__(self, file: BinaryIO, syntax: str) -> None:
        if file.seek(0, os.SEEK_END) > _MOST_MB << 20:
            advice = "Read it with a script, a part at a time."
            refuse("resource_limit", f"It is larger than {_MOST_MB} MB. {advice}")
        file.seek(0)
        self._data, self._syntax = _as_utf_8(file.read()), syntax
        if b"\0" in self._data[:_SAMPLE_BYTES] or self._data.startswith(b"%PDF-"):
            refuse(
                "invalid_document",
                "It is binary, or UTF-16 with no byte order mark, whatever its name says. Read it "
                "with a script.",
            )
        self._starts, self._first_lines = [0], [1]
        while (end := self._end_of_page(start := self._starts[-1])) < len(self._data):
            self._starts.append(end)
            self._first_lines.append(self._first_lines[-1] + self._data.count(b"\n", start, end))

    def summary(self) -> tuple[int, int, str]:
        """Return the number of pages, the number of lines, and the first line."""
        data = self._data
        lines = data.count(b"\n") + (data[-1:] not in (b"", b"\n"))
        first = data[:_LONGEST_FIRST_LINE].partition(b"\n")[0]
        return len(self._starts), lines, first.decode(errors="replace")

    def page(self, number: int) -> tuple[str, int, bytes]:
        """Return the fields of a `Page`."""
        start, end = (*self._starts[number - 1 : number + 1], len(self._data))[:2]
        data, line = self._data[start:end].removesuffix(b"\n"), self._first_lines[number - 1]
        try:
            return data.decode(), line, b""
        except UnicodeDecodeError as error:
            sample = data[max(error.start - _SAMPLE_BYTES // 4, 0) :][:_SAMPLE_BYTES]
            return data.decode(errors="replace"), line, sample

    def headings(self) -> list[tuple[str, int, int]]:
        found: list[tuple[str, int, int]] = []
        fence = b""
        for line in _HEADING_OR_FENCE.finditer(self._data if self._syntax == "markdown" else b""):
            if line[3] and line[3].startswith(fence):
                fence = b"" if fence else line[3]
            elif line[1] and not fence and len(found) < _MOST_HEADINGS:
                title = re.sub(r"(\s#+)?\s*$", "", line[2][:200].decode(errors="replace"))
                found.append((title, bisect.bisect(self._starts, line.start()), len(line[1]) - 1))
        return found

    def _end_of_page(self, start: int) -> int:
        """Return the offset of a line's end, and in CSV of a record's end, where the page stops."""
        data = self._data
        first = end = data.find(b"\n", start + _PAGE_BYTES) + 1 or len(data)
        if self._syntax == "csv" and data.count(b'"', start, end) % 2:
            while (quote := data.find(b'"', end, first + _LONGEST_RECORD)) >= 0:
                end = data.find(b"\n", quote) + 1 or len(data)
                if data.count(b'"', quote, end) % 2:
                    return end
        gap = data.find(b"\n\n", first - 1, first + _PAGE_BYTES // 2)  # the end of a paragraph
        return gap + 2 if gap >= 0 and self._syntax != "csv" else first


def _as_utf_8(data: bytes) -> bytes:
    """Return the bytes with no byte order mark, and with "\\n" line ends."""
    codec, mark = codec_and_mark(data[:4])
    data = data[len(mark) :]
    if codec != "utf-8":
        try:
            data = data.decode(codec).encode()
        except UnicodeDecodeError:
            refuse(
                "invalid_document", f"It starts as {codec.upper()}, but is damaged or cut short."
            )
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
