"""The rules that move, add, remove, cut or stretch axes, each as the NumPy function of its name does."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise, zip_longest
from typing import Any, SupportsIndex, overload

import numpy as np

from shapetools._errors import ShapeError
from shapetools._inference import extents
from shapetools._inference.assumptions import rule
from shapetools._inference.extents import Axes, Extent, PlainShape, Result, ShapeLike
from shapetools._inference.indexing import slice_extent
from shapetools._inference.size import Size
from shapetools._shape import Shape

Count = SupportsIndex | Size
Widths = Count | Sequence[Count | Sequence[Count]] | Mapping[int, Count | Sequence[Count]]
PlainWidths = int | Sequence[int | Sequence[int]] | Mapping[int, int | Sequence[int]]


@overload
def transpose_shape(shape: PlainShape, axes: Axes | None = None) -> Shape: ...
@overload
def transpose_shape(shape: ShapeLike, axes: Axes | None = None) -> Result: ...
@rule
def transpose_shape(shape: ShapeLike, axes: Axes | None = None) -> Result:
    """The shape of `np.transpose`.

    Parameters
    ----------
    shape : shape
    axes : sequence of int, optional
        The new order. By default, the reverse.

    Returns
    -------
    Shape or tuple

    Examples
    --------
    >>> st.transpose_shape("b, n, 8", (0, 2, 1))
    (Size('b'), 8, Size('n'))
    """
    operation = "transpose_shape"
    source = extents.read_shape(operation, shape)
    order = range(len(source))[::-1] if axes is None else extents.read_axes(operation, axes, len(source))
    if len(order) != len(source):
        raise ShapeError(f"{operation}: the order names {len(order)} axes, but operand 0 has {len(source)}")
    return extents.to_shape(operation, [source[axis] for axis in order])


@overload
def squeeze_shape(shape: PlainShape, axis: Axes | None = None) -> Shape: ...
@overload
def squeeze_shape(shape: ShapeLike, axis: Axes | None = None) -> Result: ...
@rule
def squeeze_shape(shape: ShapeLike, axis: Axes | None = None) -> Result:
    """The shape of `np.squeeze`.

    Parameters
    ----------
    shape : shape
    axis : int or sequence of int, optional
        The axes to remove. By default, all of extent 1; no other may then be one that could be 1.

    Returns
    -------
    Shape or tuple

    Examples
    --------
    >>> st.squeeze_shape("n, 1, 8", 1)
    (Size('n'), 8)
    """
    operation = "squeeze_shape"
    source = extents.read_shape(operation, shape)
    if axis is None:
        removed = [at for at, extent in enumerate(source) if extent is None or extents.can_equal(extent, 1)]
    else:
        removed = extents.read_axes(operation, axis, len(source))
    for at in removed:
        extent, place = source[at], f"axis {at} of operand 0"
        if axis is None and extent != 1:
            raise ShapeError(f"{operation}: {place}, of extent {extent}, may or may not be 1; name the axes")
        if extent is not None:
            extents.require_equal(operation, place, extent, 1, f"{place} has extent {extent}, not 1")
    return extents.to_shape(operation, [extent for at, extent in enumerate(source) if at not in removed])


@overload
def expand_dims_shape(shape: PlainShape, axis: Axes) -> Shape: ...
@overload
def expand_dims_shape(shape: ShapeLike, axis: Axes) -> Result: ...
@rule
def expand_dims_shape(shape: ShapeLike, axis: Axes) -> Result:
    """The shape of `np.expand_dims`.

    Parameters
    ----------
    shape : shape
    axis : int or sequence of int
        Where the new axes are in the result.

    Returns
    -------
    Shape or tuple

    Examples
    --------
    >>> st.expand_dims_shape((2, 3), (0, -1))
    Shape(1, 2, 3, 1)
    """
    operation = "expand_dims_shape"
    result = extents.read_shape(operation, shape)
    added = extents.read_items(axis, f"{operation}: axis")
    for at in sorted(extents.read_axes(operation, added, len(result) + len(added))):
        result.insert(at, 1)
    return extents.to_shape(operation, result)


@overload
def stack_shape(shapes: Iterable[PlainShape], axis: SupportsIndex = 0) -> Shape: ...
@overload
def stack_shape(shapes: Iterable[ShapeLike], axis: SupportsIndex = 0) -> Result: ...
@rule
def stack_shape(shapes: Iterable[ShapeLike], axis: SupportsIndex = 0) -> Result:
    """The shape of `np.stack`.

    Parameters
    ----------
    shapes : sequence of shapes
        They must agree.
    axis : int
        Where the new axis is in the result.

    Returns
    -------
    Shape or tuple

    Examples
    --------
    >>> st.stack_shape([(2, None), (2, 3)], axis=-1)
    Shape(2, 3, 2)
    """
    operation = "stack_shape"
    count, columns = extents.read_columns(operation, shapes)
    position = extents.read_axis(operation, axis, len(columns) + 1)
    result = [extents.agree(operation, column, stretch=False) for column in columns]
    result.insert(position, count)
    return extents.to_shape(operation, result)


@overload
def split_shapes(
    shape: PlainShape, indices_or_sections: int | Iterable[int], axis: SupportsIndex = 0
) -> tuple[Shape, ...]: ...
@overload
def split_shapes(
    shape: ShapeLike, indices_or_sections: SupportsIndex | Iterable[Count], axis: SupportsIndex = 0
) -> tuple[Result, ...]: ...
@rule
def split_shapes(shape: ShapeLike, indices_or_sections: Any, axis: SupportsIndex = 0) -> tuple[Result, ...]:
    """The shapes of `np.split`.

    Parameters
    ----------
    shape : shape
    indices_or_sections : int or sequence
        A number of equal parts, or the positions to cut at.
    axis : int

    Returns
    -------
    tuple of shapes

    Examples
    --------
    >>> st.split_shapes("n, 12", 2, axis=1)
    ((Size('n'), 6), (Size('n'), 6))
    >>> st.split_shapes((10,), [3, 20])
    (Shape(3), Shape(7), Shape(0))
    """
    operation = "split_shapes"
    source = extents.read_shape(operation, shape)
    at = extents.read_axis(operation, axis, len(source))
    if extents.is_several(indices_or_sections):
        cuts = [None, *extents.read_items(indices_or_sections, f"{operation}: the positions"), None]
        parts = [slice_extent(operation, source[at], slice(*ends)) for ends in pairwise(cuts)]
    else:
        parts = _equal_parts(operation, source[at], at, indices_or_sections)
    return tuple(extents.to_shape(operation, [*source[:at], part, *source[at + 1 :]]) for part in parts)


def _equal_parts(operation: str, extent: Extent, axis: int, sections: object) -> list[Extent]:
    count = extents.read_count(operation, "the number of parts", sections, least=1)
    if isinstance(count, Size) or count > extents.MAX_RANK:
        raise ShapeError(f"{operation}: the number of parts must be known, and at most {extents.MAX_RANK}")
    try:
        return [None if extent is None else Size(extent) / count] * count
    except ShapeError:
        raise ShapeError(
            f"{operation}: axis {axis} of operand 0 has extent {extent}, which is not {count} equal parts"
        ) from None


@overload
def pad_shape(shape: PlainShape, pad_width: PlainWidths) -> Shape: ...
@overload
def pad_shape(shape: ShapeLike, pad_width: Widths) -> Result: ...
@rule
def pad_shape(shape: ShapeLike, pad_width: Any) -> Result:
    """The shape of `np.pad`.

    Parameters
    ----------
    shape : shape
    pad_width
        One width, one pair (before, after), a pair for each axis, or a dict from axes to widths or pairs.

    Returns
    -------
    Shape or tuple

    Examples
    --------
    >>> st.pad_shape("n, 8", [(1, 2), (0, 0)])
    (Size('n + 3'), 8)
    """
    operation = "pad_shape"
    source = extents.read_shape(operation, shape)
    widths = np.zeros((len(source), 2), object)
    for axis, given in pad_width.items() if isinstance(pad_width, Mapping) else [(None, pad_width)]:
        rows = ... if axis is None else extents.read_axis(operation, axis, len(source))
        try:
            widths[rows] = np.broadcast_to(np.array(given, object), widths[rows].shape)
        except ValueError:
            raise ShapeError(
                f"{operation}: {given!r:.60} is not a width, a pair, or a pair for each of {len(source)} axes"
            ) from None
    added = [sum(extents.read_count(operation, "a width", side, least=0) for side in pair) for pair in widths]
    result = [None if extent is None else extent + more for extent, more in zip(source, added, strict=True)]
    return extents.to_shape(operation, result)


@overload
def tile_shape(shape: PlainShape, reps: int | PlainShape) -> Shape: ...
@overload
def tile_shape(shape: ShapeLike, reps: ShapeLike) -> Result: ...
@rule
def tile_shape(shape: ShapeLike, reps: ShapeLike) -> Result:
    """The shape of `np.tile`.

    Parameters
    ----------
    shape : shape
    reps : shape
        The number of copies along each of the last axes.

    Returns
    -------
    Shape or tuple

    Examples
    --------
    >>> st.tile_shape("n, 3", (4, 2, 1))
    (4, Size('2*n'), 3)
    """
    operation = "tile_shape"
    source, copies = extents.read_shapes(operation, (shape, reps))
    from_right = zip_longest(reversed(source), reversed(copies), fillvalue=1)
    return extents.to_shape(operation, [extents.product(pair) for pair in from_right][::-1])


@rule
def broadcast_to_shape(shape: ShapeLike, target: ShapeLike) -> Result:
    """The shape of `np.broadcast_to`, in which only the first operand stretches."""
    operation = "broadcast_to"
    source, result = extents.read_shapes(operation, (shape, target))
    if len(source) > len(result):
        raise ShapeError(f"{operation}: {extents.show(source)} has more axes than {extents.show(result)}")
    for axis, extent in enumerate(source):
        at = axis + len(result) - len(source)
        if extent != 1:
            result[at] = extents.agree(operation, [(extent, 0, axis), (result[at], 1, at)], stretch=False)
    return extents.to_shape(operation, result)
