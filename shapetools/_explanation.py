"""What the planner says about a call, and the steps that its path spells out."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, TypedDict

import numpy as np

Term = tuple[int, ...]


class Explanation(TypedDict):
    """Labels are numbers, which index `extents` and `letters`."""

    terms: list[Term]
    output: Term
    extents: tuple[int, ...]
    letters: str
    path: list[tuple[int, ...]]  # in NumPy's form
    steps: list[tuple[list[Term], str, int]]  # as run: the output's and inputs' labels, kernel, swept label
    dtype: np.dtype[Any]


def path_steps(explanation: Explanation) -> Iterator[tuple[list[int], list[Term], Term]]:
    """For each step of the path: the positions that it takes, their terms, and its result's term."""
    live = list(explanation["terms"])
    uses = Counter(label for term in [*live, explanation["output"]] for label in term)
    for number, step in enumerate(explanation["path"], 1):
        positions = sorted(step)
        terms = [live.pop(at) for at in reversed(positions)][::-1]
        labels = [label for term in terms for label in term]
        uses.subtract(labels)
        is_last = number == len(explanation["path"])
        result = explanation["output"] if is_last else tuple(x for x in dict.fromkeys(labels) if uses[x])
        uses.update(result)
        live.append(result)
        yield positions, terms, result
