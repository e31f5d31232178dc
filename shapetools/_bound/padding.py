"""Dims with per-entry lengths. An array holds them padded to the longest, and the padding is not data.

An array remembers the lengths that it was bound with, since the dim's own are replaced for the next batch.
Reductions and scans never see the padding: the entries that have the same number of elements are packed into
one dense array, and NumPy's own function runs on each of those.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shapetools._bound import functions
from shapetools._bound.functions import Operand, Result
from shapetools._bound.labelled import Labelled, Value, align, join_dims, positional_shape, take
from shapetools._errors import ShapeError
from shapetools._inference.dim import Dim
from shapetools._inference.evaluation import IntegerArray

# The leading dims of a packed array: its rows, and the elements that each row is reduced along.
_ROW, _ELEMENT = Dim("row"), Dim("element")


class Padded(NamedTuple):
    """The lengths along one dim of an array."""

    lengths: IntegerArray
    batch: Dim | None  # None if they are tied to no dim, or that dim has been made positional
    is_pooled: bool = False  # the batch was reduced away, which leaves data at every position

    def is_whole(self, dims: Sequence[Dim]) -> bool:
        """Whether an array with these dims has no padding here."""
        return self.is_pooled and self.batch not in dims


Padding = Mapping[Dim, Padded]
NO_PADDING: Padding = {}


def of_dims(dims: Iterable[Dim]) -> Padding:
    """With the lengths that the dims have now."""
    return {dim: Padded(*lengths) for dim in dims if (lengths := dim._lengths()) is not None}


def join(paddings: Iterable[Padding]) -> Padding:
    joined: dict[Dim, Padded] = {}
    for padding in paddings:
        for dim, one in padding.items():
            if (other := joined.setdefault(dim, one)) is not one:
                joined[dim] = _join_one(dim, other, one)
    return joined


def _join_one(dim: Dim, one: Padded, other: Padded) -> Padded:
    is_tied = one.batch is not None and other.batch is not None
    if not np.array_equal(one.lengths, other.lengths) or (is_tied and one.batch != other.batch):
        raise ShapeError(
            f"dim {dim.name!r} was bound with the lengths {one.lengths} in one operand, but with those of "
            f"another batch, {other.lengths}, in another; bind both for the same batch"
        )
    return Padded(one.lengths, one.batch if is_tied else None, is_tied and (one.is_pooled or other.is_pooled))


def left_by(padding: Padding, before: Sequence[Dim], after: Sequence[Dim], *, is_reduction: bool) -> Padding:
    """What remains when some of an array's dims are reduced, or else made positional."""
    gone = set(before) - set(after)
    change: dict[str, Any] = {"is_pooled": True} if is_reduction else {"batch": None, "is_pooled": False}
    return {
        dim: padded._replace(**change) if padded.batch in gone else padded
        for dim, padded in padding.items()
        if dim not in gone
    }


def tied_batch(operation: str, dim: Dim, padded: Padded) -> Dim:
    if padded.batch is None:
        raise ShapeError(
            f"{operation}: dim {dim.name!r} is padded, and its lengths are tied to no batch dim of this "
            f"array. Tie them before binding, as in Dim({dim.name!r}, size=bind(lengths)[batch]), and keep "
            f"the batch dim bound for as long as {dim.name!r} is"
        )
    return padded.batch


def masks(padding: Padding, value: Value, batches: Iterable[Dim] = ()) -> list[Labelled]:
    """Where the data is, over (batch, dim), for each padded dim whose batch the value has or is to gain."""
    extents = join_dims([value])
    present = {*extents, *batches}
    return [
        Labelled(np.arange(extents[dim]) < padded.lengths[:, None], (padded.batch, dim))
        for dim, padded in padding.items()
        if dim in extents and padded.batch is not None and padded.batch in present
    ]


def masks_along(operation: str, padding: Padding, value: Value, along: set[Dim]) -> list[Labelled]:
    """The masks for a reduction or a scan, or none if no padding would reach its result's data.

    A value that lacks the batch dim gains it, since each entry has its own number of elements.
    """
    ragged = {
        dim: padded for dim, padded in padding.items() if dim in along and not padded.is_whole(value.dims)
    }
    found = masks(padding, value, [tied_batch(operation, dim, padded) for dim, padded in ragged.items()])
    return found if any(along.intersection(mask.dims) for mask in found) else []


def _all_of(found: Iterable[Labelled], extents: dict[Dim, int]) -> NDArray[np.bool_]:
    result = np.ones(tuple(extents.values()), bool)
    for mask in found:
        result &= align(mask, tuple(extents), 0)
    return result


def _lead_with(value: Labelled, extents: dict[Dim, int]) -> Labelled:
    """A view that has these dims first, broadcast along any that the value lacks."""
    dims = tuple(dict.fromkeys([*extents, *value.dims]))
    array = align(value, dims, len(positional_shape(value)))
    shape = (*extents.values(), *(array.shape[len(extents) :] if value.dims else array.shape))
    return value.view(np.broadcast_to(array, shape), dims)


def _unravel(flat: NDArray[np.intp], extents: dict[Dim, int]) -> tuple[NDArray[np.intp], ...]:
    return np.unravel_index(flat, tuple(extents.values())) if extents else ()


def _groups(counts: NDArray[np.intp], rows: NDArray[np.intp]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Each count, with the rows that have it."""
    rows = rows[np.argsort(counts[rows], kind="stable")]
    distinct, starts = np.unique(counts[rows], return_index=True)
    return zip(distinct.tolist(), np.split(rows, starts[1:]), strict=False)


def without_padding(
    dense: Callable[..., Labelled],
    operands: Sequence[Labelled],
    axis: object,
    found: list[Labelled],
    *,
    gives_positions: bool = False,
) -> Labelled:
    """`dense(axis, *operands)`, a reduction or a scan, of the data alone. The result's own padding is zero.

    The operands have the same dims and extents.
    """
    axes = [*axis] if isinstance(axis, (tuple, list)) else [axis]
    masked = join_dims(found)
    along = {dim: masked[dim] for dim in axes if isinstance(dim, Dim) and dim in masked}
    across = {dim: extent for dim, extent in masked.items() if dim not in along}
    if along:
        others = [item for item in axes if not (isinstance(item, Dim) and item in along)]
        axis = (_ELEMENT, *others) if others else _ELEMENT
    views = [_lead_with(operand, across | along) for operand in operands]
    packed_dims = (_ROW, *[_ELEMENT] * bool(along), *views[0].dims[len(masked) :])
    is_data = _all_of(found, across | along).reshape(prod(across.values()), prod(along.values()))
    rows = np.flatnonzero(_all_of([mask for mask in found if along.keys().isdisjoint(mask.dims)], across))
    is_prefix = len(along) == 1 and along.keys().isdisjoint(mask.dims[0] for mask in found)

    parts = []
    for count, group in _groups(is_data.sum(1), rows):
        positions = None if is_prefix or not along else is_data[group].nonzero()[1].reshape(len(group), count)
        key: list[Any] = [np.zeros_like(group), *_unravel(group, across)]
        if positions is not None:
            key = [*[at[:, None] for at in key], *_unravel(positions, along)]
        elif along:
            key.append(slice(count))
        part = dense(axis, *[Labelled(take(view.array[None], key), packed_dims) for view in views])
        if gives_positions and positions is not None:
            rows_of = np.arange(len(group)).reshape(-1, *[1] * (part.array.ndim - 1))
            part = Labelled(positions[rows_of, part.array], part.dims)
        parts.append((key, part))
    if parts:
        layout = parts[0][1]
    else:  # with no data, a made-up row gives the result's dtype and shape
        shape = (1, *[2] * bool(along), *views[0].extents[len(masked) :])
        layout = dense(axis, *[Labelled(np.ones(shape, view.dtype), packed_dims) for view in views])

    is_scan = _ELEMENT in set(layout.dims)
    leading = across | along if is_scan else across
    result = np.zeros((1, *leading.values(), *layout.extents[1 + is_scan :]), layout.dtype)
    for key, part in parts:
        result[tuple(key if is_scan else [at.ravel() for at in key[: 1 + len(across)]])] = part.array
    whole = Labelled(take(result, [0]), (*leading, *layout.dims[1 + is_scan :]))
    kept = set(whole.dims)
    dims = tuple([dim for dim in dict.fromkeys([*operands[0].dims, *masked]) if dim in kept])
    return Labelled(align(whole, dims, len(positional_shape(whole))), dims)


@contextmanager
def noting_errors() -> Iterator[list[str]]:
    """Collect the floating-point errors that NumPy would report, which may come from padding alone."""
    errors: list[str] = []
    modes: Any = {error: "call" for error, mode in np.geterr().items() if mode != "ignore"}
    with np.errstate(call=lambda error, _: errors.append(error), **modes):
        yield errors


def quietly(
    apply: Callable[[Sequence[Operand]], Result], operands: Sequence[Operand], padding: Padding
) -> Result:
    """An elementwise operation that reports only the floating-point errors of the data."""
    with noting_errors() as errors:
        result = apply(operands)
    if errors:
        found = masks(padding, result[0] if isinstance(result, tuple) else result)
        extents = join_dims(found)
        is_data = _all_of(found, extents)

        def data_of(operand: Labelled) -> Labelled:
            view = _lead_with(operand, extents)
            return Labelled(view.array[is_data], (_ROW, *view.dims[len(extents) :]))

        apply([data_of(operand) if isinstance(operand, Labelled) else operand for operand in operands])
    return result


def zero_outside(array: NDArray[Any], is_data: NDArray[np.bool_]) -> NDArray[Any]:
    return np.where(is_data, array, np.zeros((), array.dtype))


def zeroed(value: Labelled, found: Iterable[Labelled]) -> Labelled:
    """With zeros for its padding."""
    for mask in found:
        result = functions.elementwise(zero_outside, [value, mask])
        assert isinstance(result, Labelled)
        value = result
    return value


def within_lengths(indices: Labelled, dim: Dim, padded: Padded, of_indices: Padding) -> Labelled:
    """Indices along a padded dim, checked against each entry's length. Negative ones count from its end."""
    lengths = padded.lengths
    if not indices.array.size or (indices.array.min() >= 0 and (indices.array.max() < lengths).all()):
        return indices
    ends = Labelled(lengths, (tied_batch("index", dim, padded),))
    at, end = functions.broadcast(indices, ends)
    found = masks(of_indices, at)
    is_outside = zeroed(Labelled((at.array < -end.array) | (at.array >= end.array), at.dims), found).array
    if is_outside.any():
        raise IndexError(
            f"index {at.array[is_outside][0]} is out of bounds for dim {dim.name!r} in an entry of length "
            f"{end.array[is_outside][0]}"
        )
    return zeroed(Labelled(at.array.astype(np.intp) + end.array * (at.array < 0), at.dims), found)
