"""Arrays, frames and fitted models come back from a saved session as they were."""

import pytest

from capsand.runtime import SandboxRuntime

MODULES = ["matplotlib", "numpy", "pandas", "polars", "pyarrow", "pydantic", "sklearn"]
CASES = {
    "views of arrays": (
        """
import numpy as np
grid = np.arange(12.0).reshape(3, 4)
row, turned, fixed = grid[1], grid.T[::-1], np.broadcast_to(grid[0], (2, 4))
columns = np.asfortranarray(grid)
corner, days = columns[1:, 1:], np.arange(5).astype("datetime64[D]")
later = days[2:]
""",
        """
row[0], corner[0, 0], later[0] = -1, -2, "2020-01-01"
repr([grid, turned, columns, days, fixed, fixed.flags.writeable])
""",
    ),
    "views of other kinds": (
        """
import numpy as np
class Measured(np.ndarray):
    def __array_finalize__(self, source): self.unit = getattr(source, "unit", None)
line, raw, cube = np.arange(4.0), bytearray(2), np.ones((2, 3, 4)).transpose(1, 0, 2) * 1
windows, over = np.lib.stride_tricks.sliding_window_view(line, 2), np.frombuffer(raw, "u1")
masked, measured, layer = np.ma.masked_array(line, [0, 1, 0, 0]), line.view(Measured), cube[0]
owner, gaps = measured.copy(), np.array(["a", np.nan], object)
measured.unit, owner.unit = "m", "s"
""",
        """
line[0], raw[0], cube[0] = 9, 8, 7
repr([windows, over, masked, measured, measured.unit, owner, owner.unit, layer, gaps[1] is np.nan])
""",
    ),
    "attributes and subclasses of frames": (
        """
import pandas as pd
class Table(pd.DataFrame): pass
class Column(pd.Series): _metadata = ["unit"]
named = Column([1], name="n")
frame, table = pd.DataFrame({"n": [1]}), Table({"n": [2]})
frame.name, table.note, column = "sales", "draft", table["n"]
""",
        "frame.name, table.note, type(table).__name__, repr(table), named.name",
    ),
    "options and open figures": (
        """
import matplotlib.pyplot as plt, numpy as np, pandas as pd
np.set_printoptions(precision=2), np.seterr(divide="raise")
pd.set_option("display.max_rows", 4, "display.float_format", lambda x: f"{x:.1f}")
plt.rcParams["font.size"] = 20
plt.figure(), plt.plot([1, 2]), plt.figure(), plt.figure(1)
""",
        """
[str(np.array([1 / 3])), np.geterr(), str(pd.Series(range(9)) / 3), plt.rcParams["font.size"],
 plt.get_fignums(), len(plt.gca().lines)]
""",
    ),
    "random generators": (
        "import numpy as np\nfrom numpy.random import rand\nnp.random.seed(3)\n"
        "rng = np.random.default_rng(4)\nrand(), rng.random()",
        "np.random.rand(), rand(), np.random.rand(), rng.random()",
    ),
    "frames that are copied on write": (
        """
import pandas as pd
frame = pd.DataFrame({"n": [1, 2], "kind": pd.Categorical(["a", "b"]), "text": ["x", None]})
frame["when"], frame["some"] = pd.date_range("2026", periods=2, tz="UTC"), pd.array([1, None])
same, shallow, top = frame, frame.copy(deep=False), frame[:1]
kinds, some = frame["kind"], frame["some"]
groups, first = frame.groupby("kind"), next(frame.itertuples())
""",
        """
shallow.loc[0, "n"], top.loc[0, "n"], kinds[0], some[0] = 7, 8, "b", 9
same is frame, repr([frame, frame.dtypes, shallow, top, kinds, some, groups["n"].sum(), first])
""",
    ),
    "polars and Arrow": (
        "import polars as pl, pyarrow as pa\nframe = pl.DataFrame({'n': [1, 2]})\n"
        "lazy, table = frame.lazy().filter(pl.col('n') > 1), pa.table({'a': ['x']})",
        "lazy.collect().to_dicts(), frame.sum().item(), table.to_pylist()",
    ),
    "fitted models": (
        """
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
class Shift(TransformerMixin, BaseEstimator):
    def __init__(self, by=1): self.by = by
    def fit(self, X, y=None): return self
    def transform(self, X): return X + self.by
X = np.random.rand(30, 2)
steps = Shift(2), FunctionTransformer(lambda X: X * scale), RandomForestRegressor(3)
scale, model = 2, None
model = make_pipeline(*steps).fit(X, X[:, 0])
""",
        "model.predict(X).tolist(), model[0] is steps[0], clone(model)[0].get_params()",
    ),
    "pydantic": (
        """
import pydantic
class User(pydantic.BaseModel):
    age: int = 1
    @pydantic.field_validator("age")
    @classmethod
    def double(cls, age): return 2 * age
user = User(age=2)
""",
        "repr(user), isinstance(user, User), User(age='3').model_dump_json()",
    ),
}


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    with SandboxRuntime(tmp_path_factory.mktemp("data"), modules=MODULES) as runtime:
        yield runtime


@pytest.mark.parametrize("case", CASES)
def test_a_session_goes_on_as_it_would_have(case, runtime, tmp_path):
    before, after = CASES[case]
    with runtime.session() as session:
        assert (outcome := session.run(before)).ok, outcome.text()
        assert session.save(tmp_path / "saved") == []
        assert (expected := session.run(after)).ok, expected.text()
    with runtime.session(resume=tmp_path / "saved") as session:
        assert session.save(tmp_path / "saved") == []
    with runtime.session(resume=tmp_path / "saved") as session:
        assert session.run(after).text() == expected.text()


def test_what_needs_a_file_or_an_absent_package_is_named(runtime, tmp_path):
    step = """
import numpy as np, pandas as pd
frame, array, total = pd.DataFrame({"n": [1.0]}), np.ones(2), 3
mapped = np.memmap("/tmp/mapped", mode="w+", shape=4)
"""
    with runtime.session() as session:
        session.run(step)
        assert session.save(tmp_path / "saved") == ["mapped"]
    with SandboxRuntime(tmp_path, modules=["numpy"]) as fewer:
        session = fewer.session(resume=tmp_path / "saved")
        outcome = session.run("float(array.sum()), total")
        assert outcome.value == (2.0, 3)
        assert outcome.warnings[0].endswith("names: frame, mapped, pd.")
        assert "'pandas' can't be imported" in session.run("frame").error.message
