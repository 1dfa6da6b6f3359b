"""Text at an angle. PDFium cuts it into lines as if it were level, and may join it to any word."""

import itertools
import math
import re
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from ...characters import IS_CJK
from ..bindings import calls
from ..bindings.rectangles import around
from ..page.sheet import Sheet

_SKEW = 13.5  # degrees by which a whole page may be off, as a scan's OCR layer is
_SLANT = 4.0  # degrees, on a page that is otherwise straight
_BLANK = re.compile("[ \t\xa0]")
_BEND = 25.0  # degrees from one letter to the next, as on a seal
_SPACE, _WIDEST_SPACE, _OFF_LINE = 0.17, 1.5, 0.35  # ems


class Piece(NamedTuple):
    """A word, or the part of one that an object draws."""

    indices: list[int]
    start: tuple[float, float]
    end: tuple[float, float]
    angle: float
    size: float
    follows_a_space: bool
    is_raised: bool = False


class SlantedWord(NamedTuple):
    indices: list[int]
    box: tuple[float, float, float, float]  # left, top, right, bottom, with y growing downwards
    angle: float
    turn: int | None  # None unless it runs straight up, down or backwards
    raised: set[int]


class SlantedLine(NamedTuple):
    words: list[SlantedWord]
    is_intact: bool  # PDFium gives it whole, and apart from other text


def find_slanted(sheet: Sheet, units: str) -> list[SlantedLine]:
    """Find slanted lines, and turned lines that PDFium broke, in the sheet's edited `units`."""
    lines: list[tuple[int | None, list[Piece]]] = []
    for number, turn in _texts(sheet):
        for count, piece in enumerate(_pieces(sheet, units, number)):
            if lines and not count and (script := _as_script(lines[-1][1][-1], piece)):
                lines[-1][1].append(script)
            elif count or (lines and _continues(lines[-1][1][-1], piece)):
                lines[-1][1].append(piece)
            else:
                lines.append((turn, [piece]))
    found = []
    for turn, pieces in lines:
        words = list(_words(sheet, pieces, turn))
        line = SlantedLine(words, _is_intact(units, words))
        if turn is None or not (line.is_intact or _is_among_ideographs(units, words)):
            found.append(line)
    return found


def _texts(sheet: Sheet) -> Iterator[tuple[int, int | None]]:
    """Yield the number and the quarter turns of each text that is not level."""
    objects = sheet.objects
    angles = list(map(math.degrees, map(math.atan2, objects.matrices[1], objects.matrices[0])))
    slants = [abs((angle + 45) % 90 - 45) for angle in angles]
    lengths = [math.dist(box[:2], box[2:]) for box in objects.boxes.values()]
    skewed = sum(itertools.compress(lengths, (1 < slant < _SKEW for slant in slants)))
    least = _SKEW if 2 * skewed > sum(lengths) else _SLANT
    for number, angle, slant in zip(objects.texts, angles, slants, strict=True):
        if slant > least:
            yield number, None
        elif (
            abs(angle) > 45 and (drawn := sheet.drawn(number)) and (turn := sheet.turn_of(drawn[0]))
        ):
            yield number, turn


def _is_intact(units: str, words: list[SlantedWord]) -> bool:
    start, end = words[0].indices[0], words[-1].indices[-1] + 1
    text = " ".join("".join(map(units.__getitem__, word.indices)) for word in words)
    is_apart = not (units[start - 1 : start] + units[end : end + 1]).strip()
    is_level = not any(word.raised for word in words)
    return is_apart and is_level and _BLANK.sub(" ", units[start:end]).replace("\0", "") == text


def _is_among_ideographs(units: str, words: list[SlantedWord]) -> bool:
    """Return whether the words are turned glyphs in a column of vertical Chinese or Japanese."""
    start, end = words[0].indices[0], words[-1].indices[-1]
    return bool(IS_CJK.search(units, max(start - 3, 0), end + 4))


def _pieces(sheet: Sheet, units: str, number: int) -> Iterator[Piece]:
    if not (drawn := [index for index in sheet.drawn(number) if units[index].strip("\0\x1f \n")]):
        return
    angle, size = sheet.angle_of(drawn[0]), calls.drawn_size(sheet.handle, drawn[0]) or 1
    dx, dy = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    origins = {index: calls.origin(sheet.handle, index) for index in drawn}
    drawn.sort(key=lambda index: origins[index][0] * dx + origins[index][1] * dy)
    runs = [drawn[:1]]
    for index in drawn[1:]:
        low, high = sorted((runs[-1][-1], index))
        if high - low <= 3 and _BLANK.search(units, low, high):
            runs.append([])
        runs[-1].append(index)
    for count, run in enumerate(runs):
        left, bottom, right, top = calls.loose_box(sheet.handle, run[-1])
        x, y = origins[run[-1]]
        advance = (left + right - 2 * x) * dx + (bottom + top - 2 * y) * dy
        end = x + advance * dx, y + advance * dy
        yield Piece(run, origins[run[0]], end, angle, size, bool(count))


def _step(before: Piece, piece: Piece) -> tuple[float, float]:
    """Return the ems from one piece's end to the next one's start, along and across the line."""
    x, y = piece.start[0] - before.end[0], piece.start[1] - before.end[1]
    dx, dy = math.cos(math.radians(before.angle)), math.sin(math.radians(before.angle))
    return (x * dx + y * dy) / before.size, (y * dx - x * dy) / before.size


def _as_script(before: Piece, piece: Piece) -> Piece | None:
    """Return a superscript, moved down to the baseline so that its line goes on after it."""
    along, across = _step(before, piece)
    is_smaller = piece.size < 0.92 * before.size and abs(piece.angle - before.angle) < 1
    if not (is_smaller and abs(along) < _OFF_LINE and 0.17 < across < 0.75):
        return None
    angle, drop = math.radians(before.angle), across * before.size
    start, end = (
        (x + drop * math.sin(angle), y - drop * math.cos(angle))
        for x, y in (piece.start, piece.end)
    )
    return piece._replace(start=start, end=end, size=before.size, is_raised=True)


def _continues(before: Piece, piece: Piece) -> bool:
    along, across = _step(before, piece)
    bend = abs((piece.angle - before.angle + 180) % 360 - 180)
    return bend < _BEND and -0.5 < along < _WIDEST_SPACE and abs(across) < _OFF_LINE


def _words(sheet: Sheet, line: list[Piece], turn: int | None) -> Iterator[SlantedWord]:
    gaps = [_step(before, piece)[0] for before, piece in itertools.pairwise(line)]
    unspaced = [gap for gap, piece in zip(gaps, line[1:], strict=True) if not piece.follows_a_space]
    is_by_letter = len(unspaced) > 2 and 2 * len(line) > sum(len(piece.indices) for piece in line)
    tracking = min(max(statistics.median_low(unspaced), 0), 0.5) if is_by_letter else 0
    words = [line[:1]]
    for gap, piece in zip(gaps, line[1:], strict=True):
        if piece.follows_a_space or gap > tracking + _SPACE:
            words.append([])
        words[-1].append(piece)
    for pieces in words:
        indices = [index for piece in pieces for index in piece.indices]
        left, bottom, right, top = around(calls.loose_box(sheet.handle, i) for i in indices)
        angle = pieces[len(pieces) // 2].angle if turn is None else 90.0 * turn
        raised = {index for piece in pieces if piece.is_raised for index in piece.indices}
        yield SlantedWord(indices, (left, -top, right, -bottom), angle, turn, raised)
