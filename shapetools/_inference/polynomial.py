"""The canonical form behind `Size`: a multiplied-out sum of products of atoms, as plain tuples.

An atom is a name, or a `Call` for what a polynomial cannot say (`//`, `%`, `/`, `min`, `max`). A call is
the string that spells it, so atoms sort, compare and hash as fast as strings do, and the length of an
expression's text bounds the work of anything done with it. The constant is kept apart from the other
terms because adding an integer is by far the commonest operation.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import groupby

from shapetools._errors import ShapeError

Monomial = tuple[str, ...]  # sorted atoms; a power repeats its atom
Term = tuple[Monomial, int]
Polynomial = tuple[tuple[Term, ...], int]  # terms by `rank`, and the constant
Binary = Callable[[Polynomial, Polynomial], Polynomial]

MAX_LENGTH = 50_000  # of the text, with powers written out
MAX_DEPTH = 40
MAX_DEGREE = 64
MAX_BITS = 4096
MAX_PRODUCT_TERMS = 50_000  # before like terms are collected

ZERO: Polynomial = ((), 0)
ONE: Polynomial = ((), 1)
DIVISIONS = ("//", "%", "/")


class Call(str):
    """An atom that applies one of `DIVISIONS`, `min` or `max` to two polynomials."""

    __slots__ = ("depth", "function", "left", "right")
    depth: int
    function: str
    left: Polynomial
    right: Polynomial


def past_limit(what: str, limit: int) -> ShapeError:
    return ShapeError(f"the expression is past the limit of {limit} {what}")


def check_bits(value: int) -> int:
    if value.bit_length() > MAX_BITS:
        raise past_limit("bits in an integer", MAX_BITS)
    return value


def constant(value: int) -> Polynomial:
    return (), check_bits(value)


def atom(name: str) -> Polynomial:
    if len(name) > MAX_LENGTH:
        raise past_limit("characters", MAX_LENGTH)
    return (((name,), 1),), 0


def call(function: str, left: Polynomial, right: Polynomial) -> Polynomial:
    """`function` of two polynomials, as it stands."""
    if function in DIVISIONS:
        made = Call(f"{_spell_operand(left)}{function}{_spell_operand(right)}")
    else:
        made = Call(f"{function}({spell(left)}, {spell(right)})")
    made.function, made.left, made.right = function, left, right
    made.depth = 1 + max([inner.depth for inner in calls(left) + calls(right)], default=0)
    if made.depth > MAX_DEPTH:
        raise past_limit("nested divisions, minima and maxima", MAX_DEPTH)
    return atom(made)


def calls(polynomial: Polynomial) -> list[Call]:
    """The outermost calls."""
    return [factor for monomial, _ in polynomial[0] for factor in monomial if isinstance(factor, Call)]


def lone_atom(polynomial: Polynomial) -> str | None:
    """The atom, if that is all there is besides the constant."""
    terms = polynomial[0]
    return terms[0][0][0] if len(terms) == 1 and terms[0][1] == 1 and len(terms[0][0]) == 1 else None


def names(polynomial: Polynomial) -> set[str]:
    found: set[str] = set()
    for factor in {factor for monomial, _ in polynomial[0] for factor in monomial}:
        found |= names(factor.left) | names(factor.right) if isinstance(factor, Call) else {factor}
    return found


def all_terms(polynomial: Polynomial) -> tuple[Term, ...]:
    """The terms, with a constant other than 0 as the last."""
    terms, offset = polynomial
    return (*terms, ((), offset)) if offset else terms


def rank(term: Term) -> tuple[int, Monomial]:
    """Graded lexicographic order, which multiplication preserves, as long division needs."""
    return -len(term[0]), term[0]


def collect(terms: Iterable[Term]) -> Polynomial:
    """The canonical sum of any terms."""
    coefficients: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        coefficients[monomial] = coefficients.get(monomial, 0) + coefficient
    offset = check_bits(coefficients.pop((), 0))
    kept = [term for term in coefficients.items() if term[1]]
    length, divides_exactly = 0, False
    for monomial, coefficient in kept:
        if len(monomial) > MAX_DEGREE:
            raise past_limit("factors in a product", MAX_DEGREE)
        length += check_bits(coefficient).bit_length() // 3 + 3
        for factor in monomial:
            length += len(factor) + 1
            divides_exactly |= isinstance(factor, Call) and factor.function == "/"
    if length > MAX_LENGTH:
        raise past_limit("characters", MAX_LENGTH)
    if divides_exactly:
        restored = [part for term in kept for part in _undo_exact_division(term)]
        if restored != kept:
            return collect([*restored, ((), offset)])
    if len(kept) > 1:
        kept.sort(key=rank)
    return tuple(kept), offset


def _undo_exact_division(term: Term) -> list[Term]:
    """`h * (d/h)` is `d`, so that splitting an axis and merging it again gives the same extent."""
    monomial, coefficient = term
    for at, factor in enumerate(monomial):
        if isinstance(factor, Call) and factor.function == "/" and len(all_terms(factor.right)) == 1:
            others = (monomial[:at] + monomial[at + 1 :], coefficient)
            if rest := divide_term(others, all_terms(factor.right)[0]):
                return [multiply_terms(rest, part) for part in all_terms(factor.left)]
    return [term]


def multiply_terms(left: Term, right: Term) -> Term:
    return tuple(sorted(left[0] + right[0])), left[1] * right[1]


def divide_term(term: Term, divisor: Term) -> Term | None:
    """The quotient, or None if `divisor` is not a factor of `term`."""
    if term[1] % divisor[1]:
        return None
    rest = list(term[0])
    for factor in divisor[0]:
        if factor not in rest:
            return None
        rest.remove(factor)
    return tuple(rest), term[1] // divisor[1]


def total(parts: Iterable[Polynomial]) -> Polynomial:
    return collect([term for part in parts for term in all_terms(part)])


def add(left: Polynomial, right: Polynomial) -> Polynomial:
    if left[0] and right[0]:
        return total((left, right))
    return left[0] or right[0], check_bits(left[1] + right[1])


def negate(polynomial: Polynomial) -> Polynomial:
    return tuple([(monomial, -coefficient) for monomial, coefficient in polynomial[0]]), -polynomial[1]


def subtract(left: Polynomial, right: Polynomial) -> Polynomial:
    return add(left, negate(right) if right[0] else ((), -right[1]))


def multiply(left: Polynomial, right: Polynomial) -> Polynomial:
    if left == ONE or right == ONE:
        return right if left == ONE else left
    if len(left[0]) * len(right[0]) > MAX_PRODUCT_TERMS:
        raise past_limit("terms in a product", MAX_PRODUCT_TERMS)
    right_terms = all_terms(right)
    return collect([multiply_terms(one, other) for one in all_terms(left) for other in right_terms])


def power(base: Polynomial, exponent: Polynomial, times: Binary = multiply) -> Polynomial:
    if exponent[0] or not 0 <= exponent[1] <= MAX_DEGREE:
        raise ShapeError(f"an exponent must be an integer from 0 to {MAX_DEGREE}, not {spell(exponent):.60}")
    result = ONE
    for _ in range(exponent[1]):
        result = times(result, base)
    return result


def spell(polynomial: Polynomial) -> str:
    """Python's spelling, with the positive terms first."""
    positive, negative = [], []
    for monomial, coefficient in all_terms(polynomial):
        if coefficient > 0:
            positive.append(_spell_term(monomial, coefficient, may_be_bare=True))
        else:
            negative.append((monomial, -coefficient))
    text = " + ".join(positive)
    for monomial, magnitude in negative:
        # A leading minus binds more tightly than a division does.
        text += (" - " if text else "-") + _spell_term(monomial, magnitude, may_be_bare=bool(text))
    return text or "0"


def _spell_term(monomial: Monomial, magnitude: int, may_be_bare: bool) -> str:
    if may_be_bare and magnitude == 1 and len(monomial) == 1:
        return monomial[0]
    factors = [] if magnitude == 1 and monomial else [str(magnitude)]
    for factor, repeats in groupby(monomial):
        exponent = len(list(repeats))
        factors.append(_spell_factor(factor) + (f"**{exponent}" if exponent > 1 else ""))
    return "*".join(factors)


def _spell_factor(factor: str) -> str:
    return f"({factor})" if isinstance(factor, Call) and factor.function in DIVISIONS else factor


def _spell_operand(polynomial: Polynomial) -> str:
    terms, offset = polynomial
    if not terms and offset >= 0:
        return str(offset)
    factor = None if offset else lone_atom(polynomial)
    return _spell_factor(factor) if factor else f"({spell(polynomial)})"
