"""Indexing by integer arrays, put off where that spares a large copy."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shapetools._bound.dtypes import is_number
from shapetools._bound.labelled import Labelled, spanned_bytes, take
from shapetools._bound.memory import Memory
from shapetools._einsum.functions import snapshot
from shapetools._inference.dim import Dim

MIN_LAZY_ELEMENTS = 1 << 14  # fewer are computed in about the time that it takes to put them off
MIN_LAZY_ROW = 4  # with shorter rows, the indices take as much memory as what they select


class Gather:
    """`source[indices].transpose(order)`.

    The indices have one shape, and select along the source's leading axes. Its other axes make up a *row*.
    """

    __slots__ = ("dims", "dtype", "extents", "indices", "order", "source")

    def __init__(
        self,
        source: NDArray[Any],
        indices: Sequence[NDArray[Any]],
        order: Sequence[int],
        dims: tuple[Dim, ...],
    ) -> None:
        self.source = source
        self.indices = indices if len(indices) == 1 else np.broadcast_arrays(*indices)
        self.order = order
        self.dims = dims
        shape = self.indices[0].shape + self.row_shape
        self.extents = tuple([shape[axis] for axis in order])
        self.dtype = source.dtype

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.source.shape[len(self.indices) :]

    @property
    def weight(self) -> int:
        """The bytes that it reads, at most."""
        rows = min(spanned_bytes(self.source), prod(self.extents) * self.dtype.itemsize)
        return rows + sum(map(spanned_bytes, self.indices))

    def split(self, per_axis: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """Sort what is given for each axis of the result into that for the indices' axes and for a row's."""
        items = [item for _, item in sorted(zip(self.order, per_axis, strict=True), key=lambda pair: pair[0])]
        return items[: self.indices[0].ndim], items[self.indices[0].ndim :]

    def row_numbers(self) -> NDArray[np.intp]:
        """For each index, flattened, the number of its row. The indices must have been checked."""
        numbers = np.ravel_multi_index(self.indices, self.source.shape[: len(self.indices)], "wrap")
        return np.ravel(numbers)

    def _places(self, numbers: NDArray[np.intp]) -> tuple[NDArray[np.intp], ...]:
        return np.unravel_index(numbers, self.source.shape[: len(self.indices)])

    def rows(self, numbers: NDArray[np.intp]) -> NDArray[Any]:
        return self.source[self._places(numbers)]

    def row_views(self, numbers: NDArray[np.intp]) -> list[NDArray[Any]]:
        return [
            self.source[place] for place in zip(*[at.tolist() for at in self._places(numbers)], strict=True)
        ]

    def over(self, source: NDArray[Any]) -> Gather:
        """With a source that will not change, and its own copy of the indices."""
        return Gather(source, [*map(snapshot, self.indices)], self.order, self.dims)

    def compute(self) -> Labelled:
        return Labelled(take(self.source, self.indices).transpose(self.order), self.dims)

    def cut(self, key: Sequence[slice]) -> Gather | Labelled:
        """A part of the result. If that lies within one row, it is a view, which must only be read."""
        of_indices, of_row = self.split(key)
        indices = [take(index, of_indices) for index in self.indices]
        source = take(self.source, [*[slice(None)] * len(indices), *of_row])
        if indices[0].size != 1:
            return Gather(source, indices, self.order, self.dims)
        row = take(source, [*[index.item() for index in indices], *[None] * indices[0].ndim])
        return Labelled(row.transpose(self.order), self.dims)


def run_starts(ordered: NDArray[np.intp]) -> NDArray[np.intp]:
    """Where each distinct value starts."""
    is_start = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], is_start[1:])
    return is_start.nonzero()[0]


def settle(gather: Gather, memory: Memory) -> Gather | Labelled:
    """With the values of now: left for later if little must be copied for that, and otherwise computed."""
    is_large = prod(gather.extents) >= MIN_LAZY_ELEMENTS and prod(gather.row_shape) >= MIN_LAZY_ROW
    if not (is_large and gather.dims and gather.indices[0].ndim and is_number(gather.dtype)):
        return gather.compute()
    for index, extent in zip(gather.indices, gather.source.shape, strict=False):
        for end in (int(index.min()), int(index.max())):
            if not -extent <= end < extent:
                raise IndexError(f"index {end} is out of bounds for an axis of extent {extent}")
    if memory.hold():
        return gather.over(gather.source)
    row_bytes, source_bytes = prod(gather.row_shape) * gather.dtype.itemsize, spanned_bytes(gather.source)
    if 8 * source_bytes <= gather.indices[0].size * row_bytes:  # too small to be worth sorting the indices
        return gather.over(snapshot(gather.source))
    numbers = gather.row_numbers()
    ordered = np.sort(numbers)
    distinct = ordered[run_starts(ordered)]
    if 2 * len(distinct) > len(numbers):
        return gather.compute()
    if source_bytes <= 1.25 * len(distinct) * row_bytes:  # a plain copy is the faster one
        return gather.over(snapshot(gather.source))
    renumbered = np.searchsorted(distinct, numbers).reshape(gather.indices[0].shape)
    return Gather(gather.rows(distinct), [renumbered], gather.order, gather.dims)
