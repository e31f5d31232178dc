"""Division, remainder, minimum and maximum of polynomials, simplified.

Every rewrite here holds for all integers, negative ones too, at which the original has a value. None assumes
that a name is positive. `/` is exact division: it has no value where there is a remainder.
"""

from __future__ import annotations

from collections import Counter
from functools import lru_cache
from math import gcd

from shapetools._errors import ShapeError
from shapetools._inference import polynomial as poly
from shapetools._inference.polynomial import ONE, ZERO, Call, Polynomial, Term

# Giving up on a long division leaves the quotient unsimplified, which is still right.
MAX_QUOTIENT_TERMS = 256


class DivisionByZero(ShapeError, ZeroDivisionError):
    """Caught as either."""


def remainder_error(dividend: object, divisor: object) -> ShapeError:
    return ShapeError(f"the exact division of {dividend} by {divisor} leaves a remainder")


def apply(function: str, left: Polynomial, right: Polynomial) -> Polynomial:
    """Any function that a `Call` can hold."""
    return divide(function, left, right) if function in poly.DIVISIONS else _extreme(function, left, right)


def divide(function: str, dividend: Polynomial, divisor: Polynomial) -> Polynomial:
    """`dividend // divisor`, `dividend % divisor` or `dividend / divisor`."""
    if divisor == ZERO:
        raise DivisionByZero(f"cannot divide {poly.spell(dividend):.200} by zero")
    if not divisor[0] and divisor[1] > 0:
        return _cached_divide_by_integer(function, dividend, divisor[1])
    common, dividend, divisor = cancel(dividend, divisor)
    if not divisor[0]:
        result = divide(function, dividend, divisor)
    elif (quotient := _long_division(dividend, divisor)) is not None:
        result = ZERO if function == "%" else quotient
    else:
        result = poly.call(function, dividend, divisor)
    return poly.multiply(result, poly.collect([common])) if function == "%" else result


def ceil_divide(dividend: Polynomial, divisor: Polynomial) -> Polynomial:
    return poly.negate(divide("//", poly.negate(dividend), divisor))


def _divide_by_integer(function: str, dividend: Polynomial, divisor: int) -> Polynomial:
    """Multiples of the divisor leave the division, so what stays in it has coefficients below the divisor."""
    if dividend[0] and dividend[0][0][1] < 0 and function != "%":
        # Taking the sign out makes `-(-n // 4)` and `(n + 3) // 4` one form.
        rounding = ((), divisor - 1 if function == "//" else 0)
        return poly.negate(_divide_by_integer(function, poly.subtract(rounding, dividend), divisor))
    whole, rest, common = [], [], divisor
    for monomial, coefficient in dividend[0]:
        quotient, remainder = divmod(coefficient, divisor)
        if quotient:
            whole.append((monomial, quotient))
        if remainder:
            rest.append((monomial, remainder))
            common = gcd(common, remainder)
    whole_offset, offset = divmod(dividend[1], divisor)
    offset, leftover = divmod(offset, common)
    if leftover and function == "/":
        raise remainder_error(poly.spell(dividend), divisor)
    inner = ZERO
    if rest:
        if common > 1:
            rest = [(monomial, coefficient // common) for monomial, coefficient in rest]
        inner = _call_or_fold(function, (tuple(rest), offset), divisor // common)
    if function == "%":
        return poly.add(poly.multiply(inner, ((), common)), ((), leftover))
    return poly.add(inner, (tuple(whole), whole_offset))


# Networks repeat their layers, and spelling the new atom is most of the work.
_cached_divide_by_integer = lru_cache(maxsize=256)(_divide_by_integer)


def _call_or_fold(function: str, dividend: Polynomial, divisor: int) -> Polynomial:
    """`(x//a + c)//b` is `(x + a*c)//(a*b)`, which keeps a long chain of strided layers flat."""
    inner = poly.lone_atom(dividend)
    if isinstance(inner, Call) and inner.function == function != "%" and not inner.right[0]:
        scale = inner.right[1]
        shifted = poly.add(inner.left, ((), scale * dividend[1]))
        return _divide_by_integer(function, shifted, poly.check_bits(scale * divisor))
    return poly.call(function, dividend, ((), divisor))


def cancel(dividend: Polynomial, divisor: Polynomial) -> tuple[Term, Polynomial, Polynomial]:
    """The greatest term that divides both, signed as the divisor's first, and what it leaves of each."""
    terms = poly.all_terms(divisor) + poly.all_terms(dividend)
    atoms = Counter(terms[0][0])
    for monomial, _ in terms:
        atoms &= Counter(monomial)
    magnitude = gcd(*[coefficient for _, coefficient in terms])
    common = tuple(sorted(atoms.elements())), magnitude if terms[0][1] > 0 else -magnitude
    return common, _without(dividend, common), _without(divisor, common)


def _without(polynomial: Polynomial, factor: Term) -> Polynomial:
    return poly.collect(filter(None, [poly.divide_term(term, factor) for term in poly.all_terms(polynomial)]))


def _long_division(dividend: Polynomial, divisor: Polynomial) -> Polynomial | None:
    """The quotient, if it is a polynomial."""
    rest, divisor_terms = dict(poly.all_terms(dividend)), poly.all_terms(divisor)
    quotient: list[Term] = []
    while rest:
        step = poly.divide_term(min(rest.items(), key=poly.rank), divisor_terms[0])
        if step is None or len(quotient) == MAX_QUOTIENT_TERMS:
            return None
        quotient.append(step)
        for term in divisor_terms:
            monomial, coefficient = poly.multiply_terms(step, term)
            if left_over := rest.pop(monomial, 0) - coefficient:
                rest[monomial] = left_over
    return poly.collect(quotient)


def _extreme(function: str, left: Polynomial, right: Polynomial) -> Polynomial:
    if left[0] == right[0]:
        return left[0], (min if function == "min" else max)(left[1], right[1])
    return poly.call(function, *sorted([left, right], reverse=True))


def clear_denominators(zero: Polynomial) -> Polynomial:
    """An equation `zero == 0`, scaled so that its exact divisions by integers cancel."""
    scale = ONE
    for inner in set(poly.calls(zero)):
        if inner.function == "/" and not inner.right[0]:
            scale = poly.multiply(scale, inner.right)
    return poly.multiply(zero, scale)
