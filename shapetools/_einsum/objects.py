"""Einsum over Python objects, with NumPy's einsum for each step of a path.

Factors are multiplied in the order of the operands, since the objects may be matrices or quaternions.
"""

import math
import numbers
import sys
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy import einsum as numpy_einsum  # bound now, since ours may be patched over it

from shapetools._einsum.explanation import (
    Explanation,
    Term,
    count_flops,
    finest_slices,
    follow_path,
)
from shapetools._einsum.progress import Progress, Reporter
from shapetools._einsum.slices import Array, Total, cut, each_slice, with_distinct_output

# NumPy's loop does not listen for Ctrl-C. This many products of plain numbers take a tenth of a second.
LONGEST_LOOP = 2**21


def are_numbers(arrays: Iterable[Array]) -> bool:
    """Whether every element is a number, so that their products commute."""
    kinds: set[type] = set()
    for array in arrays:
        if array.dtype == object:
            distinct = array[(..., *(slice(None if stride else 1) for stride in array.strides))]
            kinds.update(map(type, distinct.flat))
    decimal = getattr(sys.modules.get("decimal"), "Decimal", numbers.Complex)  # only a `Number`, to Python
    return all(issubclass(kind, (numbers.Complex, decimal, np.bool_)) for kind in kinds)


def _contract(reporter: Reporter, arrays: Sequence[Array], terms: Sequence[Term], result: Term) -> Array:
    """One step, in slices of its longest labels that are each short."""
    extents: dict[int, int] = {}
    for array, term in zip(arrays, terms, strict=True):
        extents |= {
            label: n for label, n in zip(term, array.shape, strict=True) if n != 1 or label not in extents
        }
    chunks = dict(extents)
    while math.prod(chunks.values()) > LONGEST_LOOP:
        longest = max(chunks, key=chunks.__getitem__)
        chunks[longest] = (chunks[longest] + 1) // 2
    total = Total(extents, result)
    for pieces in each_slice(extents, [item for item in chunks.items() if item[1] < extents[item[0]]]):
        total.add(
            pieces, _one_loop([cut(*pair, pieces) for pair in zip(arrays, terms, strict=True)], terms, result)
        )
        reporter.advance(len(arrays) * math.prod(chunks.values()))
    return total.array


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
    conjugated: Collection[int],
    progress: Progress | None,
) -> Any:
    """`alpha` is None for 1, and `beta` for 0."""
    arrays = [operand.astype(object, copy=False) for operand in operands]
    for index in conjugated:
        arrays[index] = np.conjugate(arrays[index], out=np.empty(arrays[index].shape, object))
    reporter, distinct = Reporter(progress, count_flops(explanation)), with_distinct_output(explanation)
    sums = Total(explanation["extents"], explanation["output"])
    for pieces in each_slice(explanation["extents"], finest_slices(explanation)):
        members = [cut(*pair, pieces) for pair in zip(arrays, explanation["terms"], strict=True)]
        sums.add(pieces, follow_path(distinct, members, partial(_contract, reporter)))
    reporter.finish()
    total = sums.array.copy(order)
    if alpha is not None:
        np.multiply(alpha, total, out=total)
    if out is None:
        return total if total.ndim else total[()]
    if beta is not None:
        old = np.array(out, object)
        total += np.multiply(beta, old, out=old)
    out[...] = total.astype(out.dtype, copy=False)  # an element that cannot be cast leaves `out` as it was
    return out
