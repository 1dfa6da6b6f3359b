"""Lists: which paragraphs are items, and how deep each is."""

import bisect
import collections
import re

from ... import escaping
from . import bidi
from .model import STRIKE, Box, Word, into_lines
from .paragraphs import Paragraph
from .phrases import BULLET, LEADER, count_words, into_phrases

_NUMBERED = re.compile(r"(\d{1,3}[.)]) +(\S.*)")
_DASHED = re.compile(r"[-–] +(\S.*)")
_LETTERED = re.compile(r"(\(?([a-z]|[ivx]{2,4})\)|([a-z]|[ivx]{2,4})\.|\(\d{1,2}\)) +\S")
_GLUED = re.compile(rf"(.+?)({BULLET.pattern}|\.\d{{1,3}})")  # marker last, as seen
_SYMBOL = re.compile("[\ue000-\uf8ff\ufffd]")
_WORD = re.compile(r"[^\W\d_]{2,}")
_STRUCK_NUMBER = re.compile(STRIKE + _NUMBERED.pattern)
_STRUCK_BULLET = re.compile(f"^(?:{STRIKE}.{STRIKE}|({STRIKE}). *)")
_MOST_DOTS = 300  # more make a plot, or a dotted line


def with_drawn_bullets(words: list[Word], dots: list[Box], *, leans_right: bool) -> list[Word]:
    """Return the words, with a "•" added for each dot that is drawn just before a phrase."""
    if not 0 < len(dots) <= _MOST_DOTS:
        return words
    dots = sorted(dots, key=lambda dot: dot.y)
    heights = [dot.y for dot in dots]
    bullets = {}
    for phrase in into_phrases(words):
        level = dots[bisect.bisect(heights, phrase.top) : bisect.bisect(heights, phrase.bottom)]
        size = phrase.size
        before = [dot for dot in level if 0.2 * size < phrase.left - dot.right < 2 * size]
        after = [dot for dot in level if 0.2 * size < dot.left - phrase.right < 2 * size]
        is_mirrored = not before and (leans_right or bidi.lean(phrase.words[-1].text) > 0)
        near = after if is_mirrored else before
        if len(near) == 1 and near[0].width < 0.55 * size:
            word = phrase.words[-1 if is_mirrored else 0]
            left = phrase.right + 0.3 * size if is_mirrored else phrase.left - 0.6 * size
            box = (left, word.top, left + 0.3 * size, word.bottom)
            bullets[id(word)] = Word("•", box, word.style.but(is_mono=False), word.order)
    return [w for word in words for w in (bullets.get(id(word)), word) if w]


def with_symbols_as_bullets(words: list[Word]) -> list[Word]:
    """Return the words, with "•" for an unknown glyph that begins several lines at one indent."""
    if not _SYMBOL.search("".join([word.text for word in words if len(word.text) == 1])):
        return words
    starts: collections.Counter[tuple[str, int]] = collections.Counter()
    for line in into_lines(words):
        first, *rest = line.words
        is_text = rest and (
            _WORD.fullmatch(rest[0].text) or count_words(rest) > 0.7 * len(rest) > 2
        )
        if _SYMBOL.fullmatch(first.text) and is_text:
            starts[first.text, round(first.left)] += 1
    # Also where another column has a line beside it, so that it is not the first word.
    bullets = {word for word in words if starts[word.text, round(word.left)] > 1}
    return [
        Word("•", (w.left, w.top, w.right, w.bottom), w.style, w.order) if w in bullets else w
        for w in words
    ]


def with_markers_apart(words: list[Word]) -> list[Word]:
    """Split a list's marker from its word: right-to-left text may have no space between."""
    parted = []
    for word in words:
        found = _GLUED.fullmatch(word.text)
        if not found or not bidi.IS_RIGHT_TO_LEFT.match(found[1][-1]):
            parted.append(word)
            continue
        cut = word.right - word.width * len(found[2]) / len(word.text)
        spans = (word.left, cut - 0.1 * word.size), (cut, word.right)
        for text, (left, right) in zip(found.groups(), spans, strict=True):
            parted.append(Word(text, (left, word.top, right, word.bottom), word.style, word.order))
    return parted


def as_item(block: Paragraph) -> tuple[str, str] | None:
    """Return a list item's marker in Markdown, and its text. None if the block is no item."""
    if block.level or block.is_code or block.is_aside or LEADER.search(block.text):
        return None
    text = block.marked
    if block.is_bulleted and block.text[1:].strip():
        return "-", _STRUCK_BULLET.sub(r"\1", text) if text[0] == STRIKE else text[1:]
    if dashed := _DASHED.fullmatch(text):
        return "-", dashed[1]
    if struck := _STRUCK_NUMBER.fullmatch(text):
        return struck[1], STRIKE + struck[2]
    if _LETTERED.match(block.text):
        return "-", text  # Markdown has no such marker, and the text may refer to it
    return (found[1], found[2]) if (found := _NUMBERED.fullmatch(text)) else None


def write_list(items: list[tuple[Paragraph, tuple[str, str]]]) -> str:
    lines: list[str] = []
    parents: list[tuple[float, str]] = []  # where each stands on the page, and its marker
    for block, (marker, text) in items:
        before = None
        while parents and not block.size < block.indent - parents[-1][0] < 8 * block.size:
            before = parents.pop()[1]
        starts_a_list = before is None or before[-1] != marker[-1]
        # Only a list that starts at 1 may follow a line of text directly.
        if lines and starts_a_list and (not parents or marker[:-1] not in ("", "1")):
            lines.append("")
        indent = " " * sum(len(parent) + 1 for _, parent in parents)
        lines.append(f"{indent}{marker} {escaping.paragraph(text)}")
        parents.append((block.indent, marker))
    return "\n".join(lines)
