"""A page whose compressed data fails its checksum is read, and the reader is told."""

import base64
import io
import json
import zlib

import pypdf
import pytest
from pdf_builder import Pdf, show

FLATE = "/Filter/FlateDecode"
CONTENT = b"BT /F1 12 Tf 72 700 Td (Amount 448 EUR) Tj ET"
SOUND = zlib.compress(CONTENT, 0)  # stored, so that one digit can be changed
FLIPPED = SOUND.replace(b"448", b"438")


def with_second_page(packed, filters=FLATE):
    pdf = Pdf().page(show("First"))
    contents = f"/Contents {pdf.stream(packed, filters)}/Resources<</Font<<{pdf.fonts}>>>>"
    pdf.pages.append(pdf.add(f"<</Type/Page/Parent 2 0 R{contents}>>"))
    return pdf.page(show("Third")).bytes()


@pytest.fixture
def warned(data, runtime):
    """Give the pages of which a script is warned, as it reads each in turn."""

    def read(file, member="pageText"):
        (data / "a.pdf").write_bytes(file)
        script = f"pdf = fs.openPDF('a.pdf').unwrap()\n[pdf.{member}(n).isOk for n in (1, 2, 3)]"
        outcome, again = runtime.run(script), runtime.run(script)
        assert (outcome.value, outcome.warnings) == ([True] * 3, again.warnings)
        return [int(text.split()[1]) for text in outcome.warnings if "fails a checksum" in text]

    return read


@pytest.mark.parametrize("member", ["pageText", "pageMarkdown", "pageTables", "pageWords"])
def test_only_the_damaged_page_has_a_warning(member, warned):
    assert warned(with_second_page(FLIPPED), member) == [2]
    assert warned(with_second_page(SOUND), member) == []


def flushed():
    packer = zlib.compressobj()
    return packer.compress(CONTENT) + packer.flush(zlib.Z_SYNC_FLUSH)


@pytest.mark.parametrize(
    ("packed", "pages"),
    [(SOUND[:-4], []), (SOUND + b"\r\n", []), (flushed(), []), (b"", []), (SOUND[:-12], [2])],
    ids=["no checksum", "a line end", "never finished", "empty", "cut short"],
)
def test_a_careless_writer_s_stream_is_sound(packed, pages, warned):
    assert warned(with_second_page(packed)) == pages


@pytest.mark.parametrize(("packed", "pages"), [(SOUND, []), (FLIPPED, [2])])
def test_a_stream_in_ascii85_is_checked(packed, pages, warned):
    encoded = base64.a85encode(packed, wrapcol=20) + b"~>"
    assert warned(with_second_page(encoded, "/Filter[/ASCII85Decode/FlateDecode]")) == pages


@pytest.mark.parametrize(("packed", "pages"), [(SOUND, []), (FLIPPED, [2])])
def test_an_encrypted_file_is_checked(packed, pages, warned):
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(with_second_page(packed)))
    writer.encrypt("", "owner", algorithm="RC4-128")
    writer.write(file := io.BytesIO())
    assert warned(file.getvalue()) == pages


def test_each_page_that_shares_a_damaged_drawing_is_damaged(warned):
    pdf = Pdf().page(show("First"))
    drawn = pdf.drawing(pdf.form(FLIPPED, f"/BBox[0 0 612 792]{FLATE}"))
    assert warned(pdf.page(drawn).page(drawn).bytes()) == [2, 3]


def test_the_tools_flag_the_page(data, runtime):
    (data / "a.pdf").write_bytes(with_second_page(FLIPPED))
    tools = {tool.__name__: tool for tool in (*runtime.tools(), *runtime.tools("text"))}
    pages = json.loads(tools["read_pages"]("a.pdf"))["pages"]
    assert [page.get("damaged") for page in pages] == [None, True, None]
    assert "438" in pages[1]["markdown"]
    assert "checksum" in pages[1]["warning"]
    found = json.loads(tools["find_in_document"]("a.pdf", "448"))
    assert (found["damagedPages"], found["coverageComplete"]) == ([2], False)
    assert json.loads(tools["describe_document"]("a.pdf"))["damagedPages"] == [2]
    assert "wrong or missing: 2.]" in tools["pdf_extract_text"]("a.pdf")
