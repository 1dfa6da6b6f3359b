"""JSON of any size. It is made on threads and sent in pieces, so it is never held whole."""

import itertools
import json
from collections.abc import Generator, Iterator
from typing import Any, Self

from ...outcome import as_json
from ..budget import size_in_memory
from ..threads import on_thread, undisturbed
from .call import Call

_LARGEST_FOR_THE_LOOP = 1 << 14
_PIECE_CHARS = 1 << 18
_SLICE_CHARS = 1 << 16  # of a long string. No other thread runs while one is being escaped
_encode = json.JSONEncoder(ensure_ascii=False).encode


class JsonAnswer:
    def __init__(self, value: Any, size: int | None = None) -> None:
        """On a thread. Most answers are one piece, and so need no second trip to one."""
        self._size = size_in_memory(value) if size is None else size
        self._pieces = _pieces_of(value)
        self._piece, self.has_more = next(self._pieces)

    @classmethod
    async def of(cls, value: Any, size: int) -> Self:
        """`size` is the value's in memory."""
        if size > _LARGEST_FOR_THE_LOOP:
            return await on_thread(lambda: cls(value, size))
        return cls(value, size)

    async def send(self, call: Call) -> None:
        length = {} if self.has_more else {"content-length": str(len(self._piece))}
        await call.begin_answer({"content-type": "application/json", **length})
        await self.send_body(call, is_last=True)

    async def send_body(
        self, call: Call, before: bytes = b"", after: bytes = b"", *, is_last: bool = False
    ) -> None:
        try:
            if self.has_more:
                call.count_unsent(self._size)
            while self.has_more:
                await call.send_body(before + self._piece, has_more=True)
                before = b""
                self._piece, self.has_more = await on_thread(self._pieces.__next__)
            await call.send_body(before + self._piece + after, has_more=not is_last)
        finally:
            if self.has_more:  # to free a large value takes time too
                await undisturbed(on_thread(self._pieces.close))


def _pieces_of(value: Any) -> Generator[tuple[bytes, bool]]:
    """Each with whether more follow. Nested generators would cost their depth for each part."""
    texts: list[str] = []
    size, unfinished = 0, [iter([_part(value)])]
    del value
    while unfinished:
        part = next(unfinished[-1], None)
        if part is None:
            unfinished.pop()
        elif not isinstance(part, str):
            unfinished.append(part)
        else:
            texts.append(part)
            if (size := size + len(part)) >= _PIECE_CHARS:
                yield "".join(texts).encode(), True
                texts, size = [], 0
    yield "".join(texts).encode(), False


def _part(value: Any) -> str | Iterator[Any]:
    """Its text, or an iterator over its parts."""
    if isinstance(value, dict):
        return _of_object(value)
    if isinstance(value, list):
        return _of_array(value)
    if isinstance(value, bytes):
        value = as_json(value)
    if isinstance(value, str) and len(value) > _SLICE_CHARS:
        starts = range(0, len(value), _SLICE_CHARS)
        slices = (_encode(value[start : start + _SLICE_CHARS])[1:-1] for start in starts)
        return itertools.chain('"', slices, '"')
    return repr(value) if type(value) in (int, float) else _encode(value)


def _of_object(mapping: dict[str, Any]) -> Iterator[Any]:
    yield "{"
    for position, (key, value) in enumerate(mapping.items()):
        yield from (", " if position else "", _part(key), ": ", _part(value))
    yield "}"


def _of_array(items: list[Any]) -> Iterator[Any]:
    yield "["
    for position, item in enumerate(items):
        if position:
            yield ", "
        yield _part(item)
    yield "]"
