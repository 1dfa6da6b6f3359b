"""What a script is handed. Each capability also works with no script at all."""

from ..sandbox.results import Err, Ok, Result
from .core.interface import capability
from .filesystem import FileSystem
from .ocr.protocol import Ocr
from .pdf.pdfium import PdfiumReader
from .pdf.protocols import PDF, Image, PdfReader

__all__ = [
    "PDF",
    "Err",
    "FileSystem",
    "Image",
    "Ocr",
    "Ok",
    "PdfReader",
    "PdfiumReader",
    "Result",
    "capability",
]
