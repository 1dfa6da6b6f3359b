"""The objects that a script is given. An application can also use each one directly.

A capability is an object in the application's process, whose members the broker calls for a script.
A capability that must parse a user's file passes the file to a confined worker, whose code is in a
folder named `worker`.
"""

from typing import TYPE_CHECKING

from ..sandbox.results import Err, Ok, Result
from .confined import ConfinedReader
from .core.interface import capability, reads, writes
from .excel.protocols import ExcelReader, Workbook
from .filesystem import FileSystem
from .ocr.protocol import Ocr
from .pdf.pdfium import PdfiumReader
from .pdf.protocols import PDF, Image, PdfReader
from .word.protocols import Word, WordReader

if TYPE_CHECKING:
    from .http.granted import Http
else:

    def __getattr__(name):
        """Load `Http` on first use, so that other applications start no slower."""
        if name != "Http":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .http.granted import Http

        return Http


__all__ = [
    "PDF",
    "ConfinedReader",
    "Err",
    "ExcelReader",
    "FileSystem",
    "Http",
    "Image",
    "Ocr",
    "Ok",
    "PdfReader",
    "PdfiumReader",
    "Result",
    "Word",
    "WordReader",
    "Workbook",
    "capability",
    "reads",
    "writes",
]
