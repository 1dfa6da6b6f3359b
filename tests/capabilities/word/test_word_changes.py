"""A tracked change that nobody has accepted never passes for settled text."""

import pytest
from helpers import needs_documents, value_of, warnings_of
from word_builder import definition, docx, in_list, item, lvl, num, p, r, read, tbl, tc, tr

pytestmark = needs_documents

GONE = '<w:del w:author="Seller"/>'


def ins(content, tag="ins"):
    return f'<w:{tag} w:author="Buyer">{content if "<" in content else r(content)}</w:{tag}>'


def cut(content, tag="del"):
    run = content if "<" in content else r(content).replace("w:t", "w:delText")
    return f'<w:{tag} w:author="Seller">{run}</w:{tag}>'


CAP = p("Capped at ", cut("two million"), ins("fifty thousand"), " pounds.")


def test_a_script_sees_both_wordings_and_is_warned_of_the_plain_one(runtime, data):
    (data / "a.docx").write_bytes(docx(p("Terms") + CAP))
    source = "word = fs.openWord('a.docx').unwrap()\n"
    changes = "[Word.Change('deletion', 'two million', 'Seller', 2), "
    changes += "Word.Change('insertion', 'fifty thousand', 'Buyer', 2)]"
    assert value_of(runtime, f"{source}word.changes == {changes}") is True
    outcome = runtime.run(source + "word.markdown()")
    assert outcome.value.endswith("at <del>two million</del><ins>fifty thousand</ins> pounds.")
    assert not warnings_of(outcome)
    outcome = runtime.run(source + "word.paragraphs(2)")
    assert outcome.value == ["Capped at fifty thousand pounds."]
    assert "nobody has accepted: 2" in warnings_of(outcome)[0]
    assert warnings_of(runtime.run(source + "word.tables"))


def test_a_file_with_no_changes_has_no_warning(runtime, data):
    (data / "a.docx").write_bytes(docx(p("a <ins>b")))
    source = (
        "word = fs.openWord('a.docx').unwrap()\nword.paragraphs(), word.changes, word.markdown()"
    )
    outcome = runtime.run(source)
    assert (outcome.value, warnings_of(outcome)) == ((["a <ins>b"], [], r"a \<ins>b"), [])


MATH = "<m:oMath><m:r><m:t>x=</m:t></m:r>{}{}</m:oMath>".format(
    cut("<m:r><m:t>1</m:t></m:r>"), ins("<m:r><m:t>2</m:t></m:r>")
)
FIELD = cut(
    '<w:r><w:fldChar w:fldCharType="begin"/><w:delInstrText>REF a</w:delInstrText>'
    '<w:fldChar w:fldCharType="separate"/><w:delText>4.1</w:delText>'
    '<w:fldChar w:fldCharType="end"/></w:r>'
)
BOX = f"<w:r><w:pict><w:txbxContent>{p('boxed')}</w:txbxContent></w:pict></w:r>"


@pytest.mark.parametrize(
    ("body", "paragraphs", "markdown", "changes"),
    [
        (p(cut("old"), more=f"<w:rPr>{GONE}</w:rPr>") + p("b"), ["b"], "<del>old</del>\n\nb",
         [("deletion", "old", 1)]),
        (p("a", more=f"<w:rPr>{GONE}</w:rPr>") + p("b"), ["ab"], "a<del>¶</del>b",
         [("deletion", "¶", 1)]),
        (p(cut(r("x"), "moveFrom"), "a") + p(ins("x", "moveTo")), ["a", "x"],
         "<del>x</del>a\n\n<ins>x</ins>", [("deletion", "x", 1), ("insertion", "x", 2)]),
        (p("a", ins(cut("*b*"))), ["a"], r"a<del>\*b\*</del>", [("deletion", "*b*", 1)]),
        (p("10", ins(r("3", vertAlign="superscript"))), ["10³"], "10<ins>³</ins>",
         [("insertion", "³", 1)]),
        (p("see ", FIELD, "it"), ["see it"], "see <del>4.1</del>it", [("deletion", "4.1", 1)]),
        (p(MATH), ["x=2"], "<del>x=1</del><ins>x=2</ins>",
         [("deletion", "x=1", 1), ("insertion", "x=2", 1)]),
        (p("a", cut(BOX)), ["a"], "a\n\n<del>boxed</del>", [("deletion", "boxed", 1)]),
    ],
)  # fmt: skip
def test_a_change_is_found_whatever_holds_it(body, paragraphs, markdown, changes):
    word = read(body)
    assert (word.paragraphs(1, None), word.markdown()) == (paragraphs, markdown)
    assert [(kind, text, number) for kind, text, _, number in word.changes()] == changes


def test_rows_and_cells_may_be_inserted_or_deleted():
    rows = tr("a", tc(p(cut("1")), p("2"))), tr("b", "3", more=GONE)
    word = read(tbl(*rows, tr("c", tc("4", more="<w:cellDel/>"), more="<w:ins/>")))
    assert word.tables() == [[["a", "2"], ["c", ""]]]
    assert word.paragraphs(1, None) == ["a\t2", "c\t"]
    assert word.markdown().split("\n") == [
        *["| a | <del>1</del><br>2 |", "| --- | --- |", "| <del>b</del> | <del>3</del> |"],
        "| <ins>c</ins> | <del>4</del> |",
    ]
    assert read(tbl(tr("b", more=GONE))).tables() == []


def test_what_is_deleted_takes_no_number():
    note = '<w:r><w:footnoteReference w:id="{}"/></w:r>'.format
    notes = "".join(f'<w:footnote w:id="{n}">{p(text)}</w:footnote>' for n, text in enumerate("xy"))
    body = p(cut("old"), cut(note(0)), more=f"{in_list(1)}<w:rPr>{GONE}</w:rPr>") + item("b")
    numbering = definition(0, lvl(0, "%1.")) + num(1, 0)
    word = read(body + p("c", note(1)), numbering=numbering, footnotes=notes)
    assert word.paragraphs(1, None) == ["1. b", "c[^1]", "[^1]: y"]
    assert word.markdown().split("\n\n") == [
        *["<del>old[^deleted]</del>", "1. b", "c[^1]", "[^deleted]: <del>x</del>", "[^1]: y"]
    ]


def test_a_header_may_have_changes():
    section = '<w:sectPr><w:headerReference w:type="default" r:id="header"/></w:sectPr>'
    word = read(p("a") + section, header=p(cut("Draft")))
    assert (word.paragraphs(1, None), word.markdown()) == (["a"], "a\n\nHeader: <del>Draft</del>")
