"""An elementwise expression that is not computed until it is used.

It is kept as the tree that was written, not as a list of terms, because NumPy gives every step its own dtype:
`(a * b) * c` may wrap where `a * (b * c)` does not. Nothing here recurses, so a tree can be as deep as a loop
makes it. Its leaves never change; see `memory`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from shapetools._bound import functions
from shapetools._bound.functions import Function
from shapetools._bound.gather import Gather
from shapetools._bound.labelled import Labelled, Value, align, positional_shape, spanned_bytes

OBJECT_BYTES = 512  # about what the Python objects round one leaf take
Errors = Mapping[str, Any] | None  # as `np.errstate` takes them


class Node:
    """One step. It knows no dims, so a long chain takes memory in proportion to its length.

    An operand is a node, a `Labelled`, or a constant that NumPy takes as it is. A node without a function has
    one operand, a `Gather`.
    """

    __slots__ = ("allowance", "count", "dtype", "errors", "function", "is_held", "passes", "state", "weight")

    def __init__(
        self,
        function: Function | None,
        operands: tuple[Any, ...],
        dtype: np.dtype[Any],
        errors: Errors = None,
    ) -> None:
        self.function = function
        # The operands, then the result instead: one field, so that another thread sees one or the other.
        self.state: tuple[Any, ...] | Labelled = operands
        self.dtype = dtype
        self.errors = errors
        self.is_held = False  # by another node, so the result must not change
        self.passes = 0  # how often it has been computed in blocks
        count = weight = allowance = 0
        for operand in operands:
            if type(operand) is Node:
                count += operand.count
                allowance = max(allowance, operand.allowance)
            else:
                count += 1
            weight += weight_of(operand)
        self.count: int = count  # of leaves, at most
        self.weight: int = weight  # the bytes that they keep alive, at most
        self.allowance: int = allowance  # a weight up to which compacting it is not worth another try

    def over(self, operands: Iterable[Any]) -> Node | Labelled:
        """The same step on other operands."""
        first, *rest = operands
        if self.function is None and isinstance(first, Labelled):
            return first
        return Node(self.function, (first, *rest), self.dtype, self.errors)


Term = Node | Labelled


def weight_of(operand: object) -> int:
    if type(operand) is Labelled:
        size = operand.array.nbytes
        return OBJECT_BYTES + (size if size <= OBJECT_BYTES else spanned_bytes(operand.array))
    return operand.weight if isinstance(operand, (Node, Gather)) else 0


class Expression:
    """A tree, with the axes of its result."""

    __slots__ = ("dims", "dtype", "extents", "root")

    def __init__(self, root: Node, frame: Value) -> None:
        self.root = root
        self.dims = frame.dims
        self.extents = frame.extents
        self.dtype = root.dtype

    def compute(self) -> Labelled:
        value = evaluate(self.root)
        # Regrouping may have changed the order in which the tree meets the dims.
        return value.view(align(value, self.dims, len(positional_shape(value))), self.dims)


def of_gather(gather: Gather) -> Expression:
    return Expression(Node(None, (gather,), gather.dtype), gather)


def current(operand: Any) -> Any:
    """A node's result if it has one."""
    return state if type(operand) is Node and type(state := operand.state) is Labelled else operand


def term_of(value: Expression | Labelled) -> Term:
    term: Term = current(value.root) if isinstance(value, Expression) else value
    return term


def evaluate(root: Term) -> Labelled:
    """Compute a tree. Each node keeps its result and lets its operands go, which frees what nobody shares."""
    stack = [root] if isinstance(root, Node) else []
    while stack:
        node = stack[-1]
        if isinstance(state := node.state, Labelled):
            stack.pop()
            continue
        operands = [*map(current, state)]
        if waiting := [operand for operand in operands if type(operand) is Node]:
            stack += reversed(waiting)
            continue
        if node.errors is None:
            result = _step(node.function, operands)
        else:
            with np.errstate(**node.errors):
                result = _step(node.function, operands)
        if node.is_held:
            result.memory.hold()
        node.state = result
    value: Labelled = current(root)
    return value


def _step(function: Function | None, operands: list[Any]) -> Labelled:
    result = operands[0].compute() if function is None else functions.elementwise(function, operands)
    assert isinstance(result, Labelled)
    return result


def fold(root: Term, of_leaf: Callable[[Any], Any], of_node: Callable[[Node, list[Any]], Any]) -> Any:
    """Work up the tree, visiting a shared part once. A constant stands for itself."""
    results: dict[object, Any] = {}
    stack: list[Any] = [root]
    while stack:
        operand = stack.pop()
        if operand in results:
            continue
        state = operand.state if type(operand) is Node else operand
        if not isinstance(state, tuple):
            results[operand] = of_leaf(state)
        elif waiting := [part for part in state if isinstance(part, _PARTS) and part not in results]:
            stack += (operand, *reversed(waiting))
        else:
            results[operand] = of_node(operand, [results[x] if isinstance(x, _PARTS) else x for x in state])
    return results[root]


_PARTS = (Node, Labelled, Gather)


def terms(root: Term, is_opened: Callable[[Node], bool]) -> list[Term]:
    """From left to right, what is left when the nodes that are opened give way to their operands."""
    found: list[Term] = []
    stack = [root]
    while stack:
        operand = stack.pop()
        state = operand.state if isinstance(operand, Node) else operand
        if isinstance(state, Labelled):
            found.append(state)
        elif isinstance(operand, Node) and is_opened(operand):
            stack += state[::-1]
        else:
            found.append(operand)
    return found


def leaves(roots: Sequence[Term]) -> list[Labelled | Gather]:
    found: list[Labelled | Gather] = []
    for root in roots:
        fold(root, found.append, lambda node, operands: None)
    return found
