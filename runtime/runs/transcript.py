"""Keeps text from a script within a size limit, and makes it safe to encode."""

import re
from collections import deque
from collections.abc import Callable

_SURROGATE = re.compile("[\ud800-\udfff]")
_STEP = 1 << 19  # characters per call into C, which holds the GIL


class Transcript:
    """Keeps the head and the tail of a stream. The pieces sent to `on_text` join to the result."""

    def __init__(self, limit: int, on_text: Callable[[str], None] | None = None) -> None:
        self._on_text = on_text
        self._head: list[str] = []
        self._head_room = limit - limit // 2
        self._tail: deque[str] = deque()
        self._tail_limit = limit // 2
        self._tail_size = 0
        self._past_head = 0

    @property
    def truncated(self) -> bool:
        return self._past_head > self._tail_limit

    def write(self, text: str) -> None:
        if (unseen := len(text) - self._head_room - self._tail_limit - 1) > 0:
            # Cut before escaping, which can make the text six times as long.
            self._past_head += unseen
            text = text[: self._head_room] + text[self._head_room + unseen :]
        text = printable(text)
        head, rest = text[: self._head_room], text[self._head_room :]
        self._head_room -= len(head)
        if rest:
            self._past_head += len(rest)
            self._tail.append(rest)
            self._tail_size += len(rest)
            while self._tail and self._tail_size - len(self._tail[0]) >= self._tail_limit:
                self._tail_size -= len(self._tail.popleft())
        self._keep(head)

    def finish(self) -> str:
        """Emit the tail, after a notice of any truncation, and return the whole kept text."""
        tail = "".join(self._tail)[max(self._tail_size - self._tail_limit, 0) :]
        self._keep(notice(self._past_head - len(tail)) + tail if self.truncated else tail)
        return "".join(self._head)

    def _keep(self, text: str) -> None:
        if text:
            self._head.append(text)
            if self._on_text:
                self._on_text(text)


def shortened(text: str, limit: int) -> str:
    """Replace the middle of a text that is longer than `limit` with a notice."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return text[:half] + notice(len(text) - 2 * half) + text[-half:]


def printable(text: str) -> str:
    """Escape lone surrogates, which would raise wherever the application encodes the text."""
    if text.isascii() or not any(
        _SURROGATE.search(text, start, start + _STEP) for start in range(0, len(text), _STEP)
    ):
        return text
    steps = (text[start : start + _STEP] for start in range(0, len(text), _STEP))
    return "".join(step.encode(errors="backslashreplace").decode() for step in steps)


def notice(count: int | str) -> str:
    return f"\n[... {count} characters truncated ...]\n"
