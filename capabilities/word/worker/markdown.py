"""Writes blocks as Markdown. The document's own text is escaped, so that it can't become markup."""

import re
from collections.abc import Iterable

from ...pdf import escaping
from .model import HIDDEN, Block, Cell, Item, Paragraph

_DEEPEST_HEADING = 6
_LEAST_INDENT = 180  # twentieths of a point, by which one list is set within another
_MARKDOWN_NUMBER = re.compile(r"\d{1,9}[.)]")
_LINE_BREAK = "  \n"


def markdown(blocks: Iterable[Block]) -> str:
    parts: list[str] = []
    open_items: list[tuple[Item, int]] = []  # each with the column at which its text starts
    for block in (block for block in blocks if block is not HIDDEN):
        if isinstance(block, Paragraph) and block.item and _heading_level(block) is None:
            parts.append(_item(block, block.item, open_items))
        else:
            open_items.clear()
            text = _paragraph(block) if isinstance(block, Paragraph) else _table(block.rows)
            parts.append("\n\n" + text)
    return "".join(parts).lstrip("\n")


def _heading_level(paragraph: Paragraph) -> int | None:
    return 0 if paragraph.level is None and paragraph.is_title else paragraph.level


def _paragraph(paragraph: Paragraph) -> str:
    if (level := _heading_level(paragraph)) is not None:
        title = re.sub(r"(^|\s)(#+)$", r"\1\\\2", paragraph.labelled.markdown(line_break=" "))
        return f"{'#' * min(level + 1, _DEEPEST_HEADING)} {title}"
    if paragraph.note:
        text = paragraph.text.markdown(escaping.paragraph, _LINE_BREAK + "    ")
        return f"[^{paragraph.note}]: {text}"
    return paragraph.text.markdown(escaping.paragraph, _LINE_BREAK)


def _item(paragraph: Paragraph, item: Item, open_items: list[tuple[Item, int]]) -> str:
    """Write a list item and the line breaks before it. A label such as "(a)" follows a bullet."""
    is_first = not open_items
    sibling = None
    while open_items and not _is_within(item, open_items[-1][0]):
        sibling = open_items.pop()[0]
    indent = open_items[-1][1] if open_items else 0
    is_numbered = bool(_MARKDOWN_NUMBER.fullmatch(item.label))
    marker = item.label if is_numbered else "-"
    text = paragraph.text if is_numbered or item.is_bullet else paragraph.labelled
    column = indent + len(marker) + 1
    open_items.append((item, column))
    # In Markdown, an empty item or a number other than 1 starts a list only after a blank line.
    is_set_apart = is_first or (not sibling and (marker[:-1] not in ("", "1") or not text.typed))
    written = text.markdown(escaping.paragraph, _LINE_BREAK + " " * column)
    return "\n" * (1 + is_set_apart) + f"{' ' * indent}{marker} {written}".rstrip()


def _is_within(item: Item, outer: Item) -> bool:
    if item.list_id != outer.list_id and abs(item.indent - outer.indent) >= _LEAST_INDENT:
        return item.indent > outer.indent
    return item.level > outer.level


def _table(rows: list[list[Cell]]) -> str:
    cells = [[cell.text.markdown() for cell in row] for row in rows]
    return escaping.pipe_table(cells)
