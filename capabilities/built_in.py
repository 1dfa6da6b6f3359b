"""The built-in capabilities. One that is added here is granted, described and known to scripts."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import attrs

from .core.interface import Member, interface_of
from .filesystem import FileSystem, Info
from .fs.directory import DataDirectory
from .fs.file import File
from .fs.listing import Entry
from .ocr.granted import CheckedOcr
from .ocr.protocol import Ocr
from .pdf import granted
from .pdf.page_ocr import choose_ocr
from .pdf.protocols import PDF, Image, PdfReader
from .stdout import Stdout


class Bindings:
    """What a runtime's built-in capabilities are made from."""

    def __init__(
        self,
        directory: DataDirectory,
        isolation: str,
        withheld: Collection[str],
        pdf_reader: PdfReader | None,
        ocr: Ocr | None,
    ) -> None:
        choice = choose_ocr(ocr, isolation, is_withheld="ocr" in withheld)
        reader = granted.CheckedReader(directory, pdf_reader, choice, isolation)
        self.directory = directory
        self.ocr = choice.engine
        self.pdf_reader = None if "pdfReader" in withheld else reader


class BuiltIn(NamedTuple):
    cls: type
    make: Callable[[Bindings], object]  # gives None where the capability can't be had
    handles: tuple[type, ...] = ()  # the classes of what it opens
    records: tuple[type, ...] = ()
    protocols: Mapping[type, type] = {}  # a public protocol, and the class that scripts hold for it


BUILT_IN = {
    "stdout": BuiltIn(Stdout, lambda _: Stdout()),
    "fs": BuiltIn(
        FileSystem,
        lambda given: FileSystem._of(given.directory, given.pdf_reader),
        handles=(File,),
        records=(Info, Entry),
    ),
    "pdfReader": BuiltIn(
        granted.CheckedReader,
        lambda given: given.pdf_reader,
        handles=(granted.PDF,),
        records=(
            *(PDF.Heading, PDF.PageContent, PDF.Match, PDF.Found, PDF.Table, PDF.Word, PDF.Figure),
            *(PDF.Link, PDF.Comment, PDF.Attachment, Image.Size),
        ),
        protocols={PDF: granted.PDF, PdfReader: granted.CheckedReader},
    ),
    "ocr": BuiltIn(
        CheckedOcr,
        lambda given: None if given.ocr is None else CheckedOcr(given.directory, given.ocr),
    ),
}

INTERFACES = [
    interface
    for each in BUILT_IN.values()
    for cls in (each.cls, *each.handles)
    if (interface := interface_of(cls))
]
RECORDS = {
    cls.__qualname__: tuple(attrs.fields_dict(cls))
    for each in BUILT_IN.values()
    for cls in each.records
}
PROTOCOLS = {public: held for each in BUILT_IN.values() for public, held in each.protocols.items()}
# Globals of every script, since records are found under them: `PDF.Heading`, `Image.Size`.
RECORD_OWNERS = sorted({name.partition(".")[0] for name in RECORDS if "." in name})


def member_named(label: str) -> Member:
    """For a label such as "pdfReader.open"."""
    grant, _, member = label.partition(".")
    interface = interface_of(BUILT_IN[grant].cls)
    assert interface
    return interface.members[member]
