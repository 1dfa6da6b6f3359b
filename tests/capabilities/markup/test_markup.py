"""Displayed HTML and SVG are cleaned, and tables and charts come through."""

import re
from xml.etree import ElementTree

import attrs
import pytest
from forging import forging
from helpers import CAPSAND, needs_landlock, on_a_kernel_without, python, warnings_of

from capsand.capabilities.core.parsers import Parser
from capsand.capabilities.markup import cleaner
from capsand.runtime import SandboxRuntime
from capsand.runtime.cli import main

HTML, SVG, PLOTLY = "text/html", "image/svg+xml", "application/vnd.plotly.v1+json"
SCIENCE = ["numpy", "pandas", "matplotlib"]  # as in test_packages.py, to share its fork server
BOX = '<div class="S" style="contain: paint; overflow: auto">{}</div>'
ROOT = (
    '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" class="S"'
)
PICTURE = "data:image/png;base64,AAAA"


def show(runtime, kind, markup):
    return runtime.run("display({kind: markup}, raw=True)", inputs={"kind": kind, "markup": markup})


def cleaned(runtime, kind, markup):
    """The display's own class is shortened to S."""
    [forms] = show(runtime, kind, markup).displays
    return re.sub(r"capsand-\w{12}", "S", forms[kind])


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<b onclick='run()'>a</b><script>run()</script><!-- c -->", "<b>a</b>"),
        ("<title>t</title><iframe src=a>b</iframe><form><input>c</form>", "c"),
        ("<a href=' javascript:run()'>a</a>", '<a rel="noopener noreferrer">a</a>'),
        ("<a href=/logout>a</a>", '<a rel="noopener noreferrer">a</a>'),
        ("<a href=http://a.test>", '<a href="http://a.test" rel="noopener noreferrer"></a>'),
        (f"<img src=http://a.test/a><img src='{PICTURE}'>", f'<img><img src="{PICTURE}">'),
        ("<p id=config title='<i>'>", '<p id="S-config" title="&lt;i&gt;"></p>'),
        ("<pre>\n\n\n\n\n\na</pre>", "<pre>\n\n\n\n\na</pre>"),
        ("<p style='position:fixed'>", BOX.format('<p style="position:fixed"></p>')),
        ("<p class=overlay>", BOX.format('<p class="overlay"></p>')),
        ('<p style=\'a:u\\72l(/a);b:image-set("/a" 1x);c:var(--c,URL("/a"))\'>', "<p></p>"),
        (
            "<style>@import '/a'; body, #a > b, ~ p, {color:red;background:url(/a)}</style>",
            BOX.format("<style>.S body, .S #S-a > b {color:red}</style>"),
        ),
        ("<style>a{content:'\\3c/style>'}</style>", BOX.format("<style></style>")),
        ("<li><div><button><li></li></button></div></li>", "<li><div></div></li><li></li>"),
    ],
)
def test_html_can_run_nothing_load_nothing_and_style_only_itself(runtime, markup, expected):
    assert cleaned(runtime, HTML, markup) == expected


def test_svg_is_cleaned_and_stays_xml(data, isolation):
    runtime = SandboxRuntime(data, isolation=isolation)
    markup = """<?xml version="1.0"?>
<svg viewBox="0 0 1 1" onload="run()" transform="scale(9)" style="position:fixed;color:red">\
<script>run()</script><foreignObject><p>a</p></foreignObject><set attributeName="href" to="b"/>\
<use href="http://a.test/a#b"/><use xlink:href="#b" fill="url(/a)" mask="url('#b')"/>\
<text id="b">&#160;&lt;</text></svg>"""
    assert cleaned(runtime, SVG, markup) == (
        f'{ROOT} style="color:red" viewBox="0 0 1 1"><use></use>'
        '<use xlink:href="#S-b" mask="url(#S-b)"></use><text id="S-b">&#160;&lt;</text></svg>'
    )
    assert "may hold no script" in warnings_of(show(runtime, SVG, markup))[0]
    for wrong, said in ("<p>", "must start with"), ("<svg></svg><svg></svg>", "must be one"):
        outcome = show(runtime, SVG, wrong)
        assert (outcome.ok, outcome.displays, said in warnings_of(outcome)[0]) == (True, [], True)


def test_a_worker_cannot_go_round_the_cleaning(unrestricted):
    tell = "sys.modules['capsand.sandbox.script.host_client'].host.tell"
    message = "sys.modules['capsand.sandbox.protocol.messages'].Displayed"
    source = forging(f"{tell}({message}({{'text/html': 'a<script>run()</script>'}}, False))")
    assert unrestricted.run(source).displays == [{HTML: "a"}]


@pytest.mark.parametrize(
    "answer",
    ["<script>", '<p onclick="a">', "<p title=a>", '<a href="javascript:a">', '<p title="<">'],
)
def test_the_host_checks_what_the_cleaner_says(runtime, monkeypatch, answer):
    monkeypatch.setattr(cleaner.Cleaner, "ask", lambda *_: answer)
    outcome = show(runtime, HTML, "a")
    assert (outcome.displays, "could not be cleaned" in outcome.warnings[0]) == ([], True)


def test_markup_that_takes_too_long_is_left_out(runtime, monkeypatch):
    source = "display({'text/plain': 'a', 'text/html': '<div>' * 1_000_000}, raw=True)"
    assert runtime.run(source, seconds=0.2).error.kind == "timeout"
    under = Parser.under
    monkeypatch.setattr(Parser, "under", lambda *given: attrs.evolve(under(*given), seconds=0.1))
    outcome = runtime.run(source)
    assert (outcome.displays, "took over" in outcome.warnings[0]) == ([{"text/plain": "a"}], True)


def test_cleaning_can_be_turned_off(data, capfd):
    assert cleaned(SandboxRuntime(data, raw_displays=True), HTML, "<script>") == "<script>"
    main(["run", "--json", "--raw-displays", "-c", "display({'text/html': '<x>'}, raw=True)"])
    assert '"<x>"' in capfd.readouterr().out
    with pytest.raises(TypeError, match="True or False"):
        SandboxRuntime(data, raw_displays="false")


def test_plotlys_own_type_is_parsed(runtime):
    assert show(runtime, PLOTLY, {"data": []}).displays == [{PLOTLY: {"data": []}}]


@pytest.mark.sweep
def test_a_run_that_shows_no_markup_loads_no_cleaner(data):
    host = """
import sys
from capsand.runtime import SandboxRuntime
SandboxRuntime(sys.argv[1]).run("display(1)")
print([name for name in sys.modules if {"markup", "nh3", "http", "httpx2"} & {*name.split(".")}])
"""
    assert python(host, data).stdout == "[]\n"


@pytest.mark.sweep
def test_it_is_cleaned_where_a_worker_can_open_no_file():
    source = "display({'text/html': '<svg><style>a{b:c}</style><script>'}, raw=True)"
    done = on_a_kernel_without("landlock,traps", CAPSAND, "run", "--json", "-c", source)
    assert "a {b:c}</style></svg>" in done.stdout, done.stderr


def both_ways(data, kind, source, modules):
    """Return what the script displayed, as it wrote it and as it was cleaned."""
    outcome = SandboxRuntime(data, modules=modules).run(f"{source}\ndisplay(shown)\nmarkup")
    assert (outcome.error, outcome.warnings) == (None, [])
    return outcome.value, re.sub(r"\.?capsand-\w{12}[- ]", "", outcome.displays[0][kind])


@needs_landlock
@pytest.mark.sweep
def test_a_frame_keeps_its_table(data):
    source = """
import pandas as pd
labels = pd.MultiIndex.from_product([["a<b", "c"], [1, 2]])
shown = pd.DataFrame(1, labels, labels)
markup = shown.to_html()
"""
    written, kept = both_ways(data, HTML, source, SCIENCE)
    assert re.sub(' halign="left"', "", written) in kept  # which no browser knows
    assert ".dataframe thead tr th {text-align: left}" in kept


@needs_landlock
@pytest.mark.sweep
def test_a_styler_keeps_its_styles(data):
    source = """
import pandas as pd
shown = pd.DataFrame({"a": [1, 2], "b": [3, 4]}).style.set_uuid("u").bar("a").highlight_max("b")
markup = shown.to_html()
"""
    written, kept = both_ways(data, HTML, source, [*SCIENCE, "jinja2"])
    assert len(parts := re.findall(r"(?m)^#.*(?= \{)|(?<=^  )\w.*(?=;$)|<td.*", written)) > 10
    assert [part for part in parts if part.replace('" >', '">') not in kept] == []


@needs_landlock
@pytest.mark.sweep
def test_a_chart_keeps_all_that_is_drawn(data):
    source = """
import io, matplotlib.pyplot as plt
from IPython.display import SVG
figure, (a, b, c) = plt.subplots(3)
a.plot([1, 3], "o--", label="$x^2$"), a.legend(), a.bar([1], [2], hatch="/", alpha=0.5)
b.imshow([[1, 2]]), c.pcolormesh([[1, 2], [3, 4]], shading="gouraud")
figure.savefig(file := io.StringIO(), format="svg")
shown = SVG(markup := file.getvalue())
"""

    def drawn(markup):
        parts = [part for part in ElementTree.fromstring(markup) if "metadata" not in part.tag]
        return [
            (each.tag, {name: re.sub(r"[\s;]", "", value) for name, value in each.items()})
            for part in parts
            for each in part.iter()
            if not each.tag.endswith("style")
        ]

    written, kept = both_ways(data, SVG, source, SCIENCE)
    assert drawn(kept) == drawn(written)
    assert "* {stroke-linejoin: round; stroke-linecap: butt}" in kept
