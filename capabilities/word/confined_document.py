"""The built-in reader's document, which passes each question on to a confined worker."""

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
    """Each answer is a copy, since the cache holds the original."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.hides_text: bool = connection.ask(bool, "hides_text", keep=True)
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
        return [list(map(list, table)) for table in found]

    def paragraphs(self, start: int = 1, count: int | None = None) -> list[str]:
        return list(self._connection.ask_or_raise(list[str], "paragraphs", start, count, keep=True))

    def markdown(self) -> str:
        return str(self._connection.ask_or_raise(str, "markdown", keep=True))

    def stretches(self) -> list[Stretch]:
        shape = list[tuple[Count, Count, str]]
        return [Stretch(*s) for s in self._connection.ask_or_raise(shape, "stretches", keep=True)]

    def properties(self) -> dict[str, str]:
        return dict(self._connection.ask_or_raise(dict[str, str], "properties", keep=True))

    def close(self) -> None:
        self._connection.close()
