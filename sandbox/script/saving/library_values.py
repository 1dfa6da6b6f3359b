"""Arrays and frames whose own pickles would behave differently from the originals."""

import sys
from typing import Any

from . import makers
from .lost import Unsavable


def reduce(value: Any) -> Any:
    """Return how to rebuild the value, or None if its own way is right."""
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if numpy and isinstance(value, numpy.memmap):
        raise Unsavable("it held an array that is mapped to a file")
    if numpy and type(value) is numpy.ndarray:
        return _as_view(value)
    is_frame = pandas and isinstance(value, (pandas.DataFrame, pandas.Series))
    # A pickle lacks pandas's record of which frames share data until one of them is written to.
    if is_frame and _shares_data(value):
        return value.copy(deep=True).__reduce_ex__(5)
    return None


def _as_view(array: Any) -> Any:
    """Keep a slice a view, so that a write to it still shows in the array that it came from."""
    whole = array
    while type(whole.base) is type(array):
        whole = whole.base
    if whole is array or not (whole.flags.forc and array.size) or whole.dtype.hasobject:
        return None
    offset = array.__array_interface__["data"][0] - whole.__array_interface__["data"][0]
    layout = array.shape, array.dtype, whole, offset, array.strides
    return makers.array_view, (array.flags.writeable, *layout)


def _shares_data(frame: Any) -> bool:
    """Copying is always safe, so a pandas without these private names only costs memory."""
    try:
        return any(block.refs.has_reference() for block in frame._mgr.blocks)
    except AttributeError:
        return True
