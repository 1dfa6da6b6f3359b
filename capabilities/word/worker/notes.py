"""Footnotes and endnotes, named by the numbers that Word gives them."""

from collections import Counter, deque
from typing import NamedTuple

from ...office.worker.numerals import numeral
from .elements import Element, W, child, integer, value
from .lists import number_format
from .package import Part
from .redlines import Edit, is_deletion

_FORMATS = {"footnote": "decimal", "endnote": "lowerRoman"}


class Note(NamedTuple):
    name: str
    part: Part
    element: Element
    edit: Edit | None  # of its reference


class Notes:
    def __init__(self, main: Part, sections: list[Element], taken: Counter[str]) -> None:
        """`taken` counts the uses of each name, and is shared with any embedded documents."""
        self.unread: deque[Note] = deque()
        self._sections = deque(sections)
        self._taken = taken
        self._counts = dict.fromkeys(_FORMATS, 0)
        self._names: dict[tuple[str, int], str] = {}
        self._stored: dict[tuple[str, int], tuple[Part, Element]] = {}
        for kind in _FORMATS:
            if part := main.of_kind(kind + "s"):
                for element in part.parsed().iterchildren(W + kind):
                    self._stored[kind, integer(element.get(W + "id"))] = part, element

    def cite(
        self, kind: str, identifier: str | None, own_mark: str, is_hidden: bool, edit: Edit | None
    ) -> str:
        """Return a note's name, and queue the note. A number that is used again gets `-2`, `-3`."""
        key = kind, integer(identifier)
        if is_deletion(edit):  # a deleted note takes no number from the remaining ones
            kind, own_mark = f"deleted {kind}", "deleted"
        if (cited := (kind, key[1])) not in self._names:
            name = "".join(filter(_fits_a_name, own_mark)) or self._next_number(kind)
            self._names[cited] = self._new_name(key, name, is_hidden, edit)
        return self._names[cited]

    def end_section(self) -> None:
        if len(self._sections) > 1:
            self._sections.popleft()
        for kind in _FORMATS:
            if value(self._settings(kind), "numRestart") == "eachSect":
                self._counts[kind] = 0

    def _new_name(self, key: tuple[str, int], name: str, is_hidden: bool, edit: Edit | None) -> str:
        self._taken[name] += 1
        if self._taken[name] > 1:
            name = f"{name}-{self._taken[name]}"
        if key in self._stored and not is_hidden:
            self.unread.append(Note(name, *self._stored[key], edit))
        return name

    def _settings(self, kind: str) -> Element:
        return child(self._sections[0], kind + "Pr") if self._sections else None

    def _next_number(self, kind: str) -> str:
        settings = self._settings(kind)
        number = integer(value(settings, "numStart"), 1) + self._counts[kind]
        self._counts[kind] += 1
        shown = numeral(number, number_format(settings, _FORMATS[kind]))
        return "".join(filter(_fits_a_name, shown)) or str(number)


def _fits_a_name(character: str) -> bool:
    return character.isalnum() or character in "*†‡§¶#"
