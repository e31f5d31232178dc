"""The shape of a reshape, with NumPy's -1 or with all of MXNet's codes.

Each unknown extent gets a placeholder for the length of the call. It then cancels like any other
symbol, so `(None, 3, 4)` reshaped to "copy, infer" is `(None, 12)`.
"""

from __future__ import annotations

from typing import overload

from shapetools._errors import ShapeError
from shapetools._inference import division, extents
from shapetools._inference.assumptions import rule
from shapetools._inference.extents import PlainShape, Result, ShapeLike
from shapetools._inference.size import Size, from_polynomial, to_polynomial
from shapetools._shape import Shape

OPERATION = "reshape_shape"
COPY, INFER, COPY_REST, MERGE, SPLIT = 0, -1, -2, -3, -4

Number = int | Size


@overload
def reshape_shape(
    shape: PlainShape, target: int | PlainShape, *, mxnet: bool = False, reverse: bool = False
) -> Shape: ...
@overload
def reshape_shape(
    shape: ShapeLike, target: ShapeLike, *, mxnet: bool = False, reverse: bool = False
) -> Result: ...
@rule
def reshape_shape(
    shape: ShapeLike, target: ShapeLike, *, mxnet: bool = False, reverse: bool = False
) -> Result:
    """The shape of `x.reshape(target)`.

    Parameters
    ----------
    shape, target : shape
        One entry of the target may be -1 or None, and is inferred.
    mxnet : bool
        If so, 0 copies an extent, -2 copies the rest, -3 merges two, and -4 splits one into the next two
        entries.
    reverse : bool
        Apply MXNet's codes from the right.

    Returns
    -------
    Shape or tuple

    Examples
    --------
    >>> st.reshape_shape("n, 6", (-1, 2))
    (Size('3*n'), 2)
    """
    if reverse and not mxnet:
        raise ShapeError(f"{OPERATION}: reverse=True applies to MXNet's codes, so needs mxnet=True")
    given = extents.read_shape(OPERATION, shape)
    source = [extents.placeholder() if extent is None else extent for extent in given]
    wanted = _read_target(target, SPLIT if mxnet else INFER)
    try:
        step = -1 if reverse else 1
        result = _fill_in(source, _expand_codes(source[::step], wanted[::step])[::step] if mxnet else wanted)
    except ShapeError as error:
        attempt = f"cannot reshape {extents.show(given)} to {extents.show(wanted)}"
        raise ShapeError(f"{OPERATION}: {attempt}: {str(error).removeprefix(f'{OPERATION}: ')}") from None
    return extents.to_shape(
        OPERATION, [None if None in given and extents.has_placeholder(x) else x for x in result]
    )


def _read_target(target: ShapeLike, lowest_code: int) -> list[Number]:
    wanted: list[Number] = []
    for axis, item in enumerate(extents.read_items(target, f"{OPERATION}: the target")):
        what = f"{OPERATION}: axis {axis} of the target"
        number = extents.read_number(item, what)
        if isinstance(number, int) and number < lowest_code:
            hint = "; MXNet's codes need mxnet=True" if number >= SPLIT else ""
            raise ShapeError(f"{what} is {number}, which is negative{hint}")
        wanted.append(INFER if number is None else extents.resolve(number))
    return wanted


def _expand_codes(source: list[Number], codes: list[Number]) -> list[Number]:
    """Leave only extents and -1. Every code but -2 and -3 steps over one axis of the source."""
    result: list[Number] = []
    at = 0
    remaining = iter(codes)
    for code in remaining:
        width = 2 if code == MERGE else 1
        if code in (COPY, MERGE, SPLIT) and at + width > len(source):
            raise ShapeError(f"the code {code} has run out of axes")
        if code == COPY_REST:
            result += source[at:]
            width = len(source)
        elif code in (COPY, MERGE):
            result.append(_product(source[at : at + width]))
        elif code == SPLIT:
            parts = [next(remaining, SPLIT) for _ in range(2)]
            if any(part != INFER and extents.is_negative(part) for part in parts):
                raise ShapeError(f"the code {SPLIT} must be followed by two extents, one of which may be -1")
            result += _fill_in([source[at]], parts)
        else:
            result.append(code)
        at += width
    return result


def _product(numbers: list[Number]) -> Number:
    result = extents.product(numbers)
    assert result is not None
    return result


def _fill_in(source: list[Number], wanted: list[Number]) -> list[Number]:
    """Infer the -1, or else check that the numbers of elements agree."""
    have, rest = _product(source), _product([number for number in wanted if number != INFER])
    if wanted.count(INFER) > 1:
        raise ShapeError("only one extent can be inferred")
    if INFER in wanted:
        if rest == 0:
            raise ShapeError("the other extents multiply to 0, so none can be inferred")
        try:
            inferred = extents.normalise(Size(have) / rest)
        except ShapeError:
            raise ShapeError(
                f"{have} elements leave a remainder when divided by {rest}, the product of the other extents"
            ) from None
        return [inferred if number == INFER else number for number in wanted]
    if have != rest:
        conflict = f"{have} elements are not {rest}"
        if have != 0 and rest != 0:
            # Shared factors cancel, so (n, None) may be (n, 3) and (n, k) may too, but (n, 2) may not.
            _, *parts = division.cancel(to_polynomial(have), to_polynomial(rest))
            have, rest = map(from_polynomial, parts)
        place = f"the elements of {extents.show(source)} and {extents.show(wanted)}"
        extents.require_equal(OPERATION, place, have, rest, conflict)
    return wanted
