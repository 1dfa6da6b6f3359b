"""Whole files: outlines, labels, junk, passwords, changes on disk, and size."""

import io
import os

import pypdf
import pytest
from helpers import SHARED, needs_shared, python
from pdf_builder import Pdf, opened, show, string, text_of
from processes import IMPORT

from capsand.capabilities import PdfiumReader


def saying(*texts):
    pdf = Pdf()
    for text in texts:
        pdf.page(show(text))
    return pdf


def with_outline(pdf, entries, last=""):
    """Each entry may name the references {0}, {1} and so on, which are those of the entries."""
    references = [pdf.add() for _ in entries]
    following = [f"/Next {reference}" for reference in references[1:]] + [last]
    for n, (reference, entry) in enumerate(zip(references, entries, strict=True)):
        pdf.put(reference, f"<</Title({n}){entry}{following[n]}>>".format(*references))
    pdf.catalog += f"/Outlines {pdf.add(f'<</First {references[0]}>>')}"
    return pdf


def test_outline_entries_lead_to_a_page_of_this_file_or_nowhere(tmp_path):
    pdf = saying("a", "b", "c")
    _, second, third = pdf.pages
    removed = pdf.add("<</Type/Page/MediaBox[0 0 9 9]>>")
    pdf.catalog = f"/Dests<</old[{second}/Fit]>>"
    pdf.catalog += f"/Names<</Dests<</Names[(new)<</D[{third}/XYZ 0 0 0]>>]>>>>"
    pages = {f"/Dest[{second}/Fit]": 2, f"/A<</S/GoTo/D[{third}/Fit]>>": 3, "/Dest/old": 2}
    pages |= {"/Dest(new)": 3, "/A<</S/GoTo/D(new)>>": 3, "/Dest[1/Fit]": 2}
    nowhere = ["", "/Dest(lost)", "/Dest[]", "/Dest[null/Fit]", "/Dest[7/Fit]", "/Dest[-4/Fit]"]
    nowhere += [f"/Dest[{removed}/Fit]", "/Dest[999 0 R/Fit]", "/A<</S/URI/URI(about:blank)>>"]
    nowhere += [f"/A<</S/GoToR/F(b.pdf)/D{target}>>" for target in ("[1/Fit]", "(new)")]
    nowhere += ["/A<</S/GoToE/D[0/Fit]>>", "/A<</S/Launch/F(b.pdf)>>", "/A<</S/Named/N/Print>>"]
    pages |= dict.fromkeys(nowhere, 0)
    with opened(tmp_path, with_outline(pdf, list(pages))) as document:
        assert dict(zip(pages, (h.page for h in document.outline), strict=True)) == pages


@pytest.mark.parametrize(
    ("entries", "last"),
    [(["", ""], "/Next {0}"), (["", ""], "/Next {1}"), (["/First {0}", "/First {0}"], "")],
)
def test_an_outline_that_loops_gives_each_entry_once(entries, last, tmp_path):
    with opened(tmp_path, with_outline(saying("a"), entries, last)) as document:
        assert [heading.title for heading in document.outline] == ["0", "1"]
        assert document.pageMarkdown(1).isOk


def test_a_deep_outline_with_untidy_titles(tmp_path):
    pdf, child = saying("a"), ""
    for _ in range(300):
        child = "/First " + pdf.add(f"<</Title{string('Ofﬁce' + chr(13) + chr(0))}{child}>>")
    pdf.catalog = f"/Outlines<<{child}>>"
    with opened(tmp_path, pdf) as document:
        assert [(h.title, h.level) for h in document.outline] == [("Office", n) for n in range(300)]


def test_page_labels(tmp_path):
    pdf = saying(*"abcdefgh")
    with opened(tmp_path, pdf) as document:
        assert document.pageLabel(3) == "3"
        with pytest.raises(IndexError, match="Page 9 out of range"):
            document.pageLabel(9)
    ranges = (
        f"0<</P(Cover)>> 1<</S/r/St 3>> 3<</S/D>> 4<</S/D/P{string('Ä-')}/St 9>> 6<</S/A>> 7<<>>"
    )
    pdf.catalog = f"/PageLabels<</Nums[{ranges}]>>"
    with opened(tmp_path, pdf) as document:
        labels = [document.pageLabel(page) for page in range(1, 9)]
    assert labels == ["Cover", "iii", "iv", "1", "Ä-9", "Ä-10", "A", "8"]


JUNK = {
    "none": b"",
    "a BOM": b"\xef\xbb\xbf\r\n",
    "a web page": b"<html>" + b"<p>Warning: headers already sent</p>" * 99,
    "padding": bytes(200_000),
    "a header across two reads": b" " * 65_532,
    "talk of PDF": b"Content-Type: application/pdf; magic=%PDF-1.4\r\n" + b"x" * 2000 + b"%%EOF\n",
}


@pytest.mark.parametrize("kind", JUNK)
def test_junk_before_or_after_the_file(kind, tmp_path):
    whole = saying("Cargo").bytes()
    for file in (JUNK[kind] + whole, whole + JUNK[kind], JUNK[kind] + whole + JUNK[kind]):
        assert text_of(tmp_path, file) == "Cargo"


def test_junk_does_not_bring_back_what_an_update_replaced(tmp_path):
    writer = pypdf.PdfWriter(io.BytesIO(saying("old").bytes()), incremental=True)
    writer.pages[0]["/Contents"].get_object().set_data(show("new").encode())
    writer.write(updated := io.BytesIO())
    assert b"6f6c64" in updated.getvalue()
    assert text_of(tmp_path, bytes(5000) + updated.getvalue() + bytes(5000)) == "new"


def encrypted(user, owner, algorithm):
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(saying("Cargo").bytes()))
    writer.add_metadata({"/Title": "Manifest"})
    writer.encrypt(user, owner, algorithm=algorithm, permissions_flag=0)
    writer.write(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("algorithm", ["RC4-40", "RC4-128", "AES-128", "AES-256-R5", "AES-256"])
def test_either_password_opens_a_file(algorithm, tmp_path):
    file = bytes(3000) + encrypted("sésame", "Öffne dich", algorithm)
    for password in ("sésame", "se\u0301same", "Öffne dich"):
        assert text_of(tmp_path, file, password) == "Cargo"
    for password in (None, "", "sesame", "sésame\0more", "\ud800"):
        assert PdfiumReader(tmp_path).open("a.pdf", password).code == "encrypted_pdf"
    for password in (None, "owner", "needless"):
        with opened(tmp_path, encrypted("", "owner", algorithm), password) as document:
            assert (document.pageText(1).value, document.metadata["Title"]) == ("Cargo", "Manifest")


@pytest.mark.parametrize(
    ("password", "stored", "algorithm"),
    [
        ("пароль密码", "пароль密码", "AES-256"),
        ("5€—œ", b"5\xa0\x84\x9c", "RC4-128"),  # PDFDocEncoding, as the standard says
        ("5€—œ", "5€—œ".encode("cp1252"), "AES-128"),
        ("пароль", "пароль".encode(), "AES-128"),
    ],
)
def test_a_password_beyond_latin_1(password, stored, algorithm, tmp_path):
    stored = stored.decode("latin-1") if isinstance(stored, bytes) else stored
    assert text_of(tmp_path, encrypted(stored, "owner", algorithm), password) == "Cargo"


@pytest.mark.parametrize("in_place", [True, False])
def test_a_new_open_sees_a_change_that_kept_the_size_and_the_time(in_place, tmp_path):
    path, reader = tmp_path / "a.pdf", PdfiumReader(tmp_path)
    path.write_bytes(saying("old").bytes())
    before = path.stat()
    with reader.open("a.pdf").unwrap() as first:
        assert first.pageText(1).unwrap() == "old"
        if not in_place:
            path.unlink()
        path.write_bytes(saying("new").bytes())
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        with reader.open("a.pdf").unwrap() as second:
            assert second.pageText(1).unwrap() == "new"


def test_a_file_that_is_emptied_while_open_gives_an_err(tmp_path):
    with opened(tmp_path, saying(*["old" * 999] * 40)) as document:
        (tmp_path / "a.pdf").write_bytes(b"")
        assert document.pageText(30).code == "invalid_pdf"


def test_a_long_and_large_file_is_read_into_neither_process(tmp_path):
    pdf = saying(*(f"Page {n}" for n in range(1, 2401)))
    whole = pdf.bytes()
    end = whole.rindex(b"\nxref\n") + 1
    with (tmp_path / "a.pdf").open("wb") as file:  # with a hole, which takes no disk
        file.write(whole[:end])
        file.seek(120 << 20)
        file.write(whole[end:].replace(b"startxref\n%d" % end, b"startxref\n%d" % (120 << 20)))
    host = """
import sys
from capsand.capabilities import PdfiumReader
from capsand.runtime import SandboxRuntime
def peak():
    return processes.megabytes(figure="VmHWM")
runtime = SandboxRuntime(sys.argv[1], pdf_reader=PdfiumReader(sys.argv[1], memory_mb=48))
before = peak()
script = "p = fs.openPDF('a.pdf').unwrap()\\np.pageCount, p.pageText(2400).value, p.formFields"
print(runtime.run(script).value, peak() - before < 20)
"""
    assert python(IMPORT + host, tmp_path).stdout == "(2400, 'Page 2400', {}) True\n"


def shared_tool(tool, folder, *arguments):
    run = "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
    return python(run, SHARED / "tools" / f"{tool}.py", SHARED / "pdfs" / folder, *arguments)


@needs_shared
@pytest.mark.sweep
def test_the_public_tables_are_read_well_enough():
    result = shared_tool("score_tables", "tables", 0.97)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout


@needs_shared
def test_the_shared_cases_are_right():
    result = shared_tool("check_cases", "cases")
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout
