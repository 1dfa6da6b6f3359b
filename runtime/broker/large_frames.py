"""Protects the host from a large frame that a script sends.

Five bytes on the wire can become two hundred in memory, and a text four times its size. So
`cost_of` estimates a frame's memory before it is decoded. `long_text` decodes a long string in
steps, so that the run's thread does not hold the GIL against other runs.
"""

import codecs
import ctypes
from collections.abc import Iterator
from typing import NamedTuple

from ...sandbox.protocol import wire

_STEP = 1 << 20  # bytes per call into C, which holds the GIL
_ITEMS_BETWEEN_CHECKS = 2000
# `_BYTE_CLASS` maps a byte of UTF-8 to `_CONTINUATION`, or to the kind of character that it starts.
# A kind is an index into `_HIGHEST_CODES`, and into `_WIDTHS`, CPython's bytes per character.
_CONTINUATION, _HIGHEST_CODES = 4, (0x7F, 0xFF, 0xFFFF, 0x10FFFF)
_BYTE_CLASS = bytes([0] * 0x80 + [_CONTINUATION] * 0x40 + [1] * 4 + [2] * 0x2C + [3] * 0x10)
_WIDTHS = (1, 1, 2, 4)
# A surrogate starts with 0xED and one of 0xA0 to 0xBF. This table folds those into one pattern.
_FOLD_SURROGATES = bytes(0xA0 if 0xA0 <= byte < 0xC0 else byte for byte in range(256))
_PLAIN = bytes(range(0x20, 0x7F)).translate(None, b'"\\')  # JSON escapes none of these
_ESCAPE = len(r"\ud800")
# Sizes in CPython, in bytes and rounded up, with the object's slot in its container. A pair gives
# the fixed size, and the size for each member or byte.
_OBJECT, _SLOT = 80, 10
_SCALARS = {wire.NONE: _SLOT, wire.BOOL: _SLOT, wire.SMALL_INT: 42}
_CONTAINERS = {wire.SET: (232, 80), wire.FROZENSET: (232, 80), wire.DICT: (200, 70)}
_BLOBS = {wire.FLOAT: (42, 0), wire.BYTES: (56, 1), wire.INT: (56, 1.1), wire.DECIMAL: (120, 1)}
_AS_TEXT = {wire.BYTES: 4 / 3, wire.INT: 4, wire.DECIMAL: 2}  # JSON's peak for each byte


class Cost(NamedTuple):
    """Bytes of memory."""

    decoded: int
    json_copy: int  # what `Outcome.to_dict` would add


class _Text(NamedTuple):
    length: int
    kind: int  # an index of _HIGHEST_CODES and _WIDTHS
    surrogates: int


class _Nesting:
    """Tracks the open containers, to tell which values JSON also renders as text.

    Those are the members of a set, which are sorted by their text, and keys that are not strings.
    """

    def __init__(self) -> None:
        self._open = [[1, wire.LIST]]  # each container's number of members to come, and its tag

    def becomes_json_text(self, tag: int, number: int) -> bool:
        while len(self._open) > 1 and not self._open[-1][0]:
            self._open.pop()
        left, holder = innermost = self._open[-1]
        innermost[0] -= 1
        is_key = holder == wire.DICT and left % 2 == 0 and tag != wire.STR
        is_text = is_key or holder in (wire.SET, wire.FROZENSET)
        is_container = tag != wire.STR and tag not in _SCALARS and tag not in _BLOBS
        if is_container and len(self._open) <= wire.MAX_DEPTH:
            members = number * (2 if tag == wire.DICT else 1)
            self._open.append([members, wire.SET if is_text else tag])
        return is_text


def cost_of(body: bytes | bytearray, checkpoint: wire.Checkpoint) -> Cost:
    """Estimate the memory for a frame. Damage is ignored here, since decoding refuses it."""
    view, at, count = memoryview(body), 0, 0
    # The JSON form reuses the `shared` bytes, duplicates the `copied` ones, and adds `more`.
    shared = copied = more = 0.0
    nesting = _Nesting()
    while at + wire.HEAD.size <= len(body) and count <= wire.MAX_ELEMENTS:
        if not (count := count + 1) % _ITEMS_BETWEEN_CHECKS:
            checkpoint()
        tag, number = wire.HEAD.unpack_from(body, at)
        at += wire.HEAD.size
        if nesting.becomes_json_text(tag, number):
            more += _OBJECT + _json_text_cost(tag, view[at : at + number], checkpoint)
        if tag in _SCALARS:
            copied += _SCALARS[tag]
        elif tag == wire.STR:
            length, kind, surrogates = _measure(view[at : (at := at + number)], checkpoint)
            shared += _OBJECT + length * _WIDTHS[kind]
            escaped = length + _ESCAPE * surrogates if surrogates else 0
            more += _SLOT + 2 * escaped * _WIDTHS[kind]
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
    """Decode UTF-8 in steps into one str, through the C API: Python needs one long call."""
    length, kind, _ = _measure(data, checkpoint)
    decoder = codecs.getincrementaldecoder("utf-8")("surrogatepass")
    # A str is writable only while it has one reference. A debugger copies local variables, so the
    # str is kept in a list.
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


def _measure(data: memoryview, checkpoint: wire.Checkpoint) -> _Text:
    if len(data) < _STEP and data.tobytes().isascii():
        return _Text(len(data), 0, 0)
    length = kind = surrogates = 0
    for step in _steps(data, checkpoint):
        classes = step.translate(_BYTE_CLASS)
        length += len(step) - classes.count(_CONTINUATION)
        kind = next((wider for wider in (3, 2, 1) if wider > kind and wider in classes), kind)
        surrogates += step.translate(_FOLD_SURROGATES).count(b"\xed\xa0") if kind > 1 else 0
    return _Text(length, kind, surrogates)


def _json_text_cost(tag: int, data: memoryview, checkpoint: wire.Checkpoint) -> int:
    """Return the peak memory of `json.dumps` for a blob: its pieces, and their joined copy."""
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
