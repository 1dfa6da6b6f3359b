"""pandas frames as inputs and as answers. Those of polars are in tests/libraries."""

import datetime
import decimal
import pickle

import pytest
from helpers import needs_landlock, value_of

from capsand.runtime import SandboxRuntime
from capsand.runtime.broker.handles import as_data
from capsand.sandbox.protocol import wire

pd = pytest.importorskip("pandas")
pytestmark = needs_landlock
MODULES = ["matplotlib", "numpy", "pandas"]
DESCRIBED = "(df.to_csv(), df.dtypes.map(str).tolist(), str(df.index.dtype), list(df.index.names))"


def every_type():
    days = pd.date_range("2026-03-28", periods=3, tz="Europe/Oslo", name="day")
    columns = {
        "int": pd.array([1, -2, 2**31 - 1], "int32").to_numpy(),
        "float": [0.1, float("nan"), float("inf")],
        "bool": [True, False, True],
        "text": ["å", None, "港"],
        "string": pd.array(["a", None, "c"], "string"),
        "nullable": pd.array([2**62 + 1, None, 3], "Int64"),
        "maybe": pd.array([True, None, False], "boolean"),
        "size": pd.Categorical(["S", None, "L"], ["S", "M", "L"], ordered=True),
        "zoned": days.as_unit("ns") + pd.Timedelta(1, "ns"),
        "span": pd.to_timedelta([1, None, 3], unit="h"),
        "month": pd.period_range("2026-01", periods=3, freq="M"),
        "bin": pd.cut([1, 5, 9], 2),
        "mixed": [decimal.Decimal("1.10"), datetime.date(2026, 1, 2), [1, {"a": pd.NA}]],
    }
    return pd.DataFrame(columns, index=days)


@pytest.mark.parametrize(
    "shape",
    [
        lambda df: df,
        lambda df: df.iloc[:0],
        lambda df: df.set_index(["size", "text"]).iloc[::2],
        lambda df: df.rename(columns={"int": "float", "bool": 7}),
    ],
)
def test_a_frame_keeps_its_types_as_an_input_and_as_an_answer(shape, data, isolation):
    df = shape(every_type())
    capabilities = {"query": lambda: {"rows": df}}
    with SandboxRuntime(
        data, modules=MODULES, capabilities=capabilities, isolation=isolation
    ) as rt:
        assert value_of(rt, DESCRIBED, df=df) == eval(DESCRIBED)
        assert value_of(rt, f"df = query()['rows']\n{DESCRIBED}") == eval(DESCRIBED)


def test_a_series_crosses_and_the_script_changes_only_its_copy(data):
    series = pd.Series([1, 2], ["a", "b"], name="n")
    with SandboxRuntime(data, modules=MODULES).session() as session:
        session.run("1")
        outcome = session.run("s['a'] = 5\ns.name, s.to_dict()", inputs={"s": series})
    assert (outcome.value, series["a"]) == (("n", {"a": 5, "b": 2}), 1)


def test_without_the_package_the_error_names_it(data):
    df = every_type()
    with SandboxRuntime(data, capabilities={"query": lambda: df}) as runtime:
        with pytest.raises(TypeError, match="Add 'pandas' to modules="):
            runtime.run("df", inputs={"df": df})
        assert "Add 'pandas' to modules=" in runtime.run("query()").error.message


class Account:
    token = "secret"


def test_an_object_of_the_application_stays_behind():
    with pytest.raises(TypeError, match="holds a Account"):
        wire.encode(pd.DataFrame({"a": [Account()]}), as_data)


def test_what_was_filtered_or_masked_out_is_not_sent():
    number = int.from_bytes(b"MASKED!!", "little")
    df = pd.DataFrame({"key": ["kept", "FILTERED"], "n": pd.array([number, 2], "Int64"), "k": 1})
    df.loc[0, "n"] = pd.NA
    df = df.set_index(["key", "k"]).iloc[:1]
    for hidden in (b"FILTERED", b"MASKED!!"):
        assert hidden in pickle.dumps(df)
        assert hidden not in wire.encode(df, as_data)


def test_a_frame_past_the_size_of_a_value_is_a_limit(data):
    df = pd.DataFrame({"a": 0.0}, index=range(9_000_000))
    error = SandboxRuntime(data, modules=MODULES).run("1", inputs={"df": df}).error
    assert (error.kind, "64 MiB" in error.message) == ("limit", True)
