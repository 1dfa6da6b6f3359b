"""Honours the byte order mark of a text file that is opened with no encoding."""

import io
import os
from typing import Any

from ...byte_order import NUMBERED_MARKS, codec_and_mark

_SKIP_THEIR_MARK = {"utf-8": "utf-8-sig"}


class _Marked(io.FileIO):
    """A file that hides its mark from the text layer, so `seek(0)` and `truncate` keep the mark."""

    mark_size = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        start = self.mark_size if whence == os.SEEK_SET and offset >= 0 else 0
        return super().seek(start + offset, whence) - self.mark_size

    def tell(self) -> int:
        return self.seek(0, os.SEEK_CUR)

    def truncate(self, size: int | None = None) -> int:
        size = self.tell() if size is None else size
        return super().truncate(size + self.mark_size) - self.mark_size


_Marked.__name__ = _Marked.__qualname__ = "FileIO"


def honour(text: Any, buffering: int, newline: str | None, known_mark: int = 0) -> Any:
    """Return the stream, or another on the same file, that decodes as the file's mark says."""
    try:
        number, is_known = text.fileno(), 0 < known_mark < len(NUMBERED_MARKS)
        start = NUMBERED_MARKS[known_mark] if is_known else os.pread(number, 4, 0)
        codec, mark = codec_and_mark(start)
    except OSError:  # it is a pipe, or can't be read
        return text
    if not mark or number == 0:
        return text
    if "+" not in text.mode:
        is_at_the_start = text.readable() and not text.tell()
        text.reconfigure(
            encoding=_SKIP_THEIR_MARK.get(codec, codec[:6]) if is_at_the_start else codec,
            errors=text.errors,
        )
        return text
    with text:
        plain = text.buffer.raw
        raw: Any = _Marked(os.dup(number) if plain.closefd else number, plain.mode, plain.closefd)
        raw.name, raw.mark_size = plain.name, len(mark)
    if raw.tell() < 0:
        raw.seek(0)
    buffer = io.BufferedRandom(raw, buffering if buffering > 1 else io.DEFAULT_BUFFER_SIZE)
    marked: Any = io.TextIOWrapper(buffer, codec, text.errors, newline, buffering == 1)
    marked.mode = text.mode
    return marked
