"""The `fs` capability. The docstrings of its class and members are shown to models."""

import builtins
import os
from datetime import UTC, datetime
from stat import S_ISREG
from typing import Self

import attrs

from ..sandbox.files.errors import reraise_if_resource_limit
from ..sandbox.results import Err, Ok, Result, UnwrapError
from .core.context import Spender
from .core.interface import Arguments, Effect, capability, traits
from .core.refusals import refusals_as_err, refuse
from .excel.granted import CheckedExcelReader
from .excel.protocols import ExcelReader, Workbook
from .fs.directory import DataDirectory
from .fs.file import MODES, File
from .fs.text import decode_text
from .ocr.protocol import Ocr
from .pdf.granted import CheckedReader
from .pdf.page_ocr import choose_ocr
from .pdf.protocols import PDF, PdfReader
from .word.granted import CheckedWordReader
from .word.protocols import Word, WordReader


@attrs.frozen
class Entry:
    path: str
    isDirectory: bool


@attrs.frozen
class Info:
    isFile: bool
    sizeBytes: int
    modifiedAt: datetime


def modified_at(status: os.stat_result) -> datetime:
    seconds = min(max(status.st_mtime, -6e10), 2.5e11)  # clamp to the years that datetime supports
    return datetime.fromtimestamp(seconds, UTC)


def _effect_of_opening(arguments: Arguments) -> Effect:
    return "read" if arguments["mode"] in ("r", "rb") else "write"


@capability
class FileSystem(Spender):
    """Files. Paths mean what they mean to open(), and start in the data directory."""

    _pdf_reader: CheckedReader | None
    _excel_reader: CheckedExcelReader | None
    _word_reader: CheckedWordReader | None

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        pdf_reader: PdfReader | None = None,
        ocr: Ocr | None = None,
        excel_reader: ExcelReader | None = None,
        word_reader: WordReader | None = None,
    ) -> None:
        self._directory = DataDirectory(root)
        choice = choose_ocr(ocr, "kernel")
        self._pdf_reader = CheckedReader(self._directory, pdf_reader, choice, "kernel")
        self._excel_reader = CheckedExcelReader(self._directory, excel_reader, "kernel")
        self._word_reader = CheckedWordReader(self._directory, word_reader, "kernel")

    @classmethod
    def _of(
        cls,
        directory: DataDirectory,
        pdf_reader: CheckedReader | None,
        excel_reader: CheckedExcelReader | None,
        word_reader: CheckedWordReader | None,
    ) -> Self:
        """Make a runtime's `fs`, which shares that runtime's readers. None is a withheld reader."""
        fs = cls.__new__(cls)
        fs._directory, fs._pdf_reader = directory, pdf_reader
        fs._excel_reader, fs._word_reader = excel_reader, word_reader
        return fs

    @traits("read", "path")
    def exists(self, path: str) -> bool:
        """Whether there is a file or a directory at `path`."""
        return self._info(path) is not None

    @traits("read", "path")
    def isFile(self, path: str) -> bool:
        """Whether there is a regular file at `path`."""
        return (info := self._info(path)) is not None and info.isFile

    @traits("read", "path")
    @refusals_as_err
    def stat(self, path: str) -> Result[Info]:
        """Kind, size and time of last change."""
        status = self._directory.use("stat", os.fspath(path))
        return Ok(Info(S_ISREG(status.st_mode), status.st_size, modified_at(status)))

    @traits("read", "path")
    @refusals_as_err
    def list(self, path: str = "") -> Result[builtins.list[Entry]]:
        """What a directory holds, sorted."""
        return Ok([Entry(*entry) for entry in self._directory.use("list_folder", os.fspath(path))])

    @traits("read", "pattern")
    @refusals_as_err
    def glob(self, pattern: str) -> Result[builtins.list[str]]:
        """The paths that match a pattern such as "**/*.pdf", sorted."""
        return Ok(self._directory.use("glob", os.fspath(pattern)))

    @traits("read", "path")
    @refusals_as_err
    def readText(self, path: str, encoding: str | None = None) -> Result[str]:
        """A file's text, with "\\n" line ends."""
        return Ok(decode_text(self.readBytes(path).unwrap(), path, encoding))

    @traits("read", "path")
    @refusals_as_err
    def readBytes(self, path: str, offset: int = 0, length: int | None = None) -> Result[bytes]:
        """A file's bytes, or `length` of them from `offset`."""
        if offset < 0 or (length or 0) < 0:
            refuse("invalid_argument", "offset and length can't be negative.")
        return Ok(self._directory.use("read", os.fspath(path), offset, length))

    @traits("write", "path")
    @refusals_as_err
    def writeText(self, path: str, text: str) -> Result[None]:
        """Make or replace a UTF-8 file, and the folders on the way to it."""
        try:
            data = text.encode()
        except UnicodeEncodeError as error:
            refuse("encoding", f"Character {error.start} is half a surrogate pair, not UTF-8 text.")
        return self.writeBytes(path, data)

    @traits("write", "path")
    @refusals_as_err
    def writeBytes(self, path: str, data: bytes) -> Result[None]:
        """Make or replace a file, and the folders on the way to it."""
        return Ok(self._directory.use("write", os.fspath(path), bytes(data)))

    @traits("write", "path")
    @refusals_as_err
    def mkdir(self, path: str) -> Result[None]:
        """Make a directory and its parents. It may exist already."""
        return Ok(self._directory.use("make_folder", os.fspath(path)))

    @traits("write", "path")
    @refusals_as_err
    def remove(self, path: str) -> Result[None]:
        """Remove a file, a link or an empty directory."""
        return Ok(self._directory.use("remove", os.fspath(path)))

    @traits("write", "src", "target")
    @refusals_as_err
    def move(self, src: str, target: str) -> Result[None]:
        """Rename a file or a directory. A file at `target` is replaced."""
        return Ok(self._directory.use("move", os.fspath(src), os.fspath(target)))

    @traits(_effect_of_opening, "path")
    @refusals_as_err
    def openFile(self, path: str, mode: str = "r") -> Result[File]:
        """Open a file of bytes, in mode r, w, a or x, with or without +."""
        if mode.replace("b", "", 1) not in MODES:
            refuse("invalid_argument", f"The mode must be one of {', '.join(MODES)}.")
        return Ok(File(self._directory, os.fspath(path), mode.replace("b", "")))

    @traits("read", "path", needs="pdfReader.open")
    @refusals_as_err
    def openPDF(self, path: str, password: str | None = None) -> Result[PDF]:
        """Open a PDF with pdfReader."""
        if self._pdf_reader is None:
            refuse("permission_denied", "pdfReader is not granted, so no PDF can be opened.")
        return self._pdf_reader.open(path, password)

    @traits("read", "path", needs="excelReader.open")
    @refusals_as_err
    def openWorkbook(self, path: str) -> Result[Workbook]:
        """Open a workbook with excelReader."""
        if self._excel_reader is None:
            refuse("permission_denied", "excelReader is not granted.")
        return self._excel_reader.open(path)

    @traits("read", "path", needs="wordReader.open")
    @refusals_as_err
    def openWord(self, path: str) -> Result[Word]:
        """Open a Word file with wordReader."""
        if self._word_reader is None:
            refuse("permission_denied", "wordReader is not granted.")
        return self._word_reader.open(path)

    def _info(self, path: str) -> Info | None:
        if isinstance(found := self.stat(path), Err):
            reraise_if_resource_limit(UnwrapError(found.error, found.code))
            return None
        return found.value


def directory_of(fs: FileSystem) -> DataDirectory:
    """Return the directory behind `fs`. A public method would be callable by scripts."""
    return fs._directory
