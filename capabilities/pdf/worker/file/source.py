"""The part of a file that is the PDF. A download or an e-mail may have left bytes on each side."""

import ctypes
import functools
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

import pypdfium2.raw as raw

from . import glance

MOST_JUNK = 16 << 20
_PIECE = 1 << 16
_HEADER = re.compile(rb"%PDF-\d\.\d")
_TRAILER = re.compile(rb"startxref\s+\d+\s+%%EOF")
_OVERLAP = 64
_LONGEST_DICTIONARY = 4096
_TOLERATED_AFTER = 1024  # PDFium looks a little further than this by itself


class Source:
    """Gives PDFium the file a block at a time. It must live as long as the document."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._given: set[int] = set()  # the blocks that PDFium has read from
        self._glanced: set[int] = set()
        self._reads: set[tuple[int, int]] = set()  # the start and size of each, until it is taken
        size = os.fstat(descriptor).st_size
        header = self._find_header(size)
        self.has_header = header is not None
        self._start = header or 0
        self.access = raw.FPDF_FILEACCESS()
        self.access.m_FileLen = self._find_end(size) - self._start
        self.access.m_GetBlock = type(self.access.m_GetBlock)(self._read)

    def first_bytes(self) -> bytes:
        return os.pread(self._descriptor, 1024, 0)

    def may_hold(self, entry: re.Pattern[bytes]) -> bool:
        return glance.may_hold(self._descriptor, entry)

    def may_have_given(self, entry: re.Pattern[bytes]) -> bool:
        """Return whether the blocks that PDFium read since the last call may hold the entry."""
        blocks = self._given - self._glanced
        self._glanced |= blocks
        return glance.may_hold(self._descriptor, entry, blocks)

    def take_streams(self) -> Iterator[tuple[bytes, Callable[[], bytes]]]:
        """Yield each stream that PDFium has read since this was last asked.

        PDFium reads a stream's data in one call. Each comes as the bytes before it, which end with
        its dictionary, and a function that reads the data.
        """
        reads, self._reads = self._reads, set()
        read = functools.partial(os.pread, self._descriptor)
        for start, size in reads:
            if read(16, start + size).lstrip().startswith(b"endstream"):
                before = read(min(start, _LONGEST_DICTIONARY), max(start - _LONGEST_DICTIONARY, 0))
                if before.rstrip().endswith(b"stream"):
                    yield before, functools.partial(read, size, start)

    def _find_header(self, size: int) -> int | None:
        for start in range(0, min(size, MOST_JUNK), _PIECE):
            if found := _HEADER.search(os.pread(self._descriptor, _PIECE + _OVERLAP, start)):
                return start + found.start()
        return None

    def _find_end(self, size: int) -> int:
        for end in range(size, max(size - MOST_JUNK, self._start), -_PIECE):
            start = max(end - _PIECE, self._start)
            piece = os.pread(self._descriptor, end - start + _OVERLAP, start)
            if trailers := list(_TRAILER.finditer(piece)):
                after = start + trailers[-1].end()
                # More objects follow the first trailer of a linearized file that was cut short.
                goes_on = re.search(rb"\d+ \d+ obj", os.pread(self._descriptor, 256, after))
                return size if goes_on or size - after < _TOLERATED_AFTER else after
        return size

    def _read(self, _: object, position: int, target: Any, size: int) -> int:
        """Fill PDFium's buffer in pieces: memory for a whole picture would be slow to get."""
        address = ctypes.addressof(target.contents) if size else 0
        first = self._start + position
        self._reads.add((first, size))
        self._given.update(range(first // glance.BLOCK, (first + size) // glance.BLOCK + 1))
        for done in range(0, size, _PIECE):
            wanted = min(_PIECE, size - done)
            try:
                piece = os.pread(self._descriptor, wanted, first + done)
            except (OSError, MemoryError):
                return False
            if len(piece) < wanted:
                return False
            ctypes.memmove(address + done, piece, wanted)
        return True
