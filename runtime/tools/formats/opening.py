"""Chooses a file's format by its suffix, and opens the file."""

import contextlib
import functools
import posixpath
from collections.abc import Callable, Iterator

from ....capabilities.pdf.granted import PDF
from ....sandbox.results import UnwrapError
from ..access import Access
from ..answers import fail
from .document import Paged
from .pdf import PagedPdf
from .slides import paged_slides
from .text import paged_text
from .word import paged_word
from .workbook import paged_workbook

_OPENERS: dict[str, Callable[[Access, str], contextlib.AbstractContextManager[Paged]]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xltx", ".xltm", ".xlsb", ".xls", ".ods"), paged_workbook),
    # Nothing reads an old .doc or .ppt, but the refusal says how to convert it.
    **dict.fromkeys((".docx", ".docm", ".dotx", ".dotm", ".doc"), paged_word),
    **dict.fromkeys((".pptx", ".pptm", ".ppsx", ".potx", ".ppt"), paged_slides),
    **dict.fromkeys((".txt", ".log"), functools.partial(paged_text, syntax="text")),
    **dict.fromkeys((".md", ".markdown"), functools.partial(paged_text, syntax="markdown")),
    **dict.fromkeys((".csv", ".tsv"), functools.partial(paged_text, syntax="csv")),
}
SUFFIXES = (".pdf", *_OPENERS)
_OTHER_KIND = (
    "The tools know PDFs, workbooks, Word files, presentations, and text, Markdown and CSV files "
    "by their suffixes, and this file has none of those."
)


def suffix_of(path: str) -> str:
    _, dot, end = posixpath.basename(path).rpartition(".")
    return dot + end.lower()


@contextlib.contextmanager
def open_paged(access: Access, path: str, password: str | None) -> Iterator[Paged]:
    """Open any document. A file that is really a PDF is read as a PDF, whatever its suffix."""
    with contextlib.ExitStack() as stack:

        def as_pdf() -> Paged:
            return PagedPdf(access, stack.enter_context(access.open_pdf(path, password)))

        if not (opener := _OPENERS.get(suffix_of(path))):
            try:
                document = as_pdf()
            except UnwrapError as refusal:
                if refusal.code != "invalid_pdf" or suffix_of(path) == ".pdf":
                    raise
                fail(
                    refusal.code, f"{refusal.error} {_OTHER_KIND}", "Read this file with a script."
                )
            yield document
            return
        try:
            document = stack.enter_context(opener(access, path))
        except UnwrapError as refusal:
            if refusal.code not in ("invalid_document", "unsupported"):
                raise
            try:
                document = as_pdf()
            except UnwrapError as second:
                raise (second if second.code == "encrypted_pdf" else refusal) from None
        yield document


@contextlib.contextmanager
def open_only_pdf(access: Access, path: str, password: str | None) -> Iterator[PDF]:
    """Open a file for a tool that takes only PDFs. For another format, name the tools to use."""
    with contextlib.ExitStack() as stack:
        try:
            pdf = stack.enter_context(access.open_pdf(path, password))
        except UnwrapError as refusal:
            if refusal.code != "invalid_pdf" or (suffix := suffix_of(path)) not in _OPENERS:
                raise
            message = f"Failed to read PDF: this is a {suffix} file, and the tool takes only PDFs."
            fail(refusal.code, message, "Use read_pages, describe_document or find_in_document.")
        yield pdf
