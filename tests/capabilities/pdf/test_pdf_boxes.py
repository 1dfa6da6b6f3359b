"""Boxes on the page as it is shown, and pictures of them."""

import io
import zlib

import pypdf
import pytest
from helpers import value_of
from pdf_builder import Pdf, opened, show, turned
from PIL import Image, ImageChops, ImageOps

from capsand.capabilities import Image as Sizes
from capsand.runtime import SandboxRuntime

TABLE = "".join(
    show(cell, x=100 + 120 * column, y=600 - 20 * row)
    + f"{95 + 120 * column} {595 - 20 * row} 120 20 re S"
    for row, cells in enumerate([("Cargo", "Tonnes"), ("Grain *", "81,000"), ("Timber", "23,500")])
    for column, cell in enumerate(cells)
)


def picture(png):
    return Image.open(io.BytesIO(png.unwrap())).convert("L")


def ink(png):
    return ImageOps.invert(picture(png)).getbbox()


@pytest.mark.parametrize("quarters", [0, 1])
@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
@pytest.mark.parametrize("more", ["", "/CropBox[200 250 500 700]/UserUnit 2.5"])
def test_a_words_box_is_where_its_ink_is(quarters, rotate, more, tmp_path):
    pdf = Pdf().page(turned(show("Hedgehog", x=0, y=0), quarters), f"/Rotate {rotate}{more}")
    with opened(tmp_path, pdf) as document:
        (word,) = document.pageWords(1).unwrap()
        assert word.text == "Hedgehog"
        assert word.box == pytest.approx(ink(document.pagePng(1, 1)), abs=8 if more else 4)
        part = picture(document.pagePng(1, 2, word.box))
        left, top = (round(2 * side) for side in word.box[:2])
        cut = picture(document.pagePng(1, 2)).crop(
            (left, top, left + part.width, top + part.height)
        )
        assert ImageChops.difference(part, cut).getextrema()[1] < 40 > part.getextrema()[0]


def test_a_script_gets_a_table_as_plain_rows_and_can_see_it(runtime, data):
    (data / "a.pdf").write_bytes(Pdf().page(TABLE).bytes())
    source = """
pdf = fs.openPDF("a.pdf").unwrap()
(table,) = pdf.pageTables(1).unwrap()
size = pdf.pageImage(1, "table.png", box=table.box).unwrap()
isinstance(table, PDF.Table), table.rows, table.headerRows, table.box, size.width
"""
    is_record, rows, header_rows, box, width = value_of(runtime, source)
    assert (is_record, header_rows) == (True, 1)
    assert rows == [["Cargo", "Tonnes"], ["Grain *", "81,000"], ["Timber", "23,500"]]
    assert 94 < box[0] < 101 < 255 < box[2] < 336
    assert 176 < box[1] < 184 < 232 < box[3] < 238
    assert (
        Image.open(io.BytesIO((data / "table.png").read_bytes())).width
        == width
        == pytest.approx(2 * (box[2] - box[0]), abs=1)
    )
    assert runtime.check(source) == []


def test_a_figures_box_shows_the_figure_on_a_turned_page(tmp_path):
    pdf = Pdf()
    content = pdf.image(Image.new("L", (9, 9)), 200, 150, 100, 500)
    pdf.page(content + show("Figure 1: The harbour at night", x=100, y=485), "/Rotate 90")
    with opened(tmp_path, pdf) as document:
        (figure,) = document.pageFigures(1).unwrap()
        assert (figure.box, figure.caption) == (
            (500, 100, 650, 300),
            "Figure 1: The harbour at night",
        )
        assert picture(document.pagePng(1, 1, figure.box)).getextrema() == (0, 0)


def test_a_figure_in_the_markdown_is_measured_in_points_too(runtime, data):
    pdf = Pdf()
    content = pdf.image(Image.new("L", (9, 9)), 200, 150, 100, 500)
    pdf.page(content + show("Figure 1: The harbour at night", x=100, y=485), "/UserUnit 2")
    (data / "a.pdf").write_bytes(pdf.bytes())
    source = "pdf = fs.openPDF('a.pdf').unwrap()\n"
    source += "pdf.pageFigures(1).unwrap()[0].box, pdf.pageMarkdown(1).unwrap()"
    box, markdown = value_of(runtime, source)
    (read_pages,) = (tool for tool in runtime.tools() if tool.__name__ == "read_pages")
    assert box == (200, 284, 600, 584)
    assert "![](200,284,600,584)" in markdown
    assert "![](200,284,600,584)" in read_pages("a.pdf")


def test_changing_a_tables_rows_changes_no_later_answer(tmp_path, monkeypatch):
    monkeypatch.setattr("capsand.capabilities.core.connection.version_of", lambda *_: "cached")
    with opened(tmp_path, Pdf().page(TABLE)) as document:
        document.pageTables(1).unwrap()[0].rows[0].clear()
        assert document.pageTables(1).unwrap()[0].rows[0] == ["Cargo", "Tonnes"]


def test_a_small_box_of_a_huge_page_renders(tmp_path):
    pdf = Pdf("/MediaBox[0 0 14400 14400]").page(show("Far", x=14000, y=50), "/UserUnit 10")
    with opened(tmp_path, pdf) as document:
        assert document.pagePng(1, 1).code == "resource_limit"
        (word,) = document.pageWords(1).unwrap()
        assert ink(document.pagePng(1, 2, word.box))[2] == pytest.approx(360, abs=10)
        assert "Use scale=" in document.pagePng(1, 1e6, (0, 0, 1e-4, 1e-4)).error


def test_a_box_is_cut_to_the_page_and_must_touch_it(runtime):
    source = "pdf = fs.openPDF('report.pdf').unwrap()\n"
    size = value_of(
        runtime, source + "vars(pdf.pageImage(1, 'a.png', 1, [600, -9, 10**400, 20]).value)"
    )
    assert size == {"width": 12, "height": 20}
    for box in ("(9, 9, 9, 20)", "(0, 50, 9, 20)", "(700, 0, 800, 9)", "(0, 0, float('nan'), 9)"):
        assert value_of(runtime, f"{source}pdf.pagePng(1, box={box}).code") == "invalid_argument"
    assert "must have 4 items" in runtime.run(source + "pdf.pagePng(1, box=(1, 2))").error.message


def test_each_page_has_its_own_unit(tmp_path):
    pdf = Pdf("/MediaBox[0 0 100 50]")
    units = ["", "2", pdf.add("3"), "1.0", "0.5", "0", "-2", "(4)", "1.5"]
    for unit in units:
        pdf.page("", unit and f"/UserUnit {unit}")
    with opened(tmp_path, pdf) as document:
        widths = [picture(document.pagePng(n + 1, 1)).width for n in range(len(units))]
    assert widths == [100, 200, 300, 100, 50, 100, 100, 100, 150]


def test_a_unit_is_found_in_an_object_stream(tmp_path):
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", b"<</Type/Pages/Kids[3 0 R]/Count 1>>"]
    objects.append(b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 100 50]/UserUnit 4>>")
    index = b"1 0 2 100 3 200 "
    packed = zlib.compress(index + b"".join(each.ljust(100) for each in objects))
    file = b"%%PDF-1.7\n4 0 obj\n<</Type/ObjStm/N 3/First %d/Filter/FlateDecode" % len(index)
    file += b"/Length %d>>\nstream\n%s\nendstream\nendobj\n" % (len(packed), packed)
    table = bytes([0, 0, 0, 2, 4, 0, 2, 4, 1, 2, 4, 2, 1, 9, 0])
    end = b"5 0 obj\n<</Type/XRef/Size 5/W[1 1 1]/Root 1 0 R/Length 15>>\nstream\n%s\nendstream\n"
    file += end % table + b"endobj\nstartxref\n%d\n%%%%EOF\n" % len(file)
    assert b"UserUnit" not in file
    with opened(tmp_path, file) as document:
        assert document.pageImage(1, "a.png", 1).unwrap() == Sizes.Size(400, 200)


def test_a_unit_is_found_in_an_encrypted_file(tmp_path):
    plain = Pdf("/MediaBox[0 0 100 50]").page("", "/UserUnit 3").bytes()
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(plain))
    writer.encrypt("sesame", algorithm="AES-128")
    writer.write(file := io.BytesIO())
    with opened(tmp_path, file.getvalue(), "sesame") as document:
        assert picture(document.pagePng(1, 1)).size == (300, 150)


def test_the_stated_dpi_is_true_of_a_page_with_a_unit(data):
    (data / "a.pdf").write_bytes(Pdf("/MediaBox[0 0 72 36]").page("", "/UserUnit 5").bytes())
    render = next(tool for tool in SandboxRuntime(data).tools() if "render" in tool.__name__)
    assert "Resolution: 500x250 (100 DPI)" in render("a.pdf", 1, 100)
