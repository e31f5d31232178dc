"""Einsum over Python objects, with NumPy's einsum for each step of a path.

Factors are multiplied in the order of the operands, since the objects may be matrices or quaternions.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy import einsum as numpy_einsum  # bound now, since ours may be patched over it

from shapetools._einsum.explanation import Explanation, Term, follow_path

Array = np.ndarray[Any, np.dtype[Any]]

# NumPy's loop does not listen for Ctrl-C. This many products of plain numbers take a tenth of a second.
LONGEST_LOOP = 2**21


def _contract(arrays: Sequence[Array], terms: Sequence[Term], result: Term) -> Array:
    """One step, halved along its longest label until the pieces are short."""
    extents = {
        label: extent
        for array, term in zip(arrays, terms, strict=True)
        for label, extent in zip(term, array.shape, strict=True)
        if extent != 1
    }
    if math.prod(extents.values()) <= LONGEST_LOOP:
        return _one_loop(arrays, terms, result)
    longest = max(extents, key=extents.__getitem__)

    def half(cut: slice) -> Array:
        def piece(array: Array, term: Term) -> Array:
            axes = zip(term, array.shape, strict=True)
            cuts = tuple(cut if label == longest and extent != 1 else slice(None) for label, extent in axes)
            return array[cuts] if cuts else array

        return _contract(list(map(piece, arrays, terms)), terms, result)

    first, second = half(slice(extents[longest] // 2)), half(slice(extents[longest] // 2, None))
    if longest in result:
        return np.concatenate([first, second], result.index(longest))
    total = first.copy()
    total += second
    return total


def _one_loop(arrays: Sequence[Array], terms: Sequence[Term], result: Term) -> Array:
    # NumPy takes few labels, so each step numbers its own.
    numbers = {label: at for at, label in enumerate(dict.fromkeys(label for term in terms for label in term))}
    arguments: list[Any] = []
    for array, term in zip(arrays, terms, strict=True):
        arguments += [array, [numbers[label] for label in term]]
    value = numpy_einsum(*arguments, [numbers[label] for label in result], dtype=object)
    if result:
        return np.asarray(value)
    boxed = np.empty((), object)  # `asarray` would unpack an element that is a sequence
    boxed[()] = value
    return boxed


def contract_objects(
    explanation: Explanation,
    operands: Sequence[Array],
    out: Array | None,
    order: Literal["C", "F", "K"],
    alpha: Any,
    beta: Any,
) -> Any:
    """`alpha` is None for 1, and `beta` for 0."""
    arrays = [operand.astype(object, copy=False) for operand in operands]
    total = follow_path(explanation, arrays, _contract).copy(order)
    if alpha is not None:
        np.multiply(alpha, total, out=total)
    if out is None:
        return total if total.ndim else total[()]
    if beta is not None:
        old = np.array(out, object)
        total += np.multiply(beta, old, out=old)
    out[...] = total.astype(out.dtype, copy=False)  # an element that cannot be cast leaves `out` as it was
    return out
