"""`search` finds what a person would say is there."""

import subprocess
import sys
import unicodedata

import pytest
from pdf_builder import Pdf, opened, show
from PIL import Image

from capsand.capabilities import PDF, Err, Ok
from capsand.capabilities.pdf.search import Query, search
from capsand.capabilities.pdf.worker.texts.matching import Matcher


class Pages:
    def __init__(self, *texts):
        self.texts, self.pageCount = texts, len(texts)

    def pageText(self, page):
        text = self.texts[page - 1]
        return Err("damaged", "invalid_pdf") if text is None else Ok(text)

    def needsOcr(self, page):
        return False


def test_a_real_file_is_searched_across_lines_hyphens_and_accents(tmp_path):
    pdf = Pdf()
    pdf.mapped_font("M", {"1": "e\u0301", "2": "\ufb01"})
    pdf.page(show("Title", "We left the har-", "bour at dawn", "and went north-", "east."))
    pdf.page(pdf.image(Image.new("L", (9, 9)), 612, 792))
    pdf.page(show("The caf1 by the Harbour 2lls.", font="M"))
    with opened(tmp_path, pdf) as document:
        assert document.search("harbour").unwrap() == PDF.Found(
            [
                PDF.Match(1, 2, "We left the har- bour at dawn"),
                PDF.Match(3, 1, "The cafe\u0301 by the Harbour fills."),
            ],
            truncated=False,
            pagesNeedingOcr=[2],
        )
        for query, page in {"dawn and": 1, "north-east": 1, "café": 3, "ﬁlls": 3}.items():
            assert [match.page for match in document.search(query).unwrap().matches] == [page]
        assert len(document.search("Harbour", caseSensitive=True).unwrap().matches) == 1
        for bad in ({"query": " "}, {"query": "x" * 1001}, {"query": "a", "limit": 0}):
            assert document.search(**bad).code == "invalid_argument"


@pytest.mark.parametrize(
    ("query", "text", "count"),
    [
        ("a.c", "abc a.c", 1),
        ("(1+1) [x] \\d $5*", "so (1+1) [x] \\d $5* is", 1),
        ("aa", "aaaa", 2),
        ("two  words\n", "two\u00a0words, two \n\n\n\n words, twowords", 2),
        ("harbour", "har-\nbour har\u2010\nbour har-bour har\nbour", 2),
        ("har- bour", "har-\nbour", 1),
        ("1990-1995", "1990-\n1995 1990\u20101995", 2),
        ("19901995", "1990-\n1995", 0),
        ("e\u0301te\u0301", "ÉTÉ été e\u0301te\u0301 ete", 3),
        ("cafe", "café cafe\u0301 cafe", 1),
        ("STRASSE", "Straße", 1),
        ("οδός", "ΟΔΌΣ", 1),
        ("istanbul", "İstanbul", 1),
        ("港口", "港\n口", 1),
        ("737-8", "737–8 737—8 737−8 737‑8 737–\n8 737 8 7378", 5),
        ("737–8", "737-8", 1),
        ("(4,100)", "(4,100) (4,100 ) ( 4,100 ) 4,100", 3),
        ("$ 214", "$214 $ 214 214", 2),
        ("$(9)", "$ (9 ) $9", 1),
        ("welcome", "wel—\ncome", 0),
        ("operator's", "operator’s operatorʼs operator´s operator”s operators", 3),
        ("“so”", '"so" „so“ «so» ‘so’', 3),
        ("CO2", "CO₂ CO² CO2", 3),
        ("12 m2", "12 m² 1² m²", 1),
        ("m²", "m² m2 m₂", 2),
        ("s-1", "s⁻¹", 1),
        ("106", "10⁶ 1⁰⁶ 10₆", 0),
        ("10⁶", "106 10₆ 10⁶", 1),
        ("10^-6", "10⁻⁶ 10^-6 10-6", 2),
        ("2501", "250¹", 0),
        ("250", "250¹", 1),
        ("2021.5", "in 2021.⁵", 0),
        ("²", "2 ²", 1),
        ("needle", "x" * 9997 + "needle" + "x" * 9997 + "needle", 2),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_what_matches(query, text, count):
    assert len(search(Pages(text), query, False, 200, "kernel").matches) == count


def test_a_whole_line_matches_in_the_same_ways():
    text = "The operator’s 737–8, in m²\nThe operator’s 737–8, in m² too\n10⁶"
    assert [
        n for n, _ in Query("The operator's 737-8, in m2", True, whole_line=True).find(text)
    ] == [1]
    assert not any(Query("106", True, whole_line=True).find(text))


@pytest.mark.parametrize(("query", "count"), [("GRAIN", 1), ("Grain", 0), ("BARLEY", 0)])
def test_a_script_is_told_when_only_the_case_kept_it_from_a_match(query, count, runtime):
    outcome = runtime.run(f"fs.openPDF('report.pdf').unwrap().search('{query}', True).isOk")
    assert sum("caseSensitive=False finds it on page 2" in w for w in outcome.warnings) == count


@pytest.mark.parametrize("filler", ["a ", "ß ", "e\u0301 "])
def test_the_context_of_a_long_line_is_the_text_around_the_match(filler):
    line = filler * 300 + "the Needle here " + "z" * 500
    [match] = search(Pages(f"first\n\n{line}\nlast"), "needle", False, 200, "kernel").matches
    assert match.line == 3
    assert "the Needle here" in match.context
    assert len(match.context) < 300


@pytest.mark.parametrize(("limit", "count", "truncated"), [(2, 2, True), (3, 3, False)])
def test_only_a_match_that_is_left_out_truncates(limit, count, truncated):
    found = search(Pages("ab ab", None, "ab", ""), "ab", False, limit, "kernel")
    assert (len(found.matches), found.truncated, found.pagesNeedingOcr) == (count, truncated, [2])


def test_each_match_on_one_long_line_has_its_own_context():
    line = "".join(f"Straße e\u0301 key{n:04} " for n in range(3000))
    contexts = [context for _, context in Query("key", False).find(line)]
    assert len(contexts) == 3000
    for n, context in enumerate(contexts[10:], 10):
        assert context.index(f"key{n:04}") in (99, 100)


def test_a_long_run_of_accents_is_searched():
    """At this size, quadratic code would take many minutes."""
    assert len(list(Query("key", False).find("a" + "\u0301\u0316" * 250_000 + " key"))) == 1


@pytest.mark.parametrize("word", ["ệ", "각"])
def test_a_letter_in_parts_is_found_wherever_it_stands(word):
    for before in range(200):
        assert any(Matcher(word, True).find(" " * before + unicodedata.normalize("NFD", word)))


def test_the_host_loads_no_code_that_parses_a_document_s_text(data):
    program = (
        "import sys; from capsand.capabilities import PdfiumReader\n"
        "found = PdfiumReader(sys.argv[1]).open('report.pdf').unwrap().search('grain').unwrap()\n"
        "print(found.matches[0].page, [name for name in sys.modules if 'pdf.worker' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", program, data], text=True) == "2 []\n"
