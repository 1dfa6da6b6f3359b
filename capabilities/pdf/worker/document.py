"""The questions that the host may ask about one document."""

import collections
import contextlib
import functools
import gc
from collections.abc import Iterator
from typing import Any, BinaryIO, NoReturn

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from ....sandbox.results import UnwrapError
from ...core.refusals import refuse
from .. import escaping
from ..characters import cleaned
from ..messages import Box
from .bindings.calls import string
from .file.attachments import PINNED_ENTRY, Attachments, pinned_to
from .file.checksums import Checksums
from .file.outline import Outline
from .file.passwords import spellings
from .file.source import MOST_JUNK, Source
from .file.units import Units
from .graphics import rendering
from .interactive import annotations, forms
from .interactive.quoting import Quoter
from .layout.hyphens import english_words
from .page.contents import PlainText, read_text, read_words
from .page.frame import Frame
from .page.sheet import Rectangle
from .page.structure import Structure

_Text = tuple[str, bool, str]  # what a page shows, whether it needs OCR, and what it hides

_MAX_NESTING = 200  # of form objects, which are drawings placed within drawings
_PAGES_TO_FIND_A_FORM = 5  # in a file whose pages were copied without the form's dictionary
_METADATA = "Title Author Subject Keywords Creator Producer CreationDate ModDate"
_REHEARSAL = b"""%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 30 30]/Contents 4 0 R/Resources<</Font<</F
<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj
4 0 obj <</Length 28>> stream
BT /F 9 Tf 9 9 Td (Aa) Tj ET
endstream endobj
trailer <</Root 1 0 R>>
"""


class Document:
    @staticmethod
    def preload() -> None:
        """Prepare the fork server, whose state every worker inherits."""
        english_words()  # a worker may not open the file
        # Reference counting frees nearly all of a page, so frequent collections would find nothing.
        gc.set_threshold(50_000)

    @staticmethod
    def warm() -> None:
        """Make PDFium list the system's fonts in the fork server, once for all workers."""
        with pdfium.PdfDocument(_REHEARSAL) as document:
            document[0].get_textpage().get_text_range()
            document[0].render().close()

    def __init__(self, file: BinaryIO, password: str | None) -> None:
        self._source = Source(file.fileno())
        for secret in spellings(password):
            if loaded := raw.FPDF_LoadCustomDocument(self._source.access, secret):
                break
        else:
            self._explain_failed_load(raw.FPDF_GetLastError(), password)
        self._pdf = pdfium.PdfDocument(loaded)
        if len(self._pdf) < 1:
            _invalid("the document has no pages")
        self._outline = Outline(self._pdf)
        self._units = Units(self._pdf, self._source)
        self._checksums = Checksums(self._pdf, self._source)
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
        """Return each field's name and value. PDFium finds fields only through their pages."""
        found: dict[str, str] = {}
        for number in range(1, len(self._pdf) + 1):
            if number > _PAGES_TO_FIND_A_FORM and not (self._has_form or found):
                break
            with contextlib.suppress(UnwrapError), self._page(number) as page:
                for entry in forms.entries(self._pdf.formenv, page):
                    if entry.name:
                        found[entry.name] = found.get(entry.name) or entry.value
        return list(found.items())

    # Each answer with a page's text ends with whether the page fails a checksum.

    def text(self, number: int) -> tuple[_Text, bool]:
        with self._page(number) as page:
            return read_text(self._pdf, page), self._checksums.fail_on(number)

    def markdown(self, number: int, margins: bool = True) -> tuple[str, bool]:
        try:
            with self._framed(number) as (page, frame):
                structure = self._structure(number, page)
            markdown = structure.markdown(frame, margins=margins)
        except (UnwrapError, MemoryError):
            raise
        except Exception:  # a page that the layout did not foresee still has its text
            markdown = escaping.plain_page(self.text(number)[0][0])
        return markdown, self._checksums.fail_on(number)

    def markdown_and_text(self, number: int, margins: bool) -> tuple[tuple[str, _Text], bool]:
        """Return both the Markdown and the text from one parse of the page."""
        try:
            with self._framed(number) as (page, frame):
                structure = self._structure(number, page, plain := PlainText())
            both = structure.markdown(frame, margins=margins), plain.answer()
        except (UnwrapError, MemoryError):
            raise
        except Exception:  # as in `markdown`
            text, _ = self.text(number)
            both = escaping.plain_page(text[0]), text
        return both, self._checksums.fail_on(number)

    def tables(self, number: int) -> tuple[list[tuple[list[list[str]], int, Box]], bool]:
        with self._framed(number) as (page, frame):
            found = self._structure(number, page).tables()
        tables = [(rows, header_rows, frame.box_of(place)) for rows, header_rows, place in found]
        return tables, self._checksums.fail_on(number)

    def words(self, number: int) -> tuple[list[tuple[str, Box]], bool]:
        with self._framed(number) as (page, frame):
            words = [(text, frame.box_of(place)) for text, place in read_words(self._pdf, page)]
        return words, self._checksums.fail_on(number)

    def figures(self, number: int) -> list[tuple[Box, str]]:
        with self._framed(number) as (page, frame):
            figures = self._structure(number, page).figures()
        return [(frame.box_of(place), caption) for place, caption in figures]

    def links(self, number: int) -> list[tuple[str, str, int, Box]]:
        with self._framed(number) as (page, frame):
            links = annotations.links(self._pdf, page)
        texts = self._quotes(number, [link.areas for link in links])
        return [
            (text, link.url, link.page, frame.box_of(link.place))
            for link, text in zip(links, texts, strict=True)
        ]

    def comments(self, number: int) -> list[tuple[str, str, str, str, Box]]:
        with self._framed(number) as (page, frame):
            comments = annotations.comments(page)
        quotes = self._quotes(number, [comment.areas for comment in comments])
        return [
            (each.kind, each.text, each.author, quoted, frame.box_of(each.place))
            for each, quoted in zip(comments, quotes, strict=True)
        ]

    def count_annotations(self, number: int) -> tuple[int, int]:
        with self._page(number) as page:
            return annotations.count(page)

    def may_have_annotations(self) -> tuple[bool, bool]:
        """Return whether the file may have links, and comments, without loading a page."""
        may_hold = self._source.may_hold
        return may_hold(annotations.LINK_ENTRY), may_hold(annotations.COMMENT_ENTRY)

    def attachment_names(self) -> list[str]:
        return self._attachments.names

    def attachment_size(self, index: int) -> tuple[bool, int]:
        return self._attachments.size(index)

    def attachment(self, index: int) -> tuple[bytes, bool]:
        return self._attachments.read(index)

    def content(self, number: int) -> tuple[int, int, int]:
        with self._page(number) as page:
            kinds = collections.Counter(o.type for o in page.get_objects(max_depth=_MAX_NESTING))
        return (
            kinds[raw.FPDF_PAGEOBJ_TEXT],
            kinds[raw.FPDF_PAGEOBJ_IMAGE],
            kinds[raw.FPDF_PAGEOBJ_PATH],
        )

    def render(self, number: int, scale: float, box: Box | None = None) -> bytes:
        with self._framed(number) as (page, frame):
            return rendering.render(page, number, frame, scale, box)

    def _structure(self, number: int, page: Any, plain: PlainText | None = None) -> Structure:
        in_outline = functools.partial(self._outline.level_of, number)
        return Structure(self._pdf, page, in_outline, plain=plain)

    def _quotes(self, number: int, marked: list[list[Rectangle]]) -> list[str]:
        if not any(marked):
            return [""] * len(marked)
        with self._page(number) as page:
            words = read_words(self._pdf, page)
        with self._page(number) as page:  # anew: reading its words may have turned it
            return list(map(Quoter(words, page.get_textpage()).quote, marked))

    @functools.cached_property
    def _attachments(self) -> Attachments:
        pinned = []
        for number in range(1, len(self._pdf) + 1) if self._source.may_hold(PINNED_ENTRY) else ():
            with contextlib.suppress(UnwrapError), self._page(number) as page:
                pinned += pinned_to(page)
        return Attachments(self._pdf, pinned)

    @contextlib.contextmanager
    def _framed(self, number: int) -> Iterator[tuple[Any, Frame]]:
        with self._page(number) as page:
            yield page, Frame(page, functools.partial(self._units.of, number))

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
