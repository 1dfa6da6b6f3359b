"""No text that Word shows is lost, and none that it does not show comes in."""

import re
import zipfile

import pytest
from helpers import SHARED, needs_documents, needs_shared, value_of, warnings_of
from libreoffice import needs_libreoffice, saved_as
from word_builder import (
    definition,
    docx,
    item,
    lvl,
    members,
    num,
    p,
    r,
    read,
    style,
    tags,
    tbl,
    tc,
    texts,
    tr,
    zipped,
)
from workbook_builder import container, xlsx

from capsand.capabilities import FileSystem

pytestmark = needs_documents

BOX = f"<w:txbxContent>{p('boxed')}</w:txbxContent>"
TEXT_BOX = (  # Word writes each twice, the second time for its older versions
    f'<w:r><mc:AlternateContent><mc:Choice Requires="wps"><w:drawing><wp:anchor><wps:txbx>{BOX}'
    "</wps:txbx></wp:anchor></w:drawing></mc:Choice><mc:Fallback><w:pict><v:shape><v:textbox>"
    f"{BOX}</v:textbox></v:shape></w:pict></mc:Fallback></mc:AlternateContent></w:r>"
)
NUMBERING = definition(0, lvl(0, "%1."), lvl(1, "%1.%2", "lowerLetter"))
NUMBERING += definition(1, lvl(0, "", "bullet")) + definition(2, lvl(0, "§ %1", "upperRoman", 4))
NUMBERING += num(1, 0) + num(2, 1) + num(3, 2) + num(4, 0, {0: tags(startOverride=1)})
STYLES = style("berschrift1", f"<w:pPr>{tags(outlineLvl=0)}</w:pPr>", name="Überschrift 1")
STYLES += style("Own", name="Own", basedOn="berschrift1")
FOOTNOTE = '<w:r><w:footnoteReference w:id="5"/></w:r>'
FOOTNOTES = f'<w:footnote w:id="5">{p("noted")}</w:footnote>'


def wrapped(tag, content):
    return f"<w:{tag}>{content}</w:{tag}>"


def control(content):
    return wrapped("sdt", wrapped("sdtContent", content))


def field(code, result):
    begin, separate, end = (
        f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>' for kind in ("begin", "separate", "end")
    )
    return f"{begin}<w:r><w:instrText>{code}</w:instrText></w:r>{separate}{r(result)}{end}"


DELETED = wrapped("del", "<w:r><w:delText>old</w:delText></w:r>")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (p("a", TEXT_BOX), ["a", "boxed"]),
        (control(p("a ", control(r("b")))), ["a b"]),
        (tbl(control(tr(control(tc("a")), "b"))), ["a\tb"]),
        (p("a ", wrapped("ins", r("new")), DELETED), ["a new"]),
        (p(wrapped("moveFrom", r("x")), "a ", wrapped("moveTo", r("x"))), ["a x"]),
        (p("a", more="<w:rPr><w:del/></w:rPr>") + p("b"), ["ab"]),
        (tbl(tr("gone", more="<w:del/>"), tr("kept")), ["kept"]),
        (p(wrapped("smartTag", r("a")), wrapped("customXml", r("b"))), ["ab"]),
        (p("on ", field("DATE", "1 May")), ["on 1 May"]),
        (p("10", r("3", vertAlign="superscript")), ["10³"]),
        (p("a", "<w:r><w:tab/><w:t>b</w:t><w:br/></w:r>", "c") + p(), ["a\tb\nc"]),
        (p("<m:oMath><m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r>"
           "</m:den></m:f></m:oMath>"), ["1/2"]),
    ],
)  # fmt: skip
def test_text_is_found_whatever_holds_it(body, expected):
    assert texts(body) == expected


def test_a_table_within_a_table_follows_it():
    word = read(tbl(tr("a", tc("b", tbl(tr("c", "d")))), tr(tc("wide", gridSpan=2))))
    assert word.tables() == [[["a", "b\nc | d"], ["wide", ""]], [["c", "d"]]]
    assert word.paragraphs(1, None) == ["a\tb / c | d", "wide\t"]


def test_links_and_notes_are_marked_and_text_stays_text():
    body = p(f'<w:hyperlink r:id="site">{r("here")}</w:hyperlink>', FOOTNOTE) + p("# *a*")
    word = read(body, links={"site": "https://example.org/a"}, footnotes=FOOTNOTES)
    assert word.markdown().split("\n\n") == [
        *["[here](https://example.org/a)[^1]", r"\# \*a\*", "[^1]: noted"]
    ]


def test_comments_and_headers_come_last():
    section = '<w:sectPr><w:headerReference w:type="default" r:id="header"/></w:sectPr>'
    comments = f'<w:comment w:id="0" w:author="QA">{p("why?")}</w:comment>'
    assert texts(p("a") + section, header=p("top"), comments=comments) == [
        *["a", "Comment by QA: why?", "Header: top"]
    ]


def test_headings_are_known_by_their_outline_level():
    body = p("A", pStyle="berschrift1") + p("text") + p("B", pStyle="Own") + p("C", outlineLvl=2)
    body += p("no heading", pStyle="Own", outlineLvl=9)
    word = read(body, styles=STYLES)
    assert word.outline() == [("A", 1, 0), ("B", 3, 0), ("C", 4, 2)]
    assert word.markdown() == "# A\n\ntext\n\n# B\n\n### C\n\nno heading"


LISTS = [(1, 0), (1, 1), (1, 1), (2, 0), (1, 0), (1, 1), (3, 0), (4, 0)]
LABELS = ["1.", "1.a", "1.b", "•", "2.", "2.a", "§ IV", "1."]


def test_lists_keep_their_numbers():
    body = "".join(item("x", *place) for place in LISTS)
    assert texts(body, numbering=NUMBERING) == [f"{label} x" for label in LABELS]


def test_a_strict_file_is_read_by_a_script(runtime, data):
    def strict(text):
        old = r"http://schemas.openxmlformats.org/(wordprocessingml|officeDocument)/2006/"
        return re.sub(old, r"http://purl.oclc.org/ooxml/\1/", text)

    parts = members(p("A", pStyle="berschrift1") + tbl(tr("b", "c")), styles=STYLES)
    (data / "a.docx").write_bytes(zipped({name: strict(text) for name, text in parts.items()}))
    source = """
with fs.openWord("a.docx").unwrap() as word:
    assert word.outline == [Word.Heading("A", 1, 0)]
    found = word.paragraphCount, word.paragraphs(2, 5), word.paragraphs(3), word.tables
found"""
    assert value_of(runtime, source) == (2, ["b\tc"], [], [[["b", "c"]]])


@pytest.mark.parametrize(
    ("look", "is_shown"), [({"vanish": 1}, False), ({"color": "FFFFFF"}, False), ({}, True)]
)
def test_text_that_is_not_shown_is_left_out_with_a_warning(runtime, data, look, is_shown):
    (data / "a.docx").write_bytes(docx(p("a", r("b", **look))))
    outcome = runtime.run("wordReader.open('a.docx').unwrap().markdown()")
    assert (outcome.value, len(warnings_of(outcome))) == (("ab", 0) if is_shown else ("a", 1))


def test_white_text_on_a_dark_cell_is_shown():
    cell = tc(p(r("a", color="FFFFFF")), more='<w:shd w:val="clear" w:fill="000080"/>')
    assert texts(tbl(tr(cell))) == ["a"]


@pytest.mark.sweep
@needs_libreoffice
def test_as_libreoffice_saves_it(data):
    body = p("A", pStyle="berschrift1") + "".join(item("x", *place) for place in LISTS)
    body += p("a ", wrapped("ins", r("new")), DELETED, FOOTNOTE) + tbl(
        tr("b", "c"), widths=[900] * 2
    )
    (data / "a.docx").write_bytes(
        docx(body, styles=STYLES, numbering=NUMBERING, footnotes=FOOTNOTES)
    )
    saved_as(data / "a.docx", "docx")
    saved_as(data / "a.docx", "doc")
    fs = FileSystem(data)
    with fs.openWord("a.docx").unwrap() as old, fs.openWord("saved/a.docx").unwrap() as new:
        assert (new.paragraphs(), new.outline) == (old.paragraphs(), old.outline)
    assert "old Word file" in fs.openWord("saved/a.doc").error


def with_document(text):
    return zipped(members("") | {"word/document.xml": text})


BAD = {
    "password": lambda: container("EncryptedPackage"),
    "old Word file": lambda: container("WordDocument"),
    "truncated": lambda: docx(p("a"))[:-40],
    "fs.openWorkbook": lambda: xlsx(""),
    "RTF": lambda: rb"{\rtf1 a}",
    "malformed": lambda: with_document("<w:document"),
    "entities": lambda: with_document('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'),
    "nested too deeply": lambda: docx("<w:sdt>" * 3000 + "</w:sdt>" * 3000),
    "zip bomb": lambda: with_document(bytes(130 << 20)),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_input_names_its_cause(data, cause):
    (data / "a.docx").write_bytes(BAD[cause]())
    failure = FileSystem(data).openWord("a.docx")
    assert cause in failure.error
    assert failure.code == ("encrypted_document" if cause == "password" else "invalid_document")


@needs_shared
@pytest.mark.parametrize("path", sorted(SHARED.glob("documents/*.docx")), ids=lambda p: p.name)
def test_other_peoples_files_lose_no_word(path):
    with zipfile.ZipFile(path) as archive:
        runs = re.findall(r"<w:t(?: [^>]*)?>([^<&]*)<", archive.read("word/document.xml").decode())
    with FileSystem(path.parent).openWord(path.name).unwrap() as word:
        for text in (" ".join(word.paragraphs()), word.markdown()):
            assert [w for w in re.findall("[A-Za-z]{3,}", " ".join(runs)) if w not in text] == []
