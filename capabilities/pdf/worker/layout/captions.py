"""Captions: how one begins, and where it ends."""

import re

from .model import Box, Line, around, into_lines, words_of
from .paragraphs import Paragraph, Prose, into_paragraphs

_FIGURE = (
    r"fig(?:ure|ura|uur|ur)?s?|abb(?:ildung)?|chart|graph|diagram|exhibit|plate|scheme|map|photo"
    r"|image|illustration|picture|gráfico|grafico|graphique|grafik|rys(?:unek)?|рис(?:унок)?|gambar"
    r"|şekil|obr|kuva|hình|图|圖|図|그림"
)
_TABLE = r"tab(?:le|elle|la|ela|ella|leau|el)?|cuadro|таблица|表|표|listing|algorithm"
_NUMBER = r"\.? ?(?:[A-Z]{1,2}[-. ]?)?(?:\d+(?:[-–.]\d+)*[a-z]?|(?<= )[IVX]+|(?<= )[A-Z])\b"
# A sentence may begin with a reference too: "Figure 3 shows".
_NO_SENTENCE = r"(?![-–.]\d|[,)]| ?\(\w\) [a-z]| [a-zà-ÿ]{2})"
_START = r"\[?(?i:(?:supplement(?:ary|al) |extended data )?(?:{}))" + _NUMBER + _NO_SENTENCE

FIGURE_CAPTION = re.compile(_START.replace("{}", _FIGURE))
CAPTION = re.compile(_START.replace("{}", f"{_FIGURE}|{_TABLE}"))

_MOST_LINES = 25


def whole_caption(start: Line, figure: Box, phrases: list[Line], prose: Prose) -> Paragraph:
    """Return the paragraph that begins with the phrase `start`."""
    row = [start]
    beside = [p for p in phrases if p.left > start.x and p.shared_height(start) > start.size / 2]
    for phrase in sorted(beside, key=lambda phrase: phrase.left):
        reach = 5 if len(row) == 1 and _is_a_label(start.text()) else 2 * (phrase.x < figure.right)
        if phrase.left - row[-1].right > reach * start.size or CAPTION.match(phrase.text()):
            break
        row.append(phrase)
    span, bottom = around(row), start.bottom + _MOST_LINES * start.size
    if _is_a_label(start.text()) and len(row) == 1:
        span = around([span, figure])
    if start.y < figure.top:
        bottom = figure.top
    row += [p for p in phrases if start.bottom < p.y < bottom and p.shared_width(span) > 0]
    lines = into_lines(words_of(row))
    count = 1
    while count < len(lines) and _follows(lines[count - 1], lines[count], is_second=count == 1):
        count += 1
    first, *others = into_paragraphs(lines[:count], prose)
    kept = first.lines + (others[0].lines if others and _is_a_label(first.text) else [])
    return Paragraph(kept, prose, is_code=False, is_apart=True)


def _is_a_label(text: str) -> bool:
    return bool(CAPTION.fullmatch(text.rstrip(".:|–—-] ")))


def _follows(line: Line, following: Line, *, is_second: bool) -> bool:
    """Return whether the next line is close enough to be more of the caption."""
    is_open = following.words[0].text[0].islower() or (is_second and _is_a_label(line.text()))
    is_close = following.top - line.bottom < (1.3 if is_open else 0.55) * line.size
    return is_close and not CAPTION.match(following.text())
