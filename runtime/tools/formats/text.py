"""A text, Markdown or CSV file as a `Paged` document. Each page is a run of whole lines."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from ....capabilities.fs.text import advice_on_encoding
from ....capabilities.pdf.protocols import PDF
from ....capabilities.pdf.search import Query
from ....capabilities.text.confined_text import PARSER, ConfinedText
from ..access import Access
from .document import UNDECODED, Paged, PageText, ReadOptions


@contextlib.contextmanager
def paged_text(access: Access, path: str, syntax: str) -> Iterator[Paged]:
    with access.parsed("readText", PARSER, path, syntax) as connection:
        yield _PagedText(ConfinedText(connection), syntax)


class _PagedText(Paged):
    def __init__(self, file: ConfinedText, syntax: str) -> None:
        self._file, self._syntax = file, syntax
        self._advice = ""  # cached, since guessing the encoding is slow
        self.page_count = file.page_count

    @property
    def outline(self) -> list[PDF.Heading]:
        return [PDF.Heading(*heading) for heading in self._file.headings()]

    def read(self, page: int, options: ReadOptions, entry: dict[str, Any]) -> None:
        text, first, undecoded = self._file.page(page)
        entry |= {
            "firstLine": first,
            "lastLine": min(first + text.count("\n"), self._file.line_count),
        }
        entry["empty"] = not text.strip()
        if text.strip():
            entry["markdown"] = text if self._syntax == "markdown" else _fenced(text, self._syntax)
        if self._syntax == "csv" and page > 1:
            entry["topLine"] = self._file.first_line
        if undecoded:
            self._advice = self._advice or advice_on_encoding(undecoded)
            entry["warning"] = (
                "This page is not UTF-8, so \ufffd stands for what could not be decoded. Read the "
                f"file with fs.readText in a script. {self._advice}"
            )

    def text(self, page: int, wanted: Query, ocr: bool) -> PageText:
        text, first, undecoded = self._file.page(page)

        def match(line: int, context: str) -> dict[str, Any]:
            return {"line": line, "fileLine": first + line - 1, "context": context}

        return PageText(text, (UNDECODED,) * bool(undecoded), match)

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"format": self._syntax, "lineCount": self._file.line_count}
        return facts | ({"topLine": self._file.first_line} if self._syntax == "csv" else {})


def _fenced(text: str, syntax: str) -> str:
    """Put the text in a code block, where it needs no escaping and keeps its columns."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("```+", text))])
    return f"{fence}{syntax}\n{text}\n{fence}"
