"""Encodes a pandas or polars data frame that the application sends to a script.

A frame travels as a pickle, which keeps every column type. Pickles go one way only: the host writes
them and the worker reads them. A pickle can carry more than the frame shows, such as the
application's objects or the rest of a sliced buffer. Such objects are refused, and hidden data is
left behind.
"""

import inspect
import io
import pickle
import sys
from collections.abc import Collection
from typing import Any

from ...sandbox.protocol import messages, wire

_FRAME_PACKAGES = ("pandas", "polars", "numpy", "pyarrow", "dateutil", "pytz")
_VALUE_MODULES = ("builtins", "collections", "copyreg", "datetime", "decimal", "uuid", "zoneinfo")


def as_tagged(value: Any, packages: Collection[str] | None) -> wire.Tagged | None:
    """Pickle a frame or a series, and return None for any other value.

    Raise TypeError if loading the pickle would need a package that is not among `packages`.
    """
    if _is_instance(value, "pandas", "DataFrame", "Series"):
        pandas = sys.modules["pandas"]
        value = (pandas.DataFrame if value.ndim == 2 else pandas.Series)(value)  # not a subclass
    elif _is_instance(value, "polars", "LazyFrame"):
        raise TypeError("a LazyFrame can't cross the sandbox's boundary. Pass its collect().")
    elif _is_instance(value, "polars", "DataFrame", "Series"):
        value = _compact_polars(value)
    else:
        return None
    file = _BoundedBuffer()
    try:
        _Pickler(file, type(value).__name__, packages).dump(value)
    except (pickle.PicklingError, RecursionError) as error:
        raise TypeError(f"this {type(value).__name__} holds what can't cross: {error}") from None
    return wire.Tagged(messages.FRAME, file.getvalue())


def _is_instance(value: object, package: str, *classes: str) -> bool:
    """Test against a package's classes without importing the package."""
    return isinstance(value, tuple(getattr(sys.modules.get(package), c, ()) for c in classes))


def _compact_polars(value: Any) -> Any:
    """Copy through Parquet, since a filtered text column still holds the removed rows' text."""
    polars = sys.modules["polars"]
    is_series = isinstance(value, polars.Series)
    frame = value.to_frame() if is_series else value
    if objects := [name for name, kind in frame.schema.items() if kind == polars.Object]:
        raise TypeError(f"the column {objects[0]!r} holds Python objects. Cast it, or drop it.")
    if frame.width:
        frame.write_parquet(file := io.BytesIO(), compression="uncompressed", statistics=False)
        frame = polars.read_parquet(file.getvalue()).cast(frame.schema)
    return frame.to_series() if is_series else frame


class _BoundedBuffer(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + len(data) > wire.MAX_VALUE_BYTES:
            raise wire.TooLarge(f"a frame is larger than {wire.MAX_VALUE_BYTES >> 20} MiB")
        return super().write(data)


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, kind: str, packages: Collection[str] | None) -> None:
        super().__init__(file, protocol=4)  # under 5, a read-only array would stay read-only
        self._kind, self._packages = kind, packages

    def reducer_override(self, value: Any) -> Any:
        # `isroutine` covers Cython functions
        is_named = isinstance(value, type) or inspect.isroutine(value)
        self._require_allowed(value if is_named else type(value))
        # By name, because the worker may lack pyarrow, which usually backs this type.
        if _is_instance(value, "pandas", "StringDtype"):
            pandas = sys.modules["pandas"]
            name = "string" if value.na_value is pandas.NA else "str"
            return pandas.api.types.pandas_dtype, (name,)
        if _is_instance(value, "pandas", "MultiIndex"):
            return value.remove_unused_levels().__reduce__()
        if _is_instance(value, "pandas.api.extensions", "ExtensionArray"):
            return _compact_pandas(value)
        return NotImplemented

    def _require_allowed(self, named: Any) -> None:
        module = str(getattr(named, "__module__", None) or "builtins")
        package = module.partition(".")[0].lstrip("_")
        if package not in (*_FRAME_PACKAGES, *_VALUE_MODULES):
            raise TypeError(
                f"this {self._kind} holds a {named.__name__}, which can't cross the sandbox's "
                "boundary. Turn that column into text or numbers, or drop it."
            )
        if (
            package in _FRAME_PACKAGES
            and self._packages is not None
            and package not in self._packages
        ):
            raise TypeError(
                f"this {self._kind} can't cross the sandbox's boundary, since scripts don't have "
                f"{package}. Add '{package}' to modules=, or pass lists and dicts."
            )


def _compact_pandas(array: Any) -> Any:
    """Return a `__reduce__` value that omits data masked by NAs or lying outside the slice."""
    pandas = sys.modules["pandas"]
    if isinstance(array.dtype, pandas.StringDtype):
        return pandas.array, (array.to_numpy(object, na_value=None), array.dtype)
    if _is_instance(array, "pandas.arrays", "IntegerArray", "FloatingArray", "BooleanArray"):
        zero = array.dtype.numpy_dtype.type(0)
        return type(array), (array.to_numpy(zero.dtype, na_value=zero), array.isna())
    if isinstance(array.dtype, pandas.ArrowDtype):
        arrow = sys.modules["pyarrow"]
        scalars = list(map(_without_null_lists, array.__arrow_array__()))
        return type(array), (arrow.array(scalars, array.dtype.pyarrow_dtype),)
    return NotImplemented


def _without_null_lists(scalar: Any) -> Any:
    """Replace missing lists with None, since pyarrow can't build an array from their scalars."""
    if not scalar.is_valid:
        return None
    if _is_instance(scalar, "pyarrow", "ListScalar") and not _is_instance(
        scalar, "pyarrow", "MapScalar"
    ):
        return list(map(_without_null_lists, scalar.values))
    return scalar
