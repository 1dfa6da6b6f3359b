"""Links, comments and attachments."""

import hashlib
import zlib

import pytest
from helpers import SHARED, needs_shared, value_of
from pdf_builder import Pdf, opened, show, string, turned

from capsand.capabilities import PdfiumReader

COURIER = "/Subtype/Type1/BaseFont/Courier/Encoding/WinAnsiEncoding"
LINES = ("The fee is (example.org), due", "within thirty days of notice.")


def area(line, start, end):
    """Of some of a line's letters, which are 6 points wide."""
    return 72 + 6 * start, 697 - 12 * line, 72 + 6 * end, 709 - 12 * line


def over(*areas):
    corners = " ".join(f"{a} {d} {c} {d} {a} {b} {c} {b}" for a, b, c, d in areas)
    lefts, bottoms, rights, tops = zip(*areas, strict=True)
    return f"/Rect[{min(lefts)} {min(bottoms)} {max(rights)} {max(tops)}]/QuadPoints[{corners}]"


def annotated(*annotations, pdf=None, content=None):
    """`{0}` in an annotation refers to the first of them."""
    pdf = pdf or Pdf()
    pdf.font("C", COURIER)
    references = [pdf.add() for _ in annotations]
    for reference, body in zip(references, annotations, strict=True):
        pdf.put(reference, f"<</Type/Annot/Subtype{body.format(*references)}>>")
    content = content or show(*LINES, font="C", size=10)
    return pdf.page(content, f"/Annots[{' '.join(references)} null]")


def test_a_link_has_the_text_that_it_covers_and_where_it_leads(tmp_path):
    pdf = Pdf().page()
    pdf.catalog = f"/Dests<</start[{pdf.pages[0]}/Fit]>>"
    annotated(
        f"/Link{over(area(0, 12, 23))}/A<</S/URI/URI(https://example.org/\xc3\xa9)>>",
        f"/Link{over(area(0, 26, 29), area(1, 0, 6))}/Dest[{pdf.pages[0]}/Fit]",
        "/Link/Rect[114 697 150 685]/A<</S/GoTo/D/start>>",
        "/Link/Rect[0 0 9 9]/A<</S/GoToR/F(other.pdf)/D[0/Fit]>>",
        f"/Link/Rect[0 0 9 9]/A<</S/URI/URI{string('mailto:é@example.org')}>>",
        "/Link/Rect[0 0 9 9]/Dest/lost",
        "/Link/Rect[0 0 9 9]/F 2/A<</S/URI/URI(https://example.org/hidden)>>",
        pdf=pdf,
    )
    with opened(tmp_path, pdf) as document:
        assert document.pageLinks(1).unwrap() == document.pageComments(2).unwrap() == []
        links = document.pageLinks(2).unwrap()
    assert [(link.text, link.url, link.page) for link in links] == [
        ("example.org", "https://example.org/é", 0),
        ("due within", "", 1),
        ("thirty", "", 1),
        ("", "other.pdf", 0),
        ("", "mailto:é@example.org", 0),
        ("", "", 0),
    ]
    assert links[0].box == (144, 83, 210, 95)


def test_comments_come_once_each_with_their_replies_and_what_they_mark(tmp_path):
    pdf = annotated(
        "/Text/Rect[0 0 9 9]/IRT {4}/T(Ann)/Contents(Agreed.)",
        f"/Highlight{over(area(1, 0, 18), area(0, 26, 29))}/T{string('Åse')}"
        "/Contents(Too short.\\rMake it sixty.)/Popup {2}",
        "/Popup/Rect[0 0 9 9]/Parent {1}/Contents(Too short.)",
        f"/StrikeOut{over(area(1, 7, 11))}/RC(<body><p>No &amp; <b>never</b></p></body>)",
        "/Text/Rect[0 0 9 9]/IRT {1}/T(Bo)/Contents(Why?)",
        f"/Text{over(area(0, 0, 3))}/Contents(A note)",
        "/Caret/Rect[0 0 9 9]/IRT {3}/RT/Group/Contents(six)",
        "/Text/Rect[0 0 9 9]/IRT {7}/Contents(To itself)",
        "/Text/Rect[0 0 9 9]/F 2/Contents(Unseen)",
    )
    with opened(tmp_path, pdf) as document:
        comments = document.pageComments(1).unwrap()
    assert [(c.kind, c.text, c.author, c.quoted) for c in comments] == [
        ("highlight", "Too short.\nMake it sixty.", "Åse", "due within thirty days"),
        ("reply", "Why?", "Bo", "due within thirty days"),
        ("reply", "Agreed.", "Ann", "due within thirty days"),
        ("strikeout", "No & never", "", "thir"),
        ("note", "A note", "", ""),
        ("caret", "six", "", ""),
        ("reply", "To itself", "", ""),
    ]
    assert comments[0].box == comments[2].box == (72, 83, 246, 107)


def test_a_highlight_on_turned_text_quotes_its_own_line(tmp_path):
    content = turned(show(*LINES, x=0, y=0, font="C", size=10), 1, x=300, y=100)
    pdf = annotated(f"/Highlight{over((303, 142, 315, 208))}", content=content)
    with opened(tmp_path, pdf) as document:
        assert document.pageComments(1).unwrap()[0].quoted == "thirty days"


def with_files(*files, pinned=()):
    """Each file is a name, its stream or None, and more entries of that stream."""
    pdf = Pdf()

    def specification(name, contents, entries=""):
        embedded = "" if contents is None else f"/EF<</F {pdf.stream(contents, entries)}>>"
        return pdf.add(f"<</Type/Filespec/F(plain)/UF{string(name)}{embedded}>>")

    listed = [specification(*file) for file in files]
    names = " ".join(f"({number:05}) {each}" for number, each in enumerate(listed))
    pdf.catalog = f"/Names<</EmbeddedFiles<</Names[{names}]>>>>"
    pins = [listed[file] if isinstance(file, int) else specification(*file) for file in pinned]
    return annotated(*(f"/FileAttachment/Rect[0 0 9 9]/FS {pin}" for pin in pins), pdf=pdf.page())


def test_each_attachment_has_a_name_of_its_own(runtime, data):
    pdf = with_files(
        ("a.txt", zlib.compress(b"first" * 9), "/Filter/FlateDecode/Params<</Size 1>>"),
        ("a.txt", b"second"),
        ("a (2).txt", b""),
        ("..\\..\\Å.bin", bytes(range(256))),
        ("..", b"?"),
        pinned=[0, ("a.txt", b"pinned")],
    )
    (data / "a.pdf").write_bytes(pdf.bytes())
    source = "pdf = fs.openPDF('a.pdf').unwrap()\n"
    listing = "[(a.name, a.sizeBytes, pdf.attachment(a.name).unwrap()) for a in pdf.attachments]"
    assert value_of(runtime, source + listing) == [
        ("a.txt", 45, b"first" * 9),
        ("a (3).txt", 6, b"second"),
        ("a (2).txt", 0, b""),
        ("Å.bin", 256, bytes(range(256))),
        ("attachment", 1, b"?"),
        ("a (4).txt", 6, b"pinned"),
    ]
    (missing,) = value_of(runtime, source + "[pdf.attachment('a.text')]")
    assert (missing.code, "Did you mean 'a.txt'?" in missing.error) == ("file_not_found", True)


def test_a_huge_or_missing_attachment_leaves_the_others(tmp_path):
    def deflated(megabytes):
        packer = zlib.compressobj()
        first, more = (
            packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in "12"
        )
        return first + more * (megabytes - 1), "/Filter/FlateDecode"

    files = ("bomb", *deflated(900)), ("large", *deflated(61)), ("lost", None), ("sound", b"ok")
    (tmp_path / "a.pdf").write_bytes(with_files(*files).bytes())
    with PdfiumReader(tmp_path, memory_mb=256).open("a.pdf").unwrap() as pdf:
        assert [each.sizeBytes for each in pdf.attachments] == [-1, 61 << 20, -1, 2]
        assert pdf.attachment("large").code == "resource_limit"
        assert pdf.attachment("lost").code == "invalid_pdf"
        assert pdf.attachment("sound").unwrap() == b"ok"


@pytest.mark.parametrize("stored", [b"whole", b"who"])
def test_an_attachment_that_fails_its_checksum_comes_with_a_warning(stored, runtime, data):
    stated = f"/Params<</CheckSum<{hashlib.md5(b'whole').hexdigest()}>>>"
    (data / "a.pdf").write_bytes(with_files(("a", stored, stated)).bytes())
    outcome = runtime.run("fs.openPDF('a.pdf').unwrap().attachment('a')")
    assert outcome.value == stored
    assert any("checksum" in warning for warning in outcome.warnings) == (stored != b"whole")


@needs_shared
def test_files_that_other_programs_wrote():
    reader = PdfiumReader(SHARED / "pdfs/samples")
    with reader.open("025-attachment/with-attachment.pdf").unwrap() as pdf:
        (file,) = pdf.attachments
        assert pdf.attachment(file.name).unwrap().startswith(b"\x89PNG")
    with reader.open("016-libre-office-link/libre-office-link.pdf").unwrap() as pdf:
        (link,) = pdf.pageLinks(1).unwrap()
        assert link.text in pdf.pageText(1).unwrap()
        assert (link.url[:8], bool(link.text)) == ("https://", True)
