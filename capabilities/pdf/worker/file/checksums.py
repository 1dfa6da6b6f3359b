"""Whether a page's compressed data is damaged. PDFium ignores the checksum of a Flate stream.

Each stream is checked once, after PDFium has read it. That does not tell which pages use it, since
PDFium keeps what pages share. So once a stream has failed, each page is copied with all that it
refers to, and the copy is checked. An encrypted file can be checked only in that way.

Images and font programs are not checked: they are most of a file's bytes, and hold no text.
"""

import base64
import contextlib
import re
import zlib
from collections.abc import Iterator
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from .page_copy import copy_of_page
from .source import Source

_FLATE = re.compile(rb"/Filter\s*\[?\s*(/ASCII85Decode\s*)?/FlateDecode")
_HOLDS_NO_TEXT = re.compile(
    rb"/Length1\b|/Subtype\s*/(Image|Type1C|CIDFontType0C|OpenType|XML)\b"
    rb"|/Type\s*/(XRef|EmbeddedFile)\b|/N\s+[134]\s*[/>]"  # the last is a colour profile
)
_UP_TO_LAST_OBJECT = re.compile(rb"\A.*\sobj\b", re.DOTALL)
_COPIED_LENGTH = re.compile(rb"/Length (\d+)")
_PIECE = 1 << 20


class Checksums:
    def __init__(self, pdf: Any, source: Source) -> None:
        self._pdf, self._source = pdf, source
        self._is_encrypted = raw.FPDF_GetSecurityHandlerRevision(pdf) != -1
        self._has_failed = False
        self._objects_failed = False  # any page's fonts or fields may be in an object stream
        self._known: dict[int, bool] = {}

    def fail_on(self, number: int) -> bool:
        """Return whether a page is damaged. Its text must have been read."""
        for before, read in () if self._is_encrypted else self._source.take_streams():
            dictionary = _UP_TO_LAST_OBJECT.sub(b"", before, count=1)
            if _is_checked(dictionary) and not is_sound(dictionary, read()):
                self._has_failed = True
                self._objects_failed |= b"/ObjStm" in dictionary
        if (self._has_failed or self._is_encrypted) and number not in self._known:
            self._known[number] = self._copy_fails(number)
        return self._objects_failed or self._known.get(number, False)

    def _copy_fails(self, number: int) -> bool:
        with contextlib.suppress(pdfium.PdfiumError):
            streams = _streams_of(copy_of_page(self._pdf, number))
            return not all(is_sound(*stream) for stream in streams)
        return self._has_failed


def _is_checked(dictionary: bytes) -> bool:
    is_of_text = b"/ObjStm" in dictionary or not _HOLDS_NO_TEXT.search(dictionary)
    return is_of_text and bool(_FLATE.search(dictionary))


def _streams_of(copy: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the dictionary and the data of each stream to check, in a file that PDFium wrote."""
    opening, end = b">>stream\r\n", 0
    while (found := copy.find(opening, end)) >= 0:
        dictionary = copy[max(copy.rfind(b" 0 obj\r\n", end, found), end) : found + 2]
        length, start = _COPIED_LENGTH.search(dictionary), found + len(opening)
        end = start + int(length[1]) if length else start
        if _is_checked(dictionary):
            yield dictionary, copy[start:end]


def is_sound(dictionary: bytes, data: bytes) -> bool:
    """Return whether a Flate stream unpacks, and agrees with as much of a checksum as it has."""
    try:
        if (filters := _FLATE.search(dictionary)) and filters[1]:
            data = base64.a85decode(data.partition(b"~")[0])
        if not data.strip():
            return True
        unpacker, checksum, packed = zlib.decompressobj(-zlib.MAX_WBITS), 1, data[2:]
        zlib.decompressobj().decompress(data[:2])  # raises if the header is wrong
        while not unpacker.eof and (piece := unpacker.decompress(packed, _PIECE)):
            checksum, packed = zlib.adler32(piece, checksum), unpacker.unconsumed_tail
    except (ValueError, zlib.error):
        return False
    # Some programs flush a stream and never finish it, or leave the checksum out.
    if not unpacker.eof:
        return data.rstrip(b"\r\n").endswith(b"\0\0\xff\xff")
    return checksum.to_bytes(4).startswith(unpacker.unused_data[:4].rstrip(b"\r\n"))
