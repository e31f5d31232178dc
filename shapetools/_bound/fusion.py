"""Reducing a lazy value by einsum: the sum of a product, and its like in other semirings.

A step of the product is *opened*, so that its operands become the einsum's, when doing it in the sum's dtype
gives what NumPy's own step would. That is so for bools, for floats up to rounding, for integers of the sum's
own type (which wrap alike in any order), and for narrower integers whose values are too small to wrap. Any
other step is a factor that must be computed as written, one block at a time if it is large.
"""

from __future__ import annotations

from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from shapetools._bound import blocks, deferral, padding
from shapetools._bound.contraction import SUM_OF_PRODUCTS, Semiring, contract, contract_by_row
from shapetools._bound.dtypes import is_float, is_number, working_type
from shapetools._bound.expression import Expression, Node, Term, current, evaluate, fold, leaves, terms
from shapetools._bound.gather import Gather
from shapetools._bound.labelled import Frame, Labelled, Value, align, dims_without, frame_of, join_dims

Dtype = np.dtype[Any]
Interval = tuple[int, int]


def reduce(
    semiring: Semiring,
    value: Expression,
    axes: list[int],
    masks: list[Labelled],
    is_mean: bool,
    dtype: DTypeLike | None = None,
) -> Labelled | None:
    """None if it cannot be fused."""
    is_sum = semiring is SUM_OF_PRODUCTS
    # An empty sum is 0 even where a factor outside it is infinite.
    if (
        value.root.function is not semiring.times
        or value.root.count > deferral.MAX_TERMS
        or 0 in value.extents
    ):
        return None
    types = _result_and_sum_types(value.dtype, is_mean, is_sum, None if dtype is None else np.dtype(dtype))
    if types is None or (masks and not is_sum):
        return None
    result_type, sum_type = types
    factors = _factors(semiring, value.root, sum_type)
    if factors[0] is value.root:
        return None
    if masks:
        total = _padded_sum(value, factors, axes, masks, is_mean, sum_type)
        if total is None:
            return None
    else:
        total = _total(semiring, value, factors, axes, sum_type)
        if is_mean:
            total.array /= np.float64(prod([value.extents[axis] for axis in axes]))
    return total if sum_type is result_type else Labelled(total.array.astype(result_type), total.dims)


@lru_cache
def _result_and_sum_types(
    product: Dtype, is_mean: bool, is_sum: bool, asked: Dtype | None
) -> tuple[Dtype, Dtype] | None:
    """None if an einsum would not give what NumPy does."""
    result = _default_type(product, is_mean, is_sum) if asked is None else asked
    if not (is_number(result) if is_sum else is_float(result)) or (is_mean and result.kind in "biu"):
        return None
    return (result, working_type(result)) if np.can_cast(product, working_type(result)) else None


def _default_type(dtype: Dtype, is_mean: bool, is_sum: bool) -> Dtype:
    """As in NumPy, only bools and integers are widened."""
    if dtype.kind not in "biu" or not is_sum:
        return dtype
    if is_mean:
        return np.dtype(np.float64)
    return np.promote_types(dtype, np.uintp if dtype.kind == "u" else np.intp)


def _factors(semiring: Semiring, root: Node, dtype: Dtype) -> list[Term]:
    state = root.state
    if root.dtype is dtype and type(state) is tuple and type(state[0]) is type(state[1]) is Labelled:
        return [*state]  # the usual case, for which the walk below would be a tenth of a small call
    times = semiring.times
    wrapping: set[Node] | None = None

    def is_opened(node: Node) -> bool:
        nonlocal wrapping
        if node.function is not times:
            return False
        if node.dtype.kind not in "biu" or node.dtype == dtype:
            return True
        if times is not np.multiply:
            return False
        if node.dtype.kind == "b":
            return True
        if wrapping is None:
            wrapping = _wrapping_steps(root)
        return node not in wrapping

    return terms(root, is_opened)


def _wrapping_steps(root: Node) -> set[Node]:
    """The multiplications of integers whose results may not fit their dtypes."""
    wrapping: set[Node] = set()

    def of_leaf(leaf: Labelled | Gather) -> Interval | None:
        if isinstance(leaf, Gather) or leaf.dtype.kind not in "biu":
            return None
        return int(leaf.array.min()), int(leaf.array.max())

    def of_node(node: Node, operands: list[Any]) -> Interval | None:
        if node.dtype.kind not in "iu":
            return (0, 1) if node.dtype.kind == "b" else None
        limits = np.iinfo(node.dtype)
        if node.function is np.multiply:
            corners = [one * other for one in operands[0] for other in operands[1]]
            if limits.min <= min(corners) and max(corners) <= limits.max:
                return min(corners), max(corners)
            wrapping.add(node)
        return limits.min, limits.max

    fold(root, of_leaf, of_node)
    return wrapping


def _total(semiring: Semiring, frame: Value, factors: list[Any], axes: list[int], dtype: Dtype) -> Labelled:
    dims = dims_without(frame, axes)
    if Node not in map(type, factors):
        return Labelled(contract(semiring, frame, factors, axes, dtype), dims)
    lazy = _settle(frame, factors)
    factors = [*map(current, factors)]
    if not lazy:
        return Labelled(contract(semiring, frame, factors, axes, dtype), dims)

    others = [factor for factor in factors if factor is not lazy[0]]
    if len(others) == len(factors) - 1 and len(lazy) == 1 and (gather := _gather_of(lazy[0])):
        total = contract_by_row(semiring, frame, gather, others, axes, dtype)
        if total is not None:
            return Labelled(total, dims)

    for node in lazy:
        deferral.note_pass(node)
    if not (lazy := [node for node in lazy if current(node) is node]):
        return _total(semiring, frame, [*map(current, factors)], axes, dtype)
    # A matrix product needs wider blocks than a single pass does.
    is_one_pass = set().union(*[blocks.span(frame, factor) for factor in factors]) == blocks.span(
        frame, lazy[0]
    )
    limit = blocks.BLOCK_ELEMENTS if is_one_pass else blocks.WIDE_BLOCK_ELEMENTS
    widths = blocks.choose_widths(frame, lazy, axes, limit, keeps_rows=False)

    def of_block(block: blocks.Block) -> NDArray[Any]:
        return contract(semiring, frame, blocks.compute(frame, factors, block), axes, dtype)

    return blocks.reduce(
        frame, axes, widths, of_block, semiring.plus, lambda part: Labelled(np.asarray(part), dims)
    )


def _settle(frame: Value, factors: list[Term]) -> list[Node]:
    """Compute the factors that fit in a block, and return the others."""
    lazy = []
    for node in dict.fromkeys(factor for factor in factors if isinstance(factor, Node)):
        if prod([frame.extents[axis] for axis in blocks.span(frame, node)]) <= blocks.BLOCK_ELEMENTS:
            evaluate(node)
        else:
            lazy.append(node)
    return lazy


def _gather_of(term: Term) -> Gather | None:
    state = term.state if isinstance(term, Node) and term.function is None else None
    return state[0] if isinstance(state, tuple) else None


def _padded_sum(
    value: Expression,
    factors: list[Term],
    axes: list[int],
    masks: list[Labelled],
    is_mean: bool,
    dtype: Dtype,
) -> Labelled | None:
    """The padding is zeroed, in each factor that has any or else by a factor of its own."""
    frame = frame_of([value, *masks])
    gained = len(frame.dims) - len(value.dims)
    axes = [axis if axis < len(value.dims) else axis + gained for axis in axes]
    cleared: dict[Term, Term] = {}
    unused = dict.fromkeys(masks)
    for factor in dict.fromkeys(factors):
        # A gather's padding is rows of its source, which can be multiplied by 0 where they lie.
        dims = set() if _gather_of(factor) else join_dims(leaves([factor])).keys()
        term = factor
        for mask in masks:
            if dims >= set(mask.dims):
                term = Node(padding.zero_outside, (term, mask), factor.dtype)
                unused.pop(mask, None)
        cleared[factor] = evaluate(term) if isinstance(factor, Labelled) else term
    total = _total(SUM_OF_PRODUCTS, frame, [*map(cleared.get, factors), *unused], axes, dtype)
    if np.isnan(total.array).any():
        return None  # it may be only zeroed padding times an infinite factor
    if is_mean:
        counts = align(_count_data(frame, axes, masks), total.dims, total.array.ndim - len(total.dims))
        if not counts.all():
            return None  # whether to warn depends on whether those results are padding themselves
        total.array /= counts
    return total


def _count_data(frame: Frame, axes: list[int], masks: list[Labelled]) -> Labelled:
    """How many terms each sum has."""
    along = {frame.dims[axis] for axis in axes if axis < len(frame.dims)}
    masks = [mask for mask in masks if along.intersection(mask.dims)]
    masked = frame_of(masks)
    summed = [axis for axis, dim in enumerate(masked.dims) if dim in along]
    counts = _total(SUM_OF_PRODUCTS, masked, masks, summed, np.dtype(np.float64))
    counts.array *= prod([frame.extents[axis] for axis in axes]) / prod([masked.extents[at] for at in summed])
    return counts
