"""What the shapes of a slide say, from the top down and with the title first."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from lxml import etree

from ...office.worker import drawingml
from ...office.worker.drawingml import Element, linked_id, name_of
from ...office.worker.marked_text import Text, joined
from ...office.worker.numerals import numeral
from ...pdf import escaping

_PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
_TITLES = ("title", "ctrTitle")
# The placeholders that say nothing of their own, on a slide and on its page of notes.
_FURNITURE, _OF_NOTES = ("sldNum",), ("sldNum", "sldImg", "dt", "hdr", "ftr")
_SHAPES = ("sp", "cxnSp", "pic", "graphicFrame", "grpSp")
_SAME_ROW = 91_440  # a tenth of an inch, by which shapes that stand side by side may differ
_NUMERALS = {"alphaLc": "lowerLetter", "alphaUc": "upperLetter"}
_NUMERALS |= {"romanLc": "lowerRoman", "romanUc": "upperRoman"}
_PUNCTUATION = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}


class Block(NamedTuple):
    markdown: str
    text: str


def as_block(text: Text) -> Block:
    return Block(text.markdown(escaping.paragraph, "  \n"), text.plain)


def parsed(part: Any) -> Element:
    return etree.fromstring(part.blob, _PARSER)


def title_of(slide: Any) -> str:
    titles = (shape for shape in slide.element.iter("{*}sp") if _role(shape) in _TITLES)
    return " ".join(" ".join(line for t in titles for line in drawingml.lines_in(t)).split())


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
        titles = [shape for shape in shapes if _role(shape) in _TITLES]
        others = [shape for shape in shapes if _role(shape) not in _TITLES]
        # An inherited place is slow to look up, so only the shapes whose order matters are sorted.
        for shape in titles + (
            others if self._is_notes or len(others) < 2 else self._in_rows(others)
        ):
            if drawingml.is_hidden(shape):
                self.has_hidden_text |= bool(drawingml.lines_in(shape))
            elif name_of(shape) == "grpSp":
                yield from self._group(shape)
            elif name_of(shape) == "pic":
                yield _picture(shape)
            elif name_of(shape) == "graphicFrame":
                yield from self._framed(shape)
            elif _role(shape) not in (_OF_NOTES if self._is_notes else _FURNITURE):
                yield from self._text(shape)

    def _in_rows(self, shapes: list[Element]) -> list[Element]:
        places: dict[Element, tuple[int, int]] = {}
        row = None
        for (top, left), shape in sorted(
            ((self._corner(s), s) for s in shapes), key=lambda e: e[0]
        ):
            row = top if row is None or top - row > _SAME_ROW else row
            places[shape] = row, left
        return sorted(shapes, key=places.__getitem__)

    def _corner(self, shape: Element) -> tuple[int, int]:
        offset = next(
            iter(shape.findall("*/{*}xfrm/{*}off") + shape.findall("{*}xfrm/{*}off")), None
        )
        if offset is not None:
            return _integer(offset.get("y")), _integer(offset.get("x"))
        inherited = next((each for each in self._slide.placeholders if each.element is shape), None)
        return (0, 0) if inherited is None else (inherited.top or 0, inherited.left or 0)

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
            level = 0 if stated is None else _integer(stated.get("lvl"))
            if label := _next_label(paragraph, level, counts):
                text = text._replace(typed=f"{label} {text.typed}")
            is_plain = paragraph.find("{*}pPr/{*}buNone") is not None
            if not is_plain and (has_bullets or label or paragraph.find("*/{*}buChar") is not None):
                depth = max(min(level, depth + 1), 0)
                written = text.markdown(escaping.paragraph, " ")
                items.append(Block(f"{'  ' * depth}- {written}", text.plain))
            else:
                yield from _as_one(items)
                yield as_block(text)
                items, depth = [], -1
        yield from _as_one(items)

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
        """A merged cell's text is in its first place. The places that it covers show nothing."""
        rows = [
            [
                Text("") if {c.get("hMerge"), c.get("vMerge")} & {"1", "true"} else self._cell(c)
                for c in row.iterfind("{*}tc")
            ]
            for row in table.iterfind("{*}tr")
        ]
        if width := max(map(len, rows), default=0):
            cells = [[c.markdown() for c in row] + [""] * (width - len(row)) for row in rows]
            lines = ("\t".join(cell.plain.replace("\n", " ") for cell in row) for row in rows)
            yield Block(escaping.pipe_table(cells), "\n".join(lines))

    def _cell(self, holder: Element) -> Text:
        texts = (drawingml.paragraph_text(p, self._url) for p in holder.iterfind("{*}txBody/{*}p"))
        return joined("\n", [text for text in texts if text.typed])

    def _url(self, identifier: str) -> str:
        link = self._links.get(identifier)
        return str(link.target_ref) if link and link.is_external else ""

    def _part(self, identifier: str) -> Element:
        link = self._links.get(identifier)
        return parsed(link.target_part) if link and not link.is_external else None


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
    number = _integer(numbering.get("startAt", "1")) + counts[level]
    pattern = next((form for end, form in _PUNCTUATION.items() if scheme.endswith(end)), "{}.")
    return pattern.format(numeral(number, _NUMERALS.get(scheme[:7], "decimal")))


def _as_one(items: list[Block]) -> Iterator[Block]:
    if items:
        yield Block(*map("\n".join, zip(*items, strict=True)))


def _integer(text: str | None) -> int:
    return int(text) if text and text.removeprefix("-").isdecimal() else 0
