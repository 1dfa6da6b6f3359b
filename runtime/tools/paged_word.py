"""A Word file's pages are stretches of its paragraphs. They are not the pages that Word prints."""

import bisect
import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from ...capabilities.pdf.protocols import PDF
from ...capabilities.pdf.search import Query
from ...capabilities.word.granted import Word, hides_text, properties, stretches
from .access import Access, as_member
from .paged import Paged, PageText, ReadOptions


@contextlib.contextmanager
def paged_word(access: Access, path: str) -> Iterator[Paged]:
    with access.opened("Word", access.fs.openWord, path) as word:
        yield _PagedWord(word)


class _PagedWord(Paged):
    def __init__(self, word: Word) -> None:
        self._word = word
        self._stretches = as_member(word, "markdown", stretches)
        self.page_count = len(self._stretches)

    @property
    def outline(self) -> list[PDF.Heading]:
        firsts = [stretch.first for stretch in self._stretches]
        return [
            PDF.Heading(heading.title, bisect.bisect(firsts, heading.paragraph), heading.level)
            for heading in self._word.outline
        ]

    @property
    def metadata(self) -> Mapping[str, str]:
        return as_member(self._word, "markdown", properties)

    def read(self, page: int, options: ReadOptions, entry: dict[str, Any]) -> None:
        first, last, markdown = self._stretches[page - 1]
        entry |= {"markdown": markdown, "empty": not markdown.strip()}
        entry |= {"firstParagraph": first, "lastParagraph": last}

    def text(self, page: int, wanted: Query, ocr: bool) -> PageText:
        first, last, _ = self._stretches[page - 1]
        paragraphs = self._word.paragraphs(first, last - first + 1) if first <= last else []
        # The paragraph of each line: one may have line breaks.
        numbers = [n for n, text in enumerate(paragraphs, first) for _ in text.split("\n")]

        def match(line: int, context: str) -> dict[str, Any]:
            return {"line": line, "paragraph": numbers[line - 1], "context": context}

        return PageText("\n".join(paragraphs), match=match)

    def facts(self) -> dict[str, Any]:
        facts = {"format": "word", "paragraphCount": self._word.paragraphCount}
        return facts | {"hasHiddenText": as_member(self._word, "markdown", hides_text)}
