"""Which of two sizes is the greater, given that every name stands for an extent, so is not negative.

`Size` itself may not use that fact; the rules do, through this module. A proof replaces one call at a time by
a bound on it. It may fail for something true, but never succeeds for something false.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache, partial, reduce

from shapetools._inference import division
from shapetools._inference import polynomial as poly
from shapetools._inference.polynomial import ZERO, Call, Polynomial

MAX_STEPS = 6  # each can double the work


def is_plainly_nonnegative(polynomial: Polynomial) -> bool:
    """By its signs alone, which is quick."""
    return all(coefficient > 0 for _, coefficient in poly.all_terms(polynomial)) and all(
        is_plainly_nonnegative(inner.left) and is_plainly_nonnegative(inner.right)
        for inner in poly.calls(polynomial)
    )


def is_at_least(left: Polynomial, right: Polynomial) -> bool:
    return _is_nonnegative(poly.subtract(left, right), MAX_STEPS)


@lru_cache(maxsize=1024)
def _is_nonnegative(polynomial: Polynomial, steps: int) -> bool:
    if is_plainly_nonnegative(polynomial):
        return True
    calls = [
        (term[0], scale) for term, scale in polynomial[0] if len(term) == 1 and isinstance(term[0], Call)
    ]
    if not calls or not steps:
        return False
    # Where every case must be proved, nothing is lost by splitting, so those go first.
    call, scale = max(calls, key=lambda found: (_needs_both(*found), found[0].depth))
    rest = poly.subtract(polynomial, poly.multiply(poly.atom(call), ((), scale)))

    def holds_with(top: Polynomial, bottom: int = 1) -> bool:
        """With `top / bottom` for the call. The polynomial is an integer, so it need only exceed -1."""
        parts = poly.multiply(rest, ((), bottom)), poly.multiply(top, ((), scale)), ((), bottom - 1)
        return _is_nonnegative(poly.total(parts), steps - 1)

    if call.function not in poly.DIVISIONS:
        return (all if _needs_both(call, scale) else any)(map(holds_with, (call.left, call.right)))
    divisor_terms, divisor = call.right
    if divisor_terms:
        return False
    if call.function == "%":
        return holds_with(ZERO if scale > 0 else ((), divisor - 1))
    rounding = divisor - 1 if scale > 0 and call.function == "//" else 0
    return holds_with(poly.subtract(call.left, ((), rounding)), divisor)


def _needs_both(call: Call, scale: int) -> bool:
    return call.function == ("min" if scale > 0 else "max")


def extreme(function: str, candidates: Iterable[Polynomial]) -> Polynomial:
    """The `min` or `max` of these, without those that cannot decide it."""

    def is_needless(candidate: Polynomial, other: Polynomial) -> bool:
        return is_at_least(candidate, other) if function == "min" else is_at_least(other, candidate)

    kept: list[Polynomial] = []
    for candidate in candidates:
        if not any(is_needless(candidate, other) for other in kept):
            kept = [*(other for other in kept if not is_needless(other, candidate)), candidate]
    return reduce(partial(division.apply, function), sorted(kept))
