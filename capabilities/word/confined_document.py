"""The built-in reader's document, which forwards each call to a confined worker.

The worker is not trusted, so each call states the shape that its answer must have.
"""

import copy
from typing import Self

from ..core.branching import Branch
from ..core.connection import Connection
from ..core.context import current_run
from ..core.parsers import Parser
from ..core.shapes import Count
from .protocols import Word
from .stretch import Stretch

PARSER = Parser(
    source=f"{__package__}.worker.document:WordFile",
    modules=("docx", "lxml", "chardet", "olefile"),
    noun="a Word file",
    seconds=60,
    memory_mb=1536,
)


class ConfinedDocument:
    """Each member returns a copy, so that a caller can't change the cached answer."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.hides_text: bool = connection.ask(bool, "hides_text", keep=True)
        self._change_count: int = connection.ask(Count, "change_count", keep=True)
        if self.hides_text:
            current_run().output.warn(
                f"{connection.subject}: text that Word does not show is left out."
            )

    @property
    def paragraphCount(self) -> int:
        return int(self._connection.ask_or_raise(Count, "paragraph_count", keep=True))

    @property
    def outline(self) -> list[Word.Heading]:
        found = self._connection.ask_or_raise(list[tuple[str, Count, Count]], "outline", keep=True)
        return [Word.Heading(*heading) for heading in found]

    @property
    def tables(self) -> list[list[list[str]]]:
        found = self._connection.ask_or_raise(list[list[list[str]]], "tables", keep=True)
        self._warn_of_changes()
        return [list(map(list, table)) for table in found]

    @property
    def changes(self) -> list[Word.Change]:
        shape = list[tuple[str, str, str, Count]]
        return [Word.Change(*c) for c in self._connection.ask_or_raise(shape, "changes", keep=True)]

    def paragraphs(self, start: int = 1, count: int | None = None) -> list[str]:
        self._warn_of_changes()
        return list(self._connection.ask_or_raise(list[str], "paragraphs", start, count, keep=True))

    def markdown(self) -> str:
        return str(self._connection.ask_or_raise(str, "markdown", keep=True))

    def stretches(self) -> list[Stretch]:
        shape = list[tuple[Count, Count, str, list[tuple[Count, str, bool]], bool]]
        return [Stretch(*s) for s in self._connection.ask_or_raise(shape, "stretches", keep=True)]

    def properties(self) -> dict[str, str]:
        return dict(self._connection.ask_or_raise(dict[str, str], "properties", keep=True))

    def close(self) -> None:
        self._connection.close()

    def _copy_for_branch(self, branch: Branch) -> Self:
        twin = copy.copy(self)
        twin._connection = self._connection.for_branch(branch)
        return twin

    def _warn_of_changes(self) -> None:
        if self._change_count:
            current_run().output.warn(
                f"{self._connection.subject}: tracked changes that nobody has accepted: "
                f"{self._change_count:,}. This text reads as if they were accepted. `changes` "
                "lists them, and markdown() shows both wordings."
            )
