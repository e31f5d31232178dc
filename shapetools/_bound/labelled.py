"""An array whose leading axes are dims, and whose other axes are positional.

Every operation behaves as if it ran inside loops over the dims and saw only the positional axes. Keeping the
dims in front lets one NumPy call do all those loops: its broadcasting starts from the right.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from shapetools._errors import ShapeError
from shapetools._inference.dim import Dim
from shapetools._inference.extents import read_axis
from shapetools._inference.size import Size

WHOLE = slice(None)


class Value(Protocol):
    """A `Labelled`, or a product that will be one."""

    dims: tuple[Dim, ...]
    extents: tuple[int, ...]  # of the dims, then of the positional axes
    dtype: np.dtype[Any]

    def compute(self) -> Labelled: ...


class Labelled:
    __slots__ = ("array", "dims", "dtype", "extents")
    count = 1  # of factors, as a lazy product counts them

    def __init__(self, array: NDArray[Any], dims: tuple[Dim, ...] = ()) -> None:
        self.array = array
        self.dims = dims
        self.extents = array.shape
        self.dtype = array.dtype

    def compute(self) -> Labelled:
        return self


def as_array(value: object) -> NDArray[Any]:
    """`np.asarray`, but not for what that would misread."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, Dim):
        raise TypeError(f"a dim is an axis, not a value; its index values are {value.name}.arange()")
    if isinstance(value, Size):
        return np.asarray(int(value))  # raises unless it is known
    if isinstance(value, np.ndarray) and isinstance(value, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask; bind its filled() values instead")
    return np.asarray(value)


def take(array: NDArray[Any], key: Iterable[Any]) -> NDArray[Any]:
    """`array[key]` for the leading axes, but never a scalar."""
    items: Any = (*key, ...)
    part: NDArray[Any] = array[items]
    return part


def positional_shape(value: Value) -> tuple[int, ...]:
    return value.extents[len(value.dims) :]


def join_dims(values: Iterable[Value]) -> dict[Dim, int]:
    """The extent of every dim, in order of first appearance."""
    extents: dict[Dim, int] = {}
    for value in values:
        for axis, dim in enumerate(value.dims):
            extent = value.extents[axis]
            # Only arrays from different batches of per-entry lengths can differ.
            if extents.setdefault(dim, extent) != extent:
                raise ShapeError(
                    f"dim {dim.name!r} has extent {extents[dim]} in one operand, but {extent} in another"
                )
    return extents


def align(value: Labelled, dims: tuple[Dim, ...], rank: int) -> NDArray[Any]:
    """A view that broadcasts as one with these dims and then `rank` positional axes would."""
    count = len(value.dims)
    missing = rank - (value.array.ndim - count)
    if not count or (value.dims == dims and not missing):
        return value.array
    order: list[int] = []
    key: list[slice | None] = []
    for dim in dims:
        is_present = dim in value.dims
        key.append(WHOLE if is_present else None)
        if is_present:
            order.append(value.dims.index(dim))
    order += range(count, value.array.ndim)
    return take(value.array.transpose(order), key + [None] * missing)


def find_axis(operation: str, value: Value, axis: object) -> int:
    """Where a dim or a positional axis is among all the axes."""
    if isinstance(axis, Dim):
        try:
            return value.dims.index(axis)
        except ValueError:
            raise ShapeError(f"{operation}: {axis!r} is not among the dims {show(value.dims)}") from None
    return len(value.dims) + read_axis(operation, axis, len(value.extents) - len(value.dims))


def find_axes(operation: str, value: Value, axes: object) -> list[int]:
    """None stands for the positional axes, which are all that the loop's body sees."""
    if axes is None:
        return list(range(len(value.dims), len(value.extents)))
    if not isinstance(axes, (tuple, list)):
        return [find_axis(operation, value, axes)]
    found = [find_axis(operation, value, axis) for axis in axes]
    if len(set(found)) < len(found):
        repeated = next(axis for at, axis in enumerate(axes) if found[at] in found[:at])
        raise ShapeError(f"{operation}: {repeated!r} is given more than once")
    return found


def reduced_dims(operation: str, value: Value, axes: Sequence[int], keepdims: bool) -> tuple[Dim, ...]:
    """The dims that a reduction leaves."""
    dims = tuple([dim for axis, dim in enumerate(value.dims) if axis not in axes])
    if keepdims and len(dims) < len(value.dims):
        raise ShapeError(
            f"{operation}: keepdims cannot keep a dim at extent 1; results broadcast by dim anyway"
        )
    return dims


def show(dims: Iterable[Dim]) -> str:
    return f"({', '.join(dim.name for dim in dims):.200})"
