"""Einsum over Python objects: our order of contraction, with NumPy's einsum for each step."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from shapetools._explanation import Explanation, path_steps


def _step(arrays: Sequence[Any], terms: Sequence[Sequence[int]], result: Sequence[int]) -> NDArray[Any]:
    # NumPy takes few labels, so each step numbers its own.
    numbers = {label: at for at, label in enumerate(dict.fromkeys(label for term in terms for label in term))}
    arguments: list[Any] = []
    for array, term in zip(arrays, terms, strict=True):
        arguments += [array, [numbers[label] for label in term]]
    value = np.einsum(*arguments, [numbers[label] for label in result], dtype=object)
    if result:
        return np.asarray(value)
    boxed = np.empty((), object)
    boxed[()] = value
    return boxed


def contract_objects(
    explanation: Explanation,
    operands: Sequence[NDArray[Any]],
    out: NDArray[Any] | None,
    order: Literal["A", "C", "F", "K"],
    alpha: object,
    beta: object,
) -> Any:
    """`alpha` is None for 1, and `beta` for 0."""
    arrays = [operand.astype(object, copy=False) for operand in operands]
    for positions, terms, result in path_steps(explanation):
        value = _step([arrays[at] for at in positions], terms, result)
        arrays = [array for at, array in enumerate(arrays) if at not in positions] + [value]
    total = np.array(arrays[0], order=order)
    if alpha is not None:
        total *= alpha
    if out is None:
        return total if total.ndim else total[()]
    out[...] = total if beta is None else total + beta * out.astype(object)
    return out
