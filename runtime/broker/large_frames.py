"""What a large frame would cost the host, and decoding its long texts without holding others up.

Five bytes on the wire can become two hundred in memory, and a text four times its size.
"""

import codecs
import ctypes
from collections.abc import Iterator
from typing import NamedTuple

from ...sandbox.protocol import wire

_STEP = 1 << 20  # bytes that are worked on in one call, which keeps the interpreter lock
_ITEMS_BETWEEN_CHECKS = 2000
# What a byte of UTF-8 tells: it goes on with a character, or starts one of at most this code.
_GOES_ON, _HIGHEST_CODES = 4, (0x7F, 0xFF, 0xFFFF, 0x10FFFF)
_MEANING = bytes([0] * 0x80 + [_GOES_ON] * 0x40 + [1] * 4 + [2] * 0x2C + [3] * 0x10)
_WIDTHS = (1, 1, 2, 4)
_SURROGATE = bytes(0xA0 if 0xA0 <= byte < 0xC0 else byte for byte in range(256)), b"\xed\xa0"
_PLAIN = bytes(range(0x20, 0x7F)).translate(None, b'"\\')  # JSON escapes none of these
_ESCAPE = len(r"\ud800")
# Bytes in CPython, rounded up, with the place in its container: for itself, and for each member.
_OBJECT, _PLACE = 80, 10
_SCALARS = {wire.NONE: _PLACE, wire.BOOL: _PLACE, wire.SMALL_INT: 42}
_CONTAINERS = {wire.SET: (232, 80), wire.FROZENSET: (232, 80), wire.DICT: (200, 70)}
_BLOBS = {wire.FLOAT: (42, 0), wire.BYTES: (56, 1), wire.INT: (56, 1.1), wire.DECIMAL: (120, 1)}
_AS_TEXT = {wire.BYTES: 4 / 3, wire.INT: 4, wire.DECIMAL: 2}  # for each byte, while it is made


class Cost(NamedTuple):
    """In bytes."""

    decoded: int
    json_copy: int  # what `Outcome.to_dict` would add


class _Text(NamedTuple):
    length: int
    kind: int  # an index of _HIGHEST_CODES and _WIDTHS
    surrogates: int


class _Nesting:
    """Follows a frame's containers. In JSON, sets and keys are spelled out as text."""

    def __init__(self) -> None:
        self._open = [[1, wire.LIST]]  # how many members are still to come, and of what

    def is_spelled_out(self, tag: int, number: int) -> bool:
        while len(self._open) > 1 and not self._open[-1][0]:
            self._open.pop()
        left, holder = inmost = self._open[-1]
        inmost[0] -= 1
        is_key = holder == wire.DICT and left % 2 == 0 and tag != wire.STR
        is_spelled = is_key or holder in (wire.SET, wire.FROZENSET)
        is_container = tag != wire.STR and tag not in _SCALARS and tag not in _BLOBS
        if is_container and len(self._open) <= wire.MAX_DEPTH:
            members = number * (2 if tag == wire.DICT else 1)
            self._open.append([members, wire.SET if is_spelled else tag])
        return is_spelled


def cost_of(body: bytes | bytearray, checkpoint: wire.Checkpoint) -> Cost:
    """A damaged frame is measured as far as it goes. Decoding will refuse it."""
    view, at, count = memoryview(body), 0, 0
    shared = copied = more = 0.0  # the JSON form shares texts, and makes all else anew
    nesting = _Nesting()
    while at + wire.HEAD.size <= len(body) and count <= wire.MAX_ELEMENTS:
        if not (count := count + 1) % _ITEMS_BETWEEN_CHECKS:
            checkpoint()
        tag, number = wire.HEAD.unpack_from(body, at)
        at += wire.HEAD.size
        if nesting.is_spelled_out(tag, number):
            more += _OBJECT + _spelling_of(tag, view[at : at + number], checkpoint)
        if tag in _SCALARS:
            copied += _SCALARS[tag]
        elif tag == wire.STR:
            length, kind, surrogates = _measured(view[at : (at := at + number)], checkpoint)
            shared += _OBJECT + length * _WIDTHS[kind]
            escaped = length + _ESCAPE * surrogates if surrogates else 0
            more += _PLACE + 2 * escaped * _WIDTHS[kind]
        elif tag in _BLOBS:
            own, each = _BLOBS[tag]
            shared += each * number
            copied += own
            more += _AS_TEXT.get(tag, 0) * number
            at += number
        else:
            own, each = _CONTAINERS.get(tag, (_OBJECT, 0))
            copied += own + each * number
    return Cost(round(shared + copied), round(copied + more))


def long_text(data: memoryview, checkpoint: wire.Checkpoint) -> str:
    """Python can make a long text only in one call, so its C interface is used to fill one."""
    length, kind, _ = _measured(data, checkpoint)
    decoder = codecs.getincrementaldecoder("utf-8")("surrogatepass")
    # A text can be written to only while it has one reference, and a debugger copies locals.
    held, filled = [_new_text(length, _HIGHEST_CODES[kind])], 0
    try:
        for step in _steps(data, checkpoint):
            piece = decoder.decode(step)
            filled += _copy_characters(id(held[0]), filled, piece, 0, len(piece))
        decoder.decode(b"", final=True)
        assert filled == length
        return str(held[0])
    finally:
        held.clear()


def _measured(data: memoryview, checkpoint: wire.Checkpoint) -> _Text:
    if len(data) < _STEP and data.tobytes().isascii():
        return _Text(len(data), 0, 0)
    length = kind = surrogates = 0
    for step in _steps(data, checkpoint):
        meanings = step.translate(_MEANING)
        length += len(step) - meanings.count(_GOES_ON)
        kind = next((wider for wider in (3, 2, 1) if wider > kind and wider in meanings), kind)
        surrogates += step.translate(_SURROGATE[0]).count(_SURROGATE[1]) if kind > 1 else 0
    return _Text(length, kind, surrogates)


def _spelling_of(tag: int, data: memoryview, checkpoint: wire.Checkpoint) -> int:
    """The most that `json.dumps` takes for a blob: its pieces, and then those joined."""
    if tag == wire.STR:
        steps = _steps(data, checkpoint)
        return 2 * sum(len(step) + 5 * len(step.translate(None, _PLAIN)) for step in steps)
    return 4 * len(data) if tag in _BLOBS else 0


def _steps(data: memoryview, checkpoint: wire.Checkpoint) -> Iterator[bytes]:
    for start in range(0, len(data), _STEP):
        if start:
            checkpoint()
        yield data[start : start + _STEP].tobytes()


_size = ctypes.c_ssize_t
_new_text = ctypes.PYFUNCTYPE(ctypes.py_object, _size, ctypes.c_uint32)(
    ("PyUnicode_New", ctypes.pythonapi)
)
_copy_characters = ctypes.PYFUNCTYPE(_size, ctypes.c_void_p, _size, ctypes.py_object, _size, _size)(
    ("PyUnicode_CopyCharacters", ctypes.pythonapi)
)
