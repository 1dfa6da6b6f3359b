"""A large initial that stands beside several lines, and belongs to the first word."""

import re

from ..page.sheet import UNREAD, Sheet
from .gaps import neighbour

_INITIAL = re.compile(r"[“‘\"'«„(¿¡]?[^\W\d_]['’]?")
_WORD = re.compile(r"[^\W\d_]+")
_WORDS_OF_ONE_LETTER = "AIOÀÉEYАВИКОСУЯ"
_TALL = 1.7  # times the usual height of a text
_LEAST_HEIGHT = 13  # points: two lines of small print
_MOST = 20
_NEAR = 1.5  # ems of the lines beside it


def find_drop_caps(sheet: Sheet) -> dict[int, str]:
    """Return what to write for each initial, and for the letter that follows it."""
    objects = sheet.objects
    heights, (lefts, _, rights, _) = objects.heights, objects.sides
    if len(heights) < 3 or max(heights) < _LEAST_HEIGHT:
        return {}
    tall = max(_TALL * sorted(heights)[len(heights) // 2], _LEAST_HEIGHT)
    large = [at for at, h in enumerate(heights) if h > tall and rights[at] - lefts[at] < 2 * h]
    large = [at for at in large if not objects.matrices[1][at]]  # a slanted one is a watermark's
    edits: dict[int, str] = {}
    for at in large[:_MOST]:
        initial = sheet.text_of(objects.texts[at])
        if (
            _INITIAL.fullmatch(initial)
            and initial.isupper()
            and (starts := _lines_beside(sheet, at))
        ):
            edits |= _joined(sheet, at, starts)
    return edits


def _lines_beside(sheet: Sheet, initial: int) -> list[int]:
    """Find the first text of each line that a drop cap indents. Other texts indent none."""
    objects = sheet.objects
    left, bottom, right, top = objects.boxes[objects.texts[initial]]
    size, height, base = objects.sizes[initial], top - bottom, objects.matrices[5][initial]
    starts: dict[int, int] = {}
    lefts, ys = objects.sides[0], objects.matrices[5]
    for at in sorted(range(len(ys)), key=lefts.__getitem__):
        if at == initial or not base - 0.2 * height < ys[at] < top:
            continue
        if left - height / 4 < objects.sides[2][at] and lefts[at] < (left + right) / 2:
            return []  # it is within a line, as a formula's large sign is
        its_size = objects.sizes[at]
        if (left + right) / 2 < lefts[at] < right + _NEAR * its_size and its_size < size / _TALL:
            starts.setdefault(round(ys[at]), at)
    lines = [starts[y] for y in sorted(starts, reverse=True)]
    if len(lines) < 2 or ys[lines[0]] - ys[lines[1]] < 0.8 * objects.sizes[lines[1]]:
        return []
    return lines


def _joined(sheet: Sheet, initial: int, starts: list[int]) -> dict[int, str]:
    units, texts = sheet.units, sheet.objects.texts
    drawn, rest = sheet.drawn(texts[initial]), sheet.drawn(texts[starts[0]])
    word = _WORD.match(units, rest[0]) if rest else None
    if not rest or (word and len(word[0]) > 1 and word[0].istitle()):
        return {}  # a letter that heads an index, or the Q of an interview
    if not word and units[rest[0]] not in "'’":
        return {}  # it would change a number
    text = sheet.text_of(texts[initial])
    if word and text[-1] in _WORDS_OF_ONE_LETTER and _is_a_word(sheet, text[-1], word, starts):
        text += " "
    after = neighbour(units, drawn[-1], 1)
    edits = dict.fromkeys(range(drawn[0], after if after >= 0 else len(units)), UNREAD)
    if units[drawn[0] - 1 : drawn[0]] not in "\n" and "\n" in units[drawn[0] : after]:
        edits[drawn[0]] = "\n"
    return edits | {rest[0]: text + units[rest[0]]}


def _is_a_word(sheet: Sheet, letter: str, rest: re.Match[str], starts: list[int]) -> bool:
    """Return whether the initial is a whole word, as in "A boat" and unlike in "After"."""
    objects = sheet.objects
    origins, size = objects.matrices[4], objects.sizes[starts[1]]
    if origins[starts[0]] - origins[starts[1]] > 0.15 * size:
        return True
    if sheet.owner(rest.start() - 1) == objects.texts[starts[0]]:
        return True  # its line starts with a typed space
    others = _WORD.findall(f"{sheet.units[: rest.start()]} {sheet.units[rest.end() :]}".lower())
    stem = rest[0].lower()
    if (letter.lower() + stem) in others or len(stem) < 2:
        return False
    return stem in others or stem + "s" in others
