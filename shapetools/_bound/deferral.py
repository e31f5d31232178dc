"""Which operations are left for later, and keeping what they hold small.

A product always is, since a sum of it is an einsum. Another elementwise operation is if its result would be
much larger than its operands, since a reduction can then take it a block at a time.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from math import prod
from typing import Any

import numpy as np

from shapetools._bound import functions
from shapetools._bound.dtypes import is_float, is_number
from shapetools._bound.expression import (
    Errors,
    Expression,
    Node,
    Term,
    evaluate,
    fold,
    term_of,
    terms,
    weight_of,
)
from shapetools._bound.functions import Function
from shapetools._bound.gather import MIN_LAZY_ELEMENTS
from shapetools._bound.labelled import Frame, Labelled, frame_of, positional_shape

PYTHON_NUMBERS = {bool, int, float, complex}
MAX_TERMS = 10_000  # the einsum's limit on operands
MIN_COMPACTED_BYTES = 1 << 20
MAX_ALIKE = 4  # terms of one shape that are worth keeping apart, for an einsum to read in one pass

# What is computed in blocks again and again, as a kernel matrix is by an iteration, is better kept. The more
# memory that takes, the more passes it waits for.
MIN_PASSES_TO_KEEP = 4
BYTES_PER_PASS = 1 << 26
MAX_KEPT_BYTES = 1 << 31

# Padding may hold anything, and by the time of the step nothing knows where it is.
_QUIET = {"all": "ignore"}


def multiply(left: Any, right: Any, is_padded: bool) -> Expression | Labelled | None:
    """Of two values, or a value and a Python number. None unless they hold numbers and have dims."""
    if type(left) in PYTHON_NUMBERS or type(right) in PYTHON_NUMBERS:
        left, right = _as_arrays(np.multiply, left, right)
    dtype = _product_type(left.dtype, right.dtype)
    if dtype is None or not (left.dims or right.dims):
        return None
    return _defer(np.multiply, (left, right), frame_of((left, right)), dtype, _QUIET if is_padded else None)


def elementwise(function: Function, operands: Sequence[Any], is_padded: bool) -> Expression | Labelled | None:
    """None if it should be computed now."""
    values = [operand for operand in operands if isinstance(operand, (Labelled, Expression))]
    if prod([prod(value.extents) for value in values]) < MIN_LAZY_ELEMENTS:
        return None
    frame = frame_of(values)
    size = prod(frame.extents)
    if size < MIN_LAZY_ELEMENTS or not frame.dims or not all(is_number(value.dtype) for value in values):
        return None
    held = [*map(term_of, values)]
    whole = size * max(value.dtype.itemsize for value in values)
    is_expanding = whole > 2 * sum(map(weight_of, held))
    # A sum of floats may be fused, so it also waits if little must be copied for that.
    is_fusable = function is np.add and any(is_float(value.dtype) for value in values)
    if not is_expanding and not (is_fusable and whole > 4 * sum(map(_copied_bytes, held))):
        return None
    errors = np.geterr()
    if not {"ignore", "warn"}.issuperset(errors.values()):
        return None  # the caller is watching for errors here
    dtype = _result_type(function, operands)
    if not is_number(dtype):
        return None
    if function is np.add:
        operands = _as_arrays(np.add, *operands)
    return _defer(function, operands, frame, dtype, _QUIET if is_padded else errors)


def _copied_bytes(term: Term) -> int:
    return 0 if isinstance(term, Node) or term.memory.is_steady() else weight_of(term)


def _result_type(function: Function, operands: Sequence[Any]) -> np.dtype[Any]:
    """From a run on no elements, which also raises whatever the dtypes alone would."""
    samples = [
        (np.empty(0, x.dtype) if x.extents else x.compute().array)
        if isinstance(x, (Labelled, Expression))
        else x
        for x in operands
    ]
    dtype: np.dtype[Any] = function(*samples).dtype
    return dtype


@lru_cache
def _product_type(left: np.dtype[Any], right: np.dtype[Any]) -> np.dtype[Any] | None:
    return (
        np.multiply.resolve_dtypes((left, right, None))[-1] if is_number(left) and is_number(right) else None
    )


def _as_arrays(ufunc: np.ufunc, left: Any, right: Any) -> tuple[Any, Any]:
    if type(left) in PYTHON_NUMBERS:
        return _as_array(ufunc, left, right.dtype), right
    return left, _as_array(ufunc, right, left.dtype) if type(right) in PYTHON_NUMBERS else right


def _as_array(ufunc: np.ufunc, number: complex, other: np.dtype[Any]) -> Labelled:
    """As in NumPy, a Python number takes the other operand's type, and raises if it does not fit."""
    is_weak = is_number(other) and type(number) is not bool
    return Labelled(
        np.asarray(number, ufunc.resolve_dtypes((other, type(number), None))[1] if is_weak else None)
    )


def _defer(
    function: Function, operands: Sequence[Any], frame: Frame, dtype: np.dtype[Any], errors: Errors
) -> Expression | Labelled:
    root = Node(function, _hold(operands), dtype, errors)
    if root.count <= MAX_ALIKE or root.weight <= max(root.allowance, MIN_COMPACTED_BYTES):
        return Expression(root, frame)
    # A running product or sum must not hold every term.
    if root.weight > MAX_ALIKE * prod(frame.extents) * dtype.itemsize:
        return Expression(root, frame).compute()
    if function is np.multiply and root.count <= MAX_TERMS:
        # A partial result that leaves the range of its dtype is one that the tree as written may not have.
        with suppress(FloatingPointError), np.errstate(all="raise"):
            root = _regroup(root)
    root.allowance = 2 * root.weight
    return Expression(root, frame)


def _hold(operands: Sequence[Any]) -> tuple[Any, ...]:
    """With values that will not change."""
    held: list[Any] = []
    previous: Any = None
    for operand in operands:
        term = term_of(operand) if type(operand) is Expression else operand
        if type(term) is Node:
            term.is_held = True
            held.append(term)
        elif type(term) is not Labelled:
            held.append(term)
        elif type(previous) is Labelled and _is_same_view(previous, term):
            held.append(held[-1].view(held[-1].array, term.dims))
        else:
            held.append(term.held())
        previous = term
    return tuple(held)


def _is_same_view(left: Labelled, right: Labelled) -> bool:
    """One copy then serves both, and the einsum can see that a product is symmetric."""
    if left.array is right.array:
        return True
    source = left.memory.source
    return (
        source is not None
        and source is right.memory.source
        and left.array.__array_interface__ == right.array.__array_interface__
    )


def _regroup(root: Node) -> Node:
    """Multiply together the factors that have the same axes. Steps in other dtypes stay as written.

    Sums are not regrouped, since their terms may cancel.
    """
    alike: dict[object, list[Any]] = {}
    for term in terms(root, lambda node: node.function is np.multiply and node.dtype == root.dtype):
        key: object = (frozenset(term.dims), positional_shape(term)) if isinstance(term, Labelled) else term
        alike.setdefault(key, []).append(term)
    crowded = [group for group in alike.values() if len(group) > MAX_ALIKE and isinstance(group[0], Labelled)]
    if not crowded or len(alike) == 1:
        return root
    for group in crowded:
        combined: Any = Labelled(group[0].array.astype(root.dtype), group[0].dims)
        for term in group[1:]:
            combined = functions.elementwise(np.multiply, (combined, term))
        group[:] = [combined]
    regrouped: Any = crowded[0].pop()  # first, so that every step has the root's dtype
    for term in chain.from_iterable(alike.values()):
        root = regrouped = Node(np.multiply, (regrouped, term), root.dtype, root.errors)
    return root


def note_pass(root: Term) -> None:
    """Count a pass in blocks over a tree, and compute for good the parts that have had too many."""
    due: set[Node] = set()

    def count(node: Node, operands: list[Any]) -> Frame:
        frame = frame_of([operand for operand in operands if isinstance(operand, Frame)])
        size = prod(frame.extents) * node.dtype.itemsize
        if size <= MAX_KEPT_BYTES and node.passes >= MIN_PASSES_TO_KEEP + size // BYTES_PER_PASS:
            due.add(node)
        node.passes += 1
        return frame

    fold(root, lambda leaf: Frame(leaf.dims, leaf.extents), count)
    while due:
        evaluate(due.pop())
