"""What a paragraph or a run inherits from its styles."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...office.worker.spelling import Look
from .colours import TRANSPARENT, UNKNOWN, Palette
from .elements import OFF, W14, Element, W, child, integer, local_name, value

_HEADING = re.compile(r"heading ?([1-9])", re.IGNORECASE)  # a built-in style's name in any language
_BODY_TEXT = 9  # as an outline level
_LONGEST_CHAIN = 100  # of base styles. The bound also stops a cycle
_TOGGLES = ("vanish", "strike")  # if two styles both set one of these, they cancel out
_RELIEFS = ("shadow", "emboss", "imprint")  # each draws an edge in a colour of its own
_OF_SIZE = ("sz", "szCs", "rtl", "cs")
_FONTS = W + "rFonts"
_OF_A_RUN = {
    W + name: name
    for name in (*_TOGGLES, *_RELIEFS, "dstrike", "vertAlign", "position", "highlight", *_OF_SIZE)
}


class Format(NamedTuple):
    """The parts of a paragraph's formatting that change how its text is read."""

    style: str
    level: int | None = None
    list_id: int = 0
    list_level: int | None = None
    list_style: str = ""  # the style that made it an item
    indent: int | None = None
    background: str = ""
    is_title: bool = False
    in_table: tuple[str, ...] = ()  # the table's style, and then the regions that the cell is in


class Styles:
    def __init__(self, root: Element, palette: Palette) -> None:
        self.palette = palette
        styles = [] if root is None else list(root.iterchildren(W + "style"))
        self._styles = {style.get(W + "styleId"): style for style in styles}
        defaults = [
            style.get(W + "styleId", "")
            for style in styles
            if style.get(W + "type") == "paragraph" and style.get(W + "default", "0") not in OFF
        ]
        self._default = defaults[-1] if defaults else ""
        self._run_defaults = self._stated(child(root, "docDefaults", "rPrDefault", "rPr"))
        self._formats: dict[str, Format] = {}
        self._inherited: dict[tuple[object, ...], dict[str, str]] = {}
        self._looks: dict[tuple[object, ...], Look] = {}

    def chain(self, name: str | None) -> Iterator[Element]:
        """Yield a style, and then each style that it is based on."""
        for _ in range(_LONGEST_CHAIN):
            if not name or (style := self._styles.get(name)) is None:
                return
            yield style
            name = value(style, "basedOn")

    def format(self, properties: Element) -> Format:
        name = value(properties, "pStyle") or self._default
        if name not in self._formats:
            self._formats[name] = self._format_of_style(name)
        return self._changed(self._formats[name], properties, "")

    def look(self, paragraph: Format, properties: Element) -> Look:
        stated = self._stated(properties)
        key = (paragraph.style, paragraph.in_table, *stated.items())
        if key not in self._looks:
            inherited = self._of_styles(paragraph, stated.get("rStyle", ""))
            self._looks[key] = _look(inherited | stated)
        return self._looks[key]

    def _format_of_style(self, name: str) -> Format:
        chain = list(self.chain(name))
        own_name = (value(chain[0], "name") if chain else None) or name
        found = Format(name, None if chain else _level_named(name))
        for style in reversed(chain):
            if (level := _level_named(value(style, "name") or "")) is not None:
                found = found._replace(level=level)
            found = self._changed(found, child(style, "pPr"), style.get(W + "styleId"))
        return found._replace(is_title=own_name.lower() == "title")

    def _of_styles(self, paragraph: Format, run_style: str) -> dict[str, str]:
        key = (paragraph.in_table, paragraph.style, run_style)
        if key not in self._inherited:
            layers = [self._of_style(*paragraph.in_table), *map(self._of_style, key[1:])]
            merged = self._run_defaults | layers[0] | layers[1] | layers[2]
            for toggle in _TOGGLES:
                if settings := [layer[toggle] for layer in layers if toggle in layer]:
                    merged[toggle] = str(sum(setting not in OFF for setting in settings) % 2)
            self._inherited[key] = merged
        return self._inherited[key]

    def _of_style(self, name: str = "", *regions: str) -> dict[str, str]:
        """Return a style's run properties. A table's style has more for each of its regions."""
        chain = list(self.chain(name))[::-1]
        holders = chain + [
            holder
            for region in regions
            for style in chain
            for holder in style.iterchildren(W + "tblStylePr")
            if holder.get(W + "type") == region
        ]
        return {k: v for holder in holders for k, v in self._stated(child(holder, "rPr")).items()}

    def _changed(self, found: Format, properties: Element, style: str) -> Format:
        if properties is None:
            return found
        for element in properties.iterchildren(W + "outlineLvl", W + "numPr", W + "ind", W + "shd"):
            if element.tag == W + "outlineLvl":
                level = integer(value(element), _BODY_TEXT)
                found = found._replace(level=level if 0 <= level < _BODY_TEXT else None)
            elif element.tag == W + "numPr":
                if (list_id := value(element, "numId")) is not None:
                    found = found._replace(list_id=integer(list_id), list_style=style, indent=None)
                if (list_level := value(element, "ilvl")) is not None:
                    found = found._replace(list_level=integer(list_level))
            elif element.tag == W + "shd":
                found = found._replace(background=self.palette.of_shading(element))
            elif (indent := left_indent(element)) is not None:
                found = found._replace(indent=indent)
        return found

    def _stated(self, properties: Element) -> dict[str, str]:
        stated: dict[str, str] = {}
        for element in () if properties is None else properties:
            if name := _OF_A_RUN.get(tag := element.tag):
                stated[name] = element.get(W + "val", "1")
            elif tag == W + "rStyle":
                stated["rStyle"] = element.get(W + "val", "")
            elif tag == W + "shd":
                stated["shd"] = self.palette.of_shading(element)
            elif tag == W + "color":
                stated["color"] = self.palette.of_text(element)
            elif tag in (W14 + "textFill", W14 + "textOutline"):
                stated[local_name(element)] = self.palette.of_effect(element)
            elif tag == _FONTS and (
                font := element.get(W + "asciiTheme") or element.get(W + "ascii")
            ):
                stated["font"] = font
        return stated


def left_indent(element: Element) -> int | None:
    stated = None if element is None else element.get(W + "left") or element.get(W + "start")
    if stated and stated.endswith("pt"):  # as a strict file gives it
        return 20 * integer(stated[:-2].partition(".")[0])
    return integer(stated) if stated else None


def _level_named(name: str) -> int | None:
    return int(found[1]) - 1 if (found := _HEADING.fullmatch(name)) else None


def _look(stated: dict[str, str]) -> Look:
    def is_set(name: str) -> bool:
        return stated.get(name, "0") not in OFF

    highlight = stated.get("highlight", "none")
    highlight = {"none": "", "black": "000000", "white": "FFFFFF"}.get(highlight, UNKNOWN)
    position = stated.get("position", "")
    size = stated.get("szCs" if is_set("rtl") or is_set("cs") else "sz")
    fill = stated.get("textFill") or stated.get("color", "")
    outline = UNKNOWN if any(map(is_set, _RELIEFS)) else stated.get("textOutline") or TRANSPARENT
    return Look(
        is_hidden=is_set("vanish") or size in ("1", "2", "1pt"),  # in half points
        is_struck=is_set("strike") or is_set("dstrike"),
        script={"superscript": 1, "subscript": -1}.get(stated.get("vertAlign", ""), 0),
        lift=integer(position.removesuffix("pt")) * (2 if position.endswith("pt") else 1),
        font=stated.get("font", ""),
        inks=(fill, outline) if fill else (),
        background=highlight or stated.get("shd", ""),
    )
