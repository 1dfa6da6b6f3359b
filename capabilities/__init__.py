"""What a script is handed. Each capability also works with no script at all.

A capability is an object in the application's process, whose members the broker calls for a
script. One that must parse a user's file passes it to a confined worker, kept in `worker/`.
"""

from ..sandbox.results import Err, Ok, Result
from .confined import ConfinedReader
from .core.interface import capability, reads, writes
from .excel.protocols import ExcelReader, Workbook
from .filesystem import FileSystem
from .http.granted import Http
from .ocr.protocol import Ocr
from .pdf.pdfium import PdfiumReader
from .pdf.protocols import PDF, Image, PdfReader
from .word.protocols import Word, WordReader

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
