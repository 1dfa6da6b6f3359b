"""The questions that the host may ask about one document."""

import collections
import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any, NoReturn

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from ....sandbox.results import UnwrapError
from ....sandbox.wire import MAX_VALUE_BYTES
from ...core.refusals import refuse
from .. import escaping
from ..characters import cleaned
from . import forms
from .calls import string
from .contents import read_text
from .encoder import encode_png
from .outline import Outline
from .passwords import spellings
from .source import MOST_JUNK, Source
from .structure import Structure

MAX_PIXELS = 100_000_000
_MAX_SIDE = 1 << 20  # in pixels; a page can be a long, thin strip
_MAX_NESTING = 200  # of form objects, which are drawings placed within drawings
_PAGES_TO_FIND_A_FORM = 5  # in a file whose pages were copied without the form's dictionary
_METADATA = "Title Author Subject Keywords Creator Producer CreationDate ModDate"


class Document:
    def __init__(self, descriptor: int, password: str | None) -> None:
        self._source = Source(descriptor)
        for secret in spellings(password):
            if loaded := raw.FPDF_LoadCustomDocument(self._source.access, secret):
                break
        else:
            self._explain_failed_load(raw.FPDF_GetLastError(), password)
        self._pdf = pdfium.PdfDocument(loaded)
        if len(self._pdf) < 1:
            _invalid("the document has no pages")
        self._outline = Outline(self._pdf)
        self._has_form = raw.FPDF_GetFormType(self._pdf) != raw.FORMTYPE_NONE
        if self._has_form:
            forms.start(self._pdf)

    def count_pages(self) -> int:
        return len(self._pdf)

    def outline(self) -> list[tuple[str, int, int]]:
        return self._outline.rows()

    def metadata(self) -> list[tuple[str, str]]:
        keys = _METADATA.split()
        values = [string(raw.FPDF_GetMetaText, self._pdf, key.encode() + b"\0") for key in keys]
        return [(key, value) for key, value in zip(keys, values, strict=True) if value.strip()]

    def label(self, number: int) -> str:
        return cleaned(string(raw.FPDF_GetPageLabel, self._pdf, number - 1)) or str(number)

    def fields(self) -> list[tuple[str, str]]:
        """Each field's name and value. PDFium finds fields only through their pages."""
        found: dict[str, str] = {}
        for number in range(1, len(self._pdf) + 1):
            if number > _PAGES_TO_FIND_A_FORM and not (self._has_form or found):
                break
            with contextlib.suppress(UnwrapError), self._page(number) as page:
                for entry in forms.entries(self._pdf.formenv, page):
                    if entry.name:
                        found[entry.name] = found.get(entry.name) or entry.value
        return list(found.items())

    def text(self, number: int) -> tuple[str, bool]:
        """A page's text, and whether the page needs OCR."""
        with self._page(number) as page:
            return read_text(self._pdf, page)[:2]

    def markdown(self, number: int) -> str:
        try:
            return self._structure(number).markdown(margins=True)
        except (UnwrapError, MemoryError):
            raise
        except Exception:  # a page that the layout did not foresee still has its text
            return escaping.plain_page(self.text(number)[0])

    def _structure(self, number: int) -> Structure:
        with self._page(number) as page:
            return Structure(self._pdf, page, functools.partial(self._outline.level_of, number))

    def content(self, number: int) -> tuple[int, int, int]:
        with self._page(number) as page:
            kinds = collections.Counter(o.type for o in page.get_objects(max_depth=_MAX_NESTING))
        return (
            kinds[raw.FPDF_PAGEOBJ_TEXT],
            kinds[raw.FPDF_PAGEOBJ_IMAGE],
            kinds[raw.FPDF_PAGEOBJ_PATH],
        )

    def render(self, number: int, scale: float) -> bytes:
        scale *= 1 - 1e-12  # or 792 points at 150 / 72 would be rounded up to 1,651 pixels
        with self._page(number) as page:
            _check_size(number, page.get_width(), page.get_height(), scale)
            bitmap = page.render(scale, rev_byteorder=True, force_bitmap_format=raw.FPDFBitmap_BGR)
        with contextlib.closing(bitmap):
            pixels = memoryview(bitmap.buffer).cast("B")
            png = encode_png(pixels, bitmap.width, bitmap.height, bitmap.stride)
        if len(png) > MAX_VALUE_BYTES:
            refuse("resource_limit", f"Page {number} makes a PNG over 64 MiB. Use a lower scale.")
        return png

    @contextlib.contextmanager
    def _page(self, number: int) -> Iterator[Any]:
        try:
            page = self._pdf[number - 1]
            if not self._pdf.formenv and forms.has_widgets(page):
                page.close()
                forms.start(self._pdf)
                page = self._pdf[number - 1]
            with contextlib.closing(page):
                forms.tick_boxes(self._pdf.formenv, page)
                yield page
        except pdfium.PdfiumError:
            _invalid(f"page {number} is damaged")

    def _explain_failed_load(self, error: int, password: str | None) -> NoReturn:
        if error == raw.FPDF_ERR_PASSWORD:
            advice = "The password is wrong." if password else "Pass its password to open it."
            refuse("encrypted_pdf", f"The PDF is encrypted. {advice}")
        if error == raw.FPDF_ERR_SECURITY:
            refuse("encrypted_pdf", "The PDF is encrypted in a way that no password opens.")
        start = self._source.first_bytes().lower()
        if not start:
            _invalid("the file is empty")
        if self._source.has_header or b"%pdf" in start:
            _invalid("the file is damaged or cut short")
        if b"<html" in start or b"<!doctype html" in start:
            _invalid("the file is an HTML page, not a PDF. Read it with fs.readText")
        _invalid(f"the file is not a PDF: no %PDF header is in its first {MOST_JUNK >> 20} MiB")


def _invalid(cause: str) -> NoReturn:
    refuse("invalid_pdf", f"Failed to read PDF: {cause}")


def _check_size(number: int, width: float, height: float, scale: float) -> None:
    def fits(scale: float) -> bool:
        sides = math.ceil(width * scale), math.ceil(height * scale)
        return math.prod(sides) <= MAX_PIXELS and max(sides) <= _MAX_SIDE

    if not (0 < width < math.inf and 0 < height < math.inf):
        _invalid(f"page {number} has no size")
    if width * scale == 0 or height * scale == 0:
        refuse("invalid_argument", "At this scale the page has no pixels.")
    if fits(scale):
        return
    smaller = min(math.sqrt(MAX_PIXELS / (width * height)), _MAX_SIDE / max(width, height))
    while not fits(advised := float(f"{smaller:.2g}")):
        smaller *= 0.99
    refuse(
        "resource_limit",
        f"Page {number} is too large at this scale: the limit is 100 megapixels. "
        f"Use scale={advised:g} or less.",
    )
