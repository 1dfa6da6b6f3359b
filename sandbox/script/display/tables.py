"""A data frame as JSON: `columns`, `index` and `data`, with its true `shape` if it is cut."""

import contextlib
import datetime
import math
import sys
from collections.abc import Iterable
from typing import Any

_MOST_ROWS = 1000
_MOST_COLUMNS = 100
_MOST_CELLS = 20_000
_LONGEST_CELL = 1000
_COLUMNS_IN_JUPYTER = 20


def as_wide_as_in_jupyter() -> Any:
    """Use Jupyter's width, since pandas would drop the columns past a terminal's 80 characters."""
    pandas = sys.modules["pandas"]
    if pandas.get_option("display.max_columns") != 0:  # the script's own choice
        return contextlib.nullcontext()
    return pandas.option_context("display.max_columns", _COLUMNS_IN_JUPYTER)


def of_pandas(frame: Any) -> dict[str, object]:
    frame = frame.to_frame() if frame.ndim == 1 else frame
    rows, columns = _kept(frame.shape)
    part = frame.iloc[:rows, :columns]
    data = part.itertuples(index=False, name=None) if columns else [()] * rows
    return _table(part.columns, part.index, data, frame.shape)


def of_polars(frame: Any) -> dict[str, object]:
    frame = frame.to_frame() if len(frame.shape) == 1 else frame
    rows, columns = _kept(frame.shape)
    part = frame[:rows, :columns]
    return _table(part.columns, range(rows), part.rows(), frame.shape)


def _kept(shape: tuple[int, int]) -> tuple[int, int]:
    columns = min(shape[1], _MOST_COLUMNS)
    return min(shape[0], _MOST_ROWS, _MOST_CELLS // max(columns, 1)), columns


def _table(
    columns: Iterable[object],
    index: Iterable[object],
    data: Iterable[Iterable[object]],
    shape: tuple[int, int],
) -> dict[str, object]:
    table: dict[str, object] = {
        "columns": list(map(_label, columns)),
        "index": list(map(_label, index)),
        "data": [list(map(_cell, row)) for row in data],
    }
    return table if _kept(shape) == shape else table | {"shape": shape}


def _label(label: object) -> object:
    return list(map(_cell, label)) if isinstance(label, tuple) else _cell(label)


def _cell(value: Any) -> object:
    pandas, numpy = sys.modules.get("pandas"), sys.modules.get("numpy")
    if value is None or (pandas and (value is pandas.NA or value is pandas.NaT)):
        return None
    if numpy and isinstance(value, numpy.generic) and value.dtype.kind in "biuf":
        value = value.item()
    if isinstance(value, (int, float)):
        return None if isinstance(value, float) and math.isnan(value) else value
    text = value.isoformat() if isinstance(value, (datetime.date, datetime.time)) else str(value)
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "..."
