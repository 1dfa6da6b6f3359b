"""A cursor says where a truncated answer stopped. It holds all its state, so servers keep none.

A cursor is untrusted, and is not secret. It names no file, only the digest of a path that the call
must give again, so a forged one reaches no more than the call's other arguments could.
"""

import base64
import hashlib
import json
import time
from typing import NoReturn

import attrs

from ...capabilities.core.refusals import refuse
from .selection import MOST_PARTS, Selection

LIFETIME_SECONDS = 600
_VERSION = 1
_LONGEST = 200_000
_CLOCK_SKEW_SECONDS = 60
_CHECK_BYTES = 8
_SHAPE = [int, str, int, str, str, str, bool, list, int, bool, int]


@attrs.frozen(kw_only=True)
class Cursor:
    tool: str
    file: str  # a digest of the path
    stamp: str  # a digest of the file's size, times and inode
    query: str = ""  # a digest of the other arguments
    ocr: bool
    rest: Selection  # the pages still to come
    offset: int = 0  # the characters or matches of the first such page that were already given
    has_gaps: bool = False  # an earlier page could not be searched
    document: int = 0  # a folder search's finished documents; `rest` is then in the next document

    def encode(self) -> str:
        ends = [end for ends in self.rest.ranges for end in ends]
        fields = [_VERSION, self.tool, int(time.time()), self.file, self.stamp, self.query]
        fields += [self.ocr, ends, self.offset, self.has_gaps, self.document]
        return sealed(json.dumps(fields, separators=(",", ":")).encode())


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


def sealed(body: bytes) -> str:
    """Encode with a checksum, so that a cursor that a model miscopied is refused."""
    check = hashlib.sha256(body).digest()[:_CHECK_BYTES]
    return base64.urlsafe_b64encode(check + body).decode().rstrip("=")


def decode(text: str, tool: str) -> Cursor:
    try:
        body = base64.urlsafe_b64decode(text[:_LONGEST] + "===")[_CHECK_BYTES:]
        # A cursor has exactly two lists. Counting them keeps deep nesting from the parser.
        fields = json.loads(body) if sealed(body) == text and body.count(b"[") == 2 else None
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, list) or [*map(type, fields)] != _SHAPE or fields[0] != _VERSION:
        _malformed()
    _, issuer, issued, file, stamp, query, ocr, ends, offset, has_gaps, document = fields
    are_pages = all(type(end) is int and 0 < end < 1 << 32 for end in ends)
    if not (are_pages and 0 < len(ends) <= 4 * MOST_PARTS and len(ends) % 2 == 0):
        _malformed()
    ranges = tuple(zip(ends[::2], ends[1::2], strict=True))
    if not (0 <= offset < 1 << 32 and 0 <= document < 1 << 32) or any(
        first > last for first, last in ranges
    ):
        _malformed()
    if issuer != tool:
        refuse("invalid_cursor", "The cursor is from another tool.")
    if not time.time() - LIFETIME_SECONDS <= issued <= time.time() + _CLOCK_SKEW_SECONDS:
        refuse("invalid_cursor", "The cursor has expired: it lasts ten minutes.")
    return Cursor(
        tool=tool,
        file=file,
        stamp=stamp,
        query=query,
        ocr=ocr,
        rest=Selection(ranges),
        offset=offset,
        has_gaps=has_gaps,
        document=document,
    )


def _malformed() -> NoReturn:
    refuse("invalid_cursor", "The cursor is malformed. Pass nextCursor exactly as it came.")
