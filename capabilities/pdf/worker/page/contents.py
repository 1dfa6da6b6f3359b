"""A page's text and words, from each turn of its sheet."""

import re
from collections.abc import Iterator
from typing import Any

from ..graphics.scans import has_a_pasted_scan, is_a_scan
from ..layout.model import Line, Word
from .sheet import Rectangle, Sheet, on_page, turning
from .text import PageText


class PlainText:
    """What a page shows, whether it needs OCR, and the text that it holds but does not show."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._needs_ocr, self._hidden = False, ""

    def add(self, sheet: Sheet, found: PageText) -> None:
        self._parts.append(found.plain())
        self._hidden = sheet.withheld.text
        self._needs_ocr |= found.needs_ocr
        if sheet.is_main and not self._needs_ocr:
            self._needs_ocr = is_a_scan(sheet, self._parts[0]) or has_a_pasted_scan(sheet)

    def answer(self) -> tuple[str, bool, str]:
        return "\n".join(filter(str.strip, self._parts)), self._needs_ocr, self._hidden


def read_text(pdf: Any, page: Any) -> tuple[str, bool, str]:
    plain = PlainText()
    with turning(page) as sheets:
        for sheet in sheets:
            plain.add(sheet, PageText(sheet, pdf.formenv))
    return plain.answer()


def read_words(pdf: Any, page: Any) -> list[tuple[str, Rectangle]]:
    """Return each word that the page shows, and its place in the page's own space."""
    with turning(page) as sheets:
        return [
            (text, on_page(piece, sheet.matrix))
            for sheet in sheets
            for word in PageText(sheet, pdf.formenv).shown_words()
            for piece in _parted(word)
            if (text := Line([piece]).text().strip())
        ]


def _parted(word: Word) -> Iterator[Word]:
    """Split a Word that has spaces, such as a field's value, and share out its width."""
    if " " not in word.text or word.style.turn:
        yield word
        return
    pitch = word.width / len(word.text)
    for found in re.finditer("[^ ]+", word.text):
        left, right = (word.left + pitch * at for at in found.span())
        yield Word(found[0], (left, word.top, right, word.bottom), word.style, word.order)
