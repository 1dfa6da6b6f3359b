"""A table's cells as text."""

import re
from collections.abc import Callable

from ..model import Line, Table, Word, into_lines
from ..paragraphs import Prose
from ..phrases import LEADER
from .turned import phrases_of

_SHORT_LEADER = re.compile(r"(?<=\w) (\.\.|\.{4}|\.( \.){1,3})$")  # three are an ellipsis
_BRACKET_APART = re.compile(r"(?<=[\d%]) (?=\)%?$)|(?<=\() (?=\d[\d.,]* ?\))")


def rows_of(table: Table, prose: Prose, write: Callable[[list[Line]], str]) -> list[list[str]]:
    """Return the text of each cell, which `write` makes from the cell's lines."""
    return [[_tidy(write(_lines(cell))) if cell else "" for cell in row] for row in table.rows]


def _tidy(text: str) -> str:
    return _BRACKET_APART.sub("", _SHORT_LEADER.sub("", LEADER.sub("", text)).strip())


def _lines(words: list[Word]) -> list[Line]:
    lines = into_lines([word for word in words if word.style.turn == 0])
    if turned := [word for word in words if word.style.turn != 0]:
        lines += map(Line, phrases_of(turned))
    return lines
