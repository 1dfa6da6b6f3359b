"""An open presentation, which forwards each call to a confined worker and checks the answer."""

from typing import Annotated, NamedTuple

from ..core.connection import Connection
from ..core.parsers import Parser
from ..core.shapes import Count

PARSER = Parser(
    source=f"{__package__}.worker.presentation:Presentation",
    modules=("pptx", "lxml", "olefile"),
    noun="a presentation",
    seconds=60,
    memory_mb=2048,
)

_SlideCount = Annotated[int, lambda count: 0 <= count <= 100_000]


class Slide(NamedTuple):
    markdown: str
    text: str  # the slide's text with no markup, for searching
    is_hidden: bool
    has_hidden_text: bool
    has_unread_objects: bool  # such as an embedded workbook


class ConfinedSlides:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.count: int = connection.ask(_SlideCount, "count")

    def slide(self, number: int) -> Slide:
        return Slide(*self._connection.ask(tuple[str, str, bool, bool, bool], "slide", number))

    def titles(self) -> list[tuple[int, str]]:
        """Return the number and the title of each slide that has a title."""
        return list(self._connection.ask(list[tuple[Count, str]], "titles"))

    def properties(self) -> dict[str, str]:
        return dict(self._connection.ask(dict[str, str], "properties"))
