"""A product that is not computed until it is used.

It is kept as the tree that was written, not as a list of factors, because NumPy gives every multiplication
its own dtype: `(a * b) * c` may wrap where `a * (b * c)` does not. Nothing here recurses, so a tree can be as
deep as a loop makes it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from shapetools._bound import functions
from shapetools._bound.labelled import Labelled, join_dims, positional_shape
from shapetools._inference.integer_rules import broadcast_shapes

NUMERIC_KINDS = "biufc"
PYTHON_NUMBERS = {bool, int, float, complex}


class Node:
    """One multiplication. It knows no dims, so a long chain takes memory in proportion to its length."""

    __slots__ = ("count", "dtype", "state")

    def __init__(self, left: Node | Labelled, right: Node | Labelled, dtype: np.dtype[Any]) -> None:
        # The operands, then the result instead: one field, so that another thread sees one or the other.
        self.state: tuple[Node | Labelled, Node | Labelled] | Labelled = (left, right)
        self.dtype = dtype
        self.count: int = left.count + right.count  # of factors, at most


class Product:
    __slots__ = ("dims", "dtype", "extents", "root")

    def __init__(self, left: Product | Labelled, right: Product | Labelled) -> None:
        extents = join_dims((left, right))
        self.dims = tuple(extents)
        self.extents = tuple(extents.values())
        if len(left.extents) > len(left.dims) or len(right.extents) > len(right.dims):
            self.extents += tuple(broadcast_shapes(positional_shape(left), positional_shape(right)))
        self.dtype: np.dtype[Any] = np.promote_types(left.dtype, right.dtype)
        self.root: Node = Node(_as_operand(left), _as_operand(right), self.dtype)

    def compute(self) -> Labelled:
        return evaluate(self.root)


def _as_operand(value: Product | Labelled) -> Node | Labelled:
    return current(value.root) if isinstance(value, Product) else value


def multiply(left: Any, right: Any) -> Product | Labelled:
    """Of two values, or a value and a Python number. Lazily, if they hold numbers."""
    if type(left) in PYTHON_NUMBERS:
        left = _as_factor(left, right.dtype)
    elif type(right) in PYTHON_NUMBERS:
        right = _as_factor(right, left.dtype)
    if left.dtype.kind in NUMERIC_KINDS and right.dtype.kind in NUMERIC_KINDS:
        return Product(left, right)
    return _multiply_now(left.compute(), right.compute())


def _as_factor(number: complex, other: np.dtype[Any]) -> Labelled:
    """As in NumPy, a Python number takes the other factor's type, and raises if it does not fit."""
    dtype = np.result_type(other, number) if other.kind in NUMERIC_KINDS else None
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
            node.state = _multiply_now(left, right)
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
