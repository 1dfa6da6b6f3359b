"""Reduces the arrays and frames whose own pickles would behave differently from the originals."""

import sys
from typing import Any

from . import makers
from .lost import Unsavable
from .makers import Call


def reduce(value: Any) -> Any:
    """Return how to rebuild the value, or None if its own pickle is right."""
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if numpy and isinstance(value, numpy.memmap):
        raise Unsavable("it held an array that is mapped to a file")
    if numpy and isinstance(value, numpy.ndarray):
        return _reduce_view(numpy, value)
    if pandas and isinstance(value, (pandas.DataFrame, pandas.Series)):
        return _reduce_frame(pandas, value)
    return None


def _reduce_view(numpy: Any, array: Any) -> Any:
    """Keep a view a view, so that a write to it still shows in the array that it came from."""
    kind = type(array)
    if not getattr(kind.__reduce__, "__module__", "numpy").startswith("numpy"):
        return None  # a subclass with its own way of pickling
    if not array.size or array.dtype.hasobject:
        return None
    whole = link = array
    while link is not None:  # `as_strided` and `frombuffer` put other objects in the chain
        link = link.obj if type(link) is memoryview else getattr(link, "base", None)
        whole = link if isinstance(link, (numpy.ndarray, bytearray)) else whole
    memory = numpy.frombuffer(whole, "u1") if isinstance(whole, bytearray) else whole
    if whole is array or memory.dtype.hasobject:
        return None
    if not memory.flags.forc:  # a buffer must be contiguous, so put its axes in memory's order
        axes = sorted(range(whole.ndim), key=lambda axis: -whole.strides[axis])
        if not whole.transpose(axes).flags.c_contiguous:
            return None
        whole = Call(numpy.ravel, Call(numpy.transpose, whole, axes))
    offset = array.__array_interface__["data"][0] - memory.__array_interface__["data"][0]
    arguments = array.flags.writeable, array.shape, array.dtype, whole, offset, array.strides
    if kind is numpy.ndarray:
        return makers.array_view, arguments
    view, state = Call(makers.array_view, *arguments), (object.__getstate__(array), None, ())
    return numpy.ndarray.view, (view, kind), state, None, None, makers.state


def _reduce_frame(pandas: Any, frame: Any) -> Any:
    """Keep attributes such as `df.name`, and separate frames that are copied on write."""
    function, arguments, *rest = reduced = frame.__reduce_ex__(5)
    if not (rest and type(state := rest[0]) is dict and "_mgr" in state):
        return reduced
    # A pickle lacks pandas's record of which frames share data until one of them is written to.
    if _shares_data(frame):
        state["_mgr"] = frame.copy(deep=True)._mgr
    base = pandas.DataFrame if isinstance(frame, pandas.DataFrame) else pandas.Series
    added = {
        name: each
        for name, each in vars(frame).items()
        # pandas drops a Series's `_name` if a subclass sets `_metadata`, and caches accessors here.
        if name == "_name" or not (name[0] == "_" or hasattr(base, name))
    }
    return function, arguments, added | state


def _shares_data(frame: Any) -> bool:
    """Return True if in doubt, so that a pandas without these private names only costs memory."""
    try:
        return any(block.refs.has_reference() for block in frame._mgr.blocks)
    except AttributeError:
        return True
