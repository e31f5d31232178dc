"""Putting integers, integer arrays or other polynomials in place of a polynomial's names."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapetools._errors import ShapeError
from shapetools._inference import division
from shapetools._inference import polynomial as poly
from shapetools._inference.polynomial import Call, Polynomial

IntegerArray = NDArray[np.int64]
INT64_MAX = 2**63 - 1


def as_integer(value: Any) -> int | None:
    """A Python or NumPy integer as an int; None for anything else, bools included."""
    if type(value) is int:
        return value
    if isinstance(value, (bool, np.bool_)):
        return None
    try:
        return operator.index(value)
    except TypeError:
        return None


def as_integer_array(value: Any, what: str) -> IntegerArray:
    """An int64 copy: narrow or unsigned types would wrap at a negative intermediate."""
    array = np.asarray(value)
    if array.dtype.kind not in "iu" and array.size:
        raise TypeError(f"{what} must be an integer or an array of integers, not {value!r:.60}")
    return _as_int64(array, what)


def _as_int64(array: NDArray[Any], what: str) -> IntegerArray:
    if array.dtype.kind != "i" and _largest(array) > INT64_MAX:
        raise ShapeError(f"{what} does not fit in int64")
    return array.astype(np.int64)


def _largest(value: Any) -> int:
    if isinstance(value, int):
        return abs(value)
    return max(int(value.max(initial=0)), -int(value.min(initial=0)))


def substitute(polynomial: Polynomial, values: Mapping[str, Polynomial]) -> Polynomial:
    """Replace all the given names, or whole calls, at once, and simplify."""
    parts = [poly.constant(polynomial[1])]
    for monomial, coefficient in polynomial[0]:
        part = poly.constant(coefficient)
        for factor in monomial:
            if isinstance(factor, Call) and factor not in values:
                left, right = substitute(factor.left, values), substitute(factor.right, values)
                value = division.apply(factor.function, left, right)
            else:
                value = values.get(factor) or poly.atom(factor)
            part = poly.multiply(part, value)
        parts.append(part)
    return poly.total(parts)


def evaluate(polynomial: Polynomial, values: Mapping[str, int | IntegerArray]) -> int | IntegerArray:
    """The value, given every name's. Arrays broadcast, and never overflow unnoticed."""
    if all(isinstance(value, int) for value in values.values()):
        return int(_fold(polynomial, values))
    if _bound(polynomial, {name: _largest(value) for name, value in values.items()}) > INT64_MAX:
        values = {name: np.asarray(value).astype(object) for name, value in values.items()}
    return _as_int64(np.asarray(_fold(polynomial, values)), "the expression's value")


def _fold(polynomial: Polynomial, values: Mapping[str, Any]) -> Any:
    result: Any = polynomial[1]
    for monomial, coefficient in polynomial[0]:
        term: Any = coefficient
        for factor in monomial:
            if isinstance(factor, Call):
                left, right = _fold(factor.left, values), _fold(factor.right, values)
                term = term * _apply(factor.function, left, right)
            else:
                term = term * values[factor]
        result = result + term
    return result


def _apply(function: str, left: Any, right: Any) -> Any:
    are_ints = isinstance(left, int) and isinstance(right, int)
    if are_ints:
        poly.check_bits(max(abs(left), abs(right)))
    if function in ("min", "max"):
        is_left = left < right if function == "min" else left > right
        return (left if is_left else right) if are_ints else left * is_left + right * ~is_left
    if right == 0 if are_ints else np.any(right == 0):
        raise division.DivisionByZero(f"cannot divide {left} by {right}")
    if function == "/" and np.any(left % right):
        raise division.remainder_error(left, right)
    return left % right if function == "%" else left // right


def _bound(polynomial: Polynomial, largest: Mapping[str, int]) -> int:
    """No intermediate of `_fold` has a greater magnitude. No call's value exceeds both its arguments'."""

    def bound(factor: str) -> int:
        if isinstance(factor, Call):
            return max(_bound(factor.left, largest), _bound(factor.right, largest))
        return max(largest[factor], 1)

    terms = poly.all_terms(polynomial)
    return min(sum(abs(scale) * prod(map(bound, monomial)) for monomial, scale in terms), INT64_MAX + 1)
