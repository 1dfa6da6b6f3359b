"""What a document is read into: paragraphs and tables, in order.

A block's text is what it would be if all tracked changes were accepted. So a paragraph or a row
that is deleted has no text. `redlined` gives the same block with its changes marked instead.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...office.worker.marked_text import Text, joined
from .redlines import Change, Redline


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
    redline: Redline | None = None  # if it has tracked changes
    hides_text: bool = False  # whether text that Word does not show was left out of it

    @property
    def labelled(self) -> Text:
        label = self.item.label if self.item else ""
        if not label or not self.text.typed:
            return Text(label) if label else self.text
        return Text(f"{label} {self.text.typed}", self.text.marks)

    @property
    def plain(self) -> str:
        text = self.labelled.plain.strip()
        return f"[^{self.note}]: {text}" if self.note and not self.is_deleted else text

    @property
    def is_deleted(self) -> bool:
        return self.redline is not None and not self.labelled.typed


HIDDEN = Paragraph(Text(""), hides_text=True)  # stands where hidden text was left out


class Cell(NamedTuple):
    text: Text
    blocks: "tuple[Block, ...]" = ()


class Table(NamedTuple):
    rows: list[list[Cell]]  # all of one length
    deleted_rows: frozenset[int] = frozenset()

    @property
    def kept_rows(self) -> list[list[Cell]]:
        return [row for number, row in enumerate(self.rows) if number not in self.deleted_rows]


Block = Paragraph | Table


def flattened(blocks: Iterable[Block]) -> Text:
    """Join blocks into one text, with a line for each paragraph and for each row of a table."""
    lines = []
    for block in blocks:
        if isinstance(block, Paragraph):
            lines += [] if block.is_deleted or block is HIDDEN else [block.labelled]
            continue
        for row in block.rows:
            if any(cell.text.typed for cell in row):
                lines.append(joined(" | ", [on_one_line(cell.text) for cell in row]))
    return joined("\n", lines)


def as_paragraph(blocks: list[Block]) -> Paragraph:
    changes = tuple(changes_in(blocks))
    redline = Redline(flattened(map(redlined, blocks)), changes) if changes else None
    return Paragraph(flattened(blocks), redline=redline, hides_text=hides_text(blocks))


def hides_text(blocks: Iterable[Block]) -> bool:
    return any(isinstance(block, Paragraph) and block.hides_text for block in within(blocks))


def changes_in(blocks: Iterable[Block]) -> Iterator[Change]:
    for block in within(blocks):
        if isinstance(block, Paragraph) and block.redline:
            yield from block.redline.changes


def redlined(block: Block) -> Block:
    if isinstance(block, Table):
        return Table([redlined_row(row) for row in block.rows])
    return block._replace(text=block.redline.text, redline=None) if block.redline else block


def redlined_row(row: list[Cell]) -> list[Cell]:
    return [
        Cell(flattened(map(redlined, cell.blocks))) if any(changes_in(cell.blocks)) else cell
        for cell in row
    ]


def on_one_line(text: Text) -> Text:
    """Replace a cell's tabs and line breaks, which would look like the end of the cell or row."""
    return Text(text.typed.replace("\t", " ").replace("\n", " / "), text.marks)


def within(blocks: Iterable[Block]) -> Iterator[Block]:
    """Yield the blocks, and after each table the blocks in its cells."""
    for block in blocks:
        yield block
        if isinstance(block, Table):
            yield from within(inner for row in block.rows for cell in row for inner in cell.blocks)
