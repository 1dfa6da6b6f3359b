"""The objects that a page draws, and their places. Every page needs them, so calls are in bulk."""

import contextlib
import ctypes
import functools
import itertools
import math
import operator
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from . import calls
from .rectangles import Rectangle

_DEEPEST_FORM = 64  # PDFium itself draws none that is deeper
_MOST_PIXELS = 36_000_000  # a page scanned at 600 dpi
_UNMOVED = pdfium.PdfMatrix()


class Form(NamedTuple):
    """A drawing that is placed within the page, or within another form."""

    number: int
    members: range  # with those of the forms in it
    matrix: Any  # from its own space to the page's


class _Sizes(dict[int, float]):
    """Each text's font size after every matrix, asked for when it is first needed."""

    def __init__(self, items: list[Any], matrices: list[list[float]]) -> None:
        self._items, self._matrices = items, matrices

    def __missing__(self, at: int) -> float:
        calls.object_size(self._items[at], size := calls.Floats())
        a, b, c, d, _, _ = self._matrices
        self[at] = abs(size[0] * (a[at] * d[at] - b[at] * c[at])) / (math.hypot(a[at], b[at]) or 1)
        return self[at]


class Objects:
    """An object is known by its number, which is its place in the order of drawing.

    Places are in the page's space. The lists that describe text run parallel to `texts`.
    """

    def __init__(self, page: Any, removed: Collection[int] = ()) -> None:
        """`removed` are texts that have been switched off for good."""
        self.addresses: list[int] = []
        self.items: list[Any] = []
        self.modes: list[int] = []
        self.kinds: dict[int, int] = {}  # the type of each object that is neither text nor a form
        self.forms: list[Form] = []
        self.holders: dict[int, Form] = {}  # the innermost form of each object that is in one
        self._off: set[int] = set()
        count = calls.page_length(page.raw)
        self._add(calls.page_member, page.raw, count, _UNMOVED, 0)
        self.texts, self.text_items = list(range(len(self.items))), self.items
        if removed or -1 in self.modes:
            is_text = [mode >= 0 for mode in self.modes]
            for number in removed:
                is_text[number] = False
            self.texts = list(itertools.compress(self.texts, is_text))
            self.text_items = list(itertools.compress(self.items, is_text))
        self.sides = calls.all_bounds(self.text_items)
        self.matrices = calls.all_matrices(self.text_items)
        if self.holders:
            self._place_text_of_forms()
        self.heights: list[float] = list(map(operator.sub, self.sides[3], self.sides[1]))
        a, b, c, _, _, _ = self.matrices
        self.is_upright = not any(b) and not any(c) and min(a, default=1) > 0
        self.sizes = _Sizes(self.text_items, self.matrices)
        self.shapes = self._place_shapes() if self.kinds else {}

    def _add(self, member: Any, holder: Any, count: int, outer: Any, depth: int) -> None:
        addresses = list(map(member, itertools.repeat(holder), range(count)))
        items = list(map(calls.pointer, addresses))
        modes = list(map(calls.object_mode, items))
        done, at = 0, -1
        for _ in range(modes.count(-1)):
            at = modes.index(-1, at + 1)
            kind, number = calls.object_type(items[at]), len(self.items) + at - done
            if kind != raw.FPDF_PAGEOBJ_FORM:
                self.kinds[number] = kind
            elif depth < _DEEPEST_FORM:
                self._extend(addresses, items, modes, slice(done, done := at + 1))
                calls.object_matrix(items[at], own := calls.Floats())
                matrix = pdfium.PdfMatrix(*own).multiply(outer)
                inside = calls.form_length(items[at])
                self._add(calls.form_member, items[at], inside, matrix, depth + 1)
                self.forms.append(form := Form(number, range(number + 1, len(self.items)), matrix))
                for inner in form.members:
                    self.holders.setdefault(inner, form)
        self._extend(addresses, items, modes, slice(done, None))

    def _extend(self, addresses: list[int], items: list[Any], modes: list[int], at: slice) -> None:
        self.addresses += addresses[at]
        self.items += items[at]
        self.modes += modes[at]

    def _place_text_of_forms(self) -> None:
        for at, number in enumerate(self.texts):
            if (outer := self.outer(number)).get() != _UNMOVED.get():
                own = pdfium.PdfMatrix(*(column[at] for column in self.matrices))
                box = outer.on_rect(*(column[at] for column in self.sides))
                values = *box, *own.multiply(outer).get()
                for column, value in zip(self.sides + self.matrices, values, strict=True):
                    column[at] = value

    def outer(self, number: int) -> Any:
        """Return the matrix from the space in which an object is drawn to the page's."""
        form = self.holders.get(number)
        return form.matrix if form else _UNMOVED

    def matrix_of(self, number: int) -> Any:
        """Return the matrix from an object's own space to the page's."""
        calls.object_matrix(self.items[number], own := calls.Floats())
        matrix = pdfium.PdfMatrix(*own[:])
        return matrix.multiply(self.outer(number)) if number in self.holders else matrix

    @functools.cached_property
    def numbers(self) -> dict[int, int]:
        """Each object's number, by its address."""
        return dict(zip(self.addresses, itertools.count()))

    @functools.cached_property
    def boxes(self) -> dict[int, Rectangle]:
        """The box of each text's ink, by its number."""
        return dict(zip(self.texts, zip(*self.sides, strict=True), strict=True))

    @functools.cached_property
    def mark_counts(self) -> list[int]:
        """How many marked-content sequences each text lies in."""
        return list(map(calls.object_mark_count, self.text_items))

    def _place_shapes(self) -> dict[int, Rectangle]:
        """Return the box of each path, image and shading."""
        sides = calls.all_bounds([self.items[number] for number in self.kinds])
        boxes: dict[int, Any] = dict(zip(self.kinds, zip(*sides, strict=True), strict=True))
        for number in filter(self.holders.__contains__, self.kinds):
            boxes[number] = self.outer(number).on_rect(*boxes[number])
        return boxes

    @functools.cached_property
    def images(self) -> dict[int, Rectangle]:
        numbers = (n for n, kind in self.kinds.items() if kind == raw.FPDF_PAGEOBJ_IMAGE)
        return {number: self.shapes[number] for number in numbers}

    def count_pixels(self, image: int) -> int:
        width, height = ctypes.c_uint(), ctypes.c_uint()
        raw.FPDFImageObj_GetImagePixelSize(calls.typed(self.addresses[image]), width, height)
        return width.value * height.value

    @functools.cached_property
    def too_large(self) -> dict[int, Rectangle]:
        """The images that reading a page's text must not decode."""
        return {n: box for n, box in self.images.items() if self.count_pixels(n) > _MOST_PIXELS}

    def switch_off(self, numbers: Iterable[int]) -> list[int]:
        """Stop PDFium from drawing or reading these objects. Return those that were on."""
        changed = [number for number in numbers if number not in self._off]
        self._off.update(changed)
        for number in changed:
            calls.object_activate(self.items[number], 0)
        return changed

    @contextlib.contextmanager
    def without(self, numbers: Iterable[int]) -> Iterator[None]:
        changed = self.switch_off(numbers)
        try:
            yield
        finally:
            self._off.difference_update(changed)
            for number in changed:
                calls.object_activate(self.items[number], 1)
