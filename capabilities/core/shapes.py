"""Checks that a worker's answer has the shape that the host expects.

A shape is a type annotation, such as `list[tuple[str, int]]`. It is compiled once to a predicate.
"""

import functools
import itertools
import math
import types
import typing
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any

Check = Callable[[Any], bool]

# For numbers that the host computes with.
Count = Annotated[int, lambda number: 0 <= number < 1 << 32]
Finite = Annotated[float, lambda number: type(number) is float and math.isfinite(number)]

_PLAIN = (type(None), bool, int, float, str, bytes, Decimal, date, datetime, time, timedelta)


@functools.lru_cache(maxsize=256)
def check_for(shape: Any) -> Check:
    """Return the predicate for a shape. Types must match exactly, so True is not an int."""
    origin, parts = typing.get_origin(shape), typing.get_args(shape)
    if kinds := _plain_types(shape):
        return lambda value: type(value) in kinds
    if origin is Annotated:
        is_typed, conditions = check_for(parts[0]), [*filter(callable, parts[1:])]
        return lambda value: is_typed(value) and all(holds(value) for holds in conditions)
    if origin in (typing.Union, types.UnionType):
        choices = [*map(check_for, parts)]
        return lambda value: any(fits(value) for fits in choices)
    if (origin is list and len(parts) == 1) or (origin is tuple and parts[1:] == (...,)):
        items_fit = _check_for_each(parts[0])
        return lambda value: type(value) is origin and items_fit(value)
    if origin is tuple:
        fields = [*map(check_for, parts)]
        return lambda value: (
            type(value) is tuple
            and len(value) == len(fields)
            and all(fits(item) for fits, item in zip(fields, value, strict=True))
        )
    if origin is dict and len(parts) == 2:
        keys_fit, values_fit = map(_check_for_each, parts)
        return lambda value: type(value) is dict and keys_fit(value) and values_fit(value.values())
    raise TypeError(
        f"{shape!r} is no shape of an answer. Use str, bytes, numbers, dates and None, in "
        "list[...], tuple[...], dict[..., ...] and unions."
    )


def _check_for_each(shape: Any) -> Check:
    if kinds := _plain_types(shape):  # a sheet has a million cells
        return lambda items: kinds.issuperset(map(type, items))
    if typing.get_origin(shape) is list and len(parts := typing.get_args(shape)) == 1:
        cells_fit, flat = _check_for_each(parts[0]), itertools.chain.from_iterable
        return lambda rows: {list}.issuperset(map(type, rows)) and cells_fit([*flat(rows)])
    fits = check_for(shape)
    return lambda items: all(map(fits, items))


def _plain_types(shape: Any) -> frozenset[type]:
    """Return the types that fit, or an empty set if a value's type alone can't decide."""
    is_union = typing.get_origin(shape) in (typing.Union, types.UnionType)
    kinds = typing.get_args(shape) if is_union else (type(None) if shape is None else shape,)
    if not all(kind in _PLAIN for kind in kinds):
        return frozenset()
    return frozenset(kinds).union([int] * (float in kinds))
