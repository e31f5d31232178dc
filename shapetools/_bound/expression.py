"""A product that is not computed until it is used.

It is kept as the tree that was written, not as a list of factors, because NumPy gives every multiplication
its own dtype: `(a * b) * c` may wrap where `a * (b * c)` does not. Nothing here recurses, so a tree can be as
deep as a loop makes it.

A tree holds the values that its factors had when it was written; see `memory`.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapetools._bound import functions
from shapetools._bound.labelled import Labelled, align, join_dims, positional_shape
from shapetools._bound.memory import is_number
from shapetools._inference.integer_rules import broadcast_shapes

PYTHON_NUMBERS = {bool, int, float, complex}


FACTOR_BYTES = 512  # about what the Python objects round one factor take
MIN_COMPACTED_BYTES = 1 << 20
MAX_ALIKE = 4  # factors of one shape that are worth keeping apart, for an einsum to read in one pass


class Node:
    """One multiplication. It knows no dims, so a long chain takes memory in proportion to its length."""

    __slots__ = ("allowance", "count", "dtype", "is_held", "state", "weight")

    def __init__(self, left: Node | Labelled, right: Node | Labelled, dtype: np.dtype[Any]) -> None:
        # The operands, then the result instead: one field, so that another thread sees one or the other.
        self.state: tuple[Node | Labelled, Node | Labelled] | Labelled = (left, right)
        self.dtype = dtype
        self.is_held = False  # by another node, so the result must not change
        self.count = 0  # of factors, at most
        self.weight = 0  # the bytes that they keep alive, at most
        self.allowance = MIN_COMPACTED_BYTES  # the weight at which to try `_compact`
        for operand in (left, right):
            if isinstance(operand, Node):
                self.count += operand.count
                self.weight += operand.weight
                self.allowance = max(self.allowance, operand.allowance)
            else:
                self.count += 1
                self.weight += _weight(operand.array)


def _weight(array: NDArray[Any]) -> int:
    size = array.nbytes
    if size > FACTOR_BYTES and not array.flags.forc:  # a broadcast or a window spans less than its size
        low, high = np.lib.array_utils.byte_bounds(array)
        size = min(size, high - low)
    return size + FACTOR_BYTES


class Product:
    __slots__ = ("dims", "dtype", "extents", "root")

    def __init__(self, left: Product | Labelled, right: Product | Labelled) -> None:
        extents = join_dims((left, right))
        self.dims = tuple(extents)
        self.extents = tuple(extents.values())
        if len(left.extents) > len(left.dims) or len(right.extents) > len(right.dims):
            self.extents += tuple(broadcast_shapes(positional_shape(left), positional_shape(right)))
        self.dtype: np.dtype[Any] = np.promote_types(left.dtype, right.dtype)
        first = _hold(left)
        if isinstance(left, Labelled) and isinstance(right, Labelled) and _is_same_view(left, right):
            assert isinstance(first, Labelled)
            second: Node | Labelled = first.view(first.array, right.dims)
        else:
            second = _hold(right)
        self.root: Node = Node(first, second, self.dtype)

    def compute(self) -> Labelled:
        value = evaluate(self.root)
        # Regrouping may have changed the order in which the tree meets the dims.
        return value.view(align(value, self.dims, len(positional_shape(value))), self.dims)

    def with_root(self, root: Node) -> Product:
        """Another tree over the same axes."""
        other = copy(self)
        other.root = root
        return other


def _hold(value: Product | Labelled) -> Node | Labelled:
    operand = current(value.root) if isinstance(value, Product) else value
    if isinstance(operand, Labelled):
        return operand.held()
    operand.is_held = True
    return operand


def _is_same_view(left: Labelled, right: Labelled) -> bool:
    """One copy then serves both, and the einsum can see that the product is symmetric."""
    if left.array is right.array:
        return True
    source = left.memory.source
    return (
        source is not None
        and source is right.memory.source
        and left.array.__array_interface__ == right.array.__array_interface__
    )


def multiply(left: Any, right: Any) -> Product | Labelled:
    """Of two values, or a value and a Python number. Lazily, if they hold numbers and have dims."""
    if type(left) in PYTHON_NUMBERS:
        left = _as_factor(left, right.dtype)
    elif type(right) in PYTHON_NUMBERS:
        right = _as_factor(right, left.dtype)
    if not (is_number(left.dtype) and is_number(right.dtype) and (left.dims or right.dims)):
        return _multiply_now(left.compute(), right.compute())
    product = Product(left, right)
    root = product.root
    return _compact(product) if root.count > MAX_ALIKE and root.weight > root.allowance else product


def _compact(product: Product) -> Product | Labelled:
    """Keep a running product from holding every factor."""
    if product.root.weight > MAX_ALIKE * prod(product.extents) * product.dtype.itemsize:
        return product.compute()
    # A partial product that leaves the range of its dtype is one that the tree as written may not have.
    with suppress(FloatingPointError), np.errstate(all="raise"):
        product.root = _regroup(product.root)
    product.root.allowance = max(2 * product.root.weight, MIN_COMPACTED_BYTES)
    return product


def _regroup(root: Node) -> Node:
    """Multiply together the factors that have the same axes. Steps in other dtypes stay as written."""
    alike: dict[object, list[Any]] = {}
    for term in terms(root, lambda node: node.dtype == root.dtype):
        key: object = (frozenset(term.dims), positional_shape(term)) if isinstance(term, Labelled) else term
        alike.setdefault(key, []).append(term)
    kept: list[Any] = []
    for key, group in alike.items():
        if len(group) > MAX_ALIKE and not isinstance(key, Node):
            first = Labelled(group[0].array.astype(root.dtype), group[0].dims)
            group = [reduce(_multiply_now, group[1:], first)]
        kept += group
    if all(len(group) <= MAX_ALIKE for group in alike.values()):
        return root
    # The 1 gives the first step the dtype too.
    regrouped = Node(Labelled(np.ones((), root.dtype)), kept[0], root.dtype)
    for term in kept[1:]:
        regrouped = Node(regrouped, term, root.dtype)
    return regrouped


def _as_factor(number: complex, other: np.dtype[Any]) -> Labelled:
    """As in NumPy, a Python number takes the other factor's type, and raises if it does not fit."""
    dtype = np.result_type(other, number) if is_number(other) else None
    return Labelled(np.asarray(number, dtype))


def _multiply_now(left: Labelled, right: Labelled) -> Labelled:
    result = functions.elementwise(np.multiply, (left, right))
    assert isinstance(result, Labelled)
    return result


def evaluate(root: Node) -> Labelled:
    """Compute a tree. Each node keeps its result and lets its operands go, which frees what nobody shares."""
    stack = [root]
    while stack:
        node = stack[-1]
        if isinstance(state := node.state, Labelled):
            stack.pop()
            continue
        left, right = map(current, state)
        if isinstance(left, Labelled) and isinstance(right, Labelled):
            result = _multiply_now(left, right)
            result.memory.is_held = node.is_held
            node.state = result
        else:
            stack += [operand for operand in (right, left) if isinstance(operand, Node)]
    assert isinstance(root.state, Labelled)
    return root.state


def current(operand: Node | Labelled) -> Node | Labelled:
    """A node's result if it has one."""
    state = operand.state if isinstance(operand, Node) else operand
    return state if isinstance(state, Labelled) else operand


def fold(root: Node, of_factor: Callable[[Labelled], Any], of_node: Callable[[Node, Any, Any], Any]) -> Any:
    """Work up the tree, visiting a shared node once."""
    results: dict[Node | Labelled, Any] = {}
    stack: list[Node | Labelled] = [root]
    while stack:
        operand = stack.pop()
        state = operand.state if isinstance(operand, Node) else operand
        if operand in results:
            continue
        if isinstance(state, Labelled):
            results[operand] = of_factor(state)
        elif state[0] in results and state[1] in results:
            assert isinstance(operand, Node)
            results[operand] = of_node(operand, results[state[0]], results[state[1]])
        else:
            stack += (operand, *state)
    return results[root]


def terms(root: Node, is_opened: Callable[[Node], bool]) -> list[Node | Labelled]:
    """From left to right, the operands of the root and of the nodes under it that are opened."""
    found: list[Node | Labelled] = []
    stack: list[Node | Labelled] = [root]
    while stack:
        operand = stack.pop()
        state = operand.state if isinstance(operand, Node) else operand
        if isinstance(state, Labelled):
            found.append(state)
        elif isinstance(operand, Node) and is_opened(operand):
            stack += reversed(state)
        else:
            found.append(operand)
    return found


def map_factors(root: Node, function: Callable[[Labelled], Labelled]) -> Any:
    """The same tree over other factors."""
    return fold(root, function, lambda node, left, right: Node(left, right, node.dtype))


def flatten(root: Node) -> tuple[list[Labelled], list[np.dtype[Any]]]:
    """The factors from left to right, and the dtype of every multiplication."""
    factors, dtypes = [], []
    stack: list[Node | Labelled] = [root]
    while stack:
        operand = stack.pop()
        state = operand.state if isinstance(operand, Node) else operand
        if isinstance(state, Labelled):
            factors.append(state)
        else:
            dtypes.append(operand.dtype)
            stack += (state[1], state[0])
    return factors, dtypes
