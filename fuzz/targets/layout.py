"""The layout engine, on words and rules that no typesetter would place."""

import struct

from capsand.capabilities.pdf.worker.layout.markdown import Layout
from capsand.capabilities.pdf.worker.layout.model import Box, Marks, Rule, Rules, Style, Word
from capsand.capabilities.pdf.worker.layout.tables.tagged import TaggedCell, Tags

from ..target import target

_THING = struct.Struct("8B")
_WORD, _ACROSS, _DOWN, _DOT, _PLOT, _CELL = range(6)
_TEXTS = "ж ж Ж жж. ж- ж, ж: 12 3.5 1. 2. (a) • - – # = | ` ..... ____ שלום א. 日本 \uf0b7 \xad"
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
    words=[bytes([kind, 20, 30, 10, 0, 0, 0, 0]) for kind in range(6)],
    stretch=8000,
)
def layout(data: bytes) -> None:
    """It does not raise, and no word is lost or doubled: the letter ж is counted."""
    words: list[Word] = []
    marks = Marks(Rules([], []), [], [])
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
        elif kind == _CELL:
            if all(cell.marks != [mark % 16] for row in rows for cell in row):
                rows += [[]] * (look & 1)
                rows[-1].append(TaggedCell([mark % 16], 1 + x % 2, 1 + y % 2))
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
        for leans_right in (False, True) if "ש" in given else (False,):
            found = Layout(words, [], marks, tags, page, lambda _: None, leans_right=leans_right)
            written = found.markdown()
            assert written.count("ж") == given.count("ж"), written
