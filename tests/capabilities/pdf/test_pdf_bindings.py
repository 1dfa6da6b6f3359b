"""The added members with a reader or an OCR engine of the application's, and with the real one."""

import io

import pytest
from helpers import tree, value_of
from pdf_builder import Pdf, opened, show
from PIL import Image as Picture
from PIL import ImageDraw

from capsand.capabilities import PDF, Err, FileSystem, Image, Ok, PdfiumReader
from capsand.capabilities.ocr import engine as engines
from capsand.runtime import Limits, SandboxRuntime

OPEN = "pdf = fs.openPDF('report.pdf').unwrap()\n"
WORDS = "Grain rose to 81,000 tonnes"
BASE = ("pageCount", "outline", "metadata", "pageText", "pageContent", "pageImage", "close")

needs_engine = pytest.mark.skipif(not engines.default_engine("kernel"), reason="no extra `ocr`")


class Narrowed:
    """A reader whose documents have the seven base members, and those that it is given."""

    def __init__(self, root, **members):
        self._reader, self._members = PdfiumReader(root), members

    def open(self, src):
        pdf = self._reader.open(src).unwrap()
        members = {name: getattr(pdf, name) for name in BASE} | self._members
        return Ok(type("Document", (), {k: staticmethod(v) for k, v in members.items()})())


class Measuring:
    def recognize(self, image):
        return Ok(f"{max(Picture.open(io.BytesIO(image)).size)} pixels")


def test_every_added_member_works_with_the_seven_base_ones(data):
    runtime = SandboxRuntime(
        data, pdf_reader=Narrowed(data), ocr=Measuring(), limits=Limits(files=1)
    )
    source = """
found = pdf.search("TONNES. timber").unwrap()
(pdf.pageMarkdown(3).unwrap().split()[0], pdf.pagePng(1, 1).unwrap(), pdf.pageLabel(2),
 [pdf.needsOcr(n) for n in (1, 4)], pdf.pageOcr(4), pdf.formFields,
 [(m.page, m.line) for m in found.matches], found.pagesNeedingOcr)
"""
    before = tree(data)
    outcome = runtime.run(OPEN + source)
    with PdfiumReader(data).open("report.pdf").unwrap() as pdf:
        png = pdf.pagePng(1, 1).unwrap()
    assert outcome.value == ("Plans", png, "2", [False, True], Ok("2400 pixels"), {}, [(2, 2)], [4])
    assert (outcome.files, tree(data)) == ([], before)
    bad = "[f(9).code for f in (pdf.pageMarkdown, pdf.pagePng, pdf.pageOcr)]"
    assert value_of(runtime, OPEN + bad) == ["invalid_page"] * 3


def test_what_such_a_reader_cannot_give_is_unsupported(data):
    runtime = SandboxRuntime(data, pdf_reader=Narrowed(data))
    names = ["Tables", "Words", "Figures", "Links", "Comments", "HiddenText"]
    calls = [*(f"page{name}(1)" for name in names), "attachment('a')", "pageMarkdown(1, False)"]
    refusals = value_of(runtime, f"{OPEN}[{', '.join(f'pdf.{call}' for call in calls)}]")
    assert {refusal.code for refusal in refusals} == {"unsupported"}
    assert "can't list attachments" in runtime.run(OPEN + "pdf.attachments").error.message


def test_a_reader_that_knows_no_box_and_no_margins_is_never_given_them(data):
    def render(page, target, scale):
        return FileSystem(data).writeBytes(target, b"own").map(lambda _: Image.Size(1, 1))

    own = {"pageMarkdown": lambda page: Ok("own"), "pagePng": lambda page, scale: Ok(b"own")}
    for members in ({}, own):
        runtime = SandboxRuntime(data, pdf_reader=Narrowed(data, pageImage=render, **members))
        source = "pdf.pageMarkdown(1).isOk, pdf.pagePng(1).value, pdf.pageImage(1, 'a.png').isOk"
        assert value_of(runtime, OPEN + source) == (True, b"own", True)
        source = "box = 0, 0, 9, 9\n[pdf.pageMarkdown(1, False).code, pdf.pagePng(1, 1, box).code,"
        source += "pdf.pageImage(1, 'b/c.png', box=box).code, fs.exists('b')]"
        assert value_of(runtime, OPEN + source) == [*["unsupported"] * 3, False]


def test_a_reader_whose_page_image_takes_a_box_needs_no_page_png(data):
    runtime = SandboxRuntime(data, pdf_reader=Narrowed(data))
    png = value_of(runtime, OPEN + "pdf.pagePng(1, 2, (0, 0, 30, 20))")
    assert Picture.open(io.BytesIO(png)).size == (60, 40)


def test_the_text_of_such_a_reader_is_not_taken_for_markdown(data):
    reader = Narrowed(data, pageText=lambda _: Ok("# 1 *a*"))
    markdown = value_of(SandboxRuntime(data, pdf_reader=reader), OPEN + "pdf.pageMarkdown(1)")
    assert markdown == r"\# 1 \*a\*"


def test_where_nothing_may_be_written_such_a_reader_gives_no_picture(data):
    reader = Narrowed(data, pageImage=lambda *_: pytest.fail("it was asked to write"))
    runtime = SandboxRuntime(data, pdf_reader=reader, ocr=Measuring(), read_only=True)
    codes = value_of(runtime, OPEN + "pdf.pagePng(1).code, pdf.pageOcr(1).code")
    assert codes == ("unsupported", "unsupported")


def test_a_readers_own_added_members_are_used(data):
    own = {"pageMarkdown": Ok("own"), "pagePng": Ok(b"own"), "pageLabel": "own", "needsOcr": True}
    own |= {"pageOcr": Ok("own"), "search": Ok(PDF.Found([], True, []))}
    reader = Narrowed(data, formFields={"a": "b"}, **{k: lambda *_, v=v: v for k, v in own.items()})
    source = "pdf.pageMarkdown(1), pdf.pagePng(1), pdf.pageLabel(1), pdf.needsOcr(1), "
    source += "pdf.pageOcr(1), pdf.search('a').value.truncated, pdf.formFields"
    got = value_of(SandboxRuntime(data, pdf_reader=reader), OPEN + source)
    assert got == (*list(own.values())[:5], True, {"a": "b"})


def test_the_applications_word_on_ocr_goes_before_a_readers_own(data):
    reader = Narrowed(data, pageOcr=lambda _: Ok("own"))
    chosen = SandboxRuntime(data, pdf_reader=reader, ocr=Measuring())
    assert value_of(chosen, OPEN + "pdf.pageOcr(1)") == "2400 pixels"
    withheld = SandboxRuntime(data, pdf_reader=reader, capabilities={"ocr": None})
    assert value_of(withheld, OPEN + "pdf.pageOcr(1).code") == "ocr_unavailable"


def test_a_render_is_counted_once_and_a_failed_one_leaves_no_folder(data):
    def render(page, target, scale):
        if page == 2:
            return Err("no", "invalid_pdf")
        return FileSystem(data).writeBytes(target, bytes(600_000)).map(lambda _: Image.Size(1, 1))

    reader, limits = Narrowed(data, pageImage=render), Limits(write_mb=1, files=3)
    source = "pdf.pageImage(2, 'a/b/c.png').code, pdf.pageImage(1, 'd/e/f.png').isOk"
    outcome = SandboxRuntime(data, pdf_reader=reader, limits=limits).run(OPEN + source)
    assert (outcome.value, outcome.files) == (("invalid_pdf", True), ["d/e/f.png"])
    assert not (data / "a").exists()


@pytest.mark.parametrize("size", ["200 100", "612 792", "9920 14000", "144000 144000"])
def test_an_engine_gets_a_legible_picture_whatever_the_page_size(size, tmp_path):
    (tmp_path / "a.pdf").write_bytes(Pdf(f"/MediaBox[0 0 {size}]").page().bytes())
    with FileSystem(tmp_path, ocr=Measuring()).openPDF("a.pdf").unwrap() as pdf:
        assert 2300 < int(pdf.pageOcr(1).unwrap().split()[0]) < 2500


def test_an_engine_of_the_application_serves_both_calls(data):
    Picture.new("L", (30, 20)).save(data / "a.png")
    runtime = SandboxRuntime(data, ocr=Measuring(), read_only=True)
    got = value_of(runtime, OPEN + "ocr.text('a.png'), pdf.pageOcr(4)")
    assert got == (Ok("30 pixels"), Ok("2400 pixels"))
    with pytest.raises(TypeError, match="recognize"):
        SandboxRuntime(data, ocr=print)


@pytest.mark.parametrize("is_withheld", [False, True])
def test_without_an_engine_ocr_is_not_granted(is_withheld, data, monkeypatch):
    options = {"ocr": Measuring(), "capabilities": {"ocr": None}} if is_withheld else {}
    monkeypatch.setattr(engines, "installed_models", tuple)
    runtime = SandboxRuntime(data, **options)
    refusal = value_of(runtime, OPEN + "[pdf.pageOcr(4)]")[0]
    assert refusal.code == "ocr_unavailable"
    assert "pip install '.[ocr]'" in refusal.error
    assert runtime.run("def runTask(ocr): pass").error.kind == "policy"
    assert "ocr.text" not in runtime.describe()


def scan(degrees):
    picture = Picture.new("L", (900, 300), 255)
    ImageDraw.Draw(picture).text((60, 60), WORDS, 0, font_size=30)
    return picture.rotate(degrees, expand=True)


@needs_engine
@pytest.mark.parametrize(("degrees", "rotate"), [(0, 0), (90, 90), (270, 0), (0, 180)])
@pytest.mark.sweep
def test_the_real_engine_reads_a_scan_however_it_is_turned(degrees, rotate, runtime, data):
    picture = scan(degrees)
    picture.save(data / "scan.jpg")
    pdf = Pdf(f"/MediaBox[0 0 {picture.width} {picture.height}]/Rotate {rotate}")
    (data / "report.pdf").write_bytes(pdf.page(pdf.image(picture, *picture.size)).bytes())
    source = "pdf.needsOcr(1), pdf.pageText(1), pdf.pageOcr(1), ocr.text('scan.jpg')"
    assert value_of(runtime, OPEN + source) == (True, Ok(""), Ok(WORDS), Ok(WORDS))


@needs_engine
@pytest.mark.sweep
def test_the_real_engine_reads_what_a_font_does_not_tell_and_needs_no_runtime(tmp_path):
    pdf = Pdf("/MediaBox[0 0 600 200]")
    pdf.mapped_font("M", {letter: chr(0xE000 + ord(letter)) for letter in WORDS})
    with opened(tmp_path, pdf.page(show(WORDS, y=99, font="M"))) as document:
        assert (document.pageText(1), document.pageOcr(1)) == (Ok(""), Ok(WORDS))
