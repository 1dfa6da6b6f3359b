"""Edits the recognition model in memory, so that it takes lines of 32 pixels as well as 48.

The network's layers work at either height, but its ONNX file fixes 48 in three places: the input's
shape, the shapes noted for inner values, and a pooling layer that averages the last three rows.

An ONNX file is a protocol buffer. This module edits the few fields directly, which spares the
extra a dependency on the `onnx` package. The field numbers are those of onnx.proto.
"""

from collections.abc import Iterator

_MODEL_GRAPH = 7
_GRAPH_NODE, _GRAPH_INPUT, _GRAPH_VALUE_INFO = 1, 11, 13
_NODE_OPERATOR, _NODE_ATTRIBUTE = 4, 5
_NAME = 1  # of an attribute or of an input
_ATTRIBUTE_INTS, _ATTRIBUTE_TYPE, _LIST_OF_INTS = 8, 20, 7
_INPUT_TYPE, _TYPE_TENSOR, _TENSOR_ELEMENT, _TENSOR_SHAPE, _FLOAT = 2, 1, 1, 2, 1
_SHAPE_DIMENSION, _DIMENSION_SIZE, _DIMENSION_NAME = 1, 1, 2

Field = tuple[int, bytes | int]


def with_any_height(model: bytes) -> bytes:
    return _encode(
        *(
            (number, _encode(*_edited_graph(value)) if number == _MODEL_GRAPH else value)
            for number, value in _decode(model)
        )
    )


def _edited_graph(graph: bytes | int) -> Iterator[Field]:
    for number, value in _decode(graph):
        if number == _GRAPH_INPUT:
            yield number, _free_input(dict(_decode(value))[_NAME])
        elif number == _GRAPH_NODE and (_NODE_OPERATOR, b"AveragePool") in _decode(value):
            yield number, _padded_below(value)
        elif number != _GRAPH_VALUE_INFO:
            yield number, value


def _free_input(name: bytes | int) -> bytes:
    """Declare an input of one image with three channels, of any height and width."""
    fixed: list[Field] = [(_DIMENSION_SIZE, 1), (_DIMENSION_SIZE, 3)]
    free: list[Field] = [(_DIMENSION_NAME, b"height"), (_DIMENSION_NAME, b"width")]
    shape = _encode(*((_SHAPE_DIMENSION, _encode(dimension)) for dimension in fixed + free))
    tensor = _encode((_TENSOR_ELEMENT, _FLOAT), (_TENSOR_SHAPE, shape))
    return _encode((_NAME, name), (_INPUT_TYPE, _encode((_TYPE_TENSOR, tensor))))


def _padded_below(pool: bytes | int) -> bytes:
    """Give the pooling layer a row of padding, which stands in for a missing third row.

    The average leaves padding out, and three real rows never reach the padding.
    """
    others = (
        (number, value)
        for number, value in _decode(pool)
        if number != _NODE_ATTRIBUTE or (_NAME, b"pads") not in _decode(value)
    )
    sides = ((_ATTRIBUTE_INTS, rows) for rows in (0, 0, 1, 0))  # top, left, bottom, right
    pads = _encode((_NAME, b"pads"), *sides, (_ATTRIBUTE_TYPE, _LIST_OF_INTS))
    return _encode(*others, (_NODE_ATTRIBUTE, pads))


def _decode(message: bytes | int) -> Iterator[Field]:
    """Yield a message's fields. The edited messages hold only integers and byte strings."""
    assert isinstance(message, bytes)
    position = 0
    while position < len(message):
        key, position = _read_varint(message, position)
        value, position = _read_varint(message, position)
        number, wire_type = divmod(key, 8)
        if wire_type == 0:
            yield number, value
        elif wire_type == 2:
            yield number, message[position : position + value]
            position += value
        else:
            raise ValueError("The recognition model is not the expected ONNX file.")


def _encode(*fields: Field) -> bytes:
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_varint(number * 8), _varint(value)]
        else:
            parts += [_varint(number * 8 + 2), _varint(len(value)), value]
    return b"".join(parts)


def _read_varint(message: bytes, position: int) -> tuple[int, int]:
    """Return the integer at `position`, and the position after it."""
    if (low := message[position]) < 128:
        return low, position + 1
    high, end = _read_varint(message, position + 1)
    return high * 128 + low - 128, end


def _varint(value: int) -> bytes:
    high, low = divmod(value, 128)
    return bytes([low + 128]) + _varint(high) if high else bytes([low])
