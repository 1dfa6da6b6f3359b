"""Warms up well-known packages in the fork server, so that no worker pays for their first use.

These lists are fixed. Nothing that a script does adds to them, since the server is not confined.
"""

import contextlib
import importlib.util
import io
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

from . import fonts

# The submodules to import for each package that `modules=` names. A submodule that the installed
# version lacks is skipped.
_SUBMODULES = {
    "PIL": "Image ImageChops ImageDraw ImageEnhance ImageFilter ImageFont ImageOps ImageStat",
    "lxml": "etree html",
    "matplotlib": "backends.backend_pdf backends.backend_svg dates gridspec patches ticker",
    "numpy": "char fft linalg ma polynomial rec typing",
    "openpyxl": "packaging.extended",
    "pandas": """
        core.methods.to_dict core.reshape.reshape io.formats.csvs io.formats.excel io.formats.html
        io.formats.string plotting
    """,
    "plotly": "graph_objects io subplots express",
    "pptx": "chart.data util",
    "pyarrow": "compute csv dataset feather json pandas_compat parquet",
    "pydantic": "fields functional_serializers functional_validators main type_adapter types",
    "pypdf": "filters",
    "reportlab": "lib.pagesizes lib.styles pdfbase.ttfonts pdfgen.canvas platypus",
    "scipy": """
        cluster.hierarchy constants fft integrate interpolate io io.wavfile linalg ndimage optimize
        signal sparse sparse.linalg spatial special stats
    """,
    "skimage": "color draw exposure feature filters io measure morphology segmentation transform",
    "sklearn": """
        cluster compose datasets decomposition ensemble feature_extraction.text feature_selection
        impute inspection linear_model manifold metrics mixture model_selection naive_bayes
        neighbors neural_network pipeline preprocessing svm tree
    """,
    "sqlalchemy": "dialects.sqlite orm",
    "statsmodels": "api formula.api",
    "tqdm": "auto",
}
_CSV = "a,b,c\nx,1,2026-01-02\ny,2.5,2026-01-03\n"


def load_submodules(package: str) -> None:
    """Import a package's usual submodules. Failures are ignored, since only speed is at stake."""
    with warnings.catch_warnings(action="ignore"):
        for submodule in _SUBMODULES.get(package, "").split():
            with contextlib.suppress(Exception):
                importlib.import_module(f"{package}.{submodule}")
    with contextlib.suppress(Exception):
        _IF_NAMED.get(package, int)()


def _numpy() -> None:
    numpy = importlib.import_module("numpy")
    # Reseed each worker, but not a script's own forks, which copy the generator as under CPython.
    once = [numpy.random.seed]
    os.register_at_fork(after_in_child=lambda: once and once.pop()())
    square = numpy.ones((200, 200))
    square @ square  # BLAS maps its buffer now, and not out of a script's memory limit


def _no_thread_pools() -> None:
    """Keep threadpoolctl, which scikit-learn calls, from searching /proc for thread pools."""
    controller = importlib.import_module("threadpoolctl").ThreadpoolController
    controller._load_libraries = lambda self: None


def _pandas() -> None:
    table = importlib.import_module("pandas").read_csv(io.StringIO(_CSV), parse_dates=[2])
    repr(table.groupby("a")["b"].sum()), repr(table), table.to_csv()  # loads what these need


def _charts() -> None:
    pyplot: Any = importlib.import_module("matplotlib.pyplot")
    fonts.lend_to_matplotlib()
    pyplot.plot([0, 1])
    pyplot.savefig(io.BytesIO(), format="png")
    pyplot.close("all")
    if "pandas" in sys.modules:
        sys.modules["pandas"].Series([0, 1]).plot()
        pyplot.close("all")
    # Workers would share these open files, and with them the position in each.
    sys.modules["matplotlib.font_manager"]._get_font.cache_clear()


def _opencv() -> None:
    sys.modules["cv2"].getNumThreads()  # this searches its folders for threading plugins, once


def _pillow() -> None:
    sys.modules["PIL.Image"].init()


def _plotly() -> None:
    traces: Any = sys.modules["plotly.graph_objects"]
    traces.Figure([traces.Bar(y=[1]), traces.Scatter(y=[1])]).to_json()
    if "pandas" in sys.modules:
        sys.modules["plotly.express"].bar(x=["a"], y=[1]).to_json()


def _pydantic() -> None:
    sys.modules["pydantic"].create_model("Rehearsed", count=(int, 0))().model_dump_json()


def _pytest() -> None:
    for plugin in importlib.import_module("_pytest.config").default_plugins:
        importlib.import_module(f"_pytest.{plugin}")
    importlib.import_module("pdb")  # its debugging plugin imports this in every session


def _scikit_learn() -> None:
    """Fit a table once, which loads the layer through which scikit-learn reads data frames."""
    if importlib.util.find_spec("pandas"):
        table = importlib.import_module("pandas").DataFrame({"a": [1.0, 2.0]})
        sys.modules["sklearn.preprocessing"].StandardScaler().fit(table)


def _sympy() -> None:
    sympy: Any = sys.modules["sympy"]
    x = sympy.Symbol("x")
    sympy.solve(x**2 - 2), sympy.integrate(x * sympy.sin(x)), sympy.limit(sympy.sin(x) / x, x, 0)
    str(sympy.simplify(sympy.sin(x) ** 2 + sympy.cos(x) ** 2)), sympy.Matrix([[x]]).inv()
    sympy.latex(sympy.series(sympy.exp(x), x)), sympy.lambdify(x, x + 1)


# These run whenever the package is importable, even if it is only another package's dependency. If
# one of them fails, the runtime does not start.
IF_GRANTED: dict[str, Callable[[], None]] = {
    "numpy": _numpy,
    "pandas": _pandas,
    "matplotlib": _charts,
    "threadpoolctl": _no_thread_pools,
}
_IF_NAMED: dict[str, Callable[[], object]] = {
    "PIL": _pillow,
    "cv2": _opencv,
    "plotly": _plotly,
    "pydantic": _pydantic,
    "pytest": _pytest,
    "sklearn": _scikit_learn,
    "sympy": _sympy,
}
