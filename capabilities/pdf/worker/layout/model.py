"""What is on a page. Distances are points; x grows to the right, and y downwards."""

import collections
import enum
import itertools
import operator
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from ...characters import IS_CJK, cleaned
from . import bidi

_NUMBER = re.compile(r"[(\[<>≤≥~±+\-–−$€£¥% ]*[.,]?\d[\d.,'’ :/\-–]*[%)\]*†‡a-z€$ ]{0,4}")
_NO_NUMBER = re.compile(r"[(\[]?([-–—.…*†‡#x]+|n\.?/?a\.?)[)\]]?", re.IGNORECASE)
_COMMENTS = ("#", "##", "//")
_LEFT = operator.attrgetter("left")
STRIKE = "\U0010ffff"  # stands on each side of struck text until it is written; no character


class Box:
    __slots__ = ("bottom", "left", "right", "top")

    def __init__(self, left: float, top: float, right: float, bottom: float) -> None:
        self.left, self.top, self.right, self.bottom = left, top, right, bottom

    @property
    def x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def y(self) -> float:
        return (self.top + self.bottom) / 2

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def holds(self, other: "Box") -> bool:
        return (
            self.top <= (other.top + other.bottom) / 2 <= self.bottom
            and self.left <= (other.left + other.right) / 2 <= self.right
        )

    def is_near(self, other: "Box", reach: float) -> bool:
        across = max(self.left - other.right, other.left - self.right)
        return max(across, self.top - other.bottom, other.top - self.bottom) < reach

    @property
    def area(self) -> float:
        return (self.right - self.left) * (self.bottom - self.top)

    def shared_width(self, other: "Box") -> float:
        """How far one lies over the other. Below 0, it is the gap between them."""
        return min(self.right, other.right) - max(self.left, other.left)

    def shared_height(self, other: "Box") -> float:
        return min(self.bottom, other.bottom) - max(self.top, other.top)

    def shared_area(self, other: "Box") -> float:
        return max(self.shared_width(other), 0) * max(self.shared_height(other), 0)

    def _surround(self, boxes: Sequence["Box"]) -> None:
        self.left, self.right = min(b.left for b in boxes), max(b.right for b in boxes)
        self.top, self.bottom = min(b.top for b in boxes), max(b.bottom for b in boxes)


class Style(NamedTuple):
    size: float
    is_bold: bool = False
    is_mono: bool = False
    turn: int | None = 0  # quarters anticlockwise; None if it is slanted
    font: int = 0
    mark: int = -1  # its marked content, which the structure tree refers to
    angle: float = 0.0  # degrees anticlockwise, from 0 to 360
    is_struck: bool = False
    is_glued: bool = False  # to the word before, from which the end of a strike parts it


class Word(Box):
    """A word and its box. The text runs from left to right, even in Hebrew or Arabic."""

    __slots__ = ("order", "size", "style", "text")

    def __init__(
        self, text: str, box: tuple[float, float, float, float], style: Style, order: float
    ) -> None:
        self.left, self.top, self.right, self.bottom = box
        self.text, self.style, self.size = text, style, style.size
        self.order = order  # its place in the order in which the page draws


class Line(Box):
    """Words side by side."""

    __slots__ = ("size", "words")

    def __init__(self, words: list[Word]) -> None:
        main = words[0]  # the longest: not a superscript, or a large initial
        right, longest = main.right, 0
        for word in words:
            if word.right > right:
                right = word.right
            if len(word.text) > longest:
                main, longest = word, len(word.text)
        if main.size < words[0].size and len(words) > 4:  # the longest may be a fraction
            alike = [word for word in words if word.size == words[0].size]
            if 2 * len(alike) > len(words):
                main = max(alike, key=lambda word: len(word.text))
        self.words, self.left, self.right = words, words[0].left, right
        self.top, self.bottom, self.size = main.top, main.bottom, main.size

    @property
    def is_typed(self) -> bool:
        """Whether the line is monospaced, up to a comment: manuals set those as prose."""
        for word in self.words:
            if not word.style.is_mono:
                return word.text in _COMMENTS and word is not self.words[0]
            if word.text in _COMMENTS:
                break
        return True

    def text(self, page_leans_right: bool = False) -> str:
        return cleaned(bidi.as_read(joined(self.words), page_leans_right))

    def marked_text(self, page_leans_right: bool) -> str:
        """The text, with STRIKE around what is struck out."""
        seen, before = "", None
        for is_struck, group in itertools.groupby(self.words, lambda word: word.style.is_struck):
            run, mark = list(group), STRIKE * is_struck
            is_apart = before and joined([before, run[0]]) != before.text + run[0].text
            seen += " " * bool(is_apart) + mark + joined(run).replace(STRIKE, "") + mark
            before = run[-1]
        return cleaned(bidi.as_read(seen, page_leans_right))


T = TypeVar("T", Word, Line)


class Rule(NamedTuple):
    at: float
    start: float
    end: float


class Rules(NamedTuple):
    across: list[Rule]
    down: list[Rule]


class Marks(NamedTuple):
    """What is drawn beside the text."""

    rules: Rules
    dots: list[Box]
    plots: list[Box]  # the curves of charts
    shades: Sequence[tuple[Box, object]] = ()  # filled rectangles with their colours, as drawn


class Table(Box):
    __slots__ = ("header_rows", "rows", "words")

    def __init__(self, rows: list[list[list[Word]]], header_rows: int = 1) -> None:
        self.header_rows = header_rows
        self.rows = rows  # a cell that spans others stands in the first of them
        self.words = [word for row in rows for cell in row for word in cell]
        self._surround(self.words)


class Kind(enum.Enum):
    IMAGE = enum.auto()
    CURVE = enum.auto()  # a path with curved or slanted lines
    FILL = enum.auto()  # a filled rectangle, whose corners may be rounded
    LINES = enum.auto()  # rules and frames
    GROUP = enum.auto()  # a drawing that is placed as a whole, with its text


class Shape(Box):
    """Something drawn, which may be part of a figure."""

    __slots__ = ("kind",)

    def __init__(self, box: tuple[float, float, float, float], kind: Kind) -> None:
        self.left, self.top, self.right, self.bottom = box
        self.kind = kind


def around(boxes: Sequence[Box]) -> Box:
    box = Box(0, 0, 0, 0)
    box._surround(boxes)
    return box


def usual_size(words: Sequence[Word]) -> float:
    """The size of most of the words, judged by a sample."""
    sample = words[:: len(words) // 100 + 1]
    return collections.Counter(word.size for word in sample).most_common(1)[0][0]


def without(words: list[Word], taken: Iterable[Word]) -> list[Word]:
    gone = set(taken)
    return [word for word in words if word not in gone] if gone else words


def upright(word: Word) -> Word:
    """A word that runs up or down, as it stands when the page is turned to read it."""
    left, top, right, bottom = word.left, word.top, word.right, word.bottom
    for _ in range(word.style.turn or 0):
        left, top, right, bottom = -bottom, left, -top, right
    return Word(word.text, (left, top, right, bottom), word.style, word.order)


def joined(words: Sequence[Word]) -> str:
    before = words[0]
    text = before.text
    for word in words[1:]:
        gap = (word.left - before.right) / word.size
        text += word.text if -0.1 < gap < 0.35 and _are_one(before, word, gap) else f" {word.text}"
        before = word
    return text


def _are_one(before: Word, word: Word, gap: float) -> bool:
    if word.style.is_glued:
        return True
    is_touching = gap < 0.03 or (IS_CJK.match(word.text) and IS_CJK.match(before.text[-1]))
    return bool(is_touching) and before.style.turn == 0 and not _has_space(before, word)


def _has_space(before: Word, word: Word) -> bool:
    """Whether a space belongs between two words whose boxes touch."""
    return before.text[-1].isascii() and before.text[-1].isalnum() and word.text[0].isalnum()


def into_lines(words: Iterable[Word]) -> list[Line]:
    """Group words into lines from the top down, however far apart a line's words are."""
    if len(words := list(words)) < 2:  # as most cells of a table are
        return [Line(words)] if words else []
    return [Line(row) for row in level_groups(words)]


def level_groups(items: Iterable[T]) -> list[list[T]]:
    rows: list[list[T]] = []
    anchor = None
    for item in sorted(items, key=lambda item: item.top + item.bottom):
        if anchor is None or not is_level(anchor, item):
            rows.append([])
            anchor = item
        elif item.size > 1.15 * anchor.size and item.width > item.size:  # that was a superscript
            anchor = item
        rows[-1].append(item)
    for row in rows:
        row.sort(key=_LEFT)
    return rows


def is_level(one: Box, other: Box) -> bool:
    """Whether two boxes are on one line: the middle of one is within the other's height."""
    return (
        one.top < (other.top + other.bottom) / 2 < one.bottom
        or other.top < (one.top + one.bottom) / 2 < other.bottom
    )


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def is_value(text: str) -> bool:
    """Whether the text is a number, or what a table has in place of one."""
    return bool(_NUMBER.fullmatch(text) or _NO_NUMBER.fullmatch(text))
