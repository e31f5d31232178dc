"""The shape of NumPy's indexing: integers, slices, new axes, and arrays of integers or booleans."""

from __future__ import annotations

from collections.abc import Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from shapetools._errors import ShapeError
from shapetools._inference import bounds, division, extents
from shapetools._inference import polynomial as poly
from shapetools._inference.assumptions import rule
from shapetools._inference.dim import Dim
from shapetools._inference.evaluation import INT64_MAX, as_integer
from shapetools._inference.extents import Extent, PlainShape, Result, ShapeLike
from shapetools._inference.polynomial import ONE, ZERO, Polynomial
from shapetools._inference.size import Size, from_polynomial, to_polynomial
from shapetools._shape import Shape

OPERATION = "index_shape"


class _Array(NamedTuple):
    """An index that is an array. `values` is None if only its shape was given."""

    shape: list[Extent]
    is_mask: bool
    values: NDArray[Any] | None


_Item = int | Size | slice | _Array | None
if TYPE_CHECKING:  # Python itself cannot subscript `slice`
    _PlainItem = (
        int | slice[int | None, int | None, int | None] | EllipsisType | list[int] | NDArray[Any] | None
    )


@overload
def index_shape(shape: PlainShape, index: _PlainItem | tuple[_PlainItem, ...]) -> Shape: ...
@overload
def index_shape(shape: ShapeLike, index: object) -> Result: ...
@rule
def index_shape(shape: ShapeLike, index: object) -> Result:
    """The shape of `x[index]`.

    Parameters
    ----------
    shape : shape
    index
        Any NumPy index, as `np.s_[...]` writes it. An integer, or a slice's bound, may be a `Size`. For an
        array of integers, anything with a `shape` will do, such as a `NamedShape`.

    Returns
    -------
    Shape or tuple

    Examples
    --------
    >>> st.index_shape("b, n, 8", np.s_[:, :512, None, [0, 2]])
    (Size('b'), Size('min(n, 512)'), 1, 2)
    """
    source = extents.read_shape(OPERATION, shape)
    items, ellipsis_at = _read_index(index, len(source))
    has_arrays = any(isinstance(item, _Array) for item in items)
    result: list[Extent] = []
    arrays: list[list[Extent]] = []
    places: list[tuple[int, int]] = []  # of each array, in the index and in the result
    checks: list[tuple[NDArray[Any], int]] = []
    axis = 0
    for at, item in enumerate(items):
        if item is None:
            result.append(1)
        elif isinstance(item, slice):
            result.append(slice_extent(OPERATION, source[axis], item))
        elif isinstance(item, _Array):
            arrays.append([_count_selected(item, source, axis)] if item.is_mask else item.shape)
            if item.values is not None and not item.is_mask:
                checks.append((item.values, axis))
        else:
            _check_position(item, source[axis], axis)
        if has_arrays and isinstance(item, (int, Size, _Array)):
            # Even an ellipsis that stands for no axes keeps arrays apart.
            places.append((at + (at >= ellipsis_at), len(result)))
        axis += _width(item)
    if has_arrays:
        selected = extents.broadcast(f"{OPERATION}: among the arrays of the index", arrays)
        for values, axis in checks if 0 not in selected else ():
            for position in (values.min(), values.max()):
                _check_position(int(position), source[axis], axis)
        are_adjacent = places[-1][0] - places[0][0] == len(places) - 1
        first = places[0][1] if are_adjacent else 0
        result[first:first] = selected
    return extents.to_shape(OPERATION, result)


def _read_index(index: object, rank: int) -> tuple[list[_Item], int]:
    """The items, with slices for the ellipsis, and where that was. It is at the end if it is missing."""
    given = index if isinstance(index, tuple) else (index,)
    ellipses = [at for at, item in enumerate(given) if item is ...]
    if len(ellipses) > 1:
        raise ShapeError(f"{OPERATION}: an index can have only one '...'")
    items = [_read_item(item) for item in given if item is not ...]
    used = sum(map(_width, items))
    if used > rank:
        raise ShapeError(f"{OPERATION}: the index is for {used} axes, but operand 0 has {rank}")
    at = ellipses[0] if ellipses else len(items)
    items[at:at] = [slice(None)] * (rank - used)
    return items, at


def _read_item(item: Any) -> _Item:
    if item is None or isinstance(item, slice):
        return item
    if isinstance(item, Size) or as_integer(item) is not None:
        return extents.resolve(Size(item))
    if hasattr(item, "shape") and not isinstance(item, (np.ndarray, np.generic)):
        is_mask = getattr(item, "dtype", None) == np.dtype(bool)
        return _Array(extents.read_shape(OPERATION, item.shape, 1), is_mask, None)
    values = np.asarray(item)
    if values.dtype.kind not in "biu" and (values.size or isinstance(item, np.ndarray)):
        raise TypeError(f"{OPERATION}: cannot index with {item!r:.60}")
    return _Array(list(values.shape), values.dtype.kind == "b", values)


def _width(item: _Item) -> int:
    """The number of axes that it indexes."""
    return len(item.shape) if isinstance(item, _Array) and item.is_mask else int(item is not None)


def _count_selected(mask: _Array, source: Sequence[Extent], first: int) -> Extent:
    for at, extent in enumerate(mask.shape):
        claims = [(source[first + at], 0, first + at), (extent, 1, at)]
        extents.agree(OPERATION, claims, stretch=False, subject="a mask")
    return None if mask.values is None else int(np.count_nonzero(mask.values))


def _check_position(position: int | Size, extent: Extent, axis: int) -> None:
    if extent is not None and any(map(extents.is_negative, (extent - 1 - position, extent + position))):
        raise ShapeError(f"{OPERATION}: {position} is out of range for axis {axis}, of extent {extent}")


def slice_extent(operation: str, extent: Extent, part: slice) -> Extent:
    """`len(range(extent)[part])`."""
    start, stop, step = (_read_bound(operation, bound) for bound in (part.start, part.stop, part.step))
    step = 1 if step is None else step
    if step == 0:
        raise ShapeError(f"{operation}: a slice's step cannot be 0")
    if extent is None:
        return None
    if isinstance(extent, int) and not any(isinstance(bound, Size) for bound in (start, stop, step)):
        return len(range(extent)[start:stop:step])
    length, stride = to_polynomial(extent), to_polynomial(step)
    ends = [None if bound is None else _from_front(bound, length) for bound in (start, stop)]
    if not bounds.is_at_least(stride, ZERO):
        stride = poly.negate(stride)
        if not bounds.is_at_least(stride, ZERO):
            raise ShapeError(f"{operation}: the step {step} could have either sign")
        # Going backwards is going forwards along the reversed axis.
        ends = [end and poly.subtract(poly.subtract(length, ONE), end) for end in ends]
    # The start is clamped to 0 and the stop to the length, so the span is the least of four.
    spans = [
        poly.subtract(high, low) for high in (length, ends[1] or length) for low in (ZERO, ends[0] or ZERO)
    ]
    span = bounds.extreme("max", [bounds.extreme("min", spans), ZERO])
    return from_polynomial(division.ceil_divide(span, stride))


def _read_bound(operation: str, bound: Any) -> int | Size | None:
    if bound is None:
        return None
    if not isinstance(bound, (Size, Dim)) and as_integer(bound) is None:
        raise TypeError(f"{operation}: a slice takes integers, Sizes and None, not {bound!r:.60}")
    return extents.resolve(Size(bound.max_size if isinstance(bound, Dim) else bound))


def _from_front(bound: int | Size, length: Polynomial) -> Polynomial:
    """A slice's bound as a position, which may be off either end."""
    if isinstance(bound, int) and abs(bound) >= INT64_MAX:  # ONNX's "to the end", past every extent
        return length if bound > 0 else ((), -1)
    position = to_polynomial(bound)
    # If `length - 1` is negative the axis is empty, and then no bound matters.
    if bounds.is_at_least(position, ZERO) or bounds.is_at_least(position, poly.subtract(length, ONE)):
        return position
    is_negative = bounds.extreme("min", [ONE, bounds.extreme("max", [poly.negate(position), ZERO])])
    return poly.add(position, poly.multiply(is_negative, length))
