"""The parts of a PDF that this project reads by itself."""

import contextlib
import itertools
import re
import unicodedata
import zlib
from datetime import datetime

from markdown_it import MarkdownIt

from capsand.capabilities.pdf import escaping
from capsand.capabilities.pdf.characters import cleaned
from capsand.capabilities.pdf.worker.file.checksums import is_sound
from capsand.capabilities.pdf.worker.file.source import Source
from capsand.capabilities.pdf.worker.texts.dates import iso_date
from capsand.capabilities.pdf.worker.texts.matching import Matcher
from capsand.sandbox.results import UnwrapError

from ..target import as_text, scratch, target

_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@target("D:20260102030405+01'30'", "D:2026", "202601021200Z", words=["Z", "'", "-", "24", "0000"])
def pdf_dates(data: bytes) -> None:
    """Left as it is, or ISO 8601 with the same digits."""
    text = as_text(data)
    if (shown := iso_date(text)) != text:
        assert shown.isascii() and shown[:4] in text
        datetime.fromisoformat(shown if "T" in shown else f"{shown}-01-01"[:10])


@target(
    b"\1junk%PDF-1.7\n1 0 obj\nstartxref\n9\n%%EOF\n\1more",
    words=["%PDF-1.4", "startxref 1 %%EOF", "2 0 obj", "\1", "\2"],
    stretch=1_000_000,
)
def pdf_header(data: bytes) -> None:
    """The PDF starts at the file's first header, and ends at a trailer or with the file."""
    # Two bytes stand for padding, which moves a header across the edge of a piece.
    content = data.replace(b"\1", b"." * 65_520, 3).replace(b"\2", b"." * 1000, 3)
    (path := scratch() / "a.pdf").write_bytes(content)
    with path.open("rb") as file:
        source = Source(file.fileno())
    header = re.search(rb"%PDF-\d\.\d", content)
    assert source.has_header == bool(header)
    assert source._start == (header.start() if header else 0)
    end = source._start + source.access.m_FileLen
    assert end == len(content) or content[source._start : end].endswith(b"%%EOF")


@target(b"BT (448) Tj ET", b"x\x9c\x03\0\0\0\0\1", words=["\0\0\xff\xff", "~>", "z", "\r\n"])
def stream_checksums(data: bytes) -> None:
    """Any bytes get a verdict, what zlib packs is sound, and a wrong checksum is not."""
    flate, packed = b"/Filter/FlateDecode", zlib.compress(data)
    is_sound(flate, data)
    is_sound(b"/Filter[/ASCII85Decode/FlateDecode]", data)
    assert is_sound(flate, packed)
    assert not is_sound(flate, packed[:-1] + (b"a" if packed.endswith(b"b") else b"b"))


@target(
    "grain rose\0Grain\nrose, and gra-\nin  rose",
    "straße\0STRASSE e\u0301\u0316 İ 日本\n語 ﬁ",
    words=[
        "\0",
        "\n",
        "-\n",
        "\xad",
        "\u0301",
        "\u0316\u0301",
        "ß",
        "İ",
        "\u2010",
        "\u0f73",
        "日",
        *"^²₂⁻–’",
    ],
    stretch=200_000,
)
def search(data: bytes) -> None:
    """Matches come in order, on lines that exist, and a line that is the query is found."""
    query, _, text = as_text(data).partition("\0")
    with contextlib.suppress(UnwrapError):
        for is_exact, whole_line in ((True, False), (False, False), (False, True)):
            wanted = Matcher(query, is_exact, whole_line)
            lines = [line for line, _ in itertools.islice(wanted.find(text), 200)]
            assert lines == sorted(lines)
            assert all(1 <= line <= text.count("\n") + 1 for line in lines)
            assert any(wanted.find(" ".join(cleaned(query).split())))


@target(
    *("a *b* _c_ `d` [e](f) <g> &amp; ~~h~~ \\", "# a", "1. b", "- - -", "[a]: b", "<a@b.c>"),
    words=["](", "]:", "&#", "~~", "<!", "![", "://", "@", "==", "__"],
)
def escaping_markdown(data: bytes) -> None:
    """A Markdown parser finds one paragraph, which holds the text and no markup."""
    text = " ".join(cleaned(as_text(data)).split())
    written = escaping.paragraph(text)
    # The parser has slow inputs of its own, and drops what it takes for white space.
    if 0 < len(text) < 5000 and unicodedata.category(text[0])[0] != "Z":
        blocks = _MARKDOWN.parse(written)
        assert [b.type for b in blocks] == ["paragraph_open", "inline", "paragraph_close"], written
        parts = [(part.type, part.content) for part in blocks[1].children or ()]
        assert parts == [("text", text)], written
