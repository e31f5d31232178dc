"""An array whose leading axes are dims, and whose other axes are positional.

Every operation behaves as if it ran inside loops over the dims and saw only the positional axes. Keeping the
dims in front lets one NumPy call do all those loops: its broadcasting starts from the right.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from shapetools._bound.memory import Memory
from shapetools._einsum.functions import snapshot
from shapetools._errors import ShapeError
from shapetools._inference.dim import Dim
from shapetools._inference.extents import read_axis
from shapetools._inference.integer_rules import broadcast_shapes

WHOLE = slice(None)


class Value(Protocol):
    """A `Labelled`, or something that will be one. Only its axes matter here."""

    @property
    def dims(self) -> tuple[Dim, ...]: ...
    @property
    def extents(self) -> tuple[int, ...]: ...


class Frame:
    """The axes of a value, without its elements."""

    __slots__ = ("dims", "extents")

    def __init__(self, dims: tuple[Dim, ...], extents: tuple[int, ...]) -> None:
        self.dims = dims
        self.extents = extents  # of the dims, then of the positional axes


class Labelled:
    __slots__ = ("array", "dims", "dtype", "extents", "memory")

    def __init__(self, array: NDArray[Any], dims: tuple[Dim, ...] = (), memory: Memory | None = None) -> None:
        """Without `memory`, the array must be one that nothing else can reach."""
        self.array = array
        self.dims = dims
        self.extents = array.shape
        self.dtype = array.dtype
        self.memory = memory or Memory()

    def compute(self) -> Labelled:
        return self

    def view(self, array: NDArray[Any], dims: tuple[Dim, ...]) -> Labelled:
        """Label a view of this array."""
        return Labelled(array, dims, self.memory)

    def held(self) -> Labelled:
        """With values that will not change."""
        return self if self.memory.hold() else Labelled(snapshot(self.array), self.dims)

    def exposed(self) -> NDArray[Any]:
        """An array that the caller may write to."""
        return self.array if self.memory.expose() else self.array.copy("K")


def take(array: NDArray[Any], key: Iterable[Any]) -> NDArray[Any]:
    """`array[key]` for the leading axes, but never a scalar."""
    items: Any = (*key, ...)
    part: NDArray[Any] = array[items]
    return part


def spanned_bytes(array: NDArray[Any]) -> int:
    """A broadcast or a sliding window takes less memory than its size."""
    if array.flags.forc:
        return array.nbytes
    low, high = np.lib.array_utils.byte_bounds(array)
    return min(array.nbytes, high - low)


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


def frame_of(values: Sequence[Value]) -> Frame:
    """Of values that are broadcast together."""
    extents = join_dims(values)
    shape = tuple(extents.values())
    for value in values:
        if len(value.extents) > len(value.dims):
            return Frame(tuple(extents), (*shape, *broadcast_shapes(*map(positional_shape, values))))
    return Frame(tuple(extents), shape)


def axes_in(frame: Value, value: Value) -> list[int]:
    """Where each axis of a value is in a frame that it is broadcast to."""
    axis_of = {dim: axis for axis, dim in enumerate(frame.dims)}
    rank = len(frame.extents)
    return [*[axis_of[dim] for dim in value.dims], *range(rank - len(positional_shape(value)), rank)]


def align(value: Labelled, dims: tuple[Dim, ...], rank: int) -> NDArray[Any]:
    """A view that broadcasts as one with these dims and then `rank` positional axes would."""
    count = len(value.dims)
    missing = rank - (value.array.ndim - count)
    if not count or (not missing and len(dims) == count and all(map(operator.is_, value.dims, dims))):
        return value.array
    axis_of = {dim: axis for axis, dim in enumerate(value.dims)}
    order = [axis_of[dim] for dim in dims if dim in axis_of]
    key = [WHOLE if dim in axis_of else None for dim in dims]
    order += range(count, value.array.ndim)
    return take(value.array.transpose(order), key + [None] * missing)


def find_axis(operation: str, value: Value, axis: object) -> int:
    """Where a dim or a positional axis is among all the axes."""
    if isinstance(axis, Dim):
        for position, dim in enumerate(value.dims):
            if dim is axis or dim._is_same_axis(axis):
                return position
        message = f"{operation}: {axis!r} is not among the dims {show(value.dims)}"
        if any(dim.name == axis.name for dim in value.dims):
            message += f"; that {axis.name} is another dim with the same name, so use the one that was bound"
        raise ShapeError(message)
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


def dims_without(value: Value, axes: Sequence[int]) -> tuple[Dim, ...]:
    dims = value.dims
    if len(axes) == 1:
        return dims[: axes[0]] + dims[axes[0] + 1 :]
    return tuple([dim for axis, dim in enumerate(dims) if axis not in axes])


def reduced_dims(operation: str, value: Value, axes: Sequence[int], keepdims: bool) -> tuple[Dim, ...]:
    """The dims that a reduction leaves."""
    dims = dims_without(value, axes)
    if keepdims and len(dims) < len(value.dims):
        raise ShapeError(
            f"{operation}: keepdims cannot keep a dim at extent 1; results broadcast by dim anyway"
        )
    return dims


def show(dims: Iterable[Dim]) -> str:
    return f"({', '.join(dim.name for dim in dims):.200})"
