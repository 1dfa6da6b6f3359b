"""The text of DrawingML, in which all three of Office's formats store shapes and charts.

An element may be lxml's or the standard library's, since only their common API is used.
"""

import contextlib
from collections.abc import Callable, Iterator
from datetime import date, time
from typing import Any, TypeAlias

from ...pdf.characters import cleaned
from ..stored_value import with_stored
from .marked_text import Text
from .number_formats import number_format, shows_all_of
from .serial_dates import from_serial
from .spelling import Look, Piece, spelled

Element: TypeAlias = Any

_TRUE = ("1", "true")


def name_of(element: Element) -> str:
    """Return the tag without its namespace, which differs between strict and transitional files."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def linked_id(element: Element, attribute: str = "id") -> str:
    """Return an attribute such as `r:id`, which names one of the part's relationships."""
    stated = () if element is None else element.items()
    return next((value for key, value in stated if key.endswith("}" + attribute)), "")


def shapes_in(parent: Element) -> Iterator[Element]:
    """Yield an element's children. Of an `AlternateContent`, yield only the first alternative."""
    for element in parent:
        if name_of(element) != "AlternateContent":
            yield element
        elif len(element):
            yield from shapes_in(element[0])


def properties_of(shape: Element) -> Element:
    """Return the element that has a shape's name, description and link, or None."""
    return shape.find("*/{*}cNvPr")


def is_hidden(shape: Element) -> bool:
    return (properties := properties_of(shape)) is not None and properties.get("hidden") in _TRUE


def description_of(shape: Element) -> str:
    """Return the alternative text of a picture or a chart."""
    stated = {} if (properties := properties_of(shape)) is None else properties.attrib
    return cleaned(" ".join((stated.get("descr") or stated.get("title") or "").split()))


def paragraph_text(paragraph: Element, url_of: Callable[[str], str] = lambda _: "") -> Text:
    """Read a paragraph (`a:p`). `url_of` turns a relationship's id into its address."""
    pieces = []
    for run in shapes_in(paragraph):
        text = "".join(each.text or "" for each in run.iterfind(".//{*}t"))
        if text := "\n" if name_of(run) == "br" else cleaned(text):
            stated = {} if (properties := run.find("{*}rPr")) is None else properties.attrib
            rise = stated.get("baseline", "").strip("0.%")
            look = Look(
                is_struck=stated.get("strike", "noStrike") != "noStrike",
                script=-1 if rise.startswith("-") else int(bool(rise)),
            )
            link = linked_id(run.find("{*}rPr/{*}hlinkClick"))
            pieces.append(Piece(text, look, url_of(link) if link else ""))
    return spelled(pieces)


def lines_in(element: Element) -> list[str]:
    """Return the plain text of each paragraph in an element, leaving out empty paragraphs."""
    return [line for each in element.iterfind(".//{*}p") if (line := paragraph_text(each).plain)]


def chart_title(chart: Element) -> str:
    """Return the titles of a chart and its axes, whether typed in or linked to a cell."""
    titles = (
        " ".join(lines_in(title) or (each.text or "" for each in title.iterfind(".//{*}v")))
        for title in chart.iterfind(".//{*}title")
    )
    return "; ".join(filter(None, titles))


def chart_lines(chart: Element) -> Iterator[str]:
    """Yield a chart's titles, and a line for each series, from the values stored with it."""
    yield f"Chart: {chart_title(chart)}".removesuffix(": ")
    system = chart.find("{*}date1904")
    is_1904 = system is not None and system.get("val", "1") in _TRUE
    data = {each.get("id"): each for each in chart.iterfind("{*}chartData/{*}data")}
    for series in (*chart.iterfind(".//{*}ser"), *chart.iterfind(".//{*}series")):
        name = " ".join(each.text or "" for each in series.iterfind("{*}tx//{*}v"))
        # The charts of Office 2016, such as waterfalls, keep their values apart from the series.
        reference = series.find("{*}dataId")
        source = series if reference is None else data.get(reference.get("val"), series)
        labels = _points(source, ("cat", "xVal", "strDim"), is_1904)
        sizes = _points(source, ("bubbleSize",), is_1904)
        pairs = []
        for at, amount in _points(source, ("val", "yVal", "numDim"), is_1904).items():
            amount += f" (size {sizes[at]})" if at in sizes else ""
            pairs.append(f"{labels[at]} = {amount}" if at in labels else amount)
        yield f"{name}: {'; '.join(pairs)}".removeprefix(": ")


def _points(source: Element, names: tuple[str, ...], is_1904: bool) -> dict[int, str]:
    """Return the text of each point by its index, from the first child with one of the names."""
    axis = next((each for each in source if name_of(each) in names), None)
    if axis is None:
        return {}
    finest, *groups = axis.findall(".//{*}lvl") or [axis]
    code = axis.findtext(".//{*}formatCode") or finest.get("formatCode")
    points = {
        at: _shown(text, point.get("formatCode") or code, is_1904)
        for at, text, point in _texts_of(finest)
    }
    for group in groups:  # a group's label, such as a year over quarters, is at its first point
        starts, label = {at: text for at, text, _ in _texts_of(group)}, ""
        for at in points:
            label = starts.get(at, label)
            points[at] = f"{label} {points[at]}".strip()
    return points


def _texts_of(level: Element) -> Iterator[tuple[int, str, Element]]:
    for point in level.iterfind(".//{*}pt"):
        if (index := point.get("idx", "")).isdecimal():
            yield int(index), point.findtext("{*}v") or (point.text or "").strip(), point


def _shown(text: str, code: str | None, is_1904: bool) -> str:
    with contextlib.suppress(ValueError):
        if code:
            number, form = float(text), number_format(0, code, is_1904)
            value = from_serial(number, form.shown_as(number), is_1904)
            if isinstance(value, (date, time)):
                return value.isoformat()
            shown = form.of_number(number) or text
            return shown if shows_all_of(shown, number) else with_stored(shown, f"{number:.15g}")
    return text
