"""Turns a slide's shapes into blocks of Markdown and plain text.

A slide has no reading order, so the title comes first, and the other shapes follow from the top
down and from left to right. Shapes that are hidden or off the slide are left out.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from lxml import etree

from ...office.worker import drawingml
from ...office.worker.drawingml import Element, linked_id, name_of
from ...office.worker.marked_text import Text, joined
from ...office.worker.numerals import numeral
from ...pdf import escaping
from .placement import frame_of, integer, is_off_the_slide, pair_in

_PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
_TITLES = ("title", "ctrTitle")
# Placeholders that hold no content of the slide's own, such as its number.
_SKIPPED_ON_SLIDES, _SKIPPED_IN_NOTES = ("sldNum",), ("sldNum", "sldImg", "dt", "hdr", "ftr")
_TEXT_SHAPES = ("sp", "cxnSp")
_SHAPES = (*_TEXT_SHAPES, "pic", "graphicFrame", "grpSp")
_SAME_ROW = 91_440  # 0.1 inch. Shapes whose tops differ by no more than this form a row
_NUMERALS = {"alphaLc": "lowerLetter", "alphaUc": "upperLetter"}
_NUMERALS |= {"romanLc": "lowerRoman", "romanUc": "upperRoman"}
_PUNCTUATION = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}


class Block(NamedTuple):
    markdown: str
    text: str


class _Place(NamedTuple):
    top: float
    left: float
    width: float
    shape: Element


def as_block(text: Text) -> Block:
    return Block(text.markdown(escaping.paragraph, "  \n"), text.plain)


def parsed(part: Any) -> Element:
    return etree.fromstring(part.blob, _PARSER)


def title_of(slide: Any) -> str:
    titles = (shape for shape in slide.element.iter("{*}sp") if _role(shape) in _TITLES)
    seen = (title for title in titles if not _is_unseen(title, slide))
    return " ".join(" ".join(line for t in seen for line in drawingml.lines_in(t)).split())


class SlideReading:
    def __init__(self, slide: Any, *, is_notes: bool = False) -> None:
        self._is_notes = is_notes
        self.has_hidden_text = False
        self.has_unread_objects = False
        self._slide, self._links = slide, slide.part.rels

    def blocks(self) -> list[Block]:
        return list(self._group(self._slide.element.find("{*}cSld/{*}spTree")))

    def _group(self, group: Element) -> Iterator[Block]:
        shapes = [shape for shape in drawingml.shapes_in(group) if name_of(shape) in _SHAPES]
        shapes = [shape for shape in shapes if self._has_visible_content(shape)]
        titles = [shape for shape in shapes if _role(shape) in _TITLES]
        others = [shape for shape in shapes if _role(shape) not in _TITLES]
        is_ordered = self._is_notes or len(others) < 2
        for shape in titles + others * is_ordered:
            yield from self._shape(shape)
        for rows in () if is_ordered else _in_grids(_in_rows([*map(self._place, others)])):
            if len(rows) > 1:
                yield _as_table([[self._cell(place.shape) for place in row] for row in rows])
            else:
                yield from (block for place in rows[0] for block in self._shape(place.shape))

    def _has_visible_content(self, shape: Element) -> bool:
        is_skipped = _role(shape) in (_SKIPPED_IN_NOTES if self._is_notes else _SKIPPED_ON_SLIDES)
        if name_of(shape) in _TEXT_SHAPES and (is_skipped or not self._cell(shape).typed):
            return False
        if drawingml.is_hidden(shape) if self._is_notes else _is_unseen(shape, self._slide):
            self.has_hidden_text |= name_of(shape) == "graphicFrame" or any(
                drawingml.lines_in(shape)
            )
            return False
        return True

    def _shape(self, shape: Element) -> Iterator[Block]:
        if name_of(shape) == "grpSp":
            yield from self._group(shape)
        elif name_of(shape) == "pic":
            yield _picture(shape)
        elif name_of(shape) == "graphicFrame":
            yield from self._framed(shape)
        else:
            yield from self._text(shape)

    def _place(self, shape: Element) -> _Place:
        frame = frame_of(shape, self._slide)
        corner = pair_in(frame, "off")
        return _Place(corner.imag, corner.real, pair_in(frame, "ext").real, shape)

    def _text(self, shape: Element) -> Iterator[Block]:
        if _role(shape) in _TITLES:
            if (title := self._cell(shape)).typed:
                yield Block(f"# {title.markdown(line_break=' ')}", title.plain)
            return
        # On a slide, the paragraphs of the main text have bullets unless they say otherwise.
        has_bullets = _role(shape) in ("body", "obj") and not self._is_notes
        counts: dict[int, int] = {}
        items: list[Block] = []
        depth = -1
        for paragraph in shape.iterfind("{*}txBody/{*}p"):
            if not (text := drawingml.paragraph_text(paragraph, self._url)).typed:
                continue
            stated = paragraph.find("{*}pPr")
            level = 0 if stated is None else integer(stated.get("lvl"))
            if label := _next_label(paragraph, level, counts):
                text = text._replace(typed=f"{label} {text.typed}")
            is_plain = paragraph.find("{*}pPr/{*}buNone") is not None
            if not is_plain and (has_bullets or label or paragraph.find("*/{*}buChar") is not None):
                depth = max(min(level, depth + 1), 0)
                written = text.markdown(escaping.paragraph, " ")
                items.append(Block(f"{'  ' * depth}- {written}", text.plain))
            else:
                yield from _as_list(items)
                yield as_block(text)
                items, depth = [], -1
        yield from _as_list(items)

    def _framed(self, frame: Element) -> Iterator[Block]:
        if (table := frame.find(".//{*}tbl")) is not None:
            yield from self._table(table)
        elif (chart := self._part(linked_id(frame.find(".//{*}chart")))) is not None:
            yield from (as_block(Text(line)) for line in drawingml.chart_lines(chart))
        elif (labels := self._part(linked_id(frame.find(".//{*}relIds"), "dm"))) is not None:
            yield from (as_block(Text(line)) for line in drawingml.lines_in(labels))
        else:
            embedded = frame.find(".//{*}oleObj")
            name = ("" if embedded is None else embedded.get("progId", "")[:100]) or "unknown"
            self.has_unread_objects = True
            yield as_block(Text(f"[Embedded object, not read: {name}]"))._replace(text="")

    def _table(self, table: Element) -> Iterator[Block]:
        """Yield a table. A merged cell's text is in its first cell, and the others are empty."""
        rows = [
            [
                Text("") if {c.get("hMerge"), c.get("vMerge")} & {"1", "true"} else self._cell(c)
                for c in row.iterfind("{*}tc")
            ]
            for row in table.iterfind("{*}tr")
        ]
        if any(rows):
            yield _as_table(rows)

    def _cell(self, holder: Element) -> Text:
        texts = (drawingml.paragraph_text(p, self._url) for p in holder.iterfind("{*}txBody/{*}p"))
        return joined("\n", [text for text in texts if text.typed])

    def _url(self, identifier: str) -> str:
        link = self._links.get(identifier)
        return str(link.target_ref) if link and link.is_external else ""

    def _part(self, identifier: str) -> Element:
        link = self._links.get(identifier)
        return parsed(link.target_part) if link and not link.is_external else None


def _is_unseen(shape: Element, slide: Any) -> bool:
    """Return whether a shape is hidden or off the slide. A group's shapes are judged one by one."""
    is_off = name_of(shape) != "grpSp" and is_off_the_slide(shape, slide)
    return is_off or drawingml.is_hidden(shape)


def _in_rows(places: list[_Place]) -> list[list[_Place]]:
    rows: list[list[_Place]] = []
    for place in sorted(places, key=lambda place: place[:2]):
        if not rows or place.top - rows[-1][0].top > _SAME_ROW:
            rows.append([])
        rows[-1].append(place)
    return [sorted(row, key=lambda place: place.left) for row in rows]


def _in_grids(rows: list[list[_Place]]) -> list[list[list[_Place]]]:
    """Group the rows of text boxes that share their columns, such as figures over their labels.

    Nothing says whether such boxes are meant to be read across or down. A table keeps both.
    """
    grids = [[row] for row in rows[:1]]
    for above, row in itertools.pairwise(rows):
        is_in_line = len(above) == len(row) > 1 and all(
            name_of(a.shape) in _TEXT_SHAPES
            and name_of(b.shape) in _TEXT_SHAPES
            and max(a.left, b.left) < min(a.left + a.width, b.left + b.width)
            for a, b in zip(above, row, strict=True)
        )
        grids.append([*grids.pop(), row] if is_in_line else [row])
    return grids


def _as_table(rows: list[list[Text]]) -> Block:
    width = max(map(len, rows))
    cells = [[cell.markdown() for cell in row] + [""] * (width - len(row)) for row in rows]
    lines = ("\t".join(cell.plain.replace("\n", " ") for cell in row) for row in rows)
    return Block(escaping.pipe_table(cells), "\n".join(lines))


def _role(shape: Element) -> str:
    """Return the type of a placeholder, or "" for another shape."""
    placeholder = shape.find("*/{*}nvPr/{*}ph")
    return "" if placeholder is None else str(placeholder.get("type", "obj"))


def _picture(shape: Element) -> Block:
    words = drawingml.description_of(shape)
    escaped = escaping.inline(words.replace("[", "(").replace("]", ")"))
    return Block(f"![{escaped}]()", words)


def _next_label(paragraph: Element, level: int, counts: dict[int, int]) -> str:
    """Count a numbered paragraph. Any paragraph ends the numbering of the levels below it."""
    numbering = paragraph.find("{*}pPr/{*}buAutoNum")
    for ended in [each for each in counts if each >= level + (numbering is not None)]:
        del counts[ended]
    if numbering is None:
        return ""
    counts[level] = counts.get(level, -1) + 1
    scheme = numbering.get("type", "")
    number = integer(numbering.get("startAt", "1")) + counts[level]
    pattern = next((form for end, form in _PUNCTUATION.items() if scheme.endswith(end)), "{}.")
    return pattern.format(numeral(number, _NUMERALS.get(scheme[:7], "decimal")))


def _as_list(items: list[Block]) -> Iterator[Block]:
    if items:
        yield Block(*map("\n".join, zip(*items, strict=True)))
