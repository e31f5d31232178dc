"""Reductions that can take a long row in pieces: what to keep of each piece, and how to merge two."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shapetools._bound.dtypes import is_float, working_type
from shapetools._bound.functions import Function, ufunc_of

Array = NDArray[Any]
Axes = tuple[int, ...]

_IDEMPOTENT: set[np.ufunc] = {np.maximum, np.minimum, np.fmax, np.fmin, np.logical_and, np.logical_or}
_REORDERABLE: set[np.ufunc] = {
    *_IDEMPOTENT,
    *(np.add, np.multiply, np.logaddexp, np.logaddexp2, np.hypot, np.logical_xor),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor),
}
_MERGED_BY: dict[Function, np.ufunc] = {np.nansum: np.add, np.nanprod: np.multiply, np.count_nonzero: np.add}
# NumPy's own would warn of a piece that is all NaN.
_SKIPPING_NAN: dict[Function, Function] = {np.nanmax: np.fmax.reduce, np.nanmin: np.fmin.reduce}
_MOMENTS: set[Function] = {np.mean, np.var, np.std, np.nanmean, np.nanvar, np.nanstd}


class Summary(NamedTuple):
    of_piece: Callable[..., Any]  # takes an array, its reduced axes and perhaps `where=`
    merge: Callable[[Any, Any], Any]
    finish: Callable[[Any], Any]


def find(function: Function, dtype: np.dtype[Any], options: dict[str, Any]) -> Summary | None:
    """None if the function needs each row whole, as a median does."""
    summary = _find(_SKIPPING_NAN.get(function, function), dtype, options)
    if summary is None:
        return None
    sample = {name: option for name, option in options.items() if name == "dtype"}
    result_type = function(np.ones((1, 1), dtype), axis=1, **sample).dtype
    return summary._replace(finish=lambda merged: np.asarray(summary.finish(merged)).astype(result_type))


def _find(function: Function, dtype: np.dtype[Any], options: dict[str, Any]) -> Summary | None:
    asked = options.get("dtype")
    if function in _MOMENTS:
        if options.keys() - {"dtype", "ddof"} or not (asked is None or is_float(np.dtype(asked))):
            return None
        return _moments(
            function.__name__, np.promote_types(working_type(dtype), float), options.get("ddof", 0)
        )
    if function is np.ptp:
        return Summary(
            lambda array, axes: (array.max(axes), array.min(axes)),
            lambda one, other: (np.maximum(one[0], other[0]), np.minimum(one[1], other[1])),
            lambda ends: np.subtract(*ends),
        )
    ufunc = _MERGED_BY.get(function) or ufunc_of(function)
    if ufunc not in _REORDERABLE or ("initial" in options and ufunc not in _IDEMPOTENT):
        return None
    assert ufunc is not None
    if asked is not None:
        options = options | {"dtype": working_type(np.dtype(asked))}

    def of_piece(array: Array, axes: Axes, **where: Array) -> Any:
        return function(array.astype(working_type(dtype), copy=False), axis=axes, **where, **options)

    return Summary(of_piece, ufunc, lambda merged: merged)


class _Moments(NamedTuple):
    terms: Any  # how many
    total: Any
    squares: Any  # the sum of squared distances from the mean

    @property
    def mean(self) -> Any:
        return self.total / np.maximum(self.terms, 1)


def _moments(name: str, dtype: np.dtype[Any], ddof: float) -> Summary:
    is_mean = name.endswith("mean")

    def of_piece(array: Array, axes: Axes, where: Any = True) -> _Moments:
        array = array.astype(dtype, copy=False)
        if name.startswith("nan"):
            where = where & ~np.isnan(array)
        terms = np.broadcast_to(where, array.shape).sum(axes)
        piece = _Moments(terms, array.sum(axes, where=where), 0)
        if is_mean:
            return piece
        distances = np.abs(array - np.expand_dims(piece.mean, axes))
        return piece._replace(squares=np.square(distances).sum(axes, where=where))

    def merge(one: _Moments, other: _Moments) -> _Moments:
        terms, squares = one.terms + other.terms, one.squares + other.squares
        if not is_mean:  # the squares were about two means
            squares += np.abs(one.mean - other.mean) ** 2 * (one.terms / np.maximum(terms, 1) * other.terms)
        return _Moments(terms, one.total + other.total, squares)

    def finish(row: _Moments) -> Any:
        if is_mean:
            return row.total / row.terms
        variance = row.squares / np.maximum(row.terms - ddof, 0)
        return np.sqrt(variance) if name.endswith("std") else variance

    return Summary(of_piece, merge, finish)
