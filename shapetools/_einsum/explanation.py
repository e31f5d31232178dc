"""What the planner says about a call, and the steps that its order spells out."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypedDict, TypeVar

import numpy as np

from shapetools._planner.subscripts import as_text, split_arguments

Term = tuple[int, ...]
Array = TypeVar("Array")
Slices = list[tuple[int, int]]  # each sliced label, and the extent of its chunks
Step = tuple[list[Term], str, int]  # the output's and inputs' labels, the kernel, how often it is repeated


class Explanation(TypedDict):
    """Labels are numbers, which index `extents` and `letters`."""

    terms: list[Term]
    output: Term
    extents: tuple[int, ...]
    letters: list[str]
    dtype: np.dtype[Any]
    merges: tuple[tuple[int, ...], ...]  # of tensors, which are numbered as they are made
    path: list[tuple[int, ...]]  # the same, in NumPy's form
    # Only if a program was planned:
    loops: list[tuple[Slices, int, list[Step]]]  # the int counts the branches that run side by side
    peak_bytes: int
    seconds: float | None


class PathStep(NamedTuple):
    """A tensor is known by the first operand that went into it, so a step's result is `members[0]`."""

    members: list[int]
    terms: list[Term]
    result: Term


def stand_in(shape: Sequence[int], dtype: Any) -> np.ndarray[Any, Any]:
    """An array for the planner that takes no memory."""
    return np.broadcast_to(np.empty((), dtype), shape)


def element_count(explanation: Explanation, labels: Iterable[int]) -> int:
    """A label past the extents is one that the planner added to number partial sums, and does not count."""
    extents = explanation["extents"]
    repeats = Counter(extents[label] for label in set(labels) if label < len(extents))
    return math.prod([extent**count for extent, count in repeats.items()])  # linear in a large network


def count_operations(explanation: Explanation, inputs: Sequence[Term], output: Term) -> int:
    """Multiplications, and additions if anything is summed."""
    labels = {label for term in inputs for label in term}
    return element_count(explanation, labels) * (len(inputs) - 1 + (not labels <= set(output)))


def count_flops(explanation: Explanation) -> int:
    steps = (step for *_, steps in explanation["loops"] for step in steps)
    return sum(count_operations(explanation, terms[1:], terms[0]) * repeats for terms, _, repeats in steps)


def _slice_count(explanation: Explanation, slices: Slices) -> int:
    return math.prod(-(-explanation["extents"][label] // chunk) for label, chunk in slices)


def finest_slices(explanation: Explanation) -> Slices:
    """Those of the loop that has the most."""
    loops = (slices for slices, *_ in explanation["loops"])
    return max(loops, key=lambda slices: _slice_count(explanation, slices), default=[])


def count_slices(explanation: Explanation) -> int:
    return _slice_count(explanation, finest_slices(explanation))


def path_steps(explanation: Explanation) -> Iterator[PathStep]:
    tensors = list(enumerate(explanation["terms"]))
    uses = Counter(label for term in [*explanation["terms"], explanation["output"]] for label in term)
    for number, merge in enumerate(explanation["merges"], 1):
        taken = sorted(tensors[member] for member in merge)
        labels = [label for _, term in taken for label in term]
        uses.subtract(labels)
        is_last = number == len(explanation["merges"])
        result = explanation["output"] if is_last else tuple(x for x in dict.fromkeys(labels) if uses[x])
        uses.update(result)
        tensors.append((taken[0][0], result))
        yield PathStep([member for member, _ in taken], [term for _, term in taken], result)


def follow_path(
    explanation: Explanation,
    operands: Iterable[Array],
    contract: Callable[[Sequence[Array], Sequence[Term], Term], Array],
) -> Array:
    """Evaluate the einsum by calling `contract(arrays, terms, result)` for each step."""
    arrays = dict(enumerate(operands))
    for members, terms, result in path_steps(explanation):
        arrays[members[0]] = contract([arrays.pop(member) for member in members], terms, result)
    return arrays[0]


def step_subscripts(terms: Sequence[Term], result: Term) -> str:
    """With the labels numbered afresh, so that a step of a large network fits NumPy's 52 letters."""
    numbers = {label: at for at, label in enumerate(dict.fromkeys(label for term in terms for label in term))}
    sublists = [entry for term in terms for entry in (None, [numbers[label] for label in term])]
    return as_text(split_arguments((*sublists, [numbers[label] for label in result]))[0])


def working_dtype(explanation: Explanation) -> np.dtype[Any]:
    """The dtype of the intermediates."""
    dtype = explanation["dtype"]
    return np.dtype(np.float32) if dtype.itemsize == 2 and dtype.kind not in "iu" else dtype


def neighbours_path(explanation: Explanation) -> tuple[tuple[int, ...], ...]:
    """A greedy path that joins only neighbours, for elements whose products may not commute."""
    row = [(operand, set(term)) for operand, term in enumerate(explanation["terms"])]
    uses = Counter([*explanation["output"], *(label for _, labels in row for label in labels)])
    live = list(range(len(row)))
    path: list[tuple[int, ...]] = []

    def kept(at: int) -> set[int]:
        (_, left), (_, right) = row[at : at + 2]
        return {label for label in left | right if uses[label] > (label in left) + (label in right)}

    while len(row) > 2:
        at = min(range(len(row) - 1), key=lambda at: element_count(explanation, row[at][1] | row[at + 1][1]))
        (first, left), (second, right) = row[at : at + 2]
        row[at : at + 2] = [(first, kept(at))]
        uses.subtract([*left, *right])
        uses.update(row[at][1])
        path.append(tuple(sorted([live.index(first), live.index(second)])))
        live = [operand for operand in live if operand not in (first, second)] + [first]
    return (*path, tuple(range(len(live))))
