"""Computes the numbers of list items, because a file stores only the rules for numbering.

`Lists` reads the rules. A `Counter` applies them to each paragraph in turn, as Word does.
"""

import re
from typing import NamedTuple

from ...office.worker.numerals import numeral
from ...pdf.characters import cleaned
from .elements import Element, W, child, integer, is_on, value
from .model import Item
from .styles import Format, Styles, left_indent

_LEVELS = 9
_LONGEST_PATTERN = 255
_NUMBER = re.compile("%([1-9])")


class _Level(NamedTuple):
    start: int = 1
    form: str = "decimal"
    pattern: str = ""  # such as "%1.%2"
    restarted_by: int = _LEVELS  # an item on any level less than this restarts the count
    is_legal: bool = False  # all of its numbers are Arabic
    style: str = ""
    indent: int = 0


class _List(NamedTuple):
    definition: str | None  # lists with the same definition share their counts
    levels: dict[int, _Level]
    restarts: frozenset[int]  # the levels that start again where this list first uses them


class Lists:
    def __init__(self, root: Element, styles: Styles) -> None:
        def by(tag: str, attribute: str) -> dict[int, Element]:
            found = () if root is None else root.iterchildren(W + tag)
            return {integer(element.get(W + attribute), -1): element for element in found}

        self._styles = styles
        self._instances = by("num", "numId")
        self._definitions = by("abstractNum", "abstractNumId")
        self._lists: dict[int, _List | None] = {0: None}

    def get(self, list_id: int) -> _List | None:
        if list_id not in self._lists:
            self._lists[list_id] = self._read(self._instances.get(list_id))
        return self._lists[list_id]

    def _definition_of(self, instance: Element) -> Element:
        return self._definitions.get(integer(value(instance, "abstractNumId"), -2))

    def _read(self, instance: Element) -> _List | None:
        if (definition := self._definition_of(instance)) is None:
            return None
        for style in self._styles.chain(value(definition, "numStyleLink")):
            linked = self._instances.get(integer(value(style, "pPr", "numPr", "numId")))
            if (of_the_style := self._definition_of(linked)) is not None:
                definition = of_the_style
                break
        stated = definition.iterchildren(W + "lvl")
        levels = {integer(level.get(W + "ilvl")): _level(level) for level in stated}
        restarts = set()
        for override in instance.iterchildren(W + "lvlOverride"):
            at = integer(override.get(W + "ilvl"))
            if (level := child(override, "lvl")) is not None:
                levels[at] = _level(level)
            if (start := value(override, "startOverride")) is not None and at in levels:
                levels[at] = levels[at]._replace(start=integer(start))
                restarts.add(at)
        return _List(definition.get(W + "abstractNumId"), levels, frozenset(restarts))


class Counter:
    """Counts the items of one story: the body, the text boxes, or a note."""

    def __init__(self, lists: Lists) -> None:
        self._lists = lists
        self._counts: dict[str | None, dict[int, int]] = {}
        self._used: set[tuple[int, int]] = set()

    def next_item(self, paragraph: Format) -> Item | None:
        if (found := self._lists.get(paragraph.list_id)) is None:
            return None
        at = paragraph.list_level
        if at is None:
            style = paragraph.list_style
            at = next((n for n, level in found.levels.items() if style and level.style == style), 0)
        if not 0 <= at < _LEVELS or (level := found.levels.get(at)) is None:
            return None
        counts = self._count(paragraph.list_id, found, at)

        def number(place: re.Match[str]) -> str:
            shown = found.levels.get(depth := int(place[1]) - 1, _Level())
            is_plain = level.is_legal and shown.form != "decimalZero"
            return numeral(counts.get(depth, shown.start), "decimal" if is_plain else shown.form)

        is_bullet = level.form == "bullet"
        label = "•" if is_bullet else cleaned(" ".join(_NUMBER.sub(number, level.pattern).split()))
        if is_bullet and (box := level.pattern.strip()) in ("☐", "☑", "☒"):
            label, is_bullet = box, False
        indent = level.indent if paragraph.indent is None else paragraph.indent
        return Item(label, is_bullet, paragraph.list_id, at, indent) if label else None

    def _count(self, list_id: int, found: _List, at: int) -> dict[int, int]:
        counts = self._counts.setdefault(found.definition, {})
        if at in found.restarts and (list_id, at) not in self._used:
            self._used.add((list_id, at))
            counts.pop(at, None)
        for depth in range(at + 1):  # a level that was skipped counts as begun
            start = found.levels.get(depth, _Level()).start
            counts[depth] = counts[depth] + (depth == at) if depth in counts else start
        for depth in range(at + 1, _LEVELS):
            if depth in counts and at < found.levels.get(depth, _Level()).restarted_by:
                del counts[depth]
        return counts


def number_format(parent: Element, default: str) -> str:
    """Return the first `numFmt`. A custom format comes before its fallback for older versions."""
    stated = None if parent is None else next(parent.iter(W + "numFmt"), None)
    return default if stated is None else stated.get(W + "format") or value(stated) or default


def _level(element: Element) -> _Level:
    is_hidden = is_on(element, "rPr", "vanish")
    return _Level(
        start=integer(value(element, "start")),
        form=number_format(element, "decimal"),
        pattern="" if is_hidden else (value(element, "lvlText") or "")[:_LONGEST_PATTERN],
        restarted_by=integer(value(element, "lvlRestart"), _LEVELS),
        is_legal=is_on(element, "isLgl"),
        style=value(element, "pStyle") or "",
        indent=left_indent(child(element, "pPr", "ind")) or 0,
    )
