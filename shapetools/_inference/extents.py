"""The three kinds of extent, and what it means for extents to agree.

Inside the rules an extent is an int, a `Size`, or None where it is unknown, so that -1 can never slip into
arithmetic. `read_shape` and `to_shape` convert at the boundary. A rule says which axes must agree by
passing their `Claim`s to `agree`; that is the only place where the kinds are weighed against each other.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import islice
from typing import Any, SupportsIndex

from shapetools._errors import ShapeError
from shapetools._inference import equations
from shapetools._inference.dim import Dim
from shapetools._inference.evaluation import INT64_MAX, as_integer
from shapetools._inference.shape_text import UNKNOWN, parse_symbolic
from shapetools._inference.size import Size, from_polynomial, to_polynomial
from shapetools._shape.shape import Shape

Extent = int | Size | None
ExtentLike = SupportsIndex | Size | Dim | str | None
ShapeLike = Iterable[ExtentLike] | SupportsIndex | str
Result = Shape | tuple[int | Size, ...]
Claim = tuple[Extent, int, object]  # an extent, and the operand and axis that have it

MAX_RANK = 65_536


def normalise(extent: int | Size) -> int | Size:
    return extent if isinstance(extent, int) else from_polynomial(to_polynomial(extent))


def is_negative(extent: int | Size) -> bool:
    return extent < 0 if isinstance(extent, int) else equations.is_negative(to_polynomial(extent))


def can_equal(left: int | Size, right: int | Size) -> bool:
    """False where they surely differ, as `2*n` and 5 do."""
    return equations.can_be_zero(to_polynomial(left - right))


def read_number(value: object, what: str) -> int | Size | None:
    """An extent, or a parameter such as a stride. An int may be negative; nothing else may."""
    if value is None or isinstance(value, str):
        return None if value is None or value.strip() in ("?", "") else normalise(Size(value))
    if isinstance(value, (Size, Dim)):
        number = normalise(value if isinstance(value, Size) else value.max_size)
        if is_negative(number):
            raise ShapeError(f"{what} is {number}, which is negative")
        return number
    integer = as_integer(value)
    if integer is None:
        raise TypeError(f"{what} must be an integer, None, a Size or a Dim, not {value!r:.60}")
    return integer


def read_extent(value: object, what: str) -> Extent:
    extent = read_number(value, what)
    if extent is None or extent == UNKNOWN:
        return None
    if is_negative(extent):
        raise ShapeError(f"{what} is {extent}, which is negative")
    if isinstance(extent, int) and extent > INT64_MAX:
        raise ShapeError(f"{what} does not fit in int64")
    return extent


def read_items(shape: Any, what: str) -> Sequence[Any]:
    """The items of a sequence or of shape text. As in NumPy, a lone number is a sequence of one."""
    if isinstance(shape, str):
        return parse_symbolic(shape)
    if type(shape) is not tuple:
        if shape is None or isinstance(shape, (Mapping, Set, bytes, bytearray)):
            raise TypeError(f"{what} must be a sequence of extents, not {type(shape).__name__}")
        is_lone = not isinstance(shape, Iterable) or as_integer(shape) is not None
        shape = (shape,) if is_lone else tuple(islice(shape, MAX_RANK + 1))
    if len(shape) > MAX_RANK:
        raise ShapeError(f"{what} is past the limit of {MAX_RANK} axes")
    items: Sequence[Any] = shape
    return items


def read_shape(operation: str, shape: ShapeLike, operand: int = 0) -> list[Extent]:
    return [
        item
        if type(item) is int and 0 <= item <= INT64_MAX
        else read_extent(item, f"{operation}: axis {axis} of operand {operand}")
        for axis, item in enumerate(read_items(shape, f"{operation}: operand {operand}"))
    ]


def read_shapes(operation: str, shapes: Iterable[ShapeLike]) -> list[list[Extent]]:
    return [read_shape(operation, shape, operand) for operand, shape in enumerate(shapes)]


def read_axis(operation: str, axis: object, rank: int) -> int:
    """Counted from the front."""
    position = as_integer(axis)
    if position is None:
        raise TypeError(f"{operation}: an axis must be an integer, not {axis!r:.60}")
    if not -rank <= position < rank:
        raise ShapeError(f"{operation}: there is no axis {position} in an operand with {rank} axes")
    return position % rank


def to_shape(operation: str, extents: Iterable[Extent]) -> Result:
    """A `Shape` if nothing is symbolic, otherwise a tuple. Either way an unknown extent is -1."""
    items = [UNKNOWN if extent is None else normalise(extent) for extent in extents]
    if any(isinstance(item, Size) for item in items):
        return tuple(items)
    try:
        return Shape(items)
    except ShapeError as error:
        raise ShapeError(f"{operation}: in the result, {error}") from None


def show(extents: Iterable[Extent]) -> str:
    texts = [str(extent) for extent in extents]
    return f"({', '.join(texts):.200}{',' * (len(texts) == 1)})"


def product(extents: Iterable[Extent]) -> Extent:
    """Unknown if a factor is, unless another is 0."""
    result: int | Size = 1
    is_known = True
    for extent in extents:
        if extent is None:
            is_known = False
        else:
            result = result * extent
            to_polynomial(result)  # refuses an integer past the limit before it grows further
    return normalise(result) if is_known or result == 0 else None


def agree(operation: str, claims: Iterable[Claim], *, stretch: bool, subject: str = "") -> Extent:
    """The one extent of all these axes, whatever their order. With `stretch`, a 1 agrees with anything.

    A known extent decides symbolic and unknown ones, and a symbolic one decides unknown ones.
    """
    known: Claim | None = None
    symbolic: Claim | None = None
    has_unknown = False
    for claim in claims:
        extent = claim[0]
        if extent is None:
            has_unknown = True
        elif isinstance(extent, Size):
            symbolic = _same(operation, subject, symbolic, claim)
        elif not (stretch and extent == 1):
            known = _same(operation, subject, known, claim)
    if known and symbolic:
        number, size = known[0], symbolic[0]
        assert number is not None
        assert size is not None
        if not can_equal(size, number) and not (stretch and can_equal(size, 1)):
            raise mismatch(operation, subject, *sorted([known, symbolic], key=lambda claim: claim[1]))
    decided = known or symbolic
    return decided[0] if decided else None if has_unknown else 1


def _same(operation: str, subject: str, first: Claim | None, claim: Claim) -> Claim:
    if first and first[0] != claim[0]:
        raise mismatch(operation, subject, first, claim)
    return first or claim


def mismatch(operation: str, subject: str, first: Claim, second: Claim) -> ShapeError:
    one, other = (
        f"axis {axis!r} of operand {operand} has extent {extent}" for extent, operand, axis in (first, second)
    )
    return ShapeError(f"{operation}: {subject and f'for {subject}, '}{one}, but {other}")


def broadcast(operation: str, shapes: Sequence[Sequence[Extent]]) -> list[Extent]:
    """NumPy's rule: axes align from the right."""
    rank = max(map(len, shapes), default=0)
    columns: list[list[Claim]] = [[] for _ in range(rank)]
    for operand, shape in enumerate(shapes):
        for axis, extent in enumerate(shape):
            columns[rank - len(shape) + axis].append((extent, operand, axis))
    return [agree(operation, column, stretch=True) for column in columns]
