"""The positional rules for einsum, broadcasting, matrix products, reductions and concatenation.

Each is written once, for known, unknown and symbolic extents alike. The public forms of the first two are in
`shapetools._inference.integer_rules`, which answers for plain integers and passes the rest to us.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, SupportsIndex, overload

from shapetools._errors import ShapeError
from shapetools._inference import polynomial as poly
from shapetools._inference.extents import (
    Claim,
    Extent,
    Result,
    ShapeLike,
    agree,
    broadcast,
    read_axis,
    read_items,
    read_shape,
    read_shapes,
    to_shape,
)
from shapetools._inference.named_rules import reduce_named
from shapetools._inference.named_shape import Axis, NamedShape
from shapetools._inference.size import from_polynomial, to_polynomial
from shapetools._planner.subscripts import expand_subscripts, split_arguments


def broadcast_shapes(shapes: Iterable[ShapeLike]) -> Result:
    operation = "broadcast_shapes"
    return to_shape(operation, broadcast(operation, read_shapes(operation, shapes)))


def einsum_shape(arguments: tuple[Any, ...]) -> Result:
    operation = "einsum_shape"
    text, operands, names = split_arguments(arguments)
    shapes = read_shapes(operation, operands)
    try:
        terms, output, descriptions = expand_subscripts(text, list(map(len, shapes)), names)
    except ShapeError as error:
        raise ShapeError(f"{operation}: {error}") from None
    across: list[list[Claim]] = [[] for _ in descriptions]
    for operand, (term, shape) in enumerate(zip(terms, shapes, strict=True)):
        within: dict[int, list[Claim]] = {}
        for axis, label in enumerate(term):
            within.setdefault(label, []).append((shape[axis], operand, axis))
        for label, diagonal in within.items():
            extent = agree(operation, diagonal, stretch=False, subject=descriptions[label])
            across[label].append(next(claim for claim in diagonal if claim[0] == extent))
    decided = [
        agree(operation, claims, stretch=True, subject=description)
        for claims, description in zip(across, descriptions, strict=True)
    ]
    return to_shape(operation, [decided[label] for label in output])


def matmul_shape(left: ShapeLike, right: ShapeLike) -> Result:
    """The shape of `left @ right`: a vector loses its axis, and the axes before a matrix's broadcast."""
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
def reduce_shape(  # type: ignore[overload-overlap]
    shape: NamedShape, axis: Axis | Iterable[Axis] | None = None, keepdims: bool = False
) -> NamedShape: ...
@overload
def reduce_shape(
    shape: ShapeLike, axis: SupportsIndex | Iterable[SupportsIndex] | None = None, keepdims: bool = False
) -> Result: ...
def reduce_shape(shape: Any, axis: Any = None, keepdims: bool = False) -> NamedShape | Result:
    """The shape after reducing these axes, or all of them. A `NamedShape`'s axes go by name."""
    if isinstance(shape, NamedShape):
        return reduce_named(shape, axis, keepdims)
    operation = "reduce_shape"
    extents = read_shape(operation, shape)
    if isinstance(axis, str):
        raise TypeError(f"{operation}: only a NamedShape has an axis called {axis!r:.60}")
    reduced: set[int] = set()
    for given in range(len(extents)) if axis is None else read_items(axis, f"{operation}: axis"):
        position = read_axis(operation, given, len(extents))
        if position in reduced:
            raise ShapeError(f"{operation}: axis {position} is reduced more than once")
        reduced.add(position)
    kept = [
        1 if at in reduced else extent for at, extent in enumerate(extents) if keepdims or at not in reduced
    ]
    return to_shape(operation, kept)


def concat_shape(shapes: Iterable[ShapeLike], axis: SupportsIndex = 0) -> Result:
    """The shape of `np.concatenate`: the extents along `axis` add up, and the others must agree."""
    operation = "concat_shape"
    listed = list(shapes)
    if isinstance(shapes, str) or not all(isinstance(shape, Iterable) for shape in listed):
        raise TypeError(f"{operation} takes a sequence of shapes, as in {operation}([a, b], axis=0)")
    operands = read_shapes(operation, listed)
    if not operands:
        raise ShapeError(f"{operation}: there are no shapes to join")
    rank = len(operands[0])
    for operand, shape in enumerate(operands):
        if len(shape) != rank:
            raise ShapeError(
                f"{operation}: operand 0 has {rank} axes, but operand {operand} has {len(shape)}"
            )
    joined = read_axis(operation, axis, rank)
    result = [
        _sum(column)
        if at == joined
        else agree(operation, [(extent, operand, at) for operand, extent in enumerate(column)], stretch=False)
        for at, column in enumerate(zip(*operands, strict=True))
    ]
    return to_shape(operation, result)


def _sum(extents: tuple[Extent, ...]) -> Extent:
    parts = [to_polynomial(extent) for extent in extents if extent is not None]
    return from_polynomial(poly.total(parts)) if len(parts) == len(extents) else None
