"""Reducing a lazy value a block at a time, so that all of it is never in memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from math import prod
from typing import Any, TypeVar

import numpy as np

from shapetools._bound.expression import Node, Term, evaluate, fold, leaves
from shapetools._bound.gather import Gather
from shapetools._bound.labelled import WHOLE, Labelled, Value, axes_in, take

BLOCK_ELEMENTS = 1 << 17  # a megabyte of float64, so that a block stays in cache between its steps
WIDE_BLOCK_ELEMENTS = 1 << 20  # for one that feeds a matrix product
MAX_UNROLLED = 4  # a reduced innermost axis this short is better taken one position at a time
MIN_RUN = 256  # along the innermost axis, for NumPy's loops to run at speed

Block = tuple[slice, ...]  # along each axis of a frame
Partial = TypeVar("Partial")


def span(frame: Value, term: Term) -> set[int]:
    """The axes along which a term varies."""
    return {
        axis
        for leaf in leaves([term])
        for axis, extent in zip(axes_in(frame, leaf), leaf.extents, strict=True)
        if extent > 1
    }


def choose_widths(
    frame: Value, parts: Sequence[Term], axes: Sequence[int], limit: int, *, keeps_rows: bool
) -> list[int]:
    """The extents of a block in which each part has at most `limit` elements, unless whole rows have more.

    A *row* is what is reduced to one element. Cuts go first where they leave rows whole and reads contiguous.
    """
    strides = [0] * len(frame.extents)
    for leaf in leaves(parts):
        for axis, stride in zip(axes_in(frame, leaf), _strides(leaf), strict=True):
            strides[axis] = max(strides[axis], abs(stride))
    widths = list(frame.extents)
    for part in parts:
        own = sorted(span(frame, part), key=lambda axis: (-strides[axis], axis))
        kept, reduced = [axis for axis in own if axis not in axes], [axis for axis in own if axis in axes]
        is_gathered = Gather in map(type, leaves([part]))
        if (
            reduced
            and reduced[-1] == own[-1]
            and widths[own[-1]] <= MAX_UNROLLED
            and not (keeps_rows or is_gathered)
        ):
            widths[own[-1]] = 1
        steps = [(axis, MIN_RUN if axis == own[-1] and not keeps_rows else 1) for axis in kept]
        for axis, least in steps if keeps_rows else steps + [(axis, 1) for axis in reduced + kept]:
            others = prod([widths[other] for other in own if other != axis])
            widths[axis] = min(widths[axis], max(least, limit // others))
    return widths


def _strides(leaf: Labelled | Gather) -> Sequence[int]:
    if isinstance(leaf, Labelled):
        return leaf.array.strides
    # A step along an index's axis may lead anywhere in the source.
    strides = (leaf.source.nbytes,) * leaf.indices[0].ndim + leaf.source.strides[len(leaf.indices) :]
    return [strides[axis] for axis in leaf.order]


def compute(frame: Value, parts: Sequence[Term], block: Block) -> list[Labelled]:
    """Each part within one block. A part may have dims that the frame lacks, and those stay whole."""
    cut_of = dict(zip(frame.dims, block, strict=False))

    def cut(leaf: Labelled | Gather) -> Labelled | Gather:
        shape = leaf.extents[len(leaf.dims) :]
        cuts = zip(shape, block[len(block) - len(shape) :], strict=True)
        key = [cut_of.get(dim, WHOLE) for dim in leaf.dims] + [WHOLE if n == 1 else at for n, at in cuts]
        return leaf.cut(key) if isinstance(leaf, Gather) else leaf.view(take(leaf.array, key), leaf.dims)

    # Under one node, so that what the parts share is computed once.
    together = fold(Node(np.broadcast, tuple(parts), parts[0].dtype), cut, Node.over)
    return [*map(evaluate, together.state)]


def reduce(
    frame: Value,
    axes: Sequence[int],
    widths: Sequence[int],
    of_block: Callable[[Block], Partial],
    merge: Callable[[Partial, Partial], Partial] | None,
    finish: Callable[[Partial], Labelled],
) -> Labelled:
    """`merge` joins what two blocks of the same rows give. `finish` makes that a part of the result."""
    cuts = [
        [slice(start, start + width) for start in range(0, extent, width)]
        for extent, width in zip(frame.extents, widths, strict=True)
    ]
    kept = [axis for axis in range(len(cuts)) if axis not in axes]
    extent_of = dict(zip(frame.dims, frame.extents, strict=False))
    positional = [axis for axis in kept if axis >= len(frame.dims)]
    # Freeing this, untouched, teaches glibc to keep that much. It would otherwise hand each block's memory
    # back to the system, and the page faults would take several times as long as the arithmetic.
    np.empty(4 * BLOCK_ELEMENTS)
    result = None
    for place in product(*[cuts[axis] for axis in kept]):
        cut_at = dict(zip(kept, place, strict=True))
        along = product(*[[cut_at[axis]] if axis in cut_at else cuts[axis] for axis in range(len(cuts))])
        part = finish(_pairwise(map(of_block, along), merge))
        if result is None:
            shape = [extent_of.get(dim, extent) for dim, extent in zip(part.dims, part.extents, strict=False)]
            shape += [frame.extents[axis] for axis in positional]
            result = Labelled(np.empty(shape, part.dtype), part.dims)
        cut_of = {frame.dims[axis]: cut for axis, cut in cut_at.items() if axis < len(frame.dims)}
        key = [cut_of.get(dim, WHOLE) for dim in part.dims] + [cut_at[axis] for axis in positional]
        take(result.array, key)[...] = part.array
    assert result is not None
    return result


def _pairwise(partials: Any, merge: Any) -> Any:
    """Merged as a balanced tree, which keeps a long sum accurate."""
    stack: list[Any] = []
    for count, partial in enumerate(partials, 1):
        while count % 2 == 0:
            partial, count = merge(stack.pop(), partial), count // 2
        stack.append(partial)
    while len(stack) > 1:
        stack[-2:] = [merge(*stack[-2:])]
    return stack[0]
