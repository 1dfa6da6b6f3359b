"""Identifies the real format of a supposed office document, by its content and never its name."""

import enum
import re
import zipfile
from typing import BinaryIO, NoReturn

import olefile

from ..refusals import refuse

MOST_UNPACKED_MB = 2048
MOST_PARTS = 20_000
# Real XML compresses 10 to 30 times. Deflate's best, on a run of one byte, is 1,000 times.
_BOMB_RATIO, _BOMB_BYTES = 200, 100 << 20
_START_BYTES = 4096
_LONGEST_MANIFEST = 4 << 20


class Kind(enum.Enum):
    """Each value ends the sentence "It is ...", and says what to do with such a file."""

    XLSX = "an Excel workbook (.xlsx). Open it with fs.openWorkbook."
    XLSB = "an Excel workbook (.xlsb). Open it with fs.openWorkbook."
    XLS = "an Excel 97-2003 workbook (.xls). Open it with fs.openWorkbook."
    ODS = "an OpenDocument spreadsheet (.ods). Open it with fs.openWorkbook."
    DOCX = "a Word file (.docx). Open it with fs.openWord."
    DOC = "an old Word file (.doc, Word 97-2003). Save it as .docx, and open that with fs.openWord."
    ODT = "an OpenDocument text (.odt). Save it as .docx, and open that with fs.openWord."
    RTF = "an RTF text. Save it as .docx, and open that with fs.openWord."
    PPTX = "a presentation (.pptx). Read it under that suffix with the tool read_pages."
    SLIDES = "a presentation in an old or an OpenDocument format. Save it as .pptx or as a PDF."
    PDF = "a PDF. Open it with fs.openPDF."
    IMAGE = "an image. Use `image` or `ocr` on it."
    ZIP = "a zip archive that holds no office document's parts. Unpack it with zipfile."
    OLE = "an OLE container of some other program. Save it again in a current format."
    HTML = "HTML, whatever its name says. Read it as text, and parse that with html.parser."
    MHTML = "a web archive (HTML in MIME), whatever its name says. Parse it with the email module."
    XML = (
        "plain XML, such as Office 2003's or flat OpenDocument, whatever its name says. Parse it "
        "with xml.etree, or save it again in a current format."
    )
    TEXT = "plain text, such as CSV, whatever its name says. Read it with open() or the csv module."
    EMPTY = "empty (0 bytes). Get another copy."
    LOCK = "the lock file that Office keeps beside an open document. Open the document itself."
    UNKNOWN = "in no known format, or its start is damaged. Get another copy."


_SIGNATURES = {
    rb"%PDF-": Kind.PDF,
    rb"\{\\rtf": Kind.RTF,
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP": Kind.IMAGE,
    rb"\x09[\0\2\4\x08][\4\6\x08\x10]\0": Kind.XLS,  # Excel 2 to 4 had no container
    rb"[\xdb\x9b]\xa5": Kind.DOC,  # nor had Word 1 and 2
}
_STREAMS = {
    "workbook": Kind.XLS,
    "book": Kind.XLS,
    "worddocument": Kind.DOC,
    "powerpoint document": Kind.SLIDES,
}
_MAIN_PARTS = {
    r"xl/workbook\w*\.xml": Kind.XLSX,
    r"xl/workbook\w*\.bin": Kind.XLSB,
    r"word/document\w*\.xml": Kind.DOCX,
    r"ppt/presentation\.xml": Kind.PPTX,
}
_MEDIA_TYPES = {
    rb"opendocument\.spreadsheet": Kind.ODS,
    rb"opendocument\.text": Kind.ODT,
    rb"opendocument\.presentation": Kind.SLIDES,
    rb"wordprocessingml\.(document|template)\.main|ms-word\.[\w.]+\.main": Kind.DOCX,
    rb"spreadsheetml\.(sheet|template)\.main|ms-excel\.[\w.]+\.main\+xml": Kind.XLSX,
}


def require_kind(file: BinaryIO, noun: str, *wanted: Kind) -> Kind:
    """Return the file's kind, and rewind the file.

    Refuse a file that is not of a `wanted` kind, or is encrypted, truncated or a zip bomb. `noun`
    is what the caller reads, such as "a workbook".
    """
    kind = _kind_of(file)
    file.seek(0)
    if kind not in wanted:
        refuse("invalid_document", f"This is not {noun} that can be read. It is {kind.value}")
    return kind


def refuse_encrypted() -> NoReturn:
    refuse("encrypted_document", "It is encrypted with a password. Save a copy without one.")


def refuse_damaged(error: Exception) -> NoReturn:
    refuse("invalid_document", f"It is truncated or damaged ({error}). Get another copy.")


def _kind_of(file: BinaryIO) -> Kind:
    file.seek(0)
    start = file.read(_START_BYTES)
    if start.startswith(olefile.MAGIC):
        return _kind_of_container(file)
    for signature, kind in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return kind
    if start.startswith((b"PK\3\4", b"PK\5\6")) or zipfile.is_zipfile(file):
        return _kind_of_archive(file)
    kind = _kind_of_text(start) if start else Kind.EMPTY
    # A lock file has one of two sizes, and starts with the length of a user's name.
    is_a_lock = kind is Kind.UNKNOWN and len(start) in (162, 165) and start[0] < 54
    return Kind.LOCK if is_a_lock else kind


def _kind_of_container(file: BinaryIO) -> Kind:
    try:
        with olefile.OleFileIO(file) as container:
            streams = {path[0].lower() for path in container.listdir()}
    except (OSError, ValueError, IndexError):
        streams = set()
    if not streams:
        refuse("invalid_document", "It is truncated or damaged: an Office file with no index.")
    if streams & {"encryptedpackage", "encryptioninfo"}:
        refuse_encrypted()
    return next((kind for name, kind in _STREAMS.items() if name in streams), Kind.OLE)


def _kind_of_archive(file: BinaryIO) -> Kind:
    try:
        with zipfile.ZipFile(file) as archive:
            _check_parts(archive.infolist())
            return _kind_of_parts(archive)
    except zipfile.BadZipFile:
        refuse(
            "invalid_document",
            "It is truncated or damaged: it starts as a zip archive, whose index is missing or "
            "wrong. Get another copy.",
        )


def _check_parts(parts: list[zipfile.ZipInfo]) -> None:
    if any(part.flag_bits & 1 for part in parts):
        refuse_encrypted()
    unpacked = sum(part.file_size for part in parts)
    swollen = sum(p.file_size for p in parts if p.file_size > _BOMB_RATIO * p.compress_size)
    if swollen > _BOMB_BYTES:
        refuse(
            "invalid_document", f"It looks like a zip bomb: it unpacks to {unpacked >> 20:,} MB."
        )
    if unpacked > MOST_UNPACKED_MB << 20 or len(parts) > MOST_PARTS:
        refuse(
            "invalid_document",
            f"It is too large, or a zip bomb: it unpacks to {unpacked >> 20:,} MB in "
            f"{len(parts):,} parts. The most is {MOST_UNPACKED_MB:,} MB, in {MOST_PARTS:,} parts.",
        )


def _kind_of_parts(archive: zipfile.ZipFile) -> Kind:
    names = {name.lower().replace("\\", "/"): name for name in archive.namelist()}

    def start_of(name: str) -> bytes:
        if name not in names:
            return b""
        with archive.open(names[name]) as part:
            return part.read(_LONGEST_MANIFEST)

    for pattern, kind in _MAIN_PARTS.items():
        if any(map(re.compile(pattern).fullmatch, names)):
            return kind
    manifest = start_of("meta-inf/manifest.xml")
    if b"encryption-data" in manifest:
        refuse_encrypted()
    declared = start_of("mimetype") or manifest or start_of("[content_types].xml")
    found = (kind for pattern, kind in _MEDIA_TYPES.items() if re.search(pattern, declared))
    return next(found, Kind.ZIP)


def _kind_of_text(start: bytes) -> Kind:
    """Tell markup from plain text. Markup is ASCII, so dropping zero bytes handles UTF-16."""
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        start = start[2:].replace(b"\0", b"")
    elif re.search(rb"[\0-\x08\x0e-\x19]", start):
        return Kind.UNKNOWN
    start = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if start.startswith(b"mime-version:"):
        return Kind.MHTML
    if re.search(rb"<(!doctype html|html|body|meta|table|div)[\s>]", start) and (
        b"<workbook" not in start
    ):
        return Kind.HTML
    return Kind.XML if re.match(rb"<[?\w]", start) else Kind.TEXT
