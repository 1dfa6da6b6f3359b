"""What a document is read into: paragraphs and tables, in order."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

PLACE = "\x01"  # stands for a Mark. XML can't hold this character


class Mark(NamedTuple):
    """What the reader adds to the text, and so is never escaped."""

    plain: str
    markdown: str


class Text(NamedTuple):
    typed: str
    marks: tuple[Mark, ...] = ()  # one for each PLACE

    @property
    def plain(self) -> str:
        return filled(self.typed, (mark.plain for mark in self.marks)) if self.marks else self.typed


class Item(NamedTuple):
    """A paragraph's place in a list."""

    label: str  # its number as Word shows it
    is_bullet: bool
    list_id: int
    level: int
    indent: int  # in twentieths of a point


class Paragraph(NamedTuple):
    text: Text
    level: int | None = None  # in the outline, from 0
    item: Item | None = None
    is_title: bool = False
    note: str = ""  # the name of the footnote or endnote whose text this is

    @property
    def labelled(self) -> Text:
        label = self.item.label if self.item else ""
        if not label or not self.text.typed:
            return Text(label) if label else self.text
        return Text(f"{label} {self.text.typed}", self.text.marks)

    @property
    def plain(self) -> str:
        text = self.labelled.plain.strip()
        return f"[^{self.note}]: {text}" if self.note else text


class Cell(NamedTuple):
    text: Text
    blocks: "tuple[Block, ...]" = ()


class Table(NamedTuple):
    rows: list[list[Cell]]  # all of one length


Block = Paragraph | Table


def filled(typed: str, marks: Iterable[str]) -> str:
    first, *rest = typed.split(PLACE)
    return first + "".join(mark + after for mark, after in zip(marks, rest, strict=True))


def joined(between: str, texts: list[Text]) -> Text:
    if len(texts) == 1:
        return texts[0]
    marks = tuple(mark for text in texts for mark in text.marks)
    return Text(between.join([text.typed for text in texts]), marks)


def flattened(blocks: Iterable[Block]) -> Text:
    """As one text, with a line for each paragraph and for each row of a table."""
    lines = []
    for block in blocks:
        if isinstance(block, Paragraph):
            lines.append(block.labelled)
            continue
        for row in block.rows:
            if any(cell.text.typed for cell in row):
                lines.append(joined(" | ", [on_one_line(cell.text) for cell in row]))
    return joined("\n", lines)


def on_one_line(text: Text) -> Text:
    """For a cell within a row's line, where a tab or a line break would pass for its end."""
    return Text(text.typed.replace("\t", " ").replace("\n", " / "), text.marks)


def within(blocks: Iterable[Block]) -> Iterator[Block]:
    """These blocks, each table followed by the blocks in its cells."""
    for block in blocks:
        yield block
        if isinstance(block, Table):
            yield from within(inner for row in block.rows for cell in row for inner in cell.blocks)
