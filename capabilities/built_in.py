"""The registry of built-in capabilities.

An entry in `BUILT_IN` is all that it takes to have a capability granted, described in the prompt
and known to the fork server. The other tables here are derived from it.
"""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import attrs

from .core import documents_extra
from .core.interface import Member, interface_of
from .excel import granted as excel
from .excel.protocols import ExcelReader, Workbook
from .filesystem import Entry, FileSystem, Info
from .fs.directory import DataDirectory
from .fs.file import File
from .image.granted import ImageEditor
from .ocr.granted import CheckedOcr
from .ocr.protocol import Ocr
from .pdf import granted
from .pdf.page_ocr import choose_ocr
from .pdf.protocols import PDF, Image, PdfReader
from .stdout import Stdout
from .word import granted as word
from .word.protocols import Word, WordReader


class Bindings:
    """The directory and the readers from which one runtime's built-in capabilities are made."""

    def __init__(
        self,
        directory: DataDirectory,
        isolation: str,
        withheld: Collection[str],
        pdf_reader: PdfReader | None,
        ocr: Ocr | None,
        excel_reader: ExcelReader | None,
        word_reader: WordReader | None,
    ) -> None:
        choice = choose_ocr(ocr, isolation, is_withheld="ocr" in withheld)
        reader = granted.CheckedReader(directory, pdf_reader, choice, isolation)
        self.directory = directory
        self.ocr = choice.engine
        self.pdf_reader = None if "pdfReader" in withheld else reader
        workbooks = excel.CheckedExcelReader(directory, excel_reader, isolation)
        self.excel_reader = None if "excelReader" in withheld else workbooks
        word_files = word.CheckedWordReader(directory, word_reader, isolation)
        self.word_reader = None if "wordReader" in withheld else word_files
        self.image = ImageEditor(directory, isolation)
        own = {"excelReader": excel_reader, "wordReader": word_reader, "image": None}
        # The grants whose libraries are not installed, each with advice on installing them.
        self.lacking = {
            name: documents_extra.INSTALL_ADVICE
            for name, bound in own.items()
            if bound is None and name not in withheld and not documents_extra.is_installed()
        }


class BuiltIn(NamedTuple):
    cls: type
    make: Callable[[Bindings], object]  # returns None if the capability is unavailable
    handles: tuple[type, ...] = ()  # the classes of the handles that it returns
    records: tuple[type, ...] = ()
    protocols: Mapping[type, type] = {}  # from a public protocol to the class that scripts hold
    # whether an input or a capability of the application's may take its names
    gives_way: bool = False


BUILT_IN = {
    "stdout": BuiltIn(Stdout, lambda _: Stdout()),
    "fs": BuiltIn(
        FileSystem,
        lambda given: FileSystem._of(
            given.directory, given.pdf_reader, given.excel_reader, given.word_reader
        ),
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
    "excelReader": BuiltIn(
        excel.CheckedExcelReader,
        lambda given: given.excel_reader,
        handles=(excel.Workbook,),
        records=(Workbook.SheetSize, Workbook.Note),
        protocols={Workbook: excel.Workbook, ExcelReader: excel.CheckedExcelReader},
        gives_way=True,
    ),
    "wordReader": BuiltIn(
        word.CheckedWordReader,
        lambda given: given.word_reader,
        handles=(word.Word,),
        records=(Word.Heading, Word.Change),
        protocols={Word: word.Word, WordReader: word.CheckedWordReader},
        gives_way=True,
    ),
    "image": BuiltIn(ImageEditor, lambda given: given.image, gives_way=True),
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
_YIELDING = {name: each for name, each in BUILT_IN.items() if each.gives_way}
YIELDING_CLASSES = frozenset(cls for b in _YIELDING.values() for cls in (b.cls, *b.handles))
YIELDING_NAMES = frozenset({*_YIELDING, *(cls.__name__ for cls in YIELDING_CLASSES)})


def member_named(label: str) -> Member:
    """Return the built-in member with a label such as "pdfReader.open"."""
    grant, _, member = label.partition(".")
    interface = interface_of(BUILT_IN[grant].cls)
    assert interface
    return interface.members[member]
