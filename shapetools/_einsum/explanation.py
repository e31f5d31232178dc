"""What the planner says about a call, and the steps that its path spells out."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypedDict, TypeVar

import numpy as np

from shapetools._planner.subscripts import split_arguments

Term = tuple[int, ...]
Array = TypeVar("Array")


class Explanation(TypedDict):
    """Labels are numbers, which index `extents` and `letters`. There is a `path`, or there are `steps`."""

    terms: list[Term]
    output: Term
    extents: tuple[int, ...]
    letters: str
    dtype: np.dtype[Any]
    path: list[tuple[int, ...]]  # in NumPy's form
    steps: list[tuple[list[Term], str, int]]  # as run: the output's and inputs' labels, kernel, swept label


class PathStep(NamedTuple):
    """A tensor is known by the first operand that went into it, so a step's result is `members[0]`."""

    members: list[int]
    terms: list[Term]
    result: Term


def element_count(explanation: Explanation, labels: Iterable[int]) -> int:
    """A label past the extents is one that the planner added to number partial sums, and does not count."""
    extents = explanation["extents"]
    return math.prod(extents[label] for label in set(labels) if label < len(extents))


def path_steps(explanation: Explanation) -> Iterator[PathStep]:
    live = list(enumerate(explanation["terms"]))
    uses = Counter(label for term in [*explanation["terms"], explanation["output"]] for label in term)
    for number, positions in enumerate(explanation["path"], 1):
        taken = sorted(live.pop(at) for at in sorted(positions, reverse=True))
        labels = [label for _, term in taken for label in term]
        uses.subtract(labels)
        is_last = number == len(explanation["path"])
        result = explanation["output"] if is_last else tuple(x for x in dict.fromkeys(labels) if uses[x])
        uses.update(result)
        live.append((taken[0][0], result))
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
    return split_arguments((*sublists, [numbers[label] for label in result]))[0]


def working_dtype(explanation: Explanation) -> np.dtype[Any]:
    """The dtype of the intermediates."""
    return np.dtype(np.float32) if explanation["dtype"] == np.float16 else explanation["dtype"]


def ordered_path(explanation: Explanation, size_limit: float) -> list[tuple[int, ...]]:
    """A greedy path that joins only neighbours, for elements whose products may not commute."""
    row = [(operand, set(term)) for operand, term in enumerate(explanation["terms"])]
    uses = Counter([*explanation["output"], *(label for _, labels in row for label in labels)])
    live = list(range(len(row)))
    path: list[tuple[int, ...]] = []

    def kept(at: int) -> set[int]:
        (_, left), (_, right) = row[at : at + 2]
        return {label for label in left | right if uses[label] > (label in left) + (label in right)}

    while len(row) > 2:
        allowed = [at for at in range(len(row) - 1) if element_count(explanation, kept(at)) <= size_limit]
        if not allowed:
            break
        at = min(allowed, key=lambda at: element_count(explanation, row[at][1] | row[at + 1][1]))
        (first, left), (second, right) = row[at : at + 2]
        row[at : at + 2] = [(first, kept(at))]
        uses.subtract([*left, *right])
        uses.update(row[at][1])
        path.append(tuple(sorted([live.index(first), live.index(second)])))
        live = [operand for operand in live if operand not in (first, second)] + [first]
    return [*path, tuple(range(len(live)))]
