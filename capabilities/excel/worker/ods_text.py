"""The text of an ods file's cells and drawings, and the styles that change how it reads."""

import functools
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ...office.worker.spelling import Look
from .grid import PLAIN

OFFICE, TABLE, TEXT, STYLE, DRAW = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "table", "text", "style", "drawing")
)
HREF = "{http://www.w3.org/1999/xlink}href"

_PARAGRAPHS = (TEXT + "p", TEXT + "h")
_SIGNS = {TEXT + "tab": "\t", TEXT + "line-break": "\n"}
_MOST_SPACES = 32_767  # the length of the longest cell
_LONGEST_CHAIN = 100  # of parent styles. The bound also stops a cycle


class Styles:
    def __init__(self) -> None:
        self.hidden_tables: set[str] = set()
        self.has_marks = False  # whether any style is struck, raised or lowered
        # By family and name: the style's parent, strike and script. None means inherited.
        self._stated: dict[tuple[str, str], tuple[str, bool | None, int | None]] = {}
        self._looks: dict[tuple[str, str, Look], Look] = {}
        self.cell_look = functools.cache(functools.partial(self._look, "table-cell"))

    def add(self, style: Element) -> None:
        name = style.get(STYLE + "name", "")
        if style.find(f"{STYLE}table-properties[@{TABLE}display='false']") is not None:
            self.hidden_tables.add(name)
        text = style.find(STYLE + "text-properties")
        stated = {} if text is None else text.attrib
        line = {stated.get(f"{STYLE}text-line-through-{key}") for key in ("style", "type")} - {None}
        is_struck = "none" not in line if line else None
        script = _script(stated.get(STYLE + "text-position"))
        parent = style.get(STYLE + "parent-style-name", "")
        self._stated[style.get(STYLE + "family", ""), name] = parent, is_struck, script
        self.has_marks |= bool(is_struck or script)

    def _look(self, family: str, name: str, outer: Look = PLAIN) -> Look:
        if (key := (family, name, outer)) not in self._looks:
            is_struck = script = None
            for _ in range(_LONGEST_CHAIN):
                if (family, name) not in self._stated:
                    break
                name, strikes, raises = self._stated[family, name]
                is_struck = strikes if is_struck is None else is_struck
                script = raises if script is None else script
            self._looks[key] = Look(
                is_struck=outer.is_struck if is_struck is None else is_struck,
                script=outer.script if script is None else script,
            )
        return self._looks[key]

    def runs(self, parent: Element, look: Look = PLAIN) -> list[tuple[str, Look]]:
        """Return the runs of the paragraphs that are an element's own children."""
        runs: list[tuple[str, Look]] = []
        for paragraph in (each for each in parent if each.tag in _PARAGRAPHS):
            runs += [("\n", look), *self._runs_in(paragraph, look)]
        return runs[1:]

    def text(self, parent: Element) -> str:
        return "".join([text for text, _ in self.runs(parent)])

    def _runs_in(self, parent: Element, look: Look) -> Iterator[tuple[str, Look]]:
        yield parent.text or "", look
        for element in parent:
            if element.tag == TEXT + "s":
                yield " " * min(int(element.get(TEXT + "c", 1)), _MOST_SPACES), look
            elif element.tag in _SIGNS:
                yield _SIGNS[element.tag], look
            elif element.tag.startswith(TEXT):
                style = element.get(TEXT + "style-name", "")
                yield from self._runs_in(element, self._look("text", style, look))
            yield element.tail or "", look


def _script(position: str | None) -> int | None:
    """Return 1, -1 or 0 for a position that starts with "super", "sub" or a signed percentage."""
    if position is None:
        return None
    if position.startswith(("sub", "-")):
        return -1
    return int(not re.match(r"\s*(0(\.0*)?%|$)", position))
