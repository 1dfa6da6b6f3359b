"""A page as a file of its own, which shows what PDFium has no call for."""

import io
from typing import Any

import pypdfium2 as pdfium


def copy_of_page(pdf: Any, number: int) -> bytes:
    """Return a PDF of the page and all that it refers to, unencrypted and with no object stream.

    A compressed stream keeps its bytes.
    """
    with pdfium.PdfDocument.new() as copy:
        copy.import_pages(pdf, [number - 1])
        copy.save(file := io.BytesIO())
    return file.getvalue()
