"""Reading other objects as plain arrays, and refusing those that would lose their meaning."""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapetools._inference.dim import Dim
from shapetools._inference.size import Size

MAX_NESTING = 64  # NumPy's limit on axes; it refuses deeper lists itself
_SCALARS = (int, float, complex, str, bytes, np.generic)
_WRAPPED = ("data", "_meta")  # where xarray and Dask show the kind of array that they hold


def as_array(value: object) -> NDArray[Any]:
    """`np.asarray`, but not for what that would misread."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, Size):
        return np.asarray(int(value))  # raises unless it is known
    if isinstance(value, (list, tuple)):
        _check_items(value)
    else:
        _check(value)
    array = np.asarray(value)
    if array.dtype == object and not array.ndim and getattr(value, "shape", ()) != ():
        raise TypeError(f"NumPy cannot read a {type(value).__name__} as an array; make it a dense one first")
    return array


def _check_items(items: list[Any] | tuple[Any, ...]) -> None:
    """Level by level and by type, so that a list of numbers costs less than its conversion."""
    for _ in range(MAX_NESTING):
        kinds = {kind for kind in set(map(type, items)) if not issubclass(kind, _SCALARS)} - {np.ndarray}
        if not kinds:
            return
        nested = {}
        for item in items:
            if isinstance(item, (list, tuple)):
                nested[id(item)] = item
            elif type(item) in kinds:
                _check(item)
        items = list(chain.from_iterable(nested.values()))


def _check(value: object) -> None:
    kind: Any = type(value)
    if isinstance(value, Dim):
        raise TypeError(f"a dim is an axis, not a value; its index values are {value.name}.arange()")
    if isinstance(value, np.ndarray) and isinstance(value, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask; bind its filled() values instead")
    if hasattr(kind, "__array__") and (hasattr(kind, "unit") or hasattr(kind, "units")):
        raise TypeError(f"a {kind.__name__} would lose its unit; bind its values in a unit of your choice")
    if isinstance(value, np.ndarray):
        if kind.__array_ufunc__ is not np.ndarray.__array_ufunc__ or kind.__add__ is not np.ndarray.__add__:
            raise TypeError(
                f"a {kind.__name__} would lose its own arithmetic; for the bare values, bind np.asarray(it)"
            )
    elif hasattr(kind, "__array_ufunc__"):
        for name in _WRAPPED:
            if hasattr(kind, name) and type(inner := getattr(value, name)) is not kind:
                _check(inner)
