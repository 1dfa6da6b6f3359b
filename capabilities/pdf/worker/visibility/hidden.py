"""Text that a page holds but does not show.

Boxes settle what is clipped, off the page or microscopic. For the other suspects the page is drawn
with and without them: a character that changes no pixel is not shown. In doubt, text is shown.
"""

import collections
import functools
import itertools
import operator
from collections.abc import Iterable, Iterator

from ..bindings import calls
from ..bindings.pixels import Pixels
from ..bindings.reading import Reading
from ..bindings.rectangles import (
    Rectangle,
    area,
    around,
    common,
    grown,
    has_centre_of,
    overlap,
    part,
)
from ..interactive import forms
from .clipped import Window
from .suspects import INVISIBLE, find_layers, find_suspects

_SCALE = 2.0
_MOST_DRAWINGS = 5  # texts that overlap each other need one each
_MOST_OBJECTS = 100_000  # a page with more takes too long to draw
_MOST_COPIES = 64
_MICROSCOPIC = 1.05  # points of font size, on a page of ordinary size
_ORDINARY_PAGE = 500
_SCAN = 0.7  # of the page's area
_LEAST_TRUSTED = 1000  # characters of an OCR layer; drawing every scan would be slow
_LEAST_PICTURE = 30  # points high; a smaller one is a patch, and has no OCR layer
_STROKES_PER_LETTER = 0.4
# If any of these parts of a glyph is blank, only its rim peeps out from under a cover.
_CORES = ((0.25, 0, 0.75, 1), (0.1, 0.45, 0.9, 1), (0.1, 0, 0.9, 0.55))


def find_hidden(reading: Reading, windows: dict[int, Window]) -> set[int]:
    """Return the indices of the characters that are not shown. Call it before any turn."""
    objects = reading.objects
    if not objects.texts:
        return set()
    tiny = _microscopic(reading)
    doubtful, clear = find_suspects(objects, forms.covers(reading.page))
    layers = find_layers(objects)
    if not (windows or tiny or doubtful or clear or layers):
        return set()
    judge = _Judge(reading)
    hidden = {index for number in tiny for index in reading.drawn(number)}
    hidden.update(judge.clipped(windows))
    doubtful.update(number for number, window in windows.items() if not window.is_exact)
    if recognized := _ocr_layer(reading, doubtful, clear):
        doubtful, clear = doubtful - recognized, clear - recognized
    if len(objects.items) > _MOST_OBJECTS:
        return hidden
    doubtful |= judge.switched_off(layers, hidden)
    for frame in list(objects.too_large.values())[
        :_MOST_COPIES
    ]:  # what is on these can't be judged
        on_it = {number for number in doubtful | clear if overlap(objects.boxes[number], frame)}
        doubtful, clear = doubtful - on_it, clear - on_it
    invisible = {number for number in clear if objects.modes[number] in INVISIBLE}
    unseen = judge.unseen(doubtful - invisible, hidden)
    unseen |= {number: drawn for number in invisible if (drawn := judge.if_no_twin_shows(number))}
    for number in judge.pictured(unseen, clear):
        del unseen[number]
    return hidden.union(*unseen.values())


def _microscopic(reading: Reading) -> list[int]:
    objects, (left, bottom, right, top) = reading.objects, reading.box
    limit = _MICROSCOPIC * min(max(right - left, top - bottom) / _ORDINARY_PAGE, 1)
    heights = objects.heights
    if not objects.is_upright:
        widths = map(operator.sub, objects.sides[2], objects.sides[0])
        pairs = zip(*objects.matrices[:2], heights, widths, strict=True)
        heights = [height if abs(a) > abs(b) else width for a, b, height, width in pairs]
    if min(heights) > limit:
        return []
    low = [at for at, height in enumerate(heights) if height <= limit]
    if objects.is_upright:  # most are dots and dashes, of which an index has thousands
        sizes = calls.all_sizes([objects.text_items[at] for at in low])
        scales = map(objects.matrices[3].__getitem__, low)
        low = [at for at, size, d in zip(low, sizes, scales, strict=True) if abs(size * d) <= limit]
    small = [at for at in low if objects.sizes[at] <= limit]
    if not small or sorted(heights)[len(heights) * 19 // 20] < 3 * limit:
        return []  # the whole page is shrunk, and is meant to be magnified

    def kind(at: int) -> tuple[int, float]:
        return calls.object_font(objects.text_items[at]), round(objects.sizes[at], 2)

    # A Type 3 font may be drawn to any scale, so its letters must be small too.
    legible = {kind(at) for at, height in enumerate(heights) if height > 2 * limit}
    kinds = collections.defaultdict(list)
    for at in small:
        kinds[kind(at)].append(objects.texts[at])
    return [
        number
        for its_kind, numbers in kinds.items()
        if its_kind not in legible and any(map(str.isalnum, "".join(map(reading.text_of, numbers))))
        for number in numbers
    ]


def _ocr_layer(reading: Reading, doubtful: set[int], clear: set[int]) -> set[int]:
    """Return the text of a page that is one scan, with nearly all its text invisible or beneath it.

    Beside typed text, a short one is not taken on trust: the picture may be a letterhead.
    """
    objects = reading.objects
    covered = sum(area(common(box, reading.box)) for box in objects.images.values())
    if not covered > _SCAN * area(reading.box):
        return set()
    largest = max(map(area, objects.images.values()))
    last = max((n for n, box in objects.images.items() if 50 * area(box) >= largest), default=-1)
    layer = clear | {number for number in doubtful if number < last}
    if len(layer) < len(objects.texts) and len(reading.units) < _LEAST_TRUSTED:
        return set()
    widths = {number: box[2] - box[0] for number, box in objects.boxes.items()}
    return layer if sum(map(widths.__getitem__, layer)) >= 0.8 * sum(widths.values()) else set()


class _Judge:
    def __init__(self, reading: Reading) -> None:
        self._reading, self._objects, self._handle = reading, reading.objects, reading.handle

    @functools.cached_property
    def _at_origin(self) -> dict[int, list[int]]:
        """For each text, all that start where it does."""
        *_, xs, ys = self._objects.matrices
        places: dict[tuple[float, float], list[int]] = collections.defaultdict(list)
        found = {}
        for number, x, y in zip(self._objects.texts, xs, ys, strict=True):
            found[number] = places[round(x, 1), round(y, 1)]
            if len(found[number]) < _MOST_COPIES:
                found[number].append(number)
        return found

    def _twins(self, number: int) -> list[int]:
        """Return a text and its copies. All count as shown if one is, as PDFium may read one."""
        others = [other for other in self._at_origin[number] if other != number]
        if not others:
            return [number]
        text, box = self._reading.text_of(number), self._objects.boxes[number]

        def is_a_copy(other: int) -> bool:
            its_text, its_box = self._reading.text_of(other), self._objects.boxes[other]
            is_alike = abs(its_box[2] - box[2]) < (box[3] - box[1]) / 2 + 0.1
            return its_text == text or (is_alike and not its_text)

        return [number, *filter(is_a_copy, others)]

    def clipped(self, windows: dict[int, Window]) -> Iterator[int]:
        for number in windows:
            twins = self._twins(number)
            if not all(twin in windows for twin in twins):
                continue
            frames = [windows[twin].box for twin in twins]
            for index in self._reading.drawn(number):
                # A comma's ink may lie under a tight clip, and a font's height may be far off.
                boxes = calls.loose_box(self._handle, index), calls.ink(self._handle, index)
                if not any(has_centre_of(frame, box) for frame in frames for box in boxes):
                    yield index

    def if_no_twin_shows(self, number: int) -> list[int]:
        is_unpainted = all(self._objects.modes[twin] in INVISIBLE for twin in self._twins(number))
        return self._reading.drawn(number) if is_unpainted else []

    def switched_off(self, layers: list[list[int]], hidden: set[int]) -> set[int]:
        """Return the texts of each layer or form whose sample text is not shown."""
        objects, samples = self._objects, {}
        for members in layers:
            painted = (number for number in members if objects.modes[number] not in INVISIBLE)
            for number in painted:
                if self._with_ink(self._reading.drawn(number), hidden):
                    samples[number] = members
                    break
        crowded: list[int] = []
        with objects.without(objects.images):  # they are slow to draw
            unseen = self.unseen(samples, hidden, unjudged=crowded)
        return {number for sample in (*unseen, *crowded) for number in samples[sample]}

    def unseen(
        self, numbers: Iterable[int], hidden: set[int], unjudged: list[int] | None = None
    ) -> dict[int, list[int]]:
        """Return the characters of each text that change no pixel. `hidden` need no look."""
        inks = {n: ink for n in numbers if (ink := self._with_ink(self._reading.drawn(n), hidden))}
        if not inks:
            return {}
        boxes = {number: around(ink.values()) for number, ink in inks.items()}
        region = common(grown(around(boxes.values()), 1), self._reading.box)
        whole = Pixels(self._reading, region, _SCALE)
        batches, rest = _apart(boxes)
        if unjudged is not None:
            unjudged += rest
        glyphs: dict[int, tuple[Rectangle, Pixels]] = {}
        for batch in batches:
            removed = [twin for number in batch for twin in self._twins(number)]
            with self._objects.without(removed):
                without = Pixels(self._reading, region, _SCALE)
            glyphs |= {i: (ink, without) for number in batch for i, ink in inks[number].items()}
        gone, found = self._unchanged(glyphs, whole, hidden), {}
        for number, its_inks in inks.items():
            is_gone = min(its_inks) in gone  # a character with no ink goes with the one before it
            drawn = self._reading.drawn(number)
            if not gone.isdisjoint(its_inks):
                found[number] = [
                    i for i in drawn if (is_gone := i in gone if i in its_inks else is_gone)
                ]
        return found

    def _with_ink(self, indices: list[int], hidden: set[int]) -> dict[int, Rectangle]:
        """Return the characters' inks. A glyph that its font lacks has none, and is left out."""
        inks = ((i, calls.ink(self._handle, i)) for i in indices if i not in hidden)
        return {
            index: ink
            for index, ink in inks
            if min(ink[3] - ink[1], ink[2] - ink[0]) > 0.2 and overlap(ink, self._reading.box)
        }

    def _unchanged(
        self, glyphs: dict[int, tuple[Rectangle, Pixels]], whole: Pixels, hidden: set[int]
    ) -> set[int]:
        """Return the characters whose removal changes no pixel.

        `glyphs` has each character's ink, and a rendering that lacks the character.
        """
        gone = {i for i, (ink, without) in glyphs.items() if not whole.differs(without, ink)}
        order, units = sorted(glyphs), self._reading.units
        for before, index in (*itertools.pairwise(order), *itertools.pairwise(order[::-1])):
            if before in gone and index not in gone and abs(index - before) <= 2:
                ink, without = glyphs[index]
                if not all(whole.differs(without, part(ink, *core)) for core in _CORES):
                    gone.add(index)
        for _, run in itertools.groupby(enumerate(sorted(gone)), lambda pair: pair[1] - pair[0]):
            indices = [index for _, index in run]
            sides = (i for i in (indices[0] - 1, indices[-1] + 1) if i not in hidden)
            is_in_a_word = any(units[i : i + 1].isalnum() for i in sides)
            if is_in_a_word and not any(units[index].isalnum() for index in indices):
                gone.difference_update(indices)  # a rule may run over a comma or a minus
        return gone

    def pictured(self, unseen: dict[int, list[int]], clear: set[int]) -> list[int]:
        """Find the unseen texts that transcribe what a picture or outlines show in their place."""
        objects = self._objects
        pictures = sorted(objects.images.items(), key=lambda image: -area(image[1]))[:_MOST_COPIES]
        groups: dict[int, dict[int, Rectangle]] = collections.defaultdict(dict)
        for number, indices in unseen.items() if objects.kinds else ():
            box = around(calls.loose_box(self._handle, index) for index in indices)
            for image, frame in pictures:
                is_over = image > number and frame[3] - frame[1] >= _LEAST_PICTURE
                if (is_over or number in clear) and has_centre_of(frame, box):
                    groups[image][number] = box
                    break
            else:
                if number in clear:
                    groups[number][number] = box
        if not groups:
            return []
        region = around(box for group in groups.values() for box in group.values())
        with objects.without(objects.texts):
            pixels = Pixels(self._reading, common(region, self._reading.box), _SCALE)
        found: list[int] = []
        for group in groups.values():  # a faint word of a scan goes with the rest
            votes = 0
            for number, box in group.items():
                length = len(unseen[number])
                is_written = pixels.count_strokes(box) >= _STROKES_PER_LETTER * length
                votes += length if is_written else -length
            found += group if votes >= 0 else ()
        return found


def _apart(boxes: dict[int, Rectangle]) -> tuple[list[list[int]], list[int]]:
    """Return batches of texts that don't overlap each other, and the texts left over."""
    batches: list[list[int]] = [[] for _ in range(_MOST_DRAWINGS)]
    reaching: list[list[Rectangle]] = [[] for _ in batches]
    rest = []
    for number in sorted(boxes, key=lambda number: boxes[number][1]):
        box = part(boxes[number], 0.05, 0.15, 0.95, 0.85)
        for batch, near in zip(batches, reaching, strict=True):
            near[:] = [other for other in near[-200:] if other[3] > boxes[number][1]]
            if not any(overlap(box, other) for other in near):
                batch.append(number)
                near.append(box)
                break
        else:
            rest.append(number)
    return list(filter(None, batches)), rest
