"""What follows from `polynomial == 0`, given that every name in it stands for an extent, so is not negative.

The tests are one-sided: they may miss an impossibility, but never report a false one.
"""

from __future__ import annotations

from math import gcd

from shapetools._errors import ShapeError
from shapetools._inference import bounds, division, evaluation
from shapetools._inference import polynomial as poly
from shapetools._inference.polynomial import ONE, Call, Polynomial


def is_negative(polynomial: Polynomial) -> bool:
    return polynomial[1] < 0 and bounds.is_plainly_nonnegative(poly.negate(polynomial))


def can_be_zero(polynomial: Polynomial) -> bool:
    terms, offset = polynomial
    if not terms:
        return offset == 0
    if offset % gcd(*[coefficient for _, coefficient in terms]):
        return False
    return not bounds.is_at_least(polynomial, ONE) and not bounds.is_at_least(poly.negate(polynomial), ONE)


def lowest_terms(zero: Polynomial) -> Polynomial:
    """The same equation, without a factor that all its coefficients share."""
    common = gcd(zero[1], *[coefficient for _, coefficient in zero[0]])
    return division.divide("/", zero, ((), common)) if common > 1 else zero


def isolate(zero: Polynomial, name: str) -> tuple[Polynomial, Polynomial] | None:
    """(slope, value) such that the equation says `slope * name == value`, if it is linear in `name`."""
    zero = division.clear_denominators(zero)
    if any(name in poly.names(inner.left) | poly.names(inner.right) for inner in poly.calls(zero)):
        return None
    terms = poly.all_terms(zero)
    slope = [part for term in terms if (part := poly.divide_term(term, ((name,), 1)))]
    if not slope or any(name in monomial for monomial, _ in slope):
        return None
    return poly.collect(slope), poly.negate(poly.collect([term for term in terms if name not in term[0]]))


def solve(zero: Polynomial, name: str) -> Polynomial | None:
    """The value of `name`, if the equation is linear in it or, like `n**2 - 9`, always rises with it.

    Raises ShapeError if it is of those kinds but no extent satisfies it.
    """
    if linear := isolate(zero, name):
        value = division.divide("/", linear[1], linear[0])
        if is_negative(value):
            raise ShapeError(f"a size would be {poly.spell(value)}")
        return value
    if zero[1] > 0:
        zero = poly.negate(zero)
    if poly.names(zero) != {name} or poly.calls(zero) or not bounds.is_plainly_nonnegative((zero[0], 0)):
        return None
    low, high = 0, 2 << zero[1].bit_length() // len(zero[0][0][0])
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if evaluation.evaluate(zero, {name: middle}) < 0 else (low, middle)
    if evaluation.evaluate(zero, {name: low}):
        raise ShapeError(f"no size makes {poly.spell(zero)} zero")
    return poly.constant(low)


def simplify_by(polynomial: Polynomial, zero: Polynomial) -> Polynomial:
    """Use the equation to remove its most complicated term: `a*b + 1` is 13 where `a*b - 12 == 0`."""
    if not zero[0]:
        return polynomial
    pivot, scale = max(zero[0], key=lambda term: sum(map(len, term[0])))
    if len(pivot) == 1 and isinstance(pivot[0], Call) and abs(scale) == 1:  # it can go wherever it stands
        value = poly.subtract(poly.atom(pivot[0]), poly.multiply(zero, ((), scale)))
        return evaluation.substitute(polynomial, {pivot[0]: value})
    multiple, remainder = divmod(dict(polynomial[0]).get(pivot, 0), scale)
    return polynomial if remainder else poly.subtract(polynomial, poly.multiply(zero, ((), multiple)))
