"""Which text may be hidden, going by colours and boxes. Only that text is worth a rendering."""

import bisect
import collections
import ctypes
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pypdfium2.raw as raw

from ..bindings import calls
from ..bindings.objects import Objects
from ..bindings.rectangles import Rectangle, contains, grown, overlap
from .clipped import is_a_rectangle, own_window, point_of

INVISIBLE = frozenset((raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP))
_OUTLINED = frozenset((raw.FPDF_TEXTRENDERMODE_STROKE, raw.FPDF_TEXTRENDERMODE_STROKE_CLIP))
_UNFILLED = INVISIBLE | _OUTLINED
_ALIKE = 16  # of 255, in each channel
_THINNEST_COVER = 2.5
_TALL = 30  # such text may be covered though its middle is not
_MOST_PAIRS = 1_000_000  # of a shape and a text; past it, all text is suspect
_SMALL_IMAGE = 250_000  # pixels; decoding a larger ground would slow every slide and letterhead
_LAYER = "OC\0".encode("utf-16-le")
_WHITE = (255, 255, 255)


class Suspects(NamedTuple):
    doubtful: set[int]  # may be covered, or of the colour of its ground
    clear: set[int]  # painted with nothing


def find_suspects(objects: Objects, annotations: list[Rectangle]) -> Suspects:
    found = Suspects(set(), set())
    _, greens, _, alphas = channels = calls.all_colours(objects.text_items)
    shapes = [
        (number, box)
        for number, box in objects.shapes.items()
        if box[3] - box[1] > _THINNEST_COVER < box[2] - box[0] and _paints_an_area(objects, number)
    ]
    is_plain = max(set(greens)) < 255 - _ALIKE and min(set(alphas)) > _ALIKE
    if is_plain and not shapes and not annotations and _UNFILLED.isdisjoint(objects.modes):
        return found
    colours = dict(zip(objects.texts, zip(*channels, strict=True), strict=True))
    blending = {number for number, colour in colours.items() if _are_alike(colour, _WHITE)}
    for number, colour in colours.items():
        mode = objects.modes[number]
        if mode in INVISIBLE or not colour[3]:
            found.clear.add(number)
        if mode in _OUTLINED or colour[3] <= _ALIKE:
            found.doubtful.add(number)
    index = _Index(objects.boxes)
    for box in annotations:
        found.doubtful.update(index.within(box))
    for shape, box in shapes:
        if index.pairs > _MOST_PAIRS:
            found.doubtful.update(objects.texts)
            break
        texts = list(index.within(box))
        found.doubtful.update(text for text in texts if text < shape)
        if above := [text for text in texts if text > shape]:
            _weigh_ground(objects, shape, {text: colours[text] for text in above}, blending)
    found.doubtful.update(blending)
    return found


def find_layers(objects: Objects) -> list[list[int]]:
    """Group the texts that a layer would hide together. PDFium can't tell if a form is one."""
    groups = collections.defaultdict(list)
    counts = objects.mark_counts
    if not objects.forms and not any(counts):
        return []
    for number, item, count in zip(objects.texts, objects.text_items, counts, strict=True):
        is_only_tagged = count == 1 and calls.object_mark(item) >= 0
        layers = _layers_of(objects, number) if count and not is_only_tagged else ()
        holder = objects.holders.get(number)
        if layers or holder:
            groups[layers, holder and holder.number].append(number)
    return list(groups.values())


def _layers_of(objects: Objects, number: int) -> tuple[int, ...]:
    item, layers = objects.items[number], []
    for index in range(calls.object_mark_count(item)):
        mark, name = calls.object_mark_at(item, index), ctypes.create_string_buffer(len(_LAYER))
        room, length = ctypes.c_ulong(len(name)), ctypes.c_ulong()
        calls.mark_name(calls.pointer(mark), name, room, ctypes.byref(length))
        if name.raw == _LAYER:
            layers.append(mark)
    return tuple(layers)


class _Index:
    """Finds the texts that a box reaches."""

    def __init__(self, boxes: dict[int, Rectangle]) -> None:
        self._boxes, self.pairs = boxes, 0
        self._tall = [number for number, box in boxes.items() if box[3] - box[1] > _TALL]
        low = sorted(((b[1] + b[3]) / 2, n) for n, b in boxes.items() if b[3] - b[1] <= _TALL)
        self._middles, self._low = [y for y, _ in low], [number for _, number in low]

    def within(self, box: Rectangle) -> Iterator[int]:
        start, end = bisect.bisect(self._middles, box[1]), bisect.bisect(self._middles, box[3])
        level, inner = self._low[start:end] + self._tall, grown(box, -1)
        self.pairs += len(level)
        return (number for number in level if overlap(self._boxes[number], inner))


def _paints_an_area(objects: Objects, number: int) -> bool:
    if objects.kinds[number] != raw.FPDF_PAGEOBJ_PATH or _is_filled(objects, number):
        return True
    calls.object_stroke_width(objects.items[number], width := calls.Floats())
    a, b, c, d, _, _ = objects.matrix_of(number).get()
    return bool(width[0] * abs(a * d - b * c) ** 0.5 > _THINNEST_COVER)


def _is_filled(objects: Objects, number: int) -> bool:
    fill, stroke = ctypes.c_int(), ctypes.c_int()
    calls.path_mode(objects.items[number], ctypes.byref(fill), ctypes.byref(stroke))
    return bool(fill.value)


def _weigh_ground(
    objects: Objects, shape: int, colours: dict[int, tuple[int, ...]], blending: set[int]
) -> None:
    """Update `blending`, the texts that may match their ground, for one more shape beneath."""
    if objects.kinds[shape] != raw.FPDF_PAGEOBJ_PATH or not _is_filled(objects, shape):
        if (
            objects.kinds[shape] != raw.FPDF_PAGEOBJ_IMAGE
            or objects.count_pixels(shape) <= _SMALL_IMAGE
        ):
            blending.update(colours)
        return
    ground = [channel[0] for channel in calls.all_colours([objects.items[shape]])]
    alike = {colour for colour in set(colours.values()) if _are_alike(colour, ground)}
    if not blending.isdisjoint(colours) and _is_a_plain_box(objects, shape):
        box = grown(objects.shapes[shape], 1)
        blending -= {text for text in colours if contains(box, objects.boxes[text])}
    if alike:
        blending.update(text for text, colour in colours.items() if colour in alike)


def _is_a_plain_box(objects: Objects, number: int) -> bool:
    """Return whether a filled path surely paints all of its box."""
    item, matrix = objects.items[number], objects.matrix_of(number)
    count = calls.path_length(item)
    if count > 6 or calls.object_has_transparency(item) or _layers_of(objects, number):
        return False
    window = own_window(objects, number)
    return (
        window.is_exact
        and contains(grown(window.box, 1), objects.shapes[number])
        and is_a_rectangle([point_of(calls.path_segment(item, n), matrix) for n in range(count)])
    )


def _are_alike(one: Sequence[int], other: Sequence[int]) -> bool:
    return (
        abs(one[0] - other[0]) <= _ALIKE
        and abs(one[1] - other[1]) <= _ALIKE
        and abs(one[2] - other[2]) <= _ALIKE
    )
