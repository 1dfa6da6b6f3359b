"""The text under a link or a highlight. It comes from the page's words, so none of it is hidden."""

import ctypes
from typing import Any

import pypdfium2.raw as raw

from ...characters import IS_CJK, cleaned
from ..bindings.calls import decode_utf16
from ..page.sheet import Rectangle

_EDGE = 0.15  # of a word's height: an area that reaches this far into a letter only touches it
_LONGEST_WORD = 1000


class Quoter:
    def __init__(self, words: list[tuple[str, Rectangle]], text_page: Any) -> None:
        self._words = words
        self._text_page = text_page

    def quote(self, areas: list[Rectangle]) -> str:
        """Return the text that the areas cover, in the order of the page's text."""
        parts: dict[int, str] = {}
        for area in areas:
            left, bottom, right, top = area
            for index, (word, (a, b, c, d)) in enumerate(self._words):
                if b < top and d > bottom and a < right and c > left:
                    part, earlier = self._part(word, (a, b, c, d), area), parts.get(index, "")
                    if part not in earlier:
                        parts[index] = earlier + part if earlier + part in word else word
        text = ""
        for _, part in sorted(parts.items()):
            is_joined = not text or (IS_CJK.match(text[-1]) and IS_CJK.match(part))
            text += part if is_joined else f" {part}"
        return text

    def _part(self, word: str, place: Rectangle, area: Rectangle) -> str:
        """Return the covered part of a word. A link may omit a bracket, and Chinese has no gaps."""
        shared = [*map(max, place[:2], area[:2]), *map(min, place[2:], area[2:])]
        sides = [place[2] - place[0], place[3] - place[1]]
        along = int(len(word) > 2 and sides[1] > 1.5 * sides[0] and _is_upright_strip(area))
        across = 1 - along
        least = min(sides[across], area[across + 2] - area[across]) / 2
        if shared[across + 2] - shared[across] < least:  # it is of the next line
            return ""
        length = shared[along + 2] - shared[along]
        if sides[along] - length < _EDGE / 2 * sides[across]:
            return word
        edge = min(_EDGE * sides[across], length / 3)
        shared[along] += edge * (shared[along] > place[along])
        shared[along + 2] -= edge * (shared[along + 2] < place[along + 2])
        shared[across], shared[across + 2] = place[across], place[across + 2]
        if (letters := self._letters_in(*shared)) in word and letters:
            return letters
        return word if length > sides[along] / 2 else ""

    def _letters_in(self, left: float, bottom: float, right: float, top: float) -> str:
        buffer = (ctypes.c_ushort * _LONGEST_WORD)()
        count = raw.FPDFText_GetBoundedText(
            self._text_page, left, top, right, bottom, buffer, _LONGEST_WORD
        )
        return cleaned(decode_utf16(memoryview(buffer)[: max(count, 0)], "replace")[0]).strip()


def _is_upright_strip(area: Rectangle) -> bool:
    return area[3] - area[1] > area[2] - area[0]
