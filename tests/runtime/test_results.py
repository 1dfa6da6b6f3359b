"""Displays, notebook cells, the standard error and exit code, and the time zone."""

import base64
import io
import json
import subprocess
import sys

import pytest
from forging import forging
from helpers import failure_of, needs_landlock, value_of, warnings_of
from PIL import Image

from capsand.runtime import Limits, SandboxRuntime
from capsand.runtime.cli import main
from capsand.sandbox.protocol.messages import MOST_DISPLAYED_CHARS

PLAIN, HTML, JSON, PNG = "text/plain", "text/html", "application/json", "image/png"
SCIENCE = ["numpy", "pandas", "matplotlib"]  # as in test_packages.py, to share its fork server
IMPORTS = "import numpy as np, pandas as pd, matplotlib.pyplot as plt\n"
FRAME = "pd.DataFrame({'n': [1, None]}, index=['Oslo', 'Bern'])"
LINES = "        n\nOslo  1.0\nBern  NaN"


@pytest.fixture
def notebook(data):
    return SandboxRuntime(data, notebook=True)


@pytest.fixture
def science(data):
    return SandboxRuntime(data, modules=SCIENCE)


@pytest.fixture
def science_notebook(data):
    return SandboxRuntime(data, modules=SCIENCE, notebook=True)


def shown(runtime, source):
    outcome = runtime.run(source)
    assert (outcome.error, warnings_of(outcome)) == (None, []), outcome.text()
    return outcome.displays


def sizes(outcome):
    return [Image.open(io.BytesIO(png)).size for png in outcome.images]


def test_an_object_gives_the_forms_that_it_has_and_one_that_fails_costs_no_other(runtime):
    source = """
class Rich:
    def __repr__(self): return "rich"
    def _repr_mimebundle_(self, **_): return {"text/html": "<b>", "audio/wav": "x"}, {}
    def _repr_html_(self): return "gives way to the bundle"
    def _repr_json_(self): return {"a": [1]}
    def _repr_markdown_(self): return None
    def _repr_latex_(self): return 1 / 0
display(Rich(), Rich)
display(Rich(), include=["text/html"])
"""
    outcome = runtime.run(source)
    assert outcome.displays == [
        {PLAIN: "rich", JSON: {"a": [1]}, HTML: "<b></b>"},
        {PLAIN: "<class '__main__.Rich'>"},
        {HTML: "<b></b>"},
    ]
    assert outcome.stdout == "rich\n<class '__main__.Rich'>\n"
    assert "Rich._repr_latex_ was left out: ZeroDivisionError" in outcome.warnings[0]


def test_ipython_display_needs_no_ipython(data, isolation):
    Image.new("RGB", (3, 2)).save(data / "dot.png")
    png = (data / "dot.png").read_bytes()
    source = """
from IPython.display import HTML, Image, Markdown, clear_output, display
display(Markdown("# A"), Image("dot.png"))
clear_output()
stdout.image(fs.readBytes("dot.png").unwrap())
display(HTML("<i>"))
"""
    outcome = SandboxRuntime(data, isolation=isolation).run(source)
    assert outcome.displays == [
        {PLAIN: "# A", "text/markdown": "# A"},
        {PLAIN: "<IPython.core.display.Image object>", PNG: png},
        {PNG: png},
        {PLAIN: "<i>", HTML: "<i></i>"},
    ]
    assert outcome.images == [png, png]
    assert base64.b64decode(outcome.to_dict()["displays"][1][PNG]) == png


def test_display_needs_stdout_and_gives_way_to_the_applications_names(data, runtime):
    assert value_of(runtime, "display", display=3) == 3
    assert value_of(SandboxRuntime(data, capabilities={"display": abs}), "display(-2)") == 2
    silent = SandboxRuntime(data, capabilities={"stdout": None}, notebook=True)
    assert "stdout is not granted" in failure_of(silent, "display(1)").message
    assert silent.run("1").text() == "Value: 1"


def test_displays_are_bounded(data):
    runtime = SandboxRuntime(data, limits=Limits(output_chars=100))
    many = runtime.run("display(*range(1001))")
    assert (len(many.displays), many.warnings) == (
        1000,
        ["Only the first 1000 displays were kept."],
    )
    half = MOST_DISPLAYED_CHARS // 2
    large = runtime.run(
        f"display(*[{{'text/plain': 'p' * 200, 'text/html': 'h' * {half}}}] * 2, raw=True)"
    )
    assert [list(forms) for forms in large.displays] == [[PLAIN, HTML], [PLAIN]]
    assert "100 characters truncated" in large.displays[0][PLAIN]
    assert "text/html was left out" in large.warnings[0]


def test_the_host_takes_no_display_on_trust(unrestricted):
    def forged(forms):
        tell = "sys.modules['capsand.sandbox.script.host_client'].host.tell"
        message = f"sys.modules['capsand.sandbox.protocol.messages'].Displayed({forms!r}, True)"
        return unrestricted.run(forging(f"{tell}({message})"))

    assert forged({JSON: "[NaN]"}).displays == [{JSON: ["nan"]}]
    for text in ("{", "[" * 500 + "]" * 500, "[" * 100_000):
        assert "too deep, or not JSON" in forged({JSON: text}).warnings[0]
    for forms in ({PNG: "no picture"}, {HTML: 1}):
        assert forged(forms).error.kind == "crash"


@pytest.mark.parametrize(
    ("source", "value", "text"),
    [
        ("'a'", "a", "'a'"),
        ("Ok(2)  # ;", 2, "2"),
        ("'é';  # quiet", "é", "Done, with no output."),
        ("None", None, "Done, with no output."),
        ("range", "<class 'range'>", "<class 'range'>"),
        ("def runTask(): return 3", 3, "Value: 3"),
        ("n = 7\n(n\n%n), '''\n%cd'''", (0, "\n%cd"), "(0, '\\n%cd')"),
    ],
)
def test_a_cell_displays_its_last_expression_once(notebook, source, value, text):
    outcome = notebook.run(source)
    assert (outcome.value, outcome.text()) == (value, text)
    assert outcome.displays == ([{PLAIN: text}] if outcome.stdout else [])


@needs_landlock
def test_a_frame_is_shown_with_its_index(science, science_notebook):
    [forms] = shown(science_notebook, IMPORTS + FRAME)
    assert forms[PLAIN] == LINES
    assert forms[JSON] == {"columns": ["n"], "index": ["Oslo", "Bern"], "data": [[1], [None]]}
    assert "<th>Oslo</th>" in forms[HTML]
    outcome = science.run(IMPORTS + FRAME)
    assert (outcome.value, outcome.displays) == (LINES, [])
    assert outcome.text().startswith(f"Value:\n{LINES}\nWarning: A DataFrame can't leave")
    assert science.run(repr("a\nb")).text() == "Value: 'a\\nb'"


@needs_landlock
def test_a_large_table_is_cut_and_says_its_true_size(science):
    source = """
days = pd.Series(pd.to_datetime(["2026-01-02", None]), [["a", "a"], [1, np.inf]], name="day")
display(days, pd.DataFrame(np.zeros((5000, 2))), pd.DataFrame(np.zeros((300, 150))))
"""
    days, long, wide = shown(science, IMPORTS + source)
    assert days[JSON]["index"] == [["a", 1], ["a", "inf"]]
    assert days[JSON]["data"] == [["2026-01-02T00:00:00"], [None]]
    for forms, shape, kept in [(long, [5000, 2], (1000, 2)), (wide, [300, 150], (200, 100))]:
        table = forms[JSON]
        assert (table["shape"], (len(table["data"]), len(table["columns"]))) == (shape, kept)
        assert forms[PLAIN].endswith(f"[{shape[0]} rows x {shape[1]} columns]")


@needs_landlock
def test_a_cell_shows_each_open_figure_once_and_closes_it(science, science_notebook):
    draw = IMPORTS + "figure = plt.figure(figsize=(1, 1))\nplt.axis('off')\n"
    with science_notebook.session() as session:
        for ending in ("", "figure", "plt.show()", "plt.figure();", "1 / 0"):
            outcome = session.run(draw + ending)
            assert [forms[PNG] for forms in outcome.displays if PNG in forms] == outcome.images
            assert len(outcome.images) == 1, ending
            assert session.run("plt.get_fignums()").value == []
    assert science.run(draw).images == []


@needs_landlock
def test_pillow_shows_its_images(science):
    source = (
        "from PIL import Image\nImage.new('CMYK', (3, 2)).show()\ndisplay(Image.new('P', (4, 1)))"
    )
    outcome = science.run(source)
    assert (sizes(outcome), outcome.stdout) == ([(3, 2), (4, 1)], "<Image mode=P size=4x1>\n")


@pytest.mark.parametrize(
    "source",
    [
        "print('é', file=sys.stderr)",
        "sys.exit(3)",
        "sys.exit(-1)",
        "sys.stderr.write('first ')\nsys.exit('no input')",
        "sys.stderr.write('x' * 30_000)",
        "def f():\n    raise ValueError('v')\ntry:\n    {}[1]\nexcept KeyError:\n    f()",
        "x = (",
    ],
)
def test_stderr_and_the_exit_code_are_those_of_python(runtime, tmp_path, source):
    (script := tmp_path / "script.py").write_text(source := f"import sys\n{source}\n")
    real = subprocess.run([sys.executable, "-I", script], capture_output=True, encoding="utf-8")
    outcome = runtime.run(source)
    assert outcome.exit_code == real.returncode
    assert outcome.stderr == real.stderr.replace(str(script), "<script>")


def test_the_exit_code_of_other_endings(unrestricted):
    assert unrestricted.run("import os\nos._exit(4)").exit_code == 4
    assert unrestricted.run("while True: pass", seconds=0.05).exit_code == -9
    with unrestricted.session() as session:
        steps = [session.run(each) for each in ("exit('bye')", "exit(3)", "Err('no')", "1")]
    expected = [(1, "bye\n", []), (3, "", []), (1, "line 1: no\n", []), (0, "", [])]
    assert [(step.exit_code, step.stderr, step.warnings) for step in steps] == expected


@needs_landlock
def test_the_time_zone_is_the_runtimes_own(data, isolation):
    source = """
import datetime, time
time.tzname, [datetime.datetime(2026, m, 1).astimezone().strftime("%z") for m in (1, 7)]
"""
    oslo = SandboxRuntime(data, isolation=isolation, timezone="Europe/Oslo")
    plain = SandboxRuntime(data, isolation=isolation)
    before = value_of(plain, source)
    assert value_of(oslo, source) == (("CET", "CEST"), ["+0100", "+0200"])
    assert value_of(plain, source) == before


@pytest.mark.parametrize("name", ["", "Europe", "Mars/Olympus", "../zoneinfo/UTC", "leapseconds"])
def test_an_unknown_time_zone_is_refused(data, name):
    with pytest.raises(ValueError, match="there is no time zone"):
        SandboxRuntime(data, timezone=name)


@needs_landlock
def test_the_command_line_has_both_options(capfd):
    command = ["run", "--notebook", "--timezone=Asia/Tokyo", "-c", "import time\ntime.tzname[0]"]
    assert (main(command), capfd.readouterr().out) == (0, "'JST'\n")
    main([*command, "--json"])
    assert json.loads(capfd.readouterr().out)["displays"] == [{PLAIN: "'JST'"}]
