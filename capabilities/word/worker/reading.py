"""Walks a document's XML into blocks: the body, and then the notes, comments, headers and footers.

This module decides the order of the blocks. `runs` reads the text of each paragraph, `tables` lays
out cells, and `styles`, `lists` and `notes` supply what a paragraph inherits or refers to.
"""

import collections
from collections.abc import Iterator
from typing import NamedTuple

from ...core.refusals import refuse
from ...office.worker.marked_text import Text
from ...office.worker.spelling import Look, Piece
from ...pdf.characters import cleaned
from . import tables
from .colours import UNKNOWN, WHITE, Palette
from .elements import Element, M, R, W, child, is_on, outermost, value
from .imported import imported
from .lists import Counter, Lists
from .model import HIDDEN, Block, Paragraph, as_paragraph
from .notes import Notes
from .package import Package, Part
from .redlines import Edit, accepted_and_redline, edit_in, is_deletion
from .runs import Runs
from .styles import Styles

_PARAGRAPH, _TABLE, _IMPORTED = W + "p", W + "tbl", W + "altChunk"
_BLOCKS = {_PARAGRAPH, _TABLE, _IMPORTED, M + "oMathPara", M + "oMath", W + "r"}
_FLOATING = ("{*}anchor", W + "pict", W + "background")
_DEEPEST_IMPORT = 8
_LONGEST_QUOTE = 80


class _Story(NamedTuple):
    """A flow of text that numbers its own lists."""

    part: Part
    counter: Counter
    background: str  # the colour behind it
    edit: Edit | None = None  # a tracked change that covers the whole story
    in_table: tuple[str, ...] = ()


class Reading:
    def __init__(self, package: Package, outer: "Reading | None" = None) -> None:
        """If this document is embedded in another, `outer` is the reading of that one."""
        main = package.root.of_kind("officeDocument")
        root: Element = main.parsed() if main else None
        if main is None or root.tag != W + "document":
            refuse("invalid_document", "It is an archive with no Word document in it.")
        self._main, self._root = main, root
        self._depth: int = outer._depth + 1 if outer else 0
        self._note_names: collections.Counter[str] = (
            outer._note_names if outer else collections.Counter()
        )
        palette = Palette(main.parsed_kind("theme"), main.parsed_kind("settings"))
        self._styles = Styles(main.parsed_kind("styles"), palette)
        self._lists = Lists(main.parsed_kind("numbering"), self._styles)
        self._in_text_boxes = Counter(self._lists)
        sections = [s for s in root.iter(W + "sectPr") if not s.getparent().tag.endswith("Change")]
        self._notes = Notes(main, sections, self._note_names)
        self._margins = [(kind, part, part.parsed()) for kind, part in _margins(main, sections)]
        # White text may stand on a shape or a picture, and only laying the page out would tell.
        roots = (root, *(margin for _, _, margin in self._margins))
        has_shapes = any(next(each.iter(*_FLOATING), None) is not None for each in roots)
        self._background = UNKNOWN if has_shapes else WHITE

    def blocks(self) -> list[Block]:
        blocks = self._blocks(self._root, self._story(self._main))
        while self._notes.unread:
            name, part, element, edit = self._notes.unread.popleft()
            blocks.append(self._flattened(element, part, edit)._replace(note=name))
        blocks += self._comments()
        margins = ((kind, self._flattened(root, part)) for kind, part, root in self._margins)
        for kind, margin in dict.fromkeys(margins):
            if not any(map(str.isalnum, margin.plain)):  # no more than a page number or a logo
                margin = margin._replace(text=Text(""))
            if margin.text.typed or margin.redline:
                blocks.append(_prefixed(kind.capitalize(), margin))
            blocks += [HIDDEN] * margin.hides_text
        return blocks

    def _story(self, part: Part, edit: Edit | None = None) -> _Story:
        return _Story(part, Counter(self._lists), self._background, edit)

    def _flattened(self, element: Element, part: Part, edit: Edit | None = None) -> Paragraph:
        return as_paragraph(self._blocks(element, self._story(part, edit)))

    def _blocks(self, parent: Element, story: _Story) -> list[Block]:
        blocks: list[Block] = []
        carried: list[Piece] = []  # text whose paragraph break was deleted, so it joins the next
        for element in outermost(parent, _BLOCKS):
            if element.tag not in (_TABLE, _IMPORTED):
                blocks += self._paragraph(element, story, carried)
                continue
            blocks += _flush(carried)
            if element.tag == _IMPORTED:
                blocks += self._imported(story.part.by_id(element.get(R + "id")))
            else:
                blocks += self._table(element, story)
        return blocks + _flush(carried)

    def _paragraph(self, element: Element, story: _Story, carried: list[Piece]) -> list[Block]:
        """Return the paragraph, if it shows anything, and then the text of its drawings."""
        properties = child(element, "pPr")
        form, mark_properties = self._styles.format(properties), child(properties, "rPr")
        if story.in_table:
            form = form._replace(in_table=story.in_table)
        runs = Runs(story.part, self._styles, self._notes, form, story.background, story.edit)
        runs.read(element if element.tag == _PARAGRAPH else [element])
        carried += runs.pieces
        blocks: list[Block] = []
        if ends_a_section := child(properties, "sectPr") is not None:
            self._notes.end_section()
        if not is_deletion(edit := edit_in(mark_properties, story.edit)):
            text, redline = accepted_and_redline(carried)
            carried.clear()
            item = story.counter.next_item(form) if text.typed or not ends_a_section else None
            if text.typed:
                level = form.level if text.plain.strip() else None
                blocks.append(Paragraph(text, level, item, form.is_title, redline=redline))
            elif item and not (
                item.is_bullet or self._styles.look(form, mark_properties).is_hidden
            ):
                # The number stands alone, as in a table's column of row numbers.
                blocks.append(Paragraph(text, item=item, redline=redline))
            elif redline:
                blocks.append(Paragraph(text, redline=redline))
        elif all(is_deletion(piece.edit) for piece in carried):
            blocks += _flush(carried)
        else:
            carried.append(Piece("¶", Look(), edit=edit))
        if runs.hides_text:
            shown = (b._replace(hides_text=True) for b in blocks if isinstance(b, Paragraph))
            blocks = [*shown] or [HIDDEN]
        for content, edit in runs.beside:
            if not isinstance(content, str):
                in_box = _Story(story.part, self._in_text_boxes, UNKNOWN, edit)
                blocks += self._blocks(content, in_box)
            elif line := cleaned(" ".join(content.split())):
                blocks += _flush([Piece(line, Look(), edit=edit)])
        return blocks

    def _table(self, element: Element, story: _Story) -> list[Block]:
        properties, shading = child(element, "tblPr"), self._styles.palette.of_shading
        style = value(properties, "tblStyle") or ""
        sources = [*self._styles.chain(style), properties]
        sources += element.iterfind(f"{W}tr/{W}tblPrEx")
        is_shaded = any(
            shading(shade) for each in sources if each is not None for shade in each.iter(W + "shd")
        )
        behind = UNKNOWN if is_shaded else story.background

        def read_cell(cell: Element, regions: tuple[str, ...], edit: Edit | None) -> list[Block]:
            background = shading(child(cell, "tcPr", "shd")) or behind
            in_table = (style, *regions) if style else ()
            return self._blocks(cell, _Story(story.part, story.counter, background, edit, in_table))

        return [table] if (table := tables.table(element, story.edit, read_cell)) else []

    def _imported(self, part: Part | None) -> list[Block]:
        if part is None:
            return []
        data = part.package.read(part.name)
        if not data.startswith(b"PK\x03\x04"):
            return imported(part.name, data)
        if self._depth >= _DEEPEST_IMPORT:
            refuse("invalid_document", "The documents within it are nested too deeply.")
        return Reading(part.package.inner(data), self).blocks()

    def _comments(self) -> Iterator[Block]:
        if (part := self._main.of_kind("comments")) is None:
            return
        starts = {e.get(W + "id"): e for e in self._root.iter(W + "commentRangeStart")}
        for comment in part.parsed().iterchildren(W + "comment"):
            if (said := self._flattened(comment, part)).text.typed or said.redline:
                author = cleaned(" ".join(comment.get(W + "author", "").split()))
                quoted = self._quoted(starts.get(comment.get(W + "id")))
                by, on = author and f" by {author}", quoted and f' on "{quoted}"'
                yield _prefixed(f"Comment{by}{on}", said)
            yield from [HIDDEN] * said.hides_text

    def _quoted(self, start: Element) -> str:
        """Return the beginning of the text that a comment marks."""
        if start is None or next(start.iterancestors(W + "del", W + "moveFrom"), None) is not None:
            return ""
        form = self._styles.format(child(next(start.iterancestors(_PARAGRAPH), None), "pPr"))
        runs = Runs(self._main, self._styles, self._notes, form, self._background, None)
        comment_id = start.get(W + "id")
        for element in start.itersiblings():
            if element.tag == W + "commentRangeEnd" and element.get(W + "id") == comment_id:
                break
            runs.read([element])
            if len(runs.pieces) > _LONGEST_QUOTE:
                break
        words = " ".join(accepted_and_redline(runs.pieces)[0].plain.split())
        if len(words) <= _LONGEST_QUOTE:
            return words
        return words[:_LONGEST_QUOTE].rsplit(" ", 1)[0] + "…"


def _margins(main: Part, sections: list[Element]) -> list[tuple[str, Part]]:
    """Return the headers and footers in use. A section inherits those of the section before it."""
    has_even_pages = is_on(main.parsed_kind("settings"), "evenAndOddHeaders")
    shown: dict[tuple[str, str], None] = {}
    for kind in "header", "footer":
        current: dict[str, str] = {}
        for section in sections:
            for reference in section.iterchildren(f"{W}{kind}Reference"):
                current[reference.get(W + "type", "default")] = reference.get(R + "id")
            is_used = {"first": is_on(section, "titlePg"), "even": has_even_pages}
            shown |= {(kind, id): None for pages, id in current.items() if is_used.get(pages, True)}
    return [(kind, part) for kind, identifier in shown if (part := main.by_id(identifier))]


def _flush(carried: list[Piece]) -> list[Block]:
    """Make a paragraph of the pieces, if they show anything, and empty the list."""
    text, redline = accepted_and_redline(carried)
    carried.clear()
    return [Paragraph(text, redline=redline)] if text.typed or redline else []


def _prefixed(words: str, paragraph: Paragraph) -> Paragraph:
    def prefixed(text: Text) -> Text:
        return Text(f"{words}: {text.typed}", text.marks) if text.typed else text

    redline = paragraph.redline
    return Paragraph(
        prefixed(paragraph.text),
        redline=redline._replace(text=prefixed(redline.text)) if redline else None,
    )
