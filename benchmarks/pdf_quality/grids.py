"""Generated tables of amounts, whose headers and labels may span several cells."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from .documents import WORDS


@dataclass(frozen=True)
class Cell:
    text: str = ""
    rows: int = 1
    columns: int = 1
    mark: str = ""  # a raised footnote mark, after the text
    number: str = ""  # of an amount: its digits, which no other amount on the page has


Row = list[Cell | None]  # None is covered by a cell above it or to its left


@dataclass(frozen=True)
class Grid:
    rows: list[Row]
    header_rows: int
    label_columns: int

    def cells(self) -> Iterator[tuple[int, int, Cell]]:
        for r, row in enumerate(self.rows):
            yield from ((r, c, cell) for c, cell in enumerate(row) if cell)

    def texts(self) -> list[list[str]]:
        """A cell that spans others stands in the first of them."""
        return [[f"{c.text} {c.mark}".strip() if c else "" for c in row] for row in self.rows]


@dataclass(frozen=True)
class TablePage:
    source: str  # what the producer reads
    grids: list[Grid]
    traits: tuple[str, ...]


def across(text: str, columns: int) -> Row:
    return [Cell(text, columns=columns), *[None] * (columns - 1)]


class Numbers:
    """Gives no number twice, so that each can be looked up in an engine's output."""

    def __init__(self, rng: random.Random) -> None:
        self.rng, self.used = rng, set[str]()

    def draw(self, least: float, most: float, decimals: int = 0) -> str:
        """`least` is 32 or more for whole numbers, to leave days and note numbers alone."""
        while True:
            number = f"{least * (most / least) ** self.rng.random():,.{decimals}f}"
            if number not in self.used:
                self.used.add(number)
                return number
            most *= 1.01


def prose(rng: random.Random, sentences: int) -> str:
    words = [word for word in WORDS["latin"].split() if word.isascii()]
    each = (" ".join(rng.choices(words, k=rng.randint(8, 20))) for _ in range(sentences))
    return " ".join(f"{sentence.capitalize()}." for sentence in each)
