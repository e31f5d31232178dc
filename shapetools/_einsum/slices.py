"""Slices that Python runs one by one, on views of the operands: for objects, and on executors."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy import einsum as numpy_einsum  # bound now, since ours may be patched over it

from shapetools._einsum.explanation import Explanation, Slices, Term

Array = np.ndarray[Any, np.dtype[Any]]
Extents = Sequence[int] | Mapping[int, int]  # by label
Pieces = dict[int, slice]  # one chunk of each sliced label


def each_slice(extents: Extents, slices: Slices) -> Iterator[Pieces]:
    for starts in itertools.product(*(range(0, extents[label], chunk) for label, chunk in slices)):
        yield {label: slice(at, at + chunk) for (label, chunk), at in zip(slices, starts, strict=True)}


def cut(array: Array, term: Term, pieces: Pieces) -> Array:
    """An axis that is broadcast stays whole."""
    axes = zip(term, array.shape, strict=True)
    index = tuple(pieces[label] if label in pieces and n != 1 else slice(None) for label, n in axes)
    return array[index] if index else array


def with_distinct_output(explanation: Explanation) -> Explanation:
    """As `Total` takes its terms."""
    return {**explanation, "output": tuple(dict.fromkeys(explanation["output"]))}


class Total:
    """Puts the results of slices together, in the order in which they are given."""

    array: Array

    def __init__(self, extents: Extents, output: Term, add: np.ufunc = np.add, zero: float = 0) -> None:
        self._extents, self._output, self._add, self._zero = extents, output, add, zero
        self._labels = tuple(dict.fromkeys(output))
        self._diagonal: Array | None = None

    def add(self, pieces: Pieces, value: Array) -> None:
        """`value` has each of the output's labels once. Slices come as `each_slice` gives them."""
        if not pieces and self._labels == self._output:
            self.array = value
            return
        if self._diagonal is None:
            self.array = np.full([self._extents[label] for label in self._output], self._zero, value.dtype)
            self._diagonal = self.array
            if self._labels != self._output:
                axes = [self._labels.index(label) for label in self._output]
                self._diagonal = numpy_einsum(self.array, axes, list(range(len(self._labels))))
        place = cut(self._diagonal, self._labels, pieces)
        if any(piece.start for label, piece in pieces.items() if label not in self._labels):
            with np.errstate(all="ignore"):
                self._add(place, value, out=place)
        else:
            place[...] = value
