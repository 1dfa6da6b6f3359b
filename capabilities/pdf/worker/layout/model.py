"""What is on a page: words, the lines that they form, rules, shapes and tables.

Distances are in points. x grows to the right, and y downwards. Each pass of the layout groups the
same words into lines again, so a Line is built once, by `line_of`, and keeps its measures. For
that reason a word's text and box must not change once the word is in a line.
"""

import collections
import dataclasses
import enum
import functools
import itertools
import math
import operator
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from ...characters import FIRST_CJK, IS_CJK, cleaned
from . import bidi

_NUMBER = re.compile(r"[(\[<>≤≥~±+\-–−$€£¥% ]*[.,]?\d[\d.,'’ :/\-–]*[%)\]*†‡a-z€$ ]{0,4}")
_NO_NUMBER = re.compile(r"[(\[]?([-–—.…*†‡#x]+|n\.?/?a\.?)[)\]]?", re.IGNORECASE)
_TOUCHING = 0.03  # ems
_COMMENTS = ("#", "##", "//")
_LEFT, _MIDDLE = operator.attrgetter("left"), operator.attrgetter("y")
STRIKE = "\U0010ffff"  # a noncharacter that marks each end of struck text until it is written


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
        return (
            self.top - other.bottom < reach
            and other.top - self.bottom < reach
            and self.left - other.right < reach
            and other.left - self.right < reach
        )

    @property
    def area(self) -> float:
        return (self.right - self.left) * (self.bottom - self.top)

    def shared_width(self, other: "Box") -> float:
        """Return how far two boxes overlap horizontally. Below 0, it is the gap between them."""
        return min(self.right, other.right) - max(self.left, other.left)

    def shared_height(self, other: "Box") -> float:
        return min(self.bottom, other.bottom) - max(self.top, other.top)

    def shared_area(self, other: "Box") -> float:
        return max(self.shared_width(other), 0) * max(self.shared_height(other), 0)

    def _surround(self, boxes: Sequence["Box"]) -> None:
        first = boxes[0]
        left, top, right, bottom = first.left, first.top, first.right, first.bottom
        for box in boxes:
            left = box.left if box.left < left else left
            top = box.top if box.top < top else top
            right = box.right if box.right > right else right
            bottom = box.bottom if box.bottom > bottom else bottom
        self.left, self.top, self.right, self.bottom = left, top, right, bottom


@dataclasses.dataclass(slots=True)
class Style:
    """How a word is set. Many words share one Style, so change a single word's with `but`."""

    size: float
    is_bold: bool = False
    is_mono: bool = False
    turn: int | None = 0  # quarters anticlockwise; None if it is slanted
    font: int = 0
    mark: int = -1  # the ID of its marked content, by which the structure tree refers to it
    angle: float = 0.0  # degrees anticlockwise, from 0 to 360
    is_struck: bool = False
    is_glued: bool = False  # the end of a strike cut this word off from the one before it

    def but(self, **changes: Any) -> "Style":
        return dataclasses.replace(self, **changes)


class Word(Box):
    """A word and its box. The text runs from left to right, even in Hebrew or Arabic."""

    __slots__ = ("order", "size", "style", "text", "y")
    y: float  # stored, since the layout sorts and compares words by it many times

    def __init__(
        self, text: str, box: tuple[float, float, float, float], style: Style, order: float
    ) -> None:
        self.left, self.top, self.right, self.bottom = box
        self.y = (self.top + self.bottom) / 2
        self.text, self.style, self.size = text, style, style.size
        self.order = order  # its place in the order in which the page draws


class Line(Box):
    """Words side by side, from left to right."""

    __slots__ = ("_text", "order", "size", "widest_gap", "words", "y")
    y: float

    def __init__(self, words: list[Word]) -> None:
        main = words[0]  # the longest word, which is neither a superscript nor a large initial
        right, longest, end, widest_gap = main.right, 0, math.inf, -math.inf
        for word in words:
            if word.left - end > widest_gap:
                widest_gap = word.left - end
            if (end := word.right) > right:
                right = end
            if len(word.text) > longest:
                main, longest = word, len(word.text)
        if main.size < words[0].size and len(words) > 4:  # the longest may be a fraction
            alike = [word for word in words if word.size == words[0].size]
            if 2 * len(alike) > len(words):
                main = max(alike, key=lambda word: len(word.text))
        self.words, self.left, self.right = words, words[0].left, right
        self.top, self.bottom, self.y, self.size = main.top, main.bottom, main.y, main.size
        self.widest_gap = widest_gap  # between two neighbouring words
        self.order = words[0].order
        self._text = ""

    @property
    def gaps(self) -> list[float]:
        return [b.left - a.right for a, b in itertools.pairwise(self.words)]

    @property
    def is_bold(self) -> bool:
        """Whether the line has bold text, and all its other text is numbers and signs."""
        has_bold = False
        for word in self.words:
            if word.style.is_bold:
                has_bold = True
            elif word.text[0].isalpha():
                return False
        return has_bold

    @property
    def is_typed(self) -> bool:
        """Whether the line is monospaced up to any comment, which manuals set in the text font."""
        for word in self.words:
            if not word.style.is_mono:
                return word.text in _COMMENTS and word is not self.words[0]
            if word.text in _COMMENTS:
                break
        return True

    @property
    def as_seen(self) -> str:
        """The characters from left to right, as the page has them."""
        self._text = self._text or joined(self.words)
        return self._text

    def text(self, page_leans_right: bool = False) -> str:
        seen = self.as_seen
        is_plain = seen.isascii() and seen.isprintable()
        return seen if is_plain else cleaned(bidi.as_read(seen, page_leans_right))

    def marked_text(self, page_leans_right: bool) -> str:
        """Return the text, with STRIKE around what is struck out."""
        seen, before = "", None
        for is_struck, group in itertools.groupby(self.words, lambda word: word.style.is_struck):
            run, mark = list(group), STRIKE * is_struck
            is_apart = before and joined([before, run[0]]) != before.text + run[0].text
            seen += " " * bool(is_apart) + mark + joined(run).replace(STRIKE, "") + mark
            before = run[-1]
        return cleaned(bidi.as_read(seen, page_leans_right))


@functools.lru_cache(maxsize=1024)
def line_of(*words: Word) -> Line:
    """Return the Line of these words. Each pass of the layout finds mostly the same lines."""
    return Line(list(words))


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
    __slots__ = ("header_rows", "order", "rows", "size", "words")

    def __init__(self, rows: list[list[list[Word]]], header_rows: int = 1) -> None:
        self.header_rows = header_rows
        self.rows = rows  # a cell that spans others stands in the first of them
        self.words = [word for row in rows for cell in row for word in cell]
        self._surround(self.words)
        self.order, self.size = self.words[0].order, self.words[0].size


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
    """Return the size of most of the words, judged by a sample."""
    sample = words[:: len(words) // 100 + 1]
    return collections.Counter([word.size for word in sample]).most_common(1)[0][0]


def merged(one: Line, other: Line) -> Line:
    return Line(sorted(one.words + other.words, key=_LEFT))


def words_of(holders: Iterable[Line | Table]) -> list[Word]:
    words: list[Word] = []
    for holder in holders:
        words += holder.words
    return words


def without(words: list[Word], taken: Iterable[Word]) -> list[Word]:
    gone = set(taken)
    return list(itertools.filterfalse(gone.__contains__, words)) if gone else words


def by_direction(words: list[Word]) -> tuple[list[Word], list[Word]]:
    """Return the words that run from left to right, and the words that are turned or slanted."""
    turned = [word for word in words if word.style.turn != 0]
    return without(words, turned), turned


def upright(word: Word) -> Word:
    """Return a turned word as it stands when the page is rotated to read it."""
    left, top, right, bottom = word.left, word.top, word.right, word.bottom
    for _ in range(word.style.turn or 0):
        left, top, right, bottom = -bottom, left, -top, right
    return Word(word.text, (left, top, right, bottom), word.style, word.order)


def joined(words: Sequence[Word]) -> str:
    before = words[0]
    text = before.text
    for word in words[1:]:
        gap = (word.left - before.right) / word.size
        may_join = gap < _TOUCHING or word.style.is_glued or word.text >= FIRST_CJK
        text += word.text if may_join and _are_one(before, word, gap) else " " + word.text
        before = word
    return text


def _are_one(before: Word, word: Word, gap: float) -> bool:
    if not -0.1 < gap < 0.35:
        return False
    if word.style.is_glued:
        return True
    is_touching = gap < _TOUCHING or (IS_CJK.match(word.text) and IS_CJK.match(before.text[-1]))
    return bool(is_touching) and before.style.turn == 0 and not _has_space(before, word)


def _has_space(before: Word, word: Word) -> bool:
    """Return whether a space belongs between two words whose boxes touch."""
    return before.text[-1].isascii() and before.text[-1].isalnum() and word.text[0].isalnum()


def into_lines(words: Iterable[Word]) -> list[Line]:
    """Group words into lines from the top down, however far apart a line's words are."""
    return list(itertools.starmap(line_of, level_groups(words)))


def level_groups(items: Iterable[T]) -> list[list[T]]:
    rows: list[list[T]] = []
    row: list[T] = []
    top = bottom = middle = larger = math.nan  # of the item that the current row is level with
    for item in sorted(items, key=_MIDDLE):
        # This is `is_level`, without the cost of a call for each word.
        if top < item.y < bottom or item.top < middle < item.bottom:
            row.append(item)
            if not (item.size > larger and item.width > item.size):
                continue  # otherwise the row began with a superscript
        else:
            rows.append(row := [item])
        top, bottom, middle, larger = item.top, item.bottom, item.y, 1.15 * item.size
    for row in rows:
        row.sort(key=_LEFT)
    return rows


def is_level(one: Box, other: Box) -> bool:
    """Return whether two boxes are on one line: the middle of one is within the other's height."""
    return one.top < other.y < one.bottom or other.top < one.y < other.bottom


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def is_value(text: str) -> bool:
    """Return whether the text is a number, or what a table has in place of one."""
    return bool(_NUMBER.fullmatch(text) or _NO_NUMBER.fullmatch(text))
