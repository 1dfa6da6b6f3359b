"""Frames whose packages are outside the extra `dev`, as inputs and as answers."""

import datetime as dt
import decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import value_of

from capsand.runtime import SandboxRuntime
from capsand.runtime.broker.handles import as_data
from capsand.sandbox.protocol import wire

EVERY_TYPE = pl.DataFrame(
    [
        pl.Series("int", [1, None], pl.Int8),
        pl.Series("wide", [2**100, 1], pl.Int128),
        pl.Series("float", [0.5, float("inf")], pl.Float32),
        pl.Series("bool", [True, None]),
        pl.Series("text", ["港", None]),
        pl.Series("kind", ["b", "a"], pl.Categorical),
        pl.Series("size", ["L", None], pl.Enum(["S", "M", "L"])),
        pl.Series("zoned", [dt.datetime(2026, 7, 1), None], pl.Datetime("ns", "Europe/Oslo")),
        pl.Series("day", [dt.date(2026, 1, 2), None]),
        pl.Series("time", [dt.time(1, 2), None]),
        pl.Series("span", [dt.timedelta(1), None]),
        pl.Series("money", [decimal.Decimal("1.10"), None]),
        pl.Series("list", [[1, 2], None]),
        pl.Series("array", [[1, 2], [3, 4]], pl.Array(pl.UInt8, 2)),
        pl.Series("struct", [{"a": "x"}, None]),
        pl.Series("null", [None, None]),
    ]
)


@pytest.mark.parametrize("df", [EVERY_TYPE, EVERY_TYPE.clear(), pl.DataFrame()], ids=len)
def test_a_polars_frame_keeps_its_types(df, tmp_path):
    runtime = SandboxRuntime(tmp_path, modules=["polars"], capabilities={"query": lambda: df})
    expected = (str(df.schema), df.rows())
    assert value_of(runtime, "str(df.schema), df.rows()", df=df) == expected
    assert value_of(runtime, "df = query()\nstr(df.schema), df.rows()") == expected


def test_a_polars_series_crosses_and_what_cannot_says_why(tmp_path):
    runtime = SandboxRuntime(tmp_path, modules=["polars"])
    assert value_of(runtime, "s.name, s.sum()", s=pl.Series("n", [1, 2])) == ("n", 3)
    for df, why in [
        (EVERY_TYPE.lazy(), "collect"),
        (pl.DataFrame({"o": [object()]}), "'o' holds Python objects"),
        (pd.DataFrame(), "Add 'pandas'"),
    ]:
        with pytest.raises(TypeError, match=why):
            runtime.run("df", inputs={"df": df})


def test_pandas_text_needs_no_pyarrow_in_the_script_but_an_arrow_column_does(tmp_path):
    runtime = SandboxRuntime(tmp_path, modules=["pandas"])
    text = pd.Series(["a", "b"], dtype="string[pyarrow]")
    assert value_of(runtime, "s.str.upper().tolist()", s=text) == ["A", "B"]
    arrow = pd.Series([[1], None], dtype=pd.ArrowDtype(pa.list_(pa.int8())))
    with pytest.raises(TypeError, match="Add 'pyarrow'"):
        runtime.run("s", inputs={"s": arrow})
    runtime = SandboxRuntime(tmp_path, modules=["pandas", "pyarrow"])
    assert value_of(runtime, "repr(s)", s=arrow) == repr(arrow)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([[[1, None], None], None], pa.list_(pa.large_list(pa.int8()))),
        ([[1, None], None], pa.list_(pa.time64("ns"), 2)),
        ([{"a": None}, None, {"a": [1]}], pa.struct([("a", pa.list_(pa.int8()))])),
        ([[("a", 1)], None], pa.map_(pa.string(), pa.int8())),
    ],
)
def test_a_nested_arrow_column_keeps_its_gaps(values, kind, tmp_path):
    column = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values, kind)))
    runtime = SandboxRuntime(tmp_path, modules=["pandas", "pyarrow"])
    shown = value_of(runtime, "import pyarrow\nstr(pyarrow.array(s))", s=column)
    assert shown == str(pa.array(values, kind))


def test_rows_that_were_filtered_out_are_not_sent():
    rows = ["a long text that is kept", "a long text that is FILTERED"]
    whole = pl.DataFrame({"text": rows, "kind": pl.Series(rows, dtype=pl.Categorical)})
    arrow = pd.Series(rows, dtype=pd.ArrowDtype(pa.string()))
    for cut in (whole.head(1), whole.filter(pl.col("text") == rows[0]), arrow.iloc[:1]):
        sent = wire.encode(cut, as_data)
        assert b"is kept" in sent
        assert b"FILTERED" not in sent
