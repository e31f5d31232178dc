"""The shape of a reshape, with NumPy's -1 or with all of MXNet's codes.

Each unknown extent is given a name of its own for the length of the call. It then cancels like any other
symbol, so `(None, 3, 4)` reshaped to "copy, infer" is `(None, 12)`.
"""

from __future__ import annotations

from shapetools._errors import ShapeError
from shapetools._inference import division, extents
from shapetools._inference import polynomial as poly
from shapetools._inference.extents import Result, ShapeLike
from shapetools._inference.size import Size, from_polynomial, to_polynomial

OPERATION = "reshape_shape"
COPY, INFER, COPY_REST, MERGE, SPLIT = 0, -1, -2, -3, -4

Number = int | Size


def reshape_shape(
    shape: ShapeLike, target: ShapeLike, *, mxnet: bool = False, reverse: bool = False
) -> Result:
    """The shape of `x.reshape(target)`, where one -1 (or None) is inferred.

    With `mxnet`, 0 copies an extent, -2 copies the rest, -3 merges two, and -4 splits one into the next two
    entries; `reverse` then applies the codes from the right.
    """
    if reverse and not mxnet:
        raise ShapeError(f"{OPERATION}: reverse=True applies to MXNet's codes, so needs mxnet=True")
    given = extents.read_shape(OPERATION, shape)
    source = [_stand_in(axis) if extent is None else extent for axis, extent in enumerate(given)]
    wanted = _read_target(target, SPLIT if mxnet else INFER)
    try:
        step = -1 if reverse else 1
        result = _fill_in(source, _expand_codes(source[::step], wanted[::step])[::step] if mxnet else wanted)
    except ShapeError as error:
        attempt = f"cannot reshape {extents.show(given)} to {extents.show(wanted)}"
        raise ShapeError(f"{OPERATION}: {attempt}: {error}") from None
    return extents.to_shape(OPERATION, [None if _is_unknown(extent) else extent for extent in result])


def _stand_in(axis: int) -> Number:
    """No text can spell this name, so it is no caller's."""
    return from_polynomial(poly.atom(f"?{axis}"))


def _is_unknown(number: Number) -> bool:
    return isinstance(number, Size) and any(name.startswith("?") for name in number.names)


def _read_target(target: ShapeLike, lowest_code: int) -> list[Number]:
    wanted: list[Number] = []
    for axis, item in enumerate(extents.read_items(target, f"{OPERATION}: the target")):
        what = f"{OPERATION}: axis {axis} of the target"
        number = extents.read_number(item, what)
        if isinstance(number, int) and number < lowest_code:
            hint = "; MXNet's codes need mxnet=True" if number >= SPLIT else ""
            raise ShapeError(f"{what} is {number}, which is negative{hint}")
        wanted.append(INFER if number is None else number)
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
        inferred = extents.normalise(Size(have) / rest)
        return [inferred if number == INFER else number for number in wanted]
    if have != rest and not _may_agree(have, rest):
        raise ShapeError(f"{have} elements are not {rest}")
    return wanted


def _may_agree(have: Number, want: Number) -> bool:
    if isinstance(have, Size) and isinstance(want, Size):
        # Shared symbols cancel, so (n, None) may be (n, 3) and (n, k) may too, but (n, 2) may not.
        _, *parts = division.cancel(to_polynomial(have), to_polynomial(want))
        have, want = map(from_polynomial, parts)
    is_decided = isinstance(have, int) or isinstance(want, int) or _is_unknown(have) or _is_unknown(want)
    return is_decided and extents.can_equal(have, want)
