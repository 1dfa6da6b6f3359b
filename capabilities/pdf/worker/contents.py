"""A page's text and words, from each turn of its sheet."""

from typing import Any

from .layout.model import Line
from .scans import is_a_scan
from .sheet import Rectangle, on_page, turning
from .text import PageText


def read_text(pdf: Any, page: Any) -> tuple[str, bool, str]:
    """What the page shows, whether it needs OCR, and the text that it holds but does not show."""
    parts, needs_ocr, hidden = [], False, ""
    with turning(page) as sheets:
        for sheet in sheets:
            found = PageText(sheet, pdf.formenv)
            parts.append(found.plain())
            hidden = sheet.withheld.text
            needs_ocr |= found.needs_ocr or (sheet.is_main and is_a_scan(sheet, parts[0]))
    return "\n".join(filter(str.strip, parts)), needs_ocr, hidden


def read_words(pdf: Any, page: Any) -> list[tuple[str, Rectangle]]:
    """Each word that the page shows, and its place in the page's own space."""
    with turning(page) as sheets:
        return [
            (Line([word]).text(), on_page(word, sheet.matrix))
            for sheet in sheets
            for word in PageText(sheet, pdf.formenv).words(is_tagged=False)
        ]
