"""The layout engine, on words and rules that no typesetter would place."""

import struct

from capsand.capabilities.pdf.worker.layout.model import (
    Box,
    Kind,
    Marks,
    Rule,
    Rules,
    Shape,
    Style,
    Word,
    without,
)
from capsand.capabilities.pdf.worker.layout.page import Contents, Layout
from capsand.capabilities.pdf.worker.layout.strikes import with_strikes
from capsand.capabilities.pdf.worker.layout.tables.tagged import TaggedCell, Tags
from capsand.capabilities.pdf.worker.layout.watermarks import find_watermark

from ..target import target

_THING = struct.Struct("8B")
_WORD, _ACROSS, _DOWN, _DOT, _PLOT, _CELL, _SHAPE = range(7)
_TEXTS = "ж ж Ж жж. ж- ж, ж: 12 3.5 1. 2. (a) • - – # = | ` ..... ____ שלום א. 日本 \uf0b7 \xad"
_TEXTS += " Fig.1: Table2 © 1 2 3"
_SIZES = [10, 10, 10, 8, 12, 18, 0.6, 900]
_TURNS = [0, 0, 0, 0, 1, 2, 3, None]


def _grid(rows: int, columns: int, text: int, step: int) -> bytes:
    places = ((x, y) for y in range(rows) for x in range(columns))
    return b"".join(bytes([_WORD, 20 + step * x, 30 + 4 * y, 10, text, 0, 0, x]) for x, y in places)


_RULES = b"".join(
    bytes([_ACROSS, 19, 30 + 4 * n, 60, 0, 0, 0, 0, _DOWN, 19 + 20 * n, 30, 12, 0, 0, 0, 0])
    for n in range(4)
)


@target(
    *(_grid(8, 8, 0, 4), _grid(4, 3, 7, 20), _grid(3, 3, 0, 20) + _RULES, _grid(3, 2, 12, 5)),
    _grid(4, 3, 21, 20) + bytes([_CELL, 0, 0, 0, 0, 0, 0, 0, _CELL, 0, 0, 0, 1, 0, 0, 1]),
    _grid(3, 2, 26, 20) + bytes([_SHAPE, 20, 10, 40, 0, 50, 1, 0, _ACROSS, 20, 32, 3, 0, 0, 0, 0]),
    words=[bytes([kind, 20, 30, 10, 0, 0, 0, 0]) for kind in range(7)],
    stretch=8000,
)
def layout(data: bytes) -> None:
    """It does not raise, and no word is lost or doubled: the letter ж is counted.

    Only a watermark that is repeated may come out fewer times than it went in.
    """
    words: list[Word] = []
    marks = Marks(Rules([], []), [], [])
    shapes: list[Shape] = []
    rows: list[list[TaggedCell]] = [[]]
    texts = _TEXTS.split(" ")
    for kind, x, y, length, text, size, look, mark in _THING.iter_unpack(data[: len(data) & ~7]):
        x, y, length = 3 * x, 3 * y, 3 * length
        if kind == _ACROSS:
            marks.rules.across.append(Rule(y, x, x + length))
        elif kind == _DOWN:
            marks.rules.down.append(Rule(x, y, y + length))
        elif kind == _DOT:
            marks.dots.append(Box(x, y, x + 3, y + 3))
        elif kind == _PLOT:
            marks.plots.append(Box(x, y, x + length, y + size))
        elif kind == _SHAPE:
            shapes.append(Shape((x, y, x + length, y + size), list(Kind)[look % len(Kind)]))
        elif kind == _CELL:
            if all(cell != [mark % 16] for row in rows for cell in row):
                rows += [[]] * (look & 1)
                rows[-1].append([mark % 16])
        else:
            height, turn = _SIZES[size % 8], _TURNS[look >> 5]
            style = Style(height, bool(look & 1), bool(look & 2), turn, look & 4, mark % 16)
            box = (x, y, x + length / 3, y + height)
            free = "".join(bytes([kind, size, mark]).decode("latin-1").split())
            letters = free if text > 127 and free else texts[text % len(texts)]
            words.append(Word(letters, box, style, len(words)))
    if words:
        given = "".join(word.text for word in words)
        tags, page = Tags({15: 2}, [rows] if rows[0] else []), Box(0, 0, 800, 800)
        watermark = find_watermark(words, lambda word: word.style.is_bold and word.size > 100)
        words, marks = with_strikes(without(words, watermark), marks, marks.plots[:1], _edges)
        for leans_right in (False, True) if "ש" in given else (False,):
            contents = Contents(words, marks, page, shapes, watermark, leans_right=leans_right)
            found = Layout(contents, [], tags, lambda _: None)
            written = found.markdown(lambda box: (box.left, box.top, box.right, box.bottom))
            repeated = sum(word.text.count("ж") for word in watermark)
            assert 0 <= given.count("ж") - written.count("ж") <= repeated, written


def _edges(word: Word) -> list[float]:
    return [word.left + word.width * n / len(word.text) for n in range(len(word.text) + 1)]
