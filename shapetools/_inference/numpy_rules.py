"""Which shape rule each NumPy function follows, for `eval_shape`.

An entry takes the call's arguments by name, the first as `a`, and passes them to a rule.
It takes `**_` only where no other parameter can change the shape.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from shapetools._inference import axes, extents, rules
from shapetools._inference.extents import Result
from shapetools._inference.indexing import index_shape
from shapetools._inference.integer_rules import broadcast_shapes, einsum_shape
from shapetools._inference.reshape import reshape_shape
from shapetools._inference.size import Size
from shapetools._planner.subscripts import split_arguments

Rule = Callable[..., Result | list[Result]]


def shape_of(value: Any) -> Result:
    if isinstance(value, (tuple, list)) and any(hasattr(item, "shape") for item in value):
        return axes.stack_shape(list(map(shape_of, value)))
    return (
        () if isinstance(value, Size) else tuple(value.shape if hasattr(value, "shape") else np.shape(value))
    )


def _no_rule(name: str) -> TypeError:
    return TypeError(f"eval_shape: there is no rule for {name}, which may need data")


def ufunc_shape(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Result:
    shapes = list(map(shape_of, inputs))
    if ufunc is np.matmul and method == "__call__" and not {"axes", "axis", "keepdims"} & options.keys():
        return rules.matmul_shape(*shapes)
    if ufunc.signature is None and method == "__call__":
        return broadcast_shapes(*shapes, shape_of(options.get("where", True)))
    if ufunc.signature is None and method == "outer":
        return rules.tensordot_shape(shapes[0], shapes[1], 0)
    if method == "reduce":
        return _reduced(inputs[0], **{"axis": 0, **options})
    if method == "accumulate":
        return _along(inputs[0], options.get("axis", 0))
    raise _no_rule(f"numpy.{ufunc.__name__}{'' if method == '__call__' else '.' + method}")


def _same(a: Any, **_: object) -> Result:
    return shape_of(a)


def _flat(a: Any, **_: object) -> Result:
    return extents.to_shape("ravel", [extents.product(shape_of(a))])


def _along(a: Any, axis: Any = None, **_: object) -> Result:
    """For what works along an axis, or else on the flattened array."""
    if axis is None:
        return _flat(a)
    rules.reduce_shape(shape_of(a), axis)  # checks the axis
    return shape_of(a)


def _elementwise(*arrays: Any) -> Result:
    return broadcast_shapes(*[shape_of(array) for array in arrays if array is not None])


def _reduced(a: Any, axis: Any = None, keepdims: bool = False, where: Any = True, **_: object) -> Result:
    axes.broadcast_to_shape(shape_of(where), shape_of(a))
    return rules.reduce_shape(shape_of(a), axis, keepdims)


def _permuted(function: Callable[..., Any]) -> Rule:
    """NumPy finds the order itself, on an empty array whose extents are the numbers of its axes."""

    def permute(a: Any, **options: Any) -> Result:
        return axes.transpose_shape(shape_of(a), function(np.empty(range(a.ndim)), **options).shape)

    return permute


def _made(a: Any, fill_value: Any = 0, **_: object) -> Result:
    return axes.broadcast_to_shape(shape_of(fill_value), a)


def _like(a: Any, shape: Any = None, **options: Any) -> Result:
    return _made(shape_of(a) if shape is None else shape, **options)


def _roll(a: Any, shift: Any, axis: Any = None) -> Result:
    for each in () if axis is None else np.ravel(axis):  # they may repeat
        _along(a, each)
    return shape_of(a)


def _where(a: Any, x: Any = None, y: Any = None) -> Result:
    if x is None:
        raise _no_rule("numpy.where with one argument")
    return _elementwise(a, x, y)


def _dot(a: Any, b: Any, summed: int = -2) -> Result:
    left, right = shape_of(a), shape_of(b)
    return rules.tensordot_shape(left, right, (-1, max(summed, -len(right))) if left and right else 0)


def _concatenate(a: Any, axis: Any = 0, **_: object) -> Result:
    return rules.concat_shape(list(map(_flat if axis is None else shape_of, a)), axis or 0)


def _at_least(rank: int, arrays: Any) -> list[Result]:
    return [axes.tile_shape(shape_of(array), (1,) * rank) for array in arrays]


def _take(a: Any, indices: Any, axis: Any = None, mode: str = "raise") -> Result:
    shape = _along(a, axis)
    before = [slice(None)] * extents.read_axis("take", axis or 0, len(shape))
    is_checked = mode == "raise" and isinstance(indices, (int, list, np.ndarray, np.integer))
    index = np.asarray(indices, np.intp) if is_checked else SimpleNamespace(shape=shape_of(indices))
    return index_shape(shape, (*before, index))


def _repeat(a: Any, repeats: Any, axis: Any = None) -> Result:
    if not isinstance(repeats, (int, np.integer, Size)):
        raise _no_rule("numpy.repeat with an array of counts")
    shape = _along(a, axis)
    after = len(shape) - 1 - extents.read_axis("repeat", axis or 0, len(shape))
    return axes.tile_shape(shape, (repeats, *[1] * after))


def _einsum(operands: Sequence[Any], **_: object) -> Result:
    arguments = list(operands)
    arrays = slice(1, None) if isinstance(operands[0], (str, bytes)) else slice(0, len(operands) - 1, 2)
    arguments[arrays] = map(shape_of, operands[arrays])
    shape: Result = einsum_shape(*arguments)
    return shape


def _size(a: Any, axis: Any = None) -> object:
    return a.size if axis is None else a.shape[axis]


_REDUCTIONS = [
    np.sum, np.prod, np.mean, np.std, np.var, np.max, np.min, np.amax, np.amin, np.ptp, np.median, np.any,
    np.all, np.argmax, np.argmin, np.count_nonzero, np.nansum, np.nanprod, np.nanmean, np.nanstd, np.nanvar,
    np.nanmax, np.nanmin, np.nanmedian, np.linalg.norm,
]  # fmt: skip
FUNCTIONS: dict[Any, Rule] = {
    **dict.fromkeys(_REDUCTIONS, _reduced),
    **dict.fromkeys([np.copy, np.real, np.imag, np.round, np.around, np.nan_to_num], _same),
    **dict.fromkeys([np.cumsum, np.cumprod], _along),
    **dict.fromkeys([np.sort, np.argsort], lambda a, axis=-1, **_: _along(a, axis)),
    **dict.fromkeys([np.tril, np.triu], lambda a, k=0: shape_of(a) * (2 if a.ndim == 1 else 1)),
    **dict.fromkeys([np.zeros_like, np.ones_like, np.empty_like, np.full_like], _like),
    **dict.fromkeys([np.zeros, np.ones, np.empty, np.full], _made),
    **{move: _permuted(move) for move in (np.swapaxes, np.moveaxis, np.matrix_transpose)},
    np.flip: lambda a, axis=None: _along(a, () if axis is None else axis),
    np.roll: _roll,
    np.where: _where,
    np.clip: lambda a, a_min=None, a_max=None, min=None, max=None: _elementwise(a, a_min, a_max, min, max),
    np.isclose: lambda a, b, rtol=0, atol=0, **_: _elementwise(a, b, rtol, atol),
    np.broadcast_to: lambda a, shape, subok=False: axes.broadcast_to_shape(shape_of(a), shape),
    np.reshape: lambda a, shape=None, newshape=None, **_: reshape_shape(
        shape_of(a), newshape if shape is None else shape
    ),
    np.ravel: _flat,
    np.transpose: lambda a, **order: axes.transpose_shape(shape_of(a), **order),
    np.squeeze: lambda a, axis=None: axes.squeeze_shape(shape_of(a), axis),
    np.expand_dims: lambda a, axis: axes.expand_dims_shape(shape_of(a), axis),
    np.concatenate: _concatenate,
    np.stack: lambda a, axis=0, **_: axes.stack_shape(list(map(shape_of, a)), axis),
    np.vstack: lambda a, **_: rules.concat_shape(_at_least(2, a)),
    np.hstack: lambda a, **_: rules.concat_shape(_at_least(1, a), int(len(shape_of(a[0])) > 1)),
    np.split: lambda a, **where: list(axes.split_shapes(shape_of(a), **where)),
    np.pad: lambda a, pad_width, **_: axes.pad_shape(shape_of(a), pad_width),
    np.tile: lambda a, reps: axes.tile_shape(shape_of(a), reps),
    np.repeat: _repeat,
    np.take: _take,
    np.dot: _dot,
    np.inner: lambda a, b: _dot(a, b, -1),
    np.outer: lambda a, b: rules.tensordot_shape(_flat(a), _flat(b), 0),
    np.tensordot: lambda a, b, **pairs: rules.tensordot_shape(shape_of(a), shape_of(b), **pairs),
    np.einsum: lambda a, **_: _einsum(a),
}
# These give no array.
QUESTIONS: dict[Any, Callable[..., object]] = {
    np.shape: shape_of,
    np.ndim: lambda a: a.ndim,
    np.size: _size,
}
# Whatever their operands, the first give booleans and the second do not.
PREDICATES = {np.any, np.all, np.isclose}
COUNTS = {*_REDUCTIONS, np.cumsum, np.cumprod, np.argsort, np.zeros, np.ones, np.empty}
COUNTS -= {np.max, np.min, np.amax, np.amin, np.nanmax, np.nanmin}

# The functions that are written in C have no signature before NumPy 2.4.
_PARAMETERS: dict[Any, tuple[str, ...]] = {
    np.concatenate: ("arrays", "axis", "out"),
    np.where: ("condition", "x", "y"),
    np.empty_like: ("prototype", "dtype", "order", "subok", "shape"),
    **dict.fromkeys([np.dot, np.inner], ("a", "b", "out")),
    **dict.fromkeys([np.zeros, np.empty], ("shape", "dtype", "order")),
}


@cache
def _parameters(function: Any) -> tuple[str, ...]:
    return _PARAMETERS.get(function) or tuple(inspect.signature(function).parameters)


def name_arguments(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """All the arguments by name, with the first as `a`."""
    if function not in FUNCTIONS:
        raise _no_rule(f"{function.__module__}.{function.__name__}")
    if function is np.einsum:
        return {"a": args, **kwargs}
    names = _parameters(function)
    named = dict(zip(names, args, strict=False), **kwargs)
    return {"a": named.pop(names[0]), **named}


def values_of(function: Any, arguments: dict[str, Any]) -> list[Any]:
    """The arguments whose dtypes decide the result's."""
    if function is np.einsum:
        return list(split_arguments(arguments["a"])[1])
    names = ("x", "y") if function is np.where else ("fill_value",) if function is np.full else ("a", "b")
    return [arguments[name] for name in names if name in arguments]
