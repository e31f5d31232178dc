"""The positional rules for einsum, broadcasting, products, reductions and concatenation.

Each is written once, for known, unknown and symbolic extents alike. The public forms of the first two are in
`shapetools._inference.integer_rules`, which answers for plain integers and passes the rest to us.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, SupportsIndex, overload

from shapetools._einsum.messages import add_hint
from shapetools._errors import ShapeError
from shapetools._inference import polynomial as poly
from shapetools._inference.assumptions import rule
from shapetools._inference.extents import (
    Axes,
    Claim,
    Extent,
    PlainShape,
    Result,
    ShapeLike,
    agree,
    broadcast,
    is_several,
    read_axes,
    read_axis,
    read_columns,
    read_count,
    read_shape,
    read_shapes,
    to_shape,
)
from shapetools._inference.named_rules import reduce_named
from shapetools._inference.named_shape import Axis, NamedShape
from shapetools._inference.size import from_polynomial, to_polynomial
from shapetools._planner.subscripts import expand_subscripts, split_arguments
from shapetools._shape import Shape


@rule
def broadcast_shapes(shapes: Iterable[ShapeLike]) -> Result:
    operation = "broadcast_shapes"
    return to_shape(operation, broadcast(operation, read_shapes(operation, shapes)))


@rule
def einsum_shape(arguments: tuple[Any, ...]) -> Result:
    operation = "einsum_shape"
    text, operands, names = split_arguments(arguments)
    shapes = read_shapes(operation, operands)
    try:
        terms, output, descriptions = expand_subscripts(text, list(map(len, shapes)), names)
    except ShapeError as error:
        add_hint(error, text, ())
        raise ShapeError(f"{operation}: {error}") from None
    across: list[list[Claim]] = [[] for _ in descriptions]
    for operand, (term, shape) in enumerate(zip(terms, shapes, strict=True)):
        within: dict[int, list[Claim]] = {}
        for axis, label in enumerate(term):
            within.setdefault(label, []).append((shape[axis], operand, axis))
        for label, diagonal in within.items():
            extent = agree(operation, diagonal, stretch=False, subject=descriptions[label])
            across[label].append(next((c for c in diagonal if c[0] == extent), (extent, *diagonal[0][1:])))
    decided = [
        agree(operation, claims, stretch=True, subject=description)
        for claims, description in zip(across, descriptions, strict=True)
    ]
    return to_shape(operation, [decided[label] for label in output])


@overload
def matmul_shape(left: PlainShape, right: PlainShape) -> Shape: ...
@overload
def matmul_shape(left: ShapeLike, right: ShapeLike) -> Result: ...
@rule
def matmul_shape(left: ShapeLike, right: ShapeLike) -> Result:
    """The shape of `left @ right`: a vector loses its axis, and the axes before a matrix's broadcast.

    Parameters
    ----------
    left, right : shape

    Returns
    -------
    Shape or tuple

    Examples
    --------
    >>> st.matmul_shape("n, 3, 4", (4, 5))
    (Size('n'), 3, 5)
    """
    operation = "matmul_shape"
    first, second = read_shapes(operation, (left, right))
    if not first or not second:
        raise ShapeError(f"{operation}: operand {int(bool(first))} has no axes")
    row = max(len(second) - 2, 0)
    inner = [(first[-1], 0, len(first) - 1), (second[row], 1, row)]
    agree(operation, inner, stretch=False, subject="the summed axis")
    batch = broadcast(operation, (first[:-2], second[:-2]))
    return to_shape(operation, batch + first[-2:-1] + second[row + 1 :])


@overload
def tensordot_shape(left: PlainShape, right: PlainShape, axes: int | Iterable[Axes] = 2) -> Shape: ...
@overload
def tensordot_shape(left: ShapeLike, right: ShapeLike, axes: int | Iterable[Axes] = 2) -> Result: ...
@rule
def tensordot_shape(left: ShapeLike, right: ShapeLike, axes: Any = 2) -> Result:
    """The shape of `np.tensordot`.

    Parameters
    ----------
    left, right : shape
    axes : int or pair
        How many of the last axes of `left` are summed with the first of `right`, or those axes of each.

    Returns
    -------
    Shape or tuple

    Examples
    --------
    >>> st.tensordot_shape("n, 3, 4", (5, 3), axes=(1, -1))
    (Size('n'), 4, 5)
    """
    operation = "tensordot_shape"
    first, second = read_shapes(operation, (left, right))
    if not is_several(axes):
        count = int(read_count(operation, "axes", axes, least=0))
        axes = range(-count, 0), range(count)
    if len(axes := list(axes)) != 2:
        raise ShapeError(f"{operation}: axes must be a number, or a pair with the axes of each operand")
    ours, theirs = read_axes(operation, axes[0], len(first)), read_axes(operation, axes[1], len(second))
    if len(ours) != len(theirs):
        raise ShapeError(
            f"{operation}: cannot sum {len(ours)} axes of operand 0 with {len(theirs)} of operand 1"
        )
    for one, other in zip(ours, theirs, strict=True):
        agree(
            operation,
            [(first[one], 0, one), (second[other], 1, other)],
            stretch=False,
            subject="a summed axis",
        )
    return to_shape(operation, _without(first, ours) + _without(second, theirs))


def _without(shape: list[Extent], axes: Iterable[int]) -> list[Extent]:
    removed = set(axes)
    return [extent for at, extent in enumerate(shape) if at not in removed]


@overload
def reduce_shape(  # type: ignore[overload-overlap]
    shape: NamedShape, axis: Axis | Iterable[Axis] | None = None, keepdims: bool = False
) -> NamedShape: ...
@overload
def reduce_shape(shape: PlainShape, axis: Axes | None = None, keepdims: bool = False) -> Shape: ...
@overload
def reduce_shape(shape: ShapeLike, axis: Axes | None = None, keepdims: bool = False) -> Result: ...
@rule
def reduce_shape(shape: Any, axis: Any = None, keepdims: bool = False) -> NamedShape | Result:
    """The shape of `np.sum`.

    Parameters
    ----------
    shape : shape or NamedShape
    axis : axis or sequence of axes, optional
        By default, all. A `NamedShape`'s axes go by name.
    keepdims : bool

    Returns
    -------
    Shape, tuple or NamedShape

    Examples
    --------
    >>> st.reduce_shape((8, 3, 4), (0, -1), keepdims=True)
    Shape(1, 3, 1)
    """
    if isinstance(shape, NamedShape):
        return reduce_named(shape, axis, keepdims)
    operation = "reduce_shape"
    extents = read_shape(operation, shape)
    if isinstance(axis, str):
        raise TypeError(f"{operation}: only a NamedShape has an axis called {axis!r:.60}")
    reduced = range(len(extents)) if axis is None else read_axes(operation, axis, len(extents))
    for at in reduced:
        extents[at] = 1
    return to_shape(operation, extents if keepdims else _without(extents, reduced))


@overload
def concat_shape(shapes: Iterable[PlainShape], axis: SupportsIndex = 0) -> Shape: ...
@overload
def concat_shape(shapes: Iterable[ShapeLike], axis: SupportsIndex = 0) -> Result: ...
@rule
def concat_shape(shapes: Iterable[ShapeLike], axis: SupportsIndex = 0) -> Result:
    """The shape of `np.concatenate`.

    Parameters
    ----------
    shapes : sequence of shapes
    axis : int
        The extents along it add up, and the others must agree.

    Returns
    -------
    Shape or tuple

    Examples
    --------
    >>> st.concat_shape(["n, 3", "2, 3"])
    (Size('n + 2'), 3)
    """
    operation = "concat_shape"
    _, columns = read_columns(operation, shapes)
    joined = read_axis(operation, axis, len(columns))
    result = [
        _sum([claim[0] for claim in column]) if at == joined else agree(operation, column, stretch=False)
        for at, column in enumerate(columns)
    ]
    return to_shape(operation, result)


def _sum(extents: list[Extent]) -> Extent:
    parts = [to_polynomial(extent) for extent in extents if extent is not None]
    return from_polynomial(poly.total(parts)) if len(parts) == len(extents) else None
