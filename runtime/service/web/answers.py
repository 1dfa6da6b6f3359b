"""Sends a JSON response of any size.

A large value is encoded on a thread, one chunk at a time, as the client reads it. So its whole text
is never in memory, and no single call of the C encoder holds the GIL for long.
"""

import json
from collections.abc import Generator, Iterator
from itertools import islice
from typing import Any, Self

from ...outcome import as_json
from ..budget import size_in_memory
from ..threads import on_thread, undisturbed
from .call import Call

_MAX_BYTES_ON_LOOP = 1 << 14
_CHUNK_CHARS = 1 << 18
_SLICE_CHARS = 1 << 16  # of a long string, encoded in one call
_BATCH_ITEMS, _BATCH_BYTES = 256, 1 << 19  # of a list or dict, encoded in one call
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=as_json).encode


class JsonAnswer:
    def __init__(self, value: Any, size: int | None = None) -> None:
        """Encode the first chunk, which is usually the only one. Call this on a thread."""
        self._size = size_in_memory(value) if size is None else size
        self._chunks = _chunks(value, self._size)
        self._chunk, self.has_more = next(self._chunks)

    @classmethod
    async def of(cls, value: Any, size: int) -> Self:
        """Make an answer from the event loop. `size` is the value's size in memory."""
        if size > _MAX_BYTES_ON_LOOP:
            return await on_thread(lambda: cls(value, size))
        return cls(value, size)

    async def send(self, call: Call) -> None:
        length = {} if self.has_more else {"content-length": str(len(self._chunk))}
        await call.begin_answer({"content-type": "application/json", **length})
        await self.send_body(call, is_last=True)

    async def send_body(
        self, call: Call, before: bytes = b"", after: bytes = b"", *, is_last: bool = False
    ) -> None:
        try:
            if self.has_more:
                call.count_unsent(self._size)
            while self.has_more:
                await call.send_body(before + self._chunk, has_more=True)
                before = b""
                self._chunk, self.has_more = await on_thread(self._chunks.__next__)
            await call.send_body(before + self._chunk + after, has_more=not is_last)
        finally:
            if self.has_more:  # freeing a large value would block the event loop
                await undisturbed(on_thread(self._chunks.close))


def _chunks(value: Any, size: int) -> Generator[tuple[bytes, bool]]:
    """Yield each chunk of the JSON text, and whether more follow."""
    # With `yield from` in place of this stack, each part would pass through every enclosing level.
    stack: list[Iterator[Any]] = [iter([_encode(value)]) if size <= _SLICE_CHARS else _parts(value)]
    texts: list[str] = []
    length = 0
    while stack:
        part = next(stack[-1], None)
        if part is None:
            stack.pop()
        elif not isinstance(part, str):
            stack.append(part)
        else:
            texts.append(part)
            if (length := length + len(part)) >= _CHUNK_CHARS:
                yield "".join(texts).encode(), True
                texts, length = [], 0
    yield "".join(texts).encode(), False


def _parts(value: Any) -> Iterator[Any]:
    """Yield the value's JSON as short strings, and as iterators over further parts."""
    if isinstance(value, bytes):
        value = as_json(value)
    if isinstance(value, str):
        yield '"'
        for start in range(0, len(value), _SLICE_CHARS):
            yield _encode(value[start : start + _SLICE_CHARS])[1:-1]
        yield '"'
    elif isinstance(value, (dict, list)):
        is_dict, separator = isinstance(value, dict), ""
        items = iter(value.items() if isinstance(value, dict) else value)
        yield "{" if is_dict else "["
        while batch := type(value)(islice(items, _BATCH_ITEMS)):
            if size_in_memory(batch, _BATCH_BYTES) <= _BATCH_BYTES:
                yield separator + _encode(batch)[1:-1]
            else:
                for item in batch:
                    yield separator
                    yield from (
                        (_parts(item), ": ", _parts(batch[item])) if is_dict else [_parts(item)]
                    )
                    separator = ", "
            separator = ", "
        yield "}" if is_dict else "]"
    else:
        yield _encode(value)
