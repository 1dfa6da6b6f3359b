"""The benchmark's judges accept what is right in any convention, and nothing else."""

import subprocess
import sys

import pytest
from helpers import PROJECT

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(PROJECT)
    from benchmarks.pdf_quality import compare, engines, facts, papers, statements
    from benchmarks.pdf_quality.amounts import placements
    from benchmarks.pdf_quality.content import parse
    from benchmarks.pdf_quality.grids import Cell, Grid, across

STATEMENT = Grid(
    [
        [Cell(), *across("Year ended", 2)],
        [Cell(), Cell("2024"), Cell("2023")],
        [Cell("Net sales"), Cell("$250", mark="1", number="250"), Cell("$(71)", number="71")],
        [Cell("Rent"), Cell(), Cell("93", number="93")],
    ],
    header_rows=2,
    label_columns=1,
)


def markdown(table):
    """Rows are parted by semicolons."""
    head, *rows = (f"|{row}|" for row in table.split(";"))
    return "\n".join([head, "|" + "-|" * (head.count("|") - 1), *rows])


@pytest.mark.parametrize(
    ("table", "verdicts"),
    [
        ("|Year ended|;|2024|2023;Net sales|$250¹|$(71);Rent||93", "right right right"),
        ("|Year ended 2024|2023;Net sales|250<sup>1</sup>|~~(71)~~;Rent||93", "right right right"),
        ("||Year ended|||;|2024||2023||;Net sales|$|250|$|(71|);Rent|||93||", "right right right"),
        ("||Year ended;|2024|2023;Net||;sales|250|(71);Rent||93", "right right right"),
        ("|Ye end|ar ed;|2024|2023;Net sales|250|_−_71;Rent||93", "right right right"),
        ("|Year ended|;|2024|2023;Net sales|250|(71);Rent|93|", "right right wrong"),
        ("|Year ended|;|2023|2024;Net sales|250|(71);Rent||93", "wrong wrong wrong"),
        ("|Year ended|;|2024|2023;Rent|250|(71);Net sales||93", "wrong wrong wrong"),
        ("|Year ended|;|2024|2023;Net sales|2501|71;Rent||93", "wrong wrong right"),
        ("|Year ended|;|2024|2023;Net sales||250 (71);Rent||93", "wrong wrong right"),
        ("|Year ended|;|2024|2023;Net sales|250|(71);||93", "right right missing"),
        ("Net sales|250|(71);Rent||93", "missing missing missing"),
        ("a|b;c|d", "missing missing missing"),
    ],
)
def test_where_amounts_stand(table, verdicts):
    found = placements(parse(markdown(table)).tables, [STATEMENT])
    assert [placement.verdict for placement in found] == verdicts.split()


@pytest.mark.parametrize("generator", [statements, papers])
def test_the_truth_of_a_generated_page_is_judged_right(generator):
    for seed in range(12):
        grids = generator.generate(str(seed)).grids
        found = placements([grid.texts() for grid in grids], grids)
        assert {placement.verdict for placement in found} == {"right"}, seed


FACTS = {
    "cells": [{"text": "-1.5", "left": "7", "header": "Net margin", "label": "North"}],
    "present": ["rose to 10 m²"],
    "order": [["North", "rose"]],
    "absent": ["Annual report", "7"],
}
TABLE = "||Net;Region|Sites|margin;North|7|−1.5"
PAGE = f"{markdown(TABLE)}\n\n![](figure)\n\nIt **rose** to 10 m².\n\n"


@pytest.mark.parametrize(
    ("text", "failed"),
    [
        (PAGE, ""),
        (PAGE.replace("−1.5", "1.5"), "table"),
        (PAGE.replace("1.5", "15"), "table"),
        (PAGE.replace("Sites|margin", "margin|Sites"), "table"),
        (PAGE.replace("|7|", "|8|"), "table"),
        (PAGE.replace("North", "South"), "table order"),
        (PAGE.replace("10", "1 0"), "text"),
        (f"Rose\n\n{PAGE}", "order"),
        (f"# ANNUAL REPORT\n\n{PAGE}7", "margin margin"),
        ("", "table text order margin margin"),
    ],
)
def test_facts_about_a_page(text, failed):
    assert [check.kind for check in facts.checks(FACTS, text) if not check.holds] == failed.split()


@pytest.mark.parametrize("name", ["seen", "held_back"])
def test_no_labelled_fact_is_skipped_for_a_misspelt_key(name):
    pages = [page for pages in facts.load(name).values() for page in pages]
    assert {key for page in pages for key in page} == {"page", *FACTS}
    keys = {key for page in pages for cell in page.get("cells", ()) for key in cell}
    assert keys == {"text", "left", "right", "above", "below", "header", "label"}


def test_a_figure_is_no_text():
    content = parse("![](page-1-figure-1.png)\n\nA ~~struck~~ word\n\n![A chart](figure)")
    assert content.paragraphs == ["astruckword"]


def test_each_fact_about_a_filing_has_known_keys():
    cells = [cell for pages in facts.load("filings").values() for cell in pages[0]["cells"]]
    assert len(cells) == 75
    assert set().union(*cells) == {"text", "left", "right", "above", "below", "header", "label"}


def test_the_comparison_names_a_document_that_got_worse_unless_it_is_held_back():
    def read(table):
        pages = [markdown(table)]
        return {"pages": pages, "measures": compare.measure(pages)}

    apart, fused = read("Item|2031;Loans|$ 709;Other|22"), read("Item|2031;Loans Other|$ 709 22")
    before = {"a.pdf": fused, "b.pdf": apart, "c.pdf": apart, "nike-90.pdf": apart}
    after = {"a.pdf": apart, "b.pdf": fused, "c.pdf": apart, "nike-90.pdf": fused}
    lines, is_worse = compare.differences(before, after, shows_lines=False)
    assert is_worse
    assert [line.split()[:2] for line in lines[:-1]] == [["WORSE", "b.pdf"], ["changed", "a.pdf"]]
    assert not compare.differences(before, before, shows_lines=True)[1]


def test_the_cpu_time_of_a_process_that_has_ended_is_counted():
    before = engines.cpu_seconds_so_far()
    burn = "import time\nwhile time.process_time() < 0.3: pass"
    subprocess.run([sys.executable, "-c", burn], check=True)
    assert engines.cpu_seconds_so_far() - before > 0.25
