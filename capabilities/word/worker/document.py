"""`WordFile` is the parser class whose methods the host calls. It reads the whole file at once."""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from docx.opc.coreprops import CoreProperties

from ...core.refusals import refuse
from ...core.worker.office_files import Kind, require_kind
from ...office.worker.core_properties import described
from ..stretch import STRETCH_CHARACTERS
from .markdown import markdown
from .model import (
    Block,
    Cell,
    Paragraph,
    Table,
    changes_in,
    hides_text,
    on_one_line,
    redlined,
    redlined_row,
    within,
)
from .package import Package
from .reading import Reading
from .redlines import Change, rejected

_LONGEST_REPEATED_HEADER = STRETCH_CHARACTERS // 4


class _Line(NamedTuple):
    """A paragraph, or one row of a table. If it has text, it counts as a paragraph."""

    text: str
    block: Block
    row: int = 0

    @property
    def blocks(self) -> list[Block]:
        if isinstance(self.block, Paragraph):
            return [self.block]
        return [block for cell in self.block.rows[self.row] for block in cell.blocks]

    @property
    def changes(self) -> list[Change]:
        return list(changes_in(self.blocks))

    @property
    def original(self) -> str:
        """The text as it was before its tracked changes."""
        if isinstance(self.block, Table):
            cells = redlined_row(self.block.rows[self.row])
            return "\t".join(rejected(on_one_line(cell.text)).strip() for cell in cells)
        return rejected(self.block.redline.text) if self.block.redline else self.text


class WordFile:
    def __init__(self, file: BinaryIO) -> None:
        require_kind(file, "a Word file", Kind.DOCX)
        package = Package(file)
        try:
            self._blocks = Reading(package).blocks()
        except RecursionError:
            refuse("invalid_document", "Its content is nested too deeply.")
        self._package = package
        self._lines = [line for block in self._blocks for line in _lines(block)]
        self._paragraphs = [line.text for line in self._lines if line.text]
        self._has_changes = any(changes_in(self._blocks))

    def hides_text(self) -> bool:
        return hides_text(self._blocks)

    def change_count(self) -> int:
        return len(self.changes())

    def changes(self) -> list[tuple[str, str, str, int]]:
        return [
            (*change, number)
            for number, line in self._changed(self._lines, 1)
            for change in line.changes
        ]

    def paragraph_count(self) -> int:
        return len(self._paragraphs)

    def paragraphs(self, start: int, count: int | None) -> list[str]:
        return self._paragraphs[start - 1 : None if count is None else start - 1 + count]

    def outline(self) -> list[tuple[str, int, int]]:
        headings = []
        for number, (_, block, row) in enumerate((each for each in self._lines if each.text), 1):
            cells = block.rows[row] if isinstance(block, Table) else ()
            for inner in within([b for cell in cells for b in cell.blocks] or [block]):
                if isinstance(inner, Paragraph) and inner.level is not None:
                    headings.append((inner.plain.replace("\n", " "), number, inner.level))
        return headings

    def tables(self) -> list[list[list[str]]]:
        return [
            [[cell.text.plain.strip() for cell in row] for row in rows]
            for block in within(self._blocks)
            if isinstance(block, Table) and (rows := block.kept_rows)
        ]

    def markdown(self) -> str:
        return self._markdown(self._blocks)

    def stretches(self) -> list[tuple[int, int, str, list[tuple[int, str, bool]], bool]]:
        """Return the fields of each `Stretch`."""
        found, last = [], 0
        for lines in _stretches(self._lines):
            first, last = last + 1, last + sum(bool(line.text) for line in lines)
            originals = [
                (n, line.original, not line.text) for n, line in self._changed(lines, first)
            ]
            hides = hides_text(block for line in lines for block in line.blocks)
            found.append((first, last, self._markdown(_blocks_of(lines)), originals, hides))
        return found

    def properties(self) -> dict[str, str]:
        root = self._package.root.parsed_kind("core-properties")
        if not hasattr(root, "title_text"):  # python-docx has no class for it
            return {}
        return described(CoreProperties(root))

    def _markdown(self, blocks: list[Block]) -> str:
        return markdown(map(redlined, blocks) if self._has_changes else blocks)

    def _changed(self, lines: list[_Line], number: int) -> Iterator[tuple[int, _Line]]:
        """Yield the lines that have changes. A deleted one has the next paragraph's number."""
        for line in lines if self._has_changes else ():
            if line.changes:
                yield min(number, len(self._paragraphs)), line
            number += bool(line.text)


def _lines(block: Block) -> Iterator[_Line]:
    if isinstance(block, Paragraph):
        yield _Line(block.plain, block)
        return
    for number, row in enumerate(block.rows):
        text = "\t".join([on_one_line(cell.text).plain.strip() for cell in row])
        yield _Line(text if text.strip() else "", block, number)


def _stretches(lines: list[_Line]) -> Iterator[list[_Line]]:
    """Split lines into pages, but not just after a heading or a table's first row."""
    start, size = 0, 0
    for at, line in enumerate(lines):
        if line.text and size and size + len(line.text) > STRETCH_CHARACTERS:
            before = lines[at - 1].block
            leads = line.row == 1 or (isinstance(before, Paragraph) and before.level is not None)
            end = at - 1 if leads and size > len(lines[at - 1].text) + 1 else at
            yield lines[start:end]
            start, size = end, sum(len(each.text) + 1 for each in lines[end:at])
        size += len(line.text) + bool(line.text)
    yield lines[start:]


def _blocks_of(lines: list[_Line]) -> list[Block]:
    """Rebuild the blocks of one stretch. A table that continues there repeats its first row."""
    blocks: list[Block] = []
    rows: list[list[Cell]] = []
    for _, block, row in lines:
        if isinstance(block, Paragraph):
            blocks.append(block)
            continue
        if row == 0 or not blocks:
            rows = []
            blocks.append(Table(rows))
            header = block.rows[0]
            if row and sum(len(cell.text.typed) for cell in header) <= _LONGEST_REPEATED_HEADER:
                rows.append(header)
        rows.append(block.rows[row])
    return blocks
