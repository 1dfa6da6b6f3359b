"""Displays that need a package outside the extra `dev`, or a font of the system."""

import glob
import io

import pytest
from PIL import Image

from capsand.runtime import SandboxRuntime

PLAIN, HTML, JSON = "text/plain", "text/html", "application/json"


def cell(folder, source, *modules):
    outcome = SandboxRuntime(folder, modules=modules, notebook=True).run(source, seconds=120)
    assert outcome.ok, outcome.text()
    return outcome


def test_polars(tmp_path):
    source = """
import datetime, polars as pl
display(pl.DataFrame({"day": [datetime.date(2026, 1, 2), None]}), pl.DataFrame())
pl.Series("n", range(5000))
"""
    days, empty, long = cell(tmp_path, source, "polars").displays
    assert days[JSON] == {"columns": ["day"], "index": [0, 1], "data": [["2026-01-02"], [None]]}
    assert "<table" in days[HTML]
    assert empty[JSON] == {"columns": [], "index": [], "data": []}
    assert (long[JSON]["shape"], len(long[JSON]["data"])) == ([5000, 1], 1000)


@pytest.mark.parametrize("ending", ["fig.show()", "pio.show(fig.to_dict())", "fig"])
def test_plotly(tmp_path, ending):
    source = "import plotly.graph_objects as go, plotly.io as pio\n"
    source += "fig = go.Figure(go.Bar(y=[1, 2]), {'title': 'Cargo'})\n"
    outcome = cell(tmp_path, source + ending, "plotly")
    [forms] = outcome.displays
    assert forms[PLAIN] == "<plotly Figure 'Cargo' with 1 traces: bar>"
    assert forms[JSON]["data"] == [{"y": [1, 2], "type": "bar"}]
    assert (forms["application/vnd.plotly.v1+json"], HTML in forms) == (forms[JSON], False)
    assert ["For a picture" in warning for warning in outcome.warnings] == [True]


def test_sympy(tmp_path):
    outcome = cell(tmp_path, "from sympy import *\ninit_printing()\nSymbol('x') ** 2 / 2", "sympy")
    assert outcome.displays == [{PLAIN: "x**2/2", "text/latex": r"$\displaystyle \frac{x^{2}}{2}$"}]
    assert outcome.warnings == []


@pytest.mark.skipif(
    not glob.glob("/usr/share/fonts/**/wqy-microhei.ttc", recursive=True),
    reason="fonts-wqy-microhei is not installed",
)
@pytest.mark.parametrize(
    "setting", ["", "seaborn.set_theme()", "plt.rcParams['font.sans-serif'] = ['SimHei']"]
)
def test_charts_have_cjk_letters(tmp_path, setting):
    source = f"""
import matplotlib.pyplot as plt, seaborn
{setting}
for letter in "图圖あ한":
    plt.figure().text(0, 0, letter, size=40)
"""
    outcome = cell(tmp_path, source, "seaborn")
    assert outcome.warnings == []
    assert len({Image.open(io.BytesIO(png)).tobytes() for png in outcome.images}) == 4
