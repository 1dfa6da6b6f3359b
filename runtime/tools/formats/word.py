"""A Word file as a `Paged` document. A page is a run of paragraphs, not a page that Word prints."""

import bisect
import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

from ....capabilities.pdf.protocols import PDF
from ....capabilities.pdf.search import Query
from ....capabilities.word.granted import Word, hides_text, properties, stretches
from ...runs.transcript import shortened
from ..access import Access, as_member
from .document import HIDDEN, Paged, PageText, ReadOptions

_MOST_CHANGES, _LONGEST_CHANGE = 10, 200  # in a match
_ABOUT_CHANGES = (
    "This page has tracked changes that nobody has accepted. <ins> marks proposed text, and <del> "
    "the text that is proposed for deletion."
)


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
        first, last, markdown, originals, hides = self._stretches[page - 1]
        entry |= {"markdown": markdown, "empty": not markdown.strip()}
        entry |= {"firstParagraph": first, "lastParagraph": last}
        entry |= {"warning": _ABOUT_CHANGES} if originals else {}
        entry |= {"hasHiddenText": True} if hides else {}

    def text(self, page: int, wanted: Query, ocr: bool) -> PageText:
        """Return the text with changes accepted, then the old wording of unmatched paragraphs."""
        first, last, _, originals, hides = self._stretches[page - 1]
        paragraphs = self._word.paragraphs(first, last - first + 1) if first <= last else []
        # A paragraph may have line breaks, so record the paragraph number of each line.
        numbers = [n for n, text in enumerate(paragraphs, first) for _ in text.split("\n")]
        accepted, count = dict(enumerate(paragraphs, first)), len(numbers)
        for number, original, is_deleted in originals:
            if is_deleted or not any(wanted.find(accepted.get(number, ""))):
                paragraphs.append(original)
                numbers += [number for _ in original.split("\n")]

        def match(line: int, context: str) -> dict[str, Any]:
            number = numbers[line - 1]
            found: dict[str, Any] = {"line": line, "paragraph": number, "context": context}
            if line > count:
                found |= {"line": min(numbers.index(number) + 1, count), "inOldWording": True}
            changes = self._changes.get(number) if originals else None
            return found | {"openChanges": changes} if changes else found

        return PageText("\n".join(paragraphs), (HIDDEN,) * hides, match)

    @functools.cached_property
    def _changes(self) -> dict[int, list[dict[str, str]]]:
        """The first few tracked changes of each paragraph, by paragraph number."""
        found: dict[int, list[dict[str, str]]] = {}
        for change in self._word.changes:
            if len(listed := found.setdefault(change.paragraph, [])) < _MOST_CHANGES:
                texts = {name: getattr(change, name) for name in ("kind", "text", "author")}
                listed.append({k: shortened(text, _LONGEST_CHANGE) for k, text in texts.items()})
        return found

    def facts(self) -> dict[str, Any]:
        facts = {"format": "word", "paragraphCount": self._word.paragraphCount}
        if any(stretch.originals for stretch in self._stretches):
            facts["openChangeCount"] = len(self._word.changes)
        return facts | {"hasHiddenText": as_member(self._word, "markdown", hides_text)}
