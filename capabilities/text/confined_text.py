"""An open text file, which forwards each call to a confined worker and checks the answer."""

from typing import Annotated, NamedTuple

from ..core.connection import Connection
from ..core.parsers import Parser
from ..core.shapes import Count

PARSER = Parser(source=f"{__package__}.worker.text_file:TextFile", noun="a text file", seconds=60)

_PageCount = Annotated[int, lambda count: 0 < count <= 1_000_000]


class Page(NamedTuple):
    text: str
    first_line: int
    undecoded: bytes  # a sample of the page's bytes if they can't be decoded, and otherwise empty


class ConfinedText:
    """Open the connection with one argument, the file's syntax: "csv", "markdown" or "text"."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.page_count: int
        self.line_count: int
        self.first_line: str
        summary = connection.ask(tuple[_PageCount, Count, str], "summary")
        self.page_count, self.line_count, self.first_line = summary

    def page(self, number: int) -> Page:
        return Page(*self._connection.ask(tuple[str, Count, bytes], "page", number))

    def headings(self) -> list[tuple[str, int, int]]:
        """Return the title, the page and the level of each heading of a Markdown file."""
        return list(self._connection.ask(list[tuple[str, Count, Count]], "headings"))
