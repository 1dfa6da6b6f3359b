"""The XML parts that a sheet of xlsx or xlsb refers to: its drawing and its comments."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ...office.worker import drawingml
from ..cell_names import Area, area_named
from .archive import Archive
from .sheet import Note, Sheet, area_at

_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")


class ChartSheet(Sheet):
    def __init__(self, archive: Archive, part: str) -> None:
        super().__init__()
        self._archive, self._part = archive, part

    def notes(self) -> Iterator[Note]:
        return drawing_notes(self._archive, self._part)


def unescaped(text: str) -> str:
    """Decode escapes such as `_x000D_`, which stand for characters that XML can't hold."""
    if "_x" not in text:
        return text
    text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def threaded_comments(archive: Archive, sheet: str) -> list[Note]:
    """Return a note for each comment and reply. Excel also saves a legacy copy of each."""
    if not (part := archive.links(sheet).get("threadedComment")):
        return []
    return [
        Note(area_named(each.get("ref", "")), "comment", unescaped(each.findtext("{*}text", "")))
        for each in archive.xml(part).iterfind("{*}threadedComment")
    ]


def drawing_notes(archive: Archive, sheet: str) -> Iterator[Note]:
    if part := archive.links(sheet).get("drawing"):
        drawing = _Drawing(archive, part)
        for anchor in drawingml.shapes_in(archive.xml(part)):
            yield from drawing.notes_in(anchor, _area_of(anchor))


class _Drawing:
    def __init__(self, archive: Archive, part: str) -> None:
        self._archive = archive
        self._links, self._urls = archive.links(part), archive.urls(part)

    def notes_in(self, group: Element, area: Area) -> Iterator[Note]:
        for shape in drawingml.shapes_in(group):
            if drawingml.is_hidden(shape):
                continue
            match drawingml.name_of(shape):
                case "grpSp":
                    yield from self.notes_in(shape, area)
                case "pic":
                    yield Note(area, "picture", drawingml.description_of(shape))
                case "sp" if lines := drawingml.lines_in(shape):
                    yield Note(area, "text_box", "\n".join(lines))
                case "graphicFrame":
                    yield from self._chart_or_diagram(shape, area)
            is_group = drawingml.name_of(shape) == "grpSp"
            for link in () if is_group else shape.iterfind(".//{*}hlinkClick"):
                if url := self._urls.get(drawingml.linked_id(link)):
                    yield Note(area, "link", url)

    def _chart_or_diagram(self, frame: Element, area: Area) -> Iterator[Note]:
        if part := self._links.get(drawingml.linked_id(frame.find(".//{*}chart"))):
            chart = self._archive.xml(part)
            sources = dict.fromkeys(each.text for each in chart.iterfind(".//{*}f") if each.text)
            title = drawingml.chart_title(chart) or drawingml.description_of(frame)
            of = f"(of {', '.join(sources)})" if sources else ""
            yield Note(area, "chart", f"{title} {of}".strip())
        elif part := self._links.get(drawingml.linked_id(frame.find(".//{*}relIds"), "dm")):
            labels = drawingml.lines_in(self._archive.xml(part))
            yield Note(area, "text_box", "\n".join(labels))


def _area_of(anchor: Element) -> Area:
    stated = (
        anchor.findtext(f"{{*}}{corner}/{{*}}{axis}", "").strip()
        for corner in ("from", "to")
        for axis in ("row", "col")
    )
    return area_at(*(int(text) if text.isdecimal() and len(text) < 8 else 0 for text in stated))
