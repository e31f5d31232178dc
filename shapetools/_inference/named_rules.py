"""The shape rules that go by the names of axes."""

from __future__ import annotations

from collections.abc import Iterable

from shapetools._errors import ShapeError
from shapetools._inference import extents
from shapetools._inference.assumptions import rule
from shapetools._inference.dim import Dim
from shapetools._inference.extents import Claim, Extent
from shapetools._inference.named_shape import Axis, NamedShape, read_axes


@rule
def elementwise_shape(*shapes: NamedShape, strict: bool = False) -> NamedShape:
    """Broadcast by name. The axes come in the order of the highest-rank operand, then of the next, and so on.

    Parameters
    ----------
    *shapes : NamedShape
    strict : bool
        If so, the result is the first operand: the others may use only its axes, with equal extents.

    Returns
    -------
    NamedShape

    Examples
    --------
    >>> st.elementwise_shape(st.NamedShape(C=3), st.NamedShape(N=8, C=1))
    NamedShape(N=8, C=3)
    """
    for operand, shape in enumerate(shapes):
        if not isinstance(shape, NamedShape):
            raise TypeError(f"elementwise_shape: operand {operand} must be a NamedShape, not {shape!r:.60}")
    leaders = shapes[:1] if strict else sorted(shapes, key=len, reverse=True)
    claims: dict[Axis, list[Claim]] = {axis: [] for shape in leaders for axis in shape}
    for operand, shape in enumerate(shapes):
        for axis in shape:
            if axis not in claims:
                raise ShapeError(
                    f"elementwise_shape: operand {operand} has axis {axis!r}, which operand 0 lacks"
                )
            claims[axis].append((shape._extent(axis), operand, axis))
    entries: dict[Axis, Extent] = {}
    for axis, found in claims.items():
        extent = entries[axis] = (
            _identical(found) if strict else extents.agree("elementwise_shape", found, stretch=True)
        )
        if isinstance(axis, Dim) and any(
            own == extent and shapes[int(operand)]._entries[axis] is None for own, operand, _ in found
        ):
            entries[axis] = None  # goes on following the dim
    return NamedShape(entries)


def _identical(claims: list[Claim]) -> Extent:
    """Nothing stretches and nothing is resolved."""
    for claim in claims:
        if claim[0] != claims[0][0]:
            raise ShapeError(f"elementwise_shape: {extents.mismatch('', claims[0], claim)}")
    return claims[0][0]


def reduce_named(shape: NamedShape, axis: Axis | Iterable[Axis] | None, keepdims: bool) -> NamedShape:
    reduced = _reduced_axes("reduce_shape", shape, shape.axes if axis is None else axis)
    entries = shape._entries.items()
    return NamedShape(
        [(a, 1 if a in reduced else extent) for a, extent in entries if keepdims or a not in reduced]
    )


def _reduced_axes(operation: str, shape: NamedShape, axes: Axis | Iterable[Axis]) -> set[Axis]:
    reduced: set[Axis] = set()
    for axis in read_axes(axes):
        shape._require_axis(operation, axis)
        if axis in reduced:
            raise ShapeError(f"{operation}: axis {axis!r} is reduced more than once")
        reduced.add(axis)
    return reduced


@rule
def independent_axes(
    *shapes: NamedShape, reduce: Axis | Iterable[Axis] = (), strict: bool = False
) -> tuple[Axis, ...]:
    """The axes along which an elementwise operation, or its reduction, splits into independent pieces.

    Parameters
    ----------
    *shapes : NamedShape
    reduce : axis or sequence of axes
    strict : bool
        As for `elementwise_shape`.

    Returns
    -------
    tuple of axes

    Examples
    --------
    >>> st.independent_axes(st.NamedShape(N=8, C=3), reduce="C")
    ('N',)
    """
    result = elementwise_shape(*shapes, strict=strict)
    reduced = _reduced_axes("independent_axes", result, reduce)
    return tuple([axis for axis in result if axis not in reduced])
