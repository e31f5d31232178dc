"""The einsums of a fused reduction: one over plain factors, or one for each row of a gathered factor."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shapetools._bound import blocks
from shapetools._bound.gather import Gather, run_starts
from shapetools._bound.labelled import Labelled, Value, axes_in
from shapetools._einsum.functions import einsum

# Below these, copying the rows costs less than sorting the indices and calling an einsum for each group.
MIN_GROUPED_ROW = 256
MIN_GROUP_ELEMENTS = 4096
MAX_UNSUMMED = 8  # how many times the result's size it may take to keep the indices' axes until the end

_FIRST_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_MANY_LETTERS = 0x20000  # the start of a run of more letters than the einsum takes labels


class Semiring(NamedTuple):
    """A reduction by `plus` of terms that are joined by `times`."""

    plus: np.ufunc
    times: np.ufunc
    options: dict[str, Any]  # that select it in `einsum`

    def einsum(self, subscripts: str, arrays: Sequence[NDArray[Any]], dtype: np.dtype[Any]) -> NDArray[Any]:
        return np.asarray(einsum(subscripts, *arrays, dtype=dtype, **self.options))


SUM_OF_PRODUCTS = Semiring(np.add, np.multiply, {})
# By `plus`. A reduction that has no row here runs in blocks.
SEMIRINGS: dict[np.ufunc | None, Semiring] = {
    np.add: SUM_OF_PRODUCTS,
    np.maximum: Semiring(np.maximum, np.add, {"semiring": "max-plus"}),
    np.minimum: Semiring(np.minimum, np.add, {"semiring": "min-plus"}),
    np.logaddexp: Semiring(np.logaddexp, np.add, {"semiring": "log"}),
}


def _letters(count: int) -> str:
    if count <= len(_FIRST_LETTERS):
        return _FIRST_LETTERS[:count]
    return "".join(map(chr, range(_MANY_LETTERS, _MANY_LETTERS + count)))


def contract(
    semiring: Semiring, frame: Value, factors: Sequence[Labelled], axes: Sequence[int], dtype: np.dtype[Any]
) -> NDArray[Any]:
    """Each axis of the frame has a letter. Positional axes align from the right."""
    rank = len(frame.extents)
    output = letters = _letters(rank)
    letter_of = {}
    for axis, dim in enumerate(frame.dims):
        letter_of[dim] = letters[axis]
    terms, arrays = [], []
    for factor in factors:
        term = ""
        for dim in factor.dims:
            term += letter_of[dim]
        terms.append(term + letters[rank - len(factor.extents) + len(term) :])
        arrays.append(factor.array)
    for axis in axes:
        output = output.replace(letters[axis], "")
    return semiring.einsum(f"{','.join(terms)}->{output}", arrays, dtype)


class _Factor(NamedTuple):
    """With the axes that it shares with the indices first."""

    array: NDArray[Any]
    shared: list[int]  # as the indices number them
    others: list[int]  # as the frame numbers them

    @property
    def size_per_index(self) -> int:
        return prod(self.array.shape[len(self.shared) :]) if self.shared else 0

    def at(self, places: tuple[NDArray[np.intp], ...]) -> _Factor:
        """With one leading axis in place of the shared ones, which follows these places among the indices."""
        return (
            self._replace(array=self.array[tuple([places[at] for at in self.shared])])
            if self.shared
            else self
        )


def _arrange(frame: Value, factor: Labelled, index_axes: list[int]) -> _Factor:
    own = axes_in(frame, factor)
    array = np.broadcast_to(
        factor.array,
        [
            frame.extents[axis] if axis in index_axes else n
            for axis, n in zip(own, factor.extents, strict=True)
        ],
    )
    shared, others = (
        [axis for axis in own if axis in index_axes],
        [axis for axis in own if axis not in index_axes],
    )
    return _Factor(
        array.transpose([*map(own.index, shared + others)]), [*map(index_axes.index, shared)], others
    )


def contract_by_row(
    semiring: Semiring,
    frame: Value,
    gather: Gather,
    factors: Sequence[Labelled],
    axes: Sequence[int],
    dtype: np.dtype[Any],
) -> NDArray[Any] | None:
    """Read each row where it lies, once for all the indices that select it. None if that would not pay."""
    index_axes, row_axes = gather.split(axes_in(frame, gather))
    index_shape, row_size = gather.indices[0].shape, prod(gather.row_shape)
    if row_size < MIN_GROUPED_ROW or index_shape != tuple([frame.extents[axis] for axis in index_axes]):
        return None
    kept = [axis for axis in range(len(frame.extents)) if axis not in axes and axis not in index_axes]
    kept_shape = [frame.extents[axis] for axis in kept]
    summed = tuple([at for at, axis in enumerate(index_axes) if axis in axes])
    is_small = prod(index_shape) * prod(kept_shape) <= blocks.BLOCK_ELEMENTS
    arranged = [_arrange(frame, factor, index_axes) for factor in factors]
    moved = max([1, *[factor.size_per_index for factor in arranged]])
    if moved >= row_size or not (is_small or prod([index_shape[at] for at in summed]) <= MAX_UNSUMMED):
        return None
    numbers = gather.row_numbers()
    by_row = np.argsort(numbers)
    numbers = numbers[by_row]
    if len(numbers) * row_size < len(run_starts(numbers)) * MIN_GROUP_ELEMENTS:
        return None

    letters = _letters(len(frame.extents) + 1)
    member = letters[-1]  # counts the indices of one group

    def spell(own: list[int], has_members: object) -> str:
        return member * bool(has_members) + "".join([letters[axis] for axis in own])

    inputs = [spell(row_axes, False), *[spell(factor.others, factor.shared) for factor in arranged]]
    subscripts = f"{','.join(inputs)}->{spell(kept, any(factor.shared for factor in arranged))}"
    result = np.empty((len(numbers), *kept_shape), dtype)
    # The indices are taken in batches, to bound the copies of the other factors.
    step = max(blocks.WIDE_BLOCK_ELEMENTS // max(moved, prod(kept_shape)), 1)
    for first in range(0, len(numbers), step):
        batch = slice(first, first + step)
        places = np.unravel_index(by_row[batch], index_shape)
        sorted_factors = [factor.at(places) for factor in arranged]
        starts = run_starts(numbers[batch])
        groups = [slice(*ends) for ends in pairwise([*starts.tolist(), len(places[0])])]
        calls = [
            [row, *[x.array[group] if x.shared else x.array for x in sorted_factors]]
            for row, group in zip(gather.row_views(numbers[batch][starts]), groups, strict=True)
        ]
        # Nothing runs between the einsums, since each leaves the caches cold and the workers waiting.
        parts = [semiring.einsum(subscripts, arrays, dtype) for arrays in calls]
        for group, part in zip(groups, parts, strict=True):
            result[by_row[batch][group]] = part

    result = result.reshape([*index_shape, *kept_shape])
    if summed:
        result = np.asarray(semiring.plus.reduce(result, summed, dtype))
    return result.transpose(np.argsort([axis for axis in index_axes + kept if axis not in axes]))
