"""A page's UserUnit: how many points one unit of its space has. Plans and posters set it.

PDFium has no call that reads it, but it keeps the entry when it copies a page. That is slow, and is
done only in a file that may have the entry.
"""

import contextlib
import re
from typing import Any

import pypdfium2 as pdfium

from .page_copy import copy_of_page
from .source import Source

_OTHER_THAN_ONE = re.compile(rb"/UserUnit(?!\s+1(?:\.0*)?\s*[/>])")
_FIRST_PAGE = re.compile(rb"/Kids\[ ?(\d+) 0 R")
_ENTRY = re.compile(rb"/UserUnit ([\d.]+)( 0 R)?")
_LEAST, _MOST = 0.001, 75_000  # a value outside these is taken for damage


class Units:
    def __init__(self, pdf: Any, source: Source) -> None:
        self._pdf = pdf
        self._source = source
        self._may_differ = False
        self._known: dict[int, float] = {}

    def of(self, number: int) -> float:
        """Return a page's UserUnit. Load the page first, so that PDFium has read its dictionary."""
        self._may_differ = self._may_differ or self._source.may_have_given(_OTHER_THAN_ONE)
        if self._may_differ and number not in self._known:
            self._known[number] = self._read(number)
        return self._known.get(number, 1.0)

    def _read(self, number: int) -> float:
        with contextlib.suppress(pdfium.PdfiumError, ValueError):
            written = copy_of_page(self._pdf, number)
            page = _FIRST_PAGE.search(written)
            if page and (entry := _ENTRY.search(_object(written, page[1]))):
                unit = float(_object(written, entry[1]) if entry[2] else entry[1])
                return unit if _LEAST <= unit <= _MOST else 1.0
        return 1.0


def _object(file: bytes, number: bytes) -> bytes:
    head = b"\n%s 0 obj\r\n" % number
    start = file.index(head) + len(head)
    return file[start : file.index(b"\r\nendobj", start)]
