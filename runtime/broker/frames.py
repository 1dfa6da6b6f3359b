"""A pandas or polars frame on its way to a script.

It goes as a pickle, which keeps every column type. That is one way only: the host writes it, and
the worker reads it. A pickle can carry more than a frame shows, such as the application's objects
or the rest of a sliced buffer, so those are refused or left behind.
"""

import inspect
import io
import pickle
import sys
from collections.abc import Collection
from typing import Any

from ...sandbox.protocol import messages, wire

_OF_A_FRAME = ("pandas", "polars", "numpy", "pyarrow", "dateutil", "pytz")
_OF_VALUES = ("builtins", "collections", "copyreg", "datetime", "decimal", "uuid", "zoneinfo")


def as_tagged(value: Any, packages: Collection[str] | None) -> wire.Tagged | None:
    """None if it is no frame or series. Raises TypeError if it needs more than `packages`."""
    if _is_of(value, "pandas", "DataFrame", "Series"):
        pandas = sys.modules["pandas"]
        value = (pandas.DataFrame if value.ndim == 2 else pandas.Series)(value)  # not a subclass
    elif _is_of(value, "polars", "LazyFrame"):
        raise TypeError("a LazyFrame can't cross the sandbox's boundary. Pass its collect().")
    elif _is_of(value, "polars", "DataFrame", "Series"):
        value = _compact_polars(value)
    else:
        return None
    file = _Bounded()
    try:
        _Pickler(file, type(value).__name__, packages).dump(value)
    except (pickle.PicklingError, RecursionError) as error:
        raise TypeError(f"this {type(value).__name__} holds what can't cross: {error}") from None
    return wire.Tagged(messages.FRAME, file.getvalue())


def _is_of(value: object, package: str, *classes: str) -> bool:
    return isinstance(value, tuple(getattr(sys.modules.get(package), c, ()) for c in classes))


def _compact_polars(value: Any) -> Any:
    """A filtered column of text still has the others' text, which Parquet does not write."""
    polars = sys.modules["polars"]
    is_series = isinstance(value, polars.Series)
    frame = value.to_frame() if is_series else value
    if objects := [name for name, kind in frame.schema.items() if kind == polars.Object]:
        raise TypeError(f"the column {objects[0]!r} holds Python objects. Cast it, or drop it.")
    if frame.width:
        frame.write_parquet(file := io.BytesIO(), compression="uncompressed", statistics=False)
        frame = polars.read_parquet(file.getvalue()).cast(frame.schema)
    return frame.to_series() if is_series else frame


class _Bounded(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + len(data) > wire.MAX_VALUE_BYTES:
            raise wire.TooLarge(f"a frame is larger than {wire.MAX_VALUE_BYTES >> 20} MiB")
        return super().write(data)


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, kind: str, packages: Collection[str] | None) -> None:
        super().__init__(file, protocol=4)  # under 5, a read-only array would stay read-only
        self._kind, self._packages = kind, packages

    def reducer_override(self, value: Any) -> Any:
        is_named = isinstance(value, type) or inspect.isroutine(value)  # Cython's too
        self._admit(value if is_named else type(value))
        if _is_of(value, "pandas", "StringDtype"):  # the worker may lack pyarrow, its usual store
            pandas = sys.modules["pandas"]
            return pandas.api.types.pandas_dtype, (
                "string" if value.na_value is pandas.NA else "str",
            )
        if _is_of(value, "pandas", "MultiIndex"):
            return value.remove_unused_levels().__reduce__()
        if _is_of(value, "pandas.api.extensions", "ExtensionArray"):
            return _compact_pandas(value)
        return NotImplemented

    def _admit(self, named: Any) -> None:
        module = str(getattr(named, "__module__", None) or "builtins")
        package = module.partition(".")[0].lstrip("_")
        if package not in (*_OF_A_FRAME, *_OF_VALUES):
            raise TypeError(
                f"this {self._kind} holds a {named.__name__}, which can't cross the sandbox's "
                "boundary. Turn that column into text or numbers, or drop it."
            )
        if package in _OF_A_FRAME and self._packages is not None and package not in self._packages:
            raise TypeError(
                f"this {self._kind} can't cross the sandbox's boundary, since scripts don't have "
                f"{package}. Add '{package}' to modules=, or pass lists and dicts."
            )


def _compact_pandas(array: Any) -> Any:
    """How to rebuild it without the values that lie under its NAs, or around its slice."""
    pandas = sys.modules["pandas"]
    if isinstance(array.dtype, pandas.StringDtype):
        return pandas.array, (array.to_numpy(object, na_value=None), array.dtype)
    if _is_of(array, "pandas.arrays", "IntegerArray", "FloatingArray", "BooleanArray"):
        zero = array.dtype.numpy_dtype.type(0)
        return type(array), (array.to_numpy(zero.dtype, na_value=zero), array.isna())
    if isinstance(array.dtype, pandas.ArrowDtype):
        arrow = sys.modules["pyarrow"]
        scalars = list(map(_without_null_lists, array.__arrow_array__()))
        return type(array), (arrow.array(scalars, array.dtype.pyarrow_dtype),)
    return NotImplemented


def _without_null_lists(scalar: Any) -> Any:
    """pyarrow can't build an array from the scalar of a missing list."""
    if not scalar.is_valid:
        return None
    if _is_of(scalar, "pyarrow", "ListScalar") and not _is_of(scalar, "pyarrow", "MapScalar"):
        return list(map(_without_null_lists, scalar.values))
    return scalar
