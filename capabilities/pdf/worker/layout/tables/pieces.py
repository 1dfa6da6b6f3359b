"""Groups words into pieces, the text of one cell on one line, and pieces into level tiers."""

import bisect
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping

from ..model import Box, Line, Word, by_direction, into_lines, line_of
from ..phrases import BULLET, LEADER
from .ruling import UNRULED, Ruling
from .wording import CURRENCY, CURRENCY_SIGNS, is_amount

Declared = Mapping[Word, tuple[int, int]]  # the row of each word's tagged cell, and its number

SPACE = 0.55  # ems; words that stand further apart may be in two cells
_DECIMAL = re.compile(r"[-–−+$€£]?\d[\d,.]*[.,]\d+[%*]*")
# `_amounts_apart` cuts only at a currency sign, a decimal or a row of dots.
_MAY_HOLD_AMOUNTS = re.compile(rf"[{CURRENCY_SIGNS}·…]|[.,](?:\d| ?\.)")
_NOTE_MARKS = re.compile(r"([(\[](\d\d?|[a-z])[)\]],? ?)+")
_DOTS = re.compile(r"[.·… ]+")
_BEFORE_AN_AMOUNT = re.compile(r"[<>≤≥(±]")
_AFTER_AN_AMOUNT = re.compile(r"\)%?|%\)?|±.*|[*†‡]{1,3}|[⁰¹²³⁴-⁾]+")


class Piece(Box):
    __slots__ = ("first", "is_amount", "is_led", "last", "size", "text", "words", "y")
    y: float

    def __init__(self, words: list[Word]) -> None:
        self.words = words
        end = len(words)
        while end > 1 and _DOTS.fullmatch(words[end - 1].text):
            end -= 1
        has_leader = end < len(words) and sum(len(word.text) for word in words[end:]) > 1
        shown = words[:end] if has_leader else words
        line = line_of(*shown)
        self.left, self.top, self.right, self.bottom = line.left, line.top, line.right, line.bottom
        self.y, self.size, self.text = line.y, line.size, line.as_seen
        self.is_led = has_leader or bool(LEADER.search(self.text))
        if self.is_led and (led := LEADER.search(shown[-1].text)) and led.start():
            # The dots are part of the last word, and may run on under other columns' headers.
            self.right = min(self.right, shown[-1].left + 0.5 * self.size * led.start())
            self.text = LEADER.sub("", self.text)
        self.is_amount = is_amount(self.text)
        self.first = self.last = 0  # the columns that it stands in

    @property
    def is_bold(self) -> bool:
        return self.words[0].style.is_bold and self.words[-1].style.is_bold

    @property
    def has_a_sign(self) -> bool:
        """Whether it is an amount whose currency sign stands apart from it."""
        return (
            self.is_amount and len(self.words) > 1 and bool(CURRENCY.fullmatch(self.words[0].text))
        )

    def at(self, first: int, last: int) -> "Piece":
        self.first, self.last = first, last
        return self


Tier = list[Piece]  # from left to right


@functools.lru_cache(maxsize=512)
def parted(line: Line, gap: float) -> list[list[Word]]:
    """Split a line's words wherever they are over `gap` ems apart. Don't change the result."""
    if line.widest_gap <= (least := line.size * gap):
        return [line.words]
    least_if_typed = line.size * (gap + 0.45)
    before = line.words[0]
    found = [group := [before]]
    for word in line.words[1:]:
        if word.left - before.right > (least_if_typed if before.style.is_mono else least):
            found.append(group := [])
        group.append(word)
        before = word
    return found


def into_tiers(words: Iterable[Word], ruling: Ruling, declared: Declared) -> list[Tier]:
    level, turned = by_direction(list(words))
    pieces = [Piece([word]) for word in turned]
    for line in into_lines(level):
        pieces += pieces_of(line, ruling, declared)
    tiers: list[Tier] = []
    for piece in sorted(pieces, key=lambda piece: piece.y):
        if not tiers or piece.y - tiers[-1][0].y > 0.35 * max(piece.size, tiers[-1][0].size):
            tiers.append([])
        tiers[-1].append(piece)
    return [sorted(tier, key=lambda piece: piece.left) for tier in tiers]


def pieces_of(line: Line, ruling: Ruling, declared: Declared | None = None) -> list[Piece]:
    walls = ruling.walls_at(line.y)
    pieces = [Piece(group) for group in _groups(line, walls, declared or {})]
    return _with_signs_attached(pieces, walls) if len(pieces) > 1 else pieces


@functools.lru_cache(maxsize=256)
def unruled_pieces(line: Line) -> list[Piece]:
    """Return a line's pieces, going by white space alone. Callers share them, so change none."""
    return pieces_of(line, UNRULED)


def _groups(line: Line, walls: list[float], declared: Declared) -> list[list[Word]]:
    runs = [line.words] if declared else parted(line, SPACE)
    if (
        not declared
        and len(runs) < len(line.words)
        and _MAY_HOLD_AMOUNTS.search(" ".join([word.text for word in line.words]))
    ):
        runs = [part for run in runs for part in _amounts_apart(run)]
    if not (walls or declared):
        return runs
    groups = []
    for run in runs:
        groups.append(run[:1])
        for before, word in itertools.pairwise(run):
            if declared:
                is_cut = declared.get(before) != declared.get(word)
            else:
                is_walled = bisect.bisect(walls, before.x) != bisect.bisect(walls, word.x)
                is_cut = is_walled and _has_wall_in_gap(before, word, walls)
            if is_cut:
                groups.append([])
            groups[-1].append(word)
    return groups


def _has_wall_in_gap(before: Word, word: Word, walls: list[float]) -> bool:
    """Return whether a wall separates two words, and does not just lie under overflowing text."""
    is_a_space = 0 < word.left - before.right < 0.35 * word.size
    runs_over = is_a_space and word.style == before.style and not is_amount(word.text)
    return not runs_over or any(before.right < wall < word.left for wall in walls)


def _amounts_apart(run: list[Word]) -> Iterator[list[Word]]:
    """Cut a run between amounts that are only a space apart, but not within 1 234 567."""
    are_decimals = len(run) > 1 and all(_DECIMAL.fullmatch(word.text) for word in run)
    start = 0
    for index in range(1, len(run)):
        before, word = run[index - 1], run[index]
        is_next_sign = CURRENCY.fullmatch(word.text) and (
            is_amount(before.text) or before.text in ")%" or _NOTE_MARKS.fullmatch(before.text)
        )
        is_after_dots = LEADER.search(before.text) and not LEADER.fullmatch(word.text)
        if are_decimals or is_next_sign or is_after_dots:
            yield run[start:index]
            start = index
    yield run[start:]


def _with_signs_attached(pieces: list[Piece], walls: list[float]) -> list[Piece]:
    """Join each sign, bracket, bullet and row of dots that is set apart to what it belongs to."""
    signs_follow = _signs_follow(pieces)
    whole = pieces[:1]
    for piece in pieces[1:]:
        last = whole[-1]
        gap = (piece.left - last.right) / piece.size
        is_walled = bisect.bisect(walls, last.right - 1) != bisect.bisect(walls, piece.left + 1)
        is_sign = CURRENCY.fullmatch(last.text) and not signs_follow
        is_prefix = _BEFORE_AN_AMOUNT.fullmatch(last.text) or last.text.endswith("±")
        is_suffix = _AFTER_AN_AMOUNT.fullmatch(piece.text) or (
            signs_follow and CURRENCY.fullmatch(piece.text)
        )
        is_item = BULLET.fullmatch(last.text) and len(piece.text) > 3 and not is_walled
        is_dots = (
            _DOTS.fullmatch(piece.text)
            and gap < 1.8
            and (LEADER.search(piece.text) or sum(p.text == "." for p in pieces) > 2)
        )
        if piece.is_amount and (is_sign or (is_prefix and gap < 3)):
            whole[-1] = Piece(last.words + piece.words)
            whole[-1].left = piece.left if is_walled else last.left
            whole[-1].is_amount = True
        elif last.is_amount and is_suffix and gap < 1.5 and not (is_walled and piece.is_amount):
            whole[-1] = Piece(last.words + piece.words)
            whole[-1].right = last.right if is_walled else piece.right
        elif last.is_amount and gap < 1.5 and _marks_a_note(piece, last):
            last.words = last.words + piece.words  # the amount's own box says where its column is
        elif (is_item and gap < 3) or (is_dots and not is_walled and not last.is_amount):
            whole[-1] = Piece(last.words + piece.words)
        else:
            whole.append(piece)
    return whole


def _signs_follow(pieces: list[Piece]) -> bool:
    """Return whether a line writes its currency signs after the amounts, as in 18,50 €."""
    if CURRENCY.fullmatch(pieces[-1].text):
        return True
    first = next((n for n, piece in enumerate(pieces) if "€" in piece.text), 0)
    amount, sign = pieces[first - 1], pieces[first]
    is_close = 0 < sign.left - amount.right < 0.4 * sign.size
    return is_close and sign.text == "€" and amount.is_amount


def _marks_a_note(piece: Piece, amount: Piece) -> bool:
    """Return whether a piece is a footnote's mark. Its small type tells (1) from a loss of 1."""
    return piece.size < 0.85 * amount.size and bool(_NOTE_MARKS.fullmatch(piece.text))
