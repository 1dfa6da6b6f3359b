"""Taking hidden text out of a page's reading, so that what is shown reads as if it stood alone."""

import bisect
import itertools
import math
import re
import weakref
from collections.abc import Iterator

import pypdfium2.raw as raw

from ...characters import cleaned
from ..bindings import calls
from ..bindings.objects import Objects
from ..bindings.reading import LINE, Reading
from ..bindings.rectangles import Rectangle, around, overlap, part
from ..layout import bidi
from .clipped import find_windows
from .hidden import find_hidden

_MOST_GAPS = 200
# PDFium drops a character that repeats one of the last few within 0.07 ems, hidden or not.
_NUDGE = 0.075


class Withheld:
    """Made before the sheet is turned. What it has learnt holds at every later load."""

    def __init__(self, reading: Reading) -> None:
        # The sheet holds this. With no cycle, its memory is free for the next page at once.
        self._reading: Reading = weakref.proxy(reading)
        self.text = ""
        self.patches: set[int] = set()  # texts that stand in a line's gap, in place of hidden text
        self.removed: set[int] = set()  # texts that are hidden whole
        self._cuts: dict[int, list[tuple[float, bool]]] = {}  # where each text changes state
        objects = reading.objects
        windows = find_windows(objects, reading.box)
        # Texts that run into a clip on their right.
        self.cut_short = {n for n, window in windows.items() if window.box[2] < objects.boxes[n][2]}
        if not (hidden := find_hidden(reading, windows)):
            return
        self.text = "\n".join(line for line in self._lines(hidden) if line.strip(" .,-_"))
        gaps = list(itertools.islice(self._gaps(hidden), _MOST_GAPS))
        for number in set(map(reading.owner, hidden)):
            drawn = reading.drawn(number)
            if hidden.issuperset(drawn):
                self.removed.add(number)
            else:
                self._cuts[number] = sorted((self._along(i), i in hidden) for i in drawn)
        for owner, gap in gaps:
            for number, box in reading.objects.boxes.items():
                if number > owner and overlap(part(gap, 0.1, 0.4, 0.9, 0.6), box):
                    self.patches.add(number)
        self.patches -= self.removed
        self._nudge_patches()
        reading.objects.switch_off(self.removed)
        if self.removed or self.patches:
            reading.objects = Objects(reading.page, removed=self.removed)
            reading.load()

    def indices(self) -> set[int]:
        """Return the hidden characters that remain because their objects are partly shown."""
        found = set()
        for number, cuts in self._cuts.items():
            for index in self._reading.drawn(number):
                at = bisect.bisect(cuts, (self._along(index) + 0.05, True))
                if cuts[max(at - 1, 0)][1]:
                    found.add(index)
        return found

    def _along(self, index: int) -> float:
        """Return a character's distance from its object's start, which no turn changes."""
        calls.char_matrix(self._reading.handle, index, matrix := calls.Floats())
        return math.dist(calls.origin(self._reading.handle, index), matrix[4:])

    def _lines(self, hidden: set[int]) -> Iterator[str]:
        units = self._reading.units
        for line in LINE.finditer(units):
            if hidden.isdisjoint(span := range(*line.span())):
                continue
            indices = [index for index in span if index in hidden]
            if bidi.IS_RIGHT_TO_LEFT.search(line[0]):
                indices.sort(key=lambda index: calls.loose_box(self._reading.handle, index))
            text = bidi.as_read(self._spaced(indices), False)
            yield " ".join(cleaned(re.sub("[\x02\ufffe]$", "-", text)).split())

    def _spaced(self, indices: list[int]) -> str:
        units, handle = self._reading.units, self._reading.handle
        parts = [units[indices[0]]]
        for before, index in itertools.pairwise(indices):
            if abs(index - before) > 1:
                one, other = calls.loose_box(handle, before), calls.loose_box(handle, index)
                is_apart = abs(other[0] - one[2]) > 0.12 * (one[3] - one[1])
                parts.append(" " * (is_apart or units[before + 1 : index].isspace()))
            parts.append(units[index])
        return "".join(parts)

    def _gaps(self, hidden: set[int]) -> Iterator[tuple[int, Rectangle]]:
        """Yield the owner and box of each hidden part of a line that is partly shown."""
        reading = self._reading
        for line in LINE.finditer(reading.units):
            if hidden.isdisjoint(span := range(*line.span())):
                continue
            drawn = [index for index in span if not reading.units[index].isspace()]
            for is_hidden, run in itertools.groupby(drawn, hidden.__contains__):
                if is_hidden and len(indices := list(run)) < len(drawn):
                    box = around(calls.loose_box(reading.handle, index) for index in indices)
                    yield reading.owner(indices[0]), box

    def _nudge_patches(self) -> None:
        objects = self._reading.objects
        for at, number in enumerate(objects.texts) if self._cuts else ():
            if number in self.patches:
                a, b, c, d, _, _ = objects.outer(number).get()
                step = _NUDGE * objects.sizes[at] / (abs(a * d - b * c) ** 0.5 or 1)
                item = calls.typed(objects.addresses[number])
                raw.FPDFPageObj_Transform(item, 1, 0, 0, 1, 0, step)
