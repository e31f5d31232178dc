"""NumPy's functions on labelled arrays: line the operands up, make one call, and label the result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapetools._bound.dtypes import is_bfloat16
from shapetools._bound.labelled import (
    Labelled,
    align,
    find_axes,
    find_axis,
    join_dims,
    positional_shape,
    reduced_dims,
)
from shapetools._errors import ShapeError
from shapetools._inference.dim import Dim
from shapetools._inference.integer_rules import broadcast_shapes

Function = Callable[..., Any]
# Python's numbers stay as they are, so that NumPy does not let them widen an array's dtype.
Operand = Labelled | complex | None
Result = Labelled | tuple[Labelled, ...]

REDUCTIONS: set[Function] = {
    *(np.sum, np.prod, np.mean, np.std, np.var, np.median, np.max, np.min, np.amax, np.amin, np.ptp),
    *(np.nansum, np.nanprod, np.nanmean, np.nanstd, np.nanvar, np.nanmedian, np.nanmax, np.nanmin),
    *(np.any, np.all, np.count_nonzero),
}
SEARCHES: set[Function] = {np.argmax, np.argmin, np.nanargmax, np.nanargmin}
# These keep the axis that they run along. The value is NumPy's default for it.
SCANS: dict[Function, int | None] = {
    **dict.fromkeys([np.cumsum, np.cumprod, np.nancumsum, np.nancumprod], None),
    **dict.fromkeys([np.sort, np.argsort], -1),
}
# Elementwise, though not ufuncs. The value is how many arguments may be positional, which leaves out `out`.
ELEMENTWISE: dict[Function, int] = {
    np.where: 3,
    np.clip: 3,
    np.isclose: 5,
    np.round: 2,
    np.around: 2,
    np.real: 1,
    np.imag: 1,
}
SUPPORTED = {*REDUCTIONS, *SEARCHES, *SCANS, *ELEMENTWISE}


_UFUNC_OF: dict[Function, np.ufunc] = {
    np.sum: np.add,
    np.prod: np.multiply,
    np.max: np.maximum,
    np.amax: np.maximum,
    np.min: np.minimum,
    np.amin: np.minimum,
    np.any: np.logical_or,
    np.all: np.logical_and,
}


def ufunc_of(function: Function) -> np.ufunc | None:
    """The ufunc whose `reduce` this is, if any."""
    ufunc = _UFUNC_OF.get(function)
    return ufunc or (getattr(function, "__self__", None) if function.__name__ == "reduce" else None)


def is_scan(function: Function) -> bool:
    return function in SCANS or function.__name__ == "accumulate"


def _along(function: Function, array: NDArray[Any], **options: Any) -> Any:
    """NumPy would add bfloat16 in bfloat16, where a sum of ones stops at 256. We round once, at the end."""
    asked = options.get("dtype")
    if not is_bfloat16(array.dtype) or not (asked is None or is_bfloat16(np.dtype(asked))):
        return function(array, **options)
    options.pop("dtype", None)
    result = np.asarray(function(array.astype(np.float32), **options))
    return result.astype(array.dtype) if result.dtype == np.float32 else result


def _label(result: Any, dims: tuple[Dim, ...]) -> Labelled:
    """A scalar becomes an array again, without NumPy looking inside it if it is a Python object."""
    if not isinstance(result, (np.ndarray, np.generic)):
        boxed = np.empty((), object)
        boxed[()] = result
        result = boxed
    return Labelled(np.asarray(result), dims)


def elementwise(function: Function, operands: Sequence[Operand], core_ranks: Sequence[int] = ()) -> Result:
    """Broadcast by dim and by position. A generalised ufunc keeps each operand's last `core_ranks` axes."""
    arrays: list[Any] = list(operands)
    labelled = {at: operand for at, operand in enumerate(operands) if isinstance(operand, Labelled)}
    loop_shapes = [positional_shape(labelled[at]) if at in labelled else () for at in range(len(operands))]
    for at, core in enumerate(core_ranks):
        if len(loop_shapes[at]) < core:
            raise ShapeError(f"operand {at} needs {core} positional axes, but has {len(loop_shapes[at])}")
        loop_shapes[at] = loop_shapes[at][: len(loop_shapes[at]) - core]
    rank = len(broadcast_shapes(*loop_shapes))
    dims = tuple(join_dims(labelled.values()))
    for at, operand in labelled.items():
        arrays[at] = align(operand, dims, rank + core_ranks[at] if core_ranks else rank)
    result = function(*arrays)
    results = [_label(part, dims) for part in (result if isinstance(result, tuple) else [result])]
    if not isinstance(function, np.ufunc):  # `np.real` and `np.round`, for two, may return views
        for part, operand in product(results, labelled.values()):
            if np.may_share_memory(part.array, operand.array):
                part.memory = operand.memory
    return tuple(results) if isinstance(result, tuple) else results[0]


def broadcast(*values: Labelled) -> tuple[Labelled, ...]:
    views = elementwise(lambda *arrays: tuple(np.broadcast_arrays(*arrays)), values)
    assert isinstance(views, tuple)
    return views


def call_ufunc(ufunc: np.ufunc, operands: Sequence[Operand], options: dict[str, Any]) -> Result:
    if misleading := options.keys() & {"where", "axis", "axes", "keepdims"}:
        raise TypeError(f"{ufunc.__name__} does not take {misleading.pop()}= with bound arrays")

    def function(*arrays: Any) -> Any:
        return ufunc(*arrays, **options)

    if ufunc.signature is None:
        return elementwise(function if options else ufunc, operands)
    if ufunc is np.matmul:
        return _matmul(function, operands)
    cores = ufunc.signature.split("->")[0].replace(" ", "")[1:-1].split("),(")
    return elementwise(function, operands, [len(core.split(",")) if core else 0 for core in cores])


def _matmul(matmul: Function, operands: Sequence[Operand]) -> Result:
    """NumPy tells a vector by its rank, which the dims hide: make it a matrix, and undo that after."""
    is_row, is_column = (isinstance(x, Labelled) and len(positional_shape(x)) == 1 for x in operands)

    def function(left: Any, right: Any) -> Any:
        result = matmul(left[..., None, :] if is_row else left, right[..., None] if is_column else right)
        return result.squeeze((-2,) * is_row + (-1,) * is_column)

    return elementwise(function, operands, [2 - is_row, 2 - is_column])


def reduce(
    function: Function, value: Labelled, axis: object, where: Labelled | None = None, **options: Any
) -> Labelled:
    """`where` has the value's dims and extents."""
    if where is not None:
        options["where"] = where.array
    axes = find_axes(function.__name__, value, axis)
    dims = reduced_dims(function.__name__, value, axes, options.get("keepdims", False))
    result = _along(function, value.array, axis=tuple(axes), **options)
    # `count_nonzero` may return a Python int.
    return _label(np.intp(result) if function is np.count_nonzero and not dims else result, dims)


def search(function: Function, value: Labelled, axis: object = None, *, keepdims: bool = False) -> Labelled:
    """`argmax` and its like, which take one axis, or else count through all the positional ones."""
    if axis is None:
        found = _along(function, _flatten(value).array, axis=-1)
        ones = (1,) * len(positional_shape(value)) * keepdims
        return _label(found.reshape(found.shape + ones), value.dims)
    position = find_axis(function.__name__, value, axis)
    dims = reduced_dims(function.__name__, value, [position], keepdims)
    return _label(_along(function, value.array, axis=position, keepdims=keepdims), dims)


def scan(function: Function, value: Labelled, axis: object, **options: Any) -> Labelled:
    if axis is None:
        value, axis = _flatten(value), 0
    return _label(
        _along(function, value.array, axis=find_axis(function.__name__, value, axis), **options), value.dims
    )


def _flatten(value: Labelled) -> Labelled:
    shape = (*value.extents[: len(value.dims)], prod(positional_shape(value)))
    return value.view(value.array.reshape(shape), value.dims)
