"""The protocols for an application's own Word reader. It need not inherit from them."""

from typing import Protocol, runtime_checkable

import attrs

from ...sandbox.results import Result


class Word(Protocol):
    """An open Word file. Paragraphs count from 1. It may have `changes` too, a list of Change."""

    @attrs.frozen
    class Heading:
        title: str
        paragraph: int
        level: int  # 0 is the top

    @attrs.frozen
    class Change:
        kind: str  # "insertion" or "deletion"
        text: str
        author: str
        paragraph: int

    @property
    def paragraphCount(self) -> int: ...

    @property
    def outline(self) -> list[Heading]: ...

    @property
    def tables(self) -> list[list[list[str]]]: ...

    def paragraphs(self, start: int = 1, count: int | None = None) -> list[str]: ...

    def markdown(self) -> str: ...

    def close(self) -> None: ...


@runtime_checkable
class WordReader(Protocol):
    def open(self, src: str) -> Result[Word]:
        """Open the file at `src`, which is relative to the data directory."""
