import io
import json
import re
import shutil
import subprocess

import pypdf
import pytest
from first_page import SCRIPT
from helpers import CAPSAND, SHARED, failure_of, needs_shared, tree, value_of
from make_report import build_pdf, report, scanned_page, text_page
from PIL import Image as Picture

from capsand.capabilities import PDF, Err, Image, Ok, PdfiumReader
from capsand.runtime import Limits, SandboxRuntime

OPEN = "pdf = fs.openPDF('report.pdf').unwrap()\n"
SAMPLES = SHARED / "pdfs" / "samples"


def rewritten(change):
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(report()))
    change(writer)
    writer.write(output := io.BytesIO())
    return output.getvalue()


def test_the_reader_works_without_a_script(data):
    with PdfiumReader(data).open("report.pdf").unwrap() as pdf:
        assert pdf.pageCount == 4
        assert pdf.metadata == {"Title": "Harbour report"}
        assert pdf.outline[1] == PDF.Heading("Cargo", 2, 0)
        text = "Cargo\nGrain rose to 81,000 tonnes.\nTimber fell to 23,500 tonnes."
        assert (pdf.pageText(2), pdf.pageText(4)) == (Ok(text), Ok(""))
        assert pdf.pageContent(4) == PDF.PageContent(texts=0, images=1, paths=0)
        assert pdf.pageImage(1, "out/1.png", 1) == Ok(Image.Size(612, 792))
        assert pdf.pagePng(1, 1) == Ok((data / "out" / "1.png").read_bytes())
        assert pdf.pageText(5).code == "invalid_page"
    pdf.close()
    with pytest.raises(ValueError, match="closed"):
        pdf.pageText(1)


def test_scripts_get_frozen_records_that_match(runtime):
    source = """
match pdf.outline[1], pdf.pageImage(1, "a.png", scale=1), pdf:
    case PDF.Heading(title, page, level=0), Ok(Image.Size(width, height)), PDF():
        print(title, page, width, height, pdf.pageContent(1))
pdf.outline[0].page = 2
"""
    outcome = runtime.run(OPEN + source)
    assert outcome.stdout == "Cargo 2 612 792 PDF.PageContent(texts=3, images=0, paths=0)\n"
    assert "frozen" in outcome.error.message


def test_the_outline_has_levels_and_entries_that_point_nowhere(runtime, data):
    def add(writer):
        part = writer.add_outline_item(title="Été 😀", page_number=None)
        writer.add_outline_item(title="Inner", page_number=2, parent=part)

    (data / "report.pdf").write_bytes(rewritten(add))
    got = value_of(runtime, OPEN + "[(h.title, h.page, h.level) for h in pdf.outline[-2:]]")
    assert got == [("Été 😀", 0, 0), ("Inner", 3, 1)]


def test_page_content_counts_inside_nested_forms(runtime, data):
    forms = ["/X1 Do 0 0 9 9 re f", text_page("Deep") + " " + scanned_page()]
    (data / "report.pdf").write_bytes(build_pdf(["/X0 Do"], forms=forms))
    assert value_of(runtime, OPEN + "pdf.pageContent(1)") == {"texts": 1, "images": 1, "paths": 1}


def test_a_line_end_hyphen_stays_a_hyphen(runtime, data):
    (data / "report.pdf").write_bytes(build_pdf([text_page("T", "the north-", "east pier")]))
    assert value_of(runtime, OPEN + "pdf.pageText(1)") == "T\nthe north-\neast pier"


def test_a_render_has_the_pages_pixels(runtime, data):
    page = "1 0 0 rg 0 0 50 101 re f 0 g BT /F1 40 Tf 60 30 Td (H) Tj ET"
    (data / "report.pdf").write_bytes(build_pdf([page], size=(101, 101)))
    before = tree(data)
    outcome = runtime.run(OPEN + "stdout.image(pdf.pagePng(1, 1).unwrap())")
    picture = Picture.open(io.BytesIO(outcome.images[0]))
    assert picture.size == (101, 101)
    assert (picture.getpixel((0, 100)), picture.getpixel((100, 0))) == ((255, 0, 0), (255,) * 3)
    assert picture.convert("L").crop((55, 0, 101, 101)).getextrema()[0] < 64  # the letter
    assert tree(data) == before


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (report()[:400], "cut short"),
        (b"<!DOCTYPE html><html><body>404</body></html>", "HTML"),
        (b"PK\3\4", "not a PDF"),
        (build_pdf([]), "no pages"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_an_err_that_names_the_cause(content, cause, runtime, data):
    (data / "a.pdf").write_bytes(content)
    failure = failure_of(runtime, "fs.openPDF('a.pdf')")
    assert failure.code == "invalid_pdf"
    assert cause in failure.message


def test_an_encrypted_file_needs_its_password_which_is_not_logged(runtime, data):
    (data / "a.pdf").write_bytes(rewritten(lambda writer: writer.encrypt("sesame")))
    outcome = runtime.run(
        "fs.openPDF('a.pdf').code, fs.openPDF('a.pdf', 'no').error,"
        "pdfReader.open('a.pdf', password='sesame').unwrap().pageCount"
    )
    assert outcome.value == ("encrypted_pdf", "The PDF is encrypted. The password is wrong.", 4)
    assert "sesame" not in json.dumps(outcome.to_dict())


@pytest.mark.parametrize("page", [0, -1, 5, 2**40])
def test_a_bad_page_is_named(page, runtime):
    message = f"Page {page} out of range (document has 4 pages)"
    source = OPEN + "[pdf.pageText(n), pdf.pagePng(n), pdf.pageImage(n, 'a.png')]"
    assert value_of(runtime, source, n=page) == [Err(message, "invalid_page")] * 3
    assert message in failure_of(runtime, OPEN + "pdf.pageContent(n)", n=page).message


@pytest.mark.parametrize("scale", [0, -1, float("nan"), float("inf")])
def test_a_bad_scale_loses_nothing(scale, runtime, data):
    failure = failure_of(runtime, OPEN + "pdf.pageImage(1, 'note.txt', scale)", scale=scale)
    assert (failure.code, (data / "note.txt").read_text()) == ("invalid_argument", "inside")


def test_a_render_over_100_megapixels_names_a_scale_that_fits(runtime, data):
    (data / "report.pdf").write_bytes(build_pdf([""], size=(14400, 14400)))
    before = tree(data)
    for scale in (0.7, 10**400):
        failure = failure_of(runtime, OPEN + "pdf.pageImage(1, 'new/a.png', s)", s=scale)
        assert (failure.code, tree(data)) == ("resource_limit", before)
    advised = float(re.search(r"scale=([\d.]+)", failure.message)[1])
    size = value_of(runtime, OPEN + "pdf.pageImage(1, 'a.png', s)", s=advised)
    assert 90e6 < size["width"] * size["height"] <= 100e6


def test_misuse_of_a_document_raises(runtime):
    for misuse, said in {
        "pdf.pageText('1')": "TypeError: PDF.pageText: 'page' must be int, not str",
        "pdf.pageText(True)": "'page' must be int, not bool",
        "pdf.pageText()": "missing a required argument: 'page'",
        "pdf.pageCount; pdf.close(); pdf.close(); pdf.pageCount": "closed",
        "with pdf: pass\npdf.pageText(1)": "closed",
        "pdf.page_text(1)": "PDF has no member 'page_text'. Did you mean 'pageText'?",
        "fs.openPDF('report.pdf').pageCount": "this is an Ok, not a PDF",
    }.items():
        failure = failure_of(runtime, OPEN + misuse)
        assert failure.kind == "exception"
        assert said in failure.message


class Replacement:
    """Has only the seven base members, and one that scripts must not reach."""

    pageCount, outline, metadata = 2, (PDF.Heading("Only", 1, 0),), {}

    def __init__(self, root):
        self.root, self.asked = root, []

    def open(self, src):
        self.asked.append(src)
        return Ok(self)

    def pageText(self, page):
        return Ok(f"text {page}")

    def pageContent(self, page):
        return PDF.PageContent(1, 0, 0)

    def pageImage(self, page, target, scale=2):
        self.asked.append(target)
        (self.root / target).write_bytes(bytes(600_000))
        return Ok(Image.Size(1, 1))

    def close(self):
        self.asked.append("close")


def test_a_replacement_reader_serves_both_ways_in_and_is_closed(data):
    reader = Replacement(data)
    runtime = SandboxRuntime(data, pdf_reader=reader)
    assert runtime.run(SCRIPT).stdout == "2 pages\ntext 1\n"
    source = """
pdf = pdfReader.open("././report.pdf").unwrap()
pdf.outline[0].title, pdf.pageLabel(2), hasattr(pdf, "root"), fs.openPDF("note.txt", "pw").code
"""
    assert value_of(runtime, source) == ("Only", "2", False, "unsupported")
    assert reader.asked == ["report.pdf", "close"] * 2


def test_a_replacement_reader_is_asked_only_what_is_allowed(data, secret):
    reader = Replacement(data)
    refused = "[fs.openPDF('../secret.txt').code, fs.openPDF('none').code, "
    refused += "pdf.pageImage(1, '../a.png').code]"
    codes = value_of(SandboxRuntime(data, pdf_reader=reader), OPEN + refused)
    assert codes == ["path_outside_root", "file_not_found", "path_outside_root"]
    read_only = SandboxRuntime(data, pdf_reader=reader, read_only=True)
    assert failure_of(read_only, OPEN + "pdf.pageImage(1, 'a.png')").code == "permission_denied"
    assert set(reader.asked) == {"report.pdf", "close"}


def test_what_a_replacement_reader_writes_is_counted(data):
    runtime = SandboxRuntime(data, pdf_reader=Replacement(data), limits=Limits(write_mb=1))
    outcome = runtime.run(OPEN + "[pdf.pageImage(1, f'out/{n}.png').isOk for n in range(3)]")
    assert (outcome.value, outcome.files) == ([True, False, False], ["out/0.png"])
    assert [path.name for path in (data / "out").iterdir()] == ["0.png"]


@needs_shared
def test_every_sample_opens_with_its_page_count_or_gives_the_right_err():
    listed = {row["path"]: row for row in json.loads((SAMPLES / "files.json").read_text())["data"]}
    source = """
def runTask(fs, path, password):
    pdf = fs.openPDF(path, password).unwrap()
    return len([pdf.pageText(page + 1).unwrap() for page in range(pdf.pageCount)])
"""
    runtime = SandboxRuntime(SAMPLES, read_only=True)
    paths = value_of(runtime, "fs.glob('**/*.pdf')")
    assert paths
    for path in paths:
        outcome = runtime.run(source, inputs={"path": path, "password": None})
        if listed[path]["encrypted"]:
            assert outcome.error.code == "encrypted_pdf"
            outcome = runtime.run(source, inputs={"path": path, "password": "openpassword"})
        if outcome.ok:
            assert outcome.value == listed[path]["pages"], path
        else:  # right only if an independent parser finds no pages either
            assert outcome.error.code == "invalid_pdf"
            with pytest.raises(pypdf.errors.PdfReadError):
                len(pypdf.PdfReader(SAMPLES / path).pages)


@needs_shared
def test_the_first_example_reads_a_real_book_by_api_and_by_command(runtime, data):
    shutil.copyfile(SAMPLES / "009-pdflatex-geotopo/GeoTopo-komprimiert.pdf", data / "report.pdf")
    printed = runtime.run(SCRIPT).stdout
    assert printed.startswith("117 pages\n")
    assert "Geometrie und Topologie" in printed
    command = [CAPSAND, "run", "-", "--data", data]
    assert subprocess.run(command, input=SCRIPT, capture_output=True, text=True).stdout == printed
