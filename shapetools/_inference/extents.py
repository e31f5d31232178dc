"""The three kinds of extent, and what it means for extents to agree.

Inside the rules an extent is an int, a `Size`, or None where it is unknown, so that -1 can never slip into
arithmetic. `read_shape` and `to_shape` convert at the boundary. A rule says which axes must agree by
passing their `Claim`s to `agree`; that, with `require_equal`, is the only place where the kinds are weighed
against each other, and where assumptions are made.

Where an unknown extent must take part in arithmetic, it gets a *placeholder*: a symbol that no text can
spell, and that agrees with others as an unknown extent does.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import count, islice
from typing import Any, SupportsIndex

from shapetools._errors import ShapeError
from shapetools._inference import equations
from shapetools._inference import polynomial as poly
from shapetools._inference.assumptions import Assumption, current
from shapetools._inference.dim import Dim
from shapetools._inference.evaluation import INT64_MAX, as_integer
from shapetools._inference.shape_text import UNKNOWN, parse_symbolic
from shapetools._inference.size import Size, from_polynomial, to_polynomial
from shapetools._shape import Shape

Extent = int | Size | None
ExtentLike = SupportsIndex | Size | Dim | str | None
ShapeLike = Iterable[ExtentLike] | SupportsIndex | str
PlainShape = Sequence[int | None]
Axes = SupportsIndex | Iterable[SupportsIndex]
Result = tuple[int | Size, ...]  # a Shape if nothing is symbolic
Claim = tuple[Extent, int | str, object]  # an extent, and the operand and axis that have it

MAX_RANK = 65_536

_placeholders = count()


def normalise(extent: int | Size) -> int | Size:
    return extent if isinstance(extent, int) else from_polynomial(to_polynomial(extent))


def resolve(extent: int | Size) -> int | Size:
    """With what is being assumed put in."""
    if isinstance(extent, int):
        return extent
    terms, offset = to_polynomial(extent)
    return offset if not terms else extent if (assumed := current.get()) is None else assumed._resolve(extent)


def placeholder() -> int | Size:
    return from_polynomial(poly.atom(f"?{next(_placeholders)}"))


def has_placeholder(extent: Extent) -> bool:
    return isinstance(extent, Size) and any(name[0] == "?" for name in poly.names(to_polynomial(extent)))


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


def read_count(operation: str, name: str, value: object, least: int) -> int | Size:
    """A parameter that cannot be unknown."""
    number = value if type(value) is int else read_number(value, f"{operation}: {name}")
    if number is None or (isinstance(number, int) and number < least):
        raise ShapeError(f"{operation}: {name} must be at least {least}, not {number}")
    return number


def is_several(value: object) -> bool:
    if isinstance(value, (tuple, list)):
        return True
    return isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", 1) != 0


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


def describe(operand: int | str) -> str:
    return f"operand {operand}" if isinstance(operand, int) else operand


def read_shape(operation: str, shape: ShapeLike, operand: int | str = 0) -> list[Extent]:
    extents = list(read_items(shape, f"{operation}: {describe(operand)}"))
    for axis, item in enumerate(extents):
        if not (type(item) is int and 0 <= item <= INT64_MAX):
            what = f"{operation}: axis {axis} of {describe(operand)}"
            extent = extents[axis] = read_extent(item, what)
            if isinstance(extent, Size) and (resolved := resolve(extent)) is not extent:
                if is_negative(resolved):
                    raise ShapeError(f"{what} is {resolved}, which is negative")
                extents[axis] = resolved
    return extents


def read_shapes(operation: str, shapes: Iterable[ShapeLike]) -> list[list[Extent]]:
    return [read_shape(operation, shape, operand) for operand, shape in enumerate(shapes)]


def read_columns(operation: str, shapes: Iterable[ShapeLike]) -> tuple[int, list[list[Claim]]]:
    """The number of shapes, which must have one rank, and their extents by axis."""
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
    return len(operands), [[(shape[at], x, at) for x, shape in enumerate(operands)] for at in range(rank)]


def read_axis(operation: str, axis: object, rank: int) -> int:
    """Counted from the front."""
    position = as_integer(axis)
    if position is None:
        raise TypeError(f"{operation}: an axis must be an integer, not {axis!r:.60}")
    if not -rank <= position < rank:
        raise ShapeError(f"{operation}: there is no axis {position} in an operand with {rank} axes")
    return position % rank


def read_axes(operation: str, axes: object, rank: int) -> list[int]:
    """One or several, all different."""
    if isinstance(axes, str):
        raise TypeError(f"{operation}: an axis must be an integer, not {axes!r:.60}")
    positions: dict[int, None] = {}
    for axis in read_items(axes, f"{operation}: axis"):
        position = read_axis(operation, axis, rank)
        if position in positions:
            raise ShapeError(f"{operation}: axis {position} is given more than once")
        positions[position] = None
    return list(positions)


def to_shape(operation: str, extents: Iterable[Extent]) -> Result:
    """A `Shape` if nothing is symbolic, otherwise a tuple. Either way an unknown extent is -1."""
    items = [UNKNOWN if extent is None else resolve(extent) for extent in extents]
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


def require_equal(operation: str, place: str, left: int | Size, right: int | Size, conflict: str) -> None:
    """Raise `conflict` unless the two are equal, or one decides the other, or they can be assumed equal."""
    if left == right:
        return
    assumed = current.get()
    is_unknown = has_placeholder(left) or has_placeholder(right)
    if assumed is not None and not is_unknown:
        if not assumed._take(Assumption(left, right, operation, place)):
            raise ShapeError(f"{operation}: {conflict}")
    elif not can_equal(left, right):
        raise ShapeError(f"{operation}: {conflict}")
    elif isinstance(left, Size) and isinstance(right, Size) and not is_unknown:
        raise ShapeError(
            f"{operation}: {conflict}; they may be equal, as `with st.assumptions():` would assume"
        )


def agree(operation: str, claims: Iterable[Claim], *, stretch: bool, subject: str = "") -> Extent:
    """The one extent of all these axes, whatever their order. With `stretch`, a 1 agrees with anything.

    A known extent decides symbolic and unknown ones, and a symbolic one decides unknown ones.
    """
    distinct: dict[Extent, Claim] = {}
    for extent, operand, axis in claims:
        extent = resolve(extent) if isinstance(extent, Size) else extent
        if not (stretch and extent == 1):
            distinct.setdefault(extent, (extent, operand, axis))
    if len(distinct) < 2:
        return next(iter(distinct), 1)
    found = [extent for extent in distinct if extent is not None and not has_placeholder(extent)]
    known = [extent for extent in found if isinstance(extent, int)]
    symbolic = [extent for extent in found if isinstance(extent, Size)]
    pairs = [(group[0], other) for group in (known, symbolic) for other in group[1:]]
    # Outside a block of assumptions, a symbol that could be 1 may stretch to any known extent.
    if known and symbolic and not (stretch and current.get() is None and can_equal(symbolic[0], 1)):
        pairs.append((symbolic[0], known[0]))
    for pair in pairs:
        left, right = sorted(pair, key=found.index)
        place = f"{_place(distinct[left])} and {_place(distinct[right])}"
        require_equal(operation, place, left, right, mismatch(subject, distinct[left], distinct[right]))
    return known[0] if known else resolve(symbolic[0]) if symbolic else None


def _place(claim: Claim) -> str:
    return f"axis {claim[2]!r} of {describe(claim[1])}"


def mismatch(subject: str, first: Claim, second: Claim) -> str:
    one, other = (f"{_place(claim)} has extent {claim[0]}" for claim in (first, second))
    return f"{subject and f'for {subject}, '}{one}, but {other}"


def broadcast(operation: str, shapes: Sequence[Sequence[Extent]]) -> list[Extent]:
    """NumPy's rule: axes align from the right."""
    rank = max(map(len, shapes), default=0)
    columns: list[list[Claim]] = [[] for _ in range(rank)]
    for operand, shape in enumerate(shapes):
        for axis, extent in enumerate(shape):
            columns[rank - len(shape) + axis].append((extent, operand, axis))
    return [agree(operation, column, stretch=True) for column in columns]
