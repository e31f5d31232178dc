"""The ordered arithmetic of dims. A layout says how an axis is put together from other axes.

It is a sequence of blocks laid end to end. A block is a count and a sequence of factors, outermost first.
Only rewrites that keep every element in its place are made: neighbouring blocks of the same factors merge,
`(a + b)*c` is `a*c + b*c` (but `c*(a + b)` interleaves, so stays), and a division cancels only the factor on
its own side. Sizes play no part, so equality and hashes never change when a size is set.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from shapetools._inference import division
from shapetools._inference import polynomial as poly
from shapetools._inference.polynomial import Polynomial

# A factor is an int above 1 (never first: that is the count), a `Nested`, or a leaf, which is opaque here.
Block = tuple[int, tuple[Any, ...]]
Layout = tuple[Block, ...]

MAX_FACTORS = 10_000
UNIT: Layout = ((1, ()),)

GROUP = "group"
_SIZE_OF_QUOTIENT = {
    "floordiv_right": lambda top, bottom: division.divide("//", top, bottom),
    "div_left": lambda top, bottom: division.divide("/", top, bottom),
    "div_right": lambda top, bottom: division.divide("/", top, bottom),
    "ceildiv_left": division.ceil_divide,
    "ceildiv_right": division.ceil_divide,
}


class Nested(NamedTuple):
    """A sum used as one factor (`GROUP`), or a quotient that did not cancel."""

    operation: str
    top: Layout
    bottom: Layout
    weight: int
    depth: int


def of_integer(value: int) -> Layout:
    return ((poly.check_bits(value), ()),) if value else ()


def of_factor(factor: object) -> Layout:
    return ((1, (factor,)),)


def lone_factor(layout: Layout) -> Any:
    """The factor, if that is all there is; otherwise None."""
    return layout[0][1][0] if len(layout) == 1 and layout[0][0] == 1 and len(layout[0][1]) == 1 else None


def measure(layout: Layout) -> tuple[int, int]:
    """The number of factors, nested ones included, and the depth. Refuses what is past the limits."""
    weight, depth = len(layout), 0
    for _, factors in layout:
        for factor in factors:
            if type(factor) is Nested:
                weight, depth = weight + factor.weight, max(depth, factor.depth)
            weight += 1
    if weight > MAX_FACTORS:
        raise poly.past_limit("terms and factors in a dim", MAX_FACTORS)
    return weight, depth


def _nest(operation: str, top: Layout, bottom: Layout = ()) -> Nested:
    weight, depth = measure(top + bottom)
    if depth == poly.MAX_DEPTH:
        raise poly.past_limit("nested sums and divisions in a dim", poly.MAX_DEPTH)
    return Nested(operation, top, bottom, weight, depth + 1)


def _join(start: Layout, blocks: Iterable[Block]) -> Layout:
    joined = list(start)
    for count, factors in blocks:
        if joined and joined[-1][1] == factors:
            count += joined.pop()[0]
        if count:
            joined.append((poly.check_bits(count), factors))
    return tuple(joined)


def add(left: Layout, right: Layout) -> Layout:
    return _ungroup(_join(left, right))


def _ungroup(layout: Layout) -> Layout:
    """Open the groups that are no longer part of a product."""
    blocks: list[Block] = []
    for count, factors in layout:
        if abs(count) == 1 and len(factors) == 1 and _is_nested(factors[0], GROUP):
            blocks += factors[0].top if count == 1 else negate(factors[0].top)
        else:
            blocks.append((count, factors))
    return layout if len(blocks) == len(layout) else _ungroup(_join((), blocks))


def _is_nested(factor: object, operation: str) -> bool:
    return type(factor) is Nested and factor.operation == operation


def negate(layout: Layout) -> Layout:
    """Reversed, so that it cancels `layout` from either side."""
    return tuple([(-count, factors) for count, factors in reversed(layout)])


def subtract_right(left: Layout, right: Layout) -> Layout:
    return add(left, negate(right))


def subtract_left(left: Layout, right: Layout) -> Layout:
    return add(negate(right), left)


def _as_block(layout: Layout) -> Block:
    return layout[0] if len(layout) == 1 else (1, (_nest(GROUP, layout),))


def multiply(outer: Layout, inner: Layout) -> Layout:
    if not inner:
        return ()
    block = _as_block(inner)
    if len(outer) * len(block[1]) > MAX_FACTORS:
        raise poly.past_limit("terms and factors in a dim", MAX_FACTORS)
    return _ungroup(_join((), [_multiply_blocks(part, block) for part in outer]))


def _multiply_blocks(outer: Block, inner: Block) -> Block:
    count, factors = outer
    if not factors:
        return count * inner[0], inner[1]
    between = abs(inner[0])
    if type(factors[-1]) is int:
        factors, between = factors[:-1], poly.check_bits(factors[-1] * between)
    return count if inner[0] > 0 else -count, factors + ((between,) if between > 1 else ()) + inner[1]


def divide(operation: str, top: Layout, bottom: Layout) -> Layout:
    """One of the quotients in `_SIZE_OF_QUOTIENT`."""
    if not bottom:
        raise division.DivisionByZero("cannot divide a dim by zero")
    if bottom == UNIT or not top:
        return top
    is_left = operation.endswith("left")
    quotient = UNIT if top == bottom else _cancel(top, bottom, is_left)
    if quotient is not None:
        return quotient
    inner = lone_factor(top)
    # Two roundings are one only if the second divisor is positive.
    if _is_nested(inner, operation) and _is_plain_product(bottom):
        both = multiply(inner.bottom, bottom) if is_left else multiply(bottom, inner.bottom)
        return divide(operation, inner.top, both)
    return of_factor(_nest(operation, top, bottom))


def _is_plain_product(layout: Layout) -> bool:
    return len(layout) == 1 and layout[0][0] > 0 and Nested not in map(type, layout[0][1])


def _cancel(top: Layout, bottom: Layout, is_left: bool) -> Layout | None:
    """The layout that gives `top` when multiplied by `bottom` on that side, if one is found."""
    if is_left:
        guesses = [_strip(top[0], bottom[0], is_left)]
    else:
        divisor = _as_block(bottom)
        guesses = [_strip(block, divisor, is_left) for block in top]
    guess = _ungroup(_join((), filter(None, guesses)))
    return guess if (multiply(bottom, guess) if is_left else multiply(guess, bottom)) == top else None


def _strip(block: Block, divisor: Block, is_left: bool) -> Block | None:
    """Drop as many factors as the divisor has, without looking at them: `_cancel` checks the outcome."""
    if not block[1] and not divisor[1]:
        return block[0] // divisor[0], ()
    factors, dropped = _unsigned(block), len(_unsigned(divisor))
    if dropped > len(factors):
        return None
    factors = factors[dropped:] if is_left else factors[: len(factors) - dropped]
    sign = 1 if block[0] * divisor[0] > 0 else -1
    return (sign * factors[0], factors[1:]) if factors and type(factors[0]) is int else (sign, factors)


def _unsigned(block: Block) -> tuple[Any, ...]:
    return block[1] if abs(block[0]) == 1 else (abs(block[0]), *block[1])


def size(layout: Layout, size_of_leaf: Callable[[Any], Polynomial]) -> Polynomial:
    parts = []
    for count, factors in layout:
        part = poly.constant(count)
        for factor in factors:
            if type(factor) is Nested:
                value = size(factor.top, size_of_leaf)
                if factor.operation != GROUP:
                    value = _SIZE_OF_QUOTIENT[factor.operation](value, size(factor.bottom, size_of_leaf))
            else:
                value = poly.constant(factor) if type(factor) is int else size_of_leaf(factor)
            part = poly.multiply(part, value)
        parts.append(part)
    return poly.total(parts)


def spell(layout: Layout) -> str:
    """As the Python that would build it from its leaves, which `str` names."""
    text = ""
    for count, factors in layout:
        is_alone = count == 1 and len(factors) == 1
        parts = [_spell_factor(factor, is_alone) for factor in _unsigned((count, factors))]
        text += ("-" if count < 0 else "+" if text else "") + ("*".join(parts) or "1")
    return text or "0"


def _spell_factor(factor: object, is_alone: bool) -> str:
    if type(factor) is not Nested:
        return str(factor)
    if factor.operation == GROUP:
        return f"({spell(factor.top)})"
    symbol = {"floordiv_right": "//", "div_right": "/"}.get(factor.operation)
    if symbol is None:
        return f"{_spell_operand(factor.top)}.{factor.operation}({spell(factor.bottom)})"
    text = f"{_spell_operand(factor.top)}{symbol}{_spell_operand(factor.bottom)}"
    return text if is_alone else f"({text})"


def _spell_operand(layout: Layout) -> str:
    text = spell(layout)
    return text if text.isidentifier() or text.isdigit() else f"({text})"


def to_plain(layout: Layout) -> Layout:
    """For pickling: each `Nested` as the bare tuple (operation, top, bottom)."""

    def plain(factor: Any) -> Any:
        is_nested = type(factor) is Nested
        return (factor.operation, to_plain(factor.top), to_plain(factor.bottom)) if is_nested else factor

    return tuple([(count, tuple(map(plain, factors))) for count, factors in layout])


def from_plain(layout: Layout) -> Layout:
    def nested(factor: Any) -> Any:
        is_nested = type(factor) is tuple
        return _nest(factor[0], from_plain(factor[1]), from_plain(factor[2])) if is_nested else factor

    return tuple([(count, tuple(map(nested, factors))) for count, factors in layout])
