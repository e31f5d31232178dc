"""Turning positional axes into dims, and back.

An index goes through three stages: NumPy's basic indexing, which only makes views; binding, which splits axes
and takes diagonals; and gathering by integer arrays. The dims get their sizes last and all together, so an
index that fails leaves every dim as it was.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from shapetools._bound.conversion import as_array
from shapetools._bound.gather import Gather, settle
from shapetools._bound.labelled import (
    WHOLE,
    Labelled,
    align,
    find_axes,
    join_dims,
    positional_shape,
    show,
    take,
)
from shapetools._bound.memory import EXPOSED
from shapetools._errors import ShapeError
from shapetools._inference.dim import Dim, set_sizes
from shapetools._inference.evaluation import as_integer
from shapetools._inference.extents import broadcast
from shapetools._inference.ties import UNTOUCHED

# A dim is a split into one part. A `Labelled` gathers.
Item = int | slice | tuple[Dim, ...] | Labelled | None
Splits = dict[int, tuple[Dim, ...]]  # by positional axis


def bind_plainly(value: Labelled, key: tuple[Any, ...]) -> Labelled | None:
    """The usual index, which needs no new view: distinct dims that are new or have the right sizes."""
    axis, extents = len(value.dims), value.extents
    if not key or axis + len(key) > len(extents):
        return None
    new: dict[Dim, int] = {}
    for item in key:
        if type(item) is not Dim:
            return None
        if item._state is UNTOUCHED:
            new[item] = extents[axis]
        elif item._state != extents[axis]:
            return None
        axis += 1
    dims = value.dims + key
    if len(set(dims)) < len(dims):
        return None
    if new:
        set_sizes(new)
    return Labelled(value.array, dims, value.memory)


def index(value: Labelled, key: Sequence[Any]) -> Labelled | Gather:
    items = _read_key(key, positional_shape(value))
    basic = [WHOLE if isinstance(item, (tuple, Labelled)) else item for item in items]
    view = value.view(take(value.array, [*[WHOLE] * len(value.dims), *basic]), value.dims)
    remaining = [item for item in items if not isinstance(item, int)]
    splits = {axis: item for axis, item in enumerate(remaining) if isinstance(item, tuple)}
    extents = _known_extents(view, splits)
    inferred = _infer_extents(positional_shape(view), splits, extents)
    bound = _bind(view, splits, extents | inferred)
    result: Labelled | Gather = bound
    if any(isinstance(item, Labelled) for item in items):
        result = _gather(bound, [item for item in items if not isinstance(item, tuple)])
    set_sizes(inferred)
    return result


def _read_key(key: Sequence[Any], shape: tuple[int, ...]) -> list[Item]:
    """With the ellipsis written out, and integers checked against their positional axes."""
    ellipses = sum(item is ... for item in key)
    used = len(key) - ellipses - sum(item is None for item in key)
    if ellipses > 1:
        raise IndexError("an index can have only one ellipsis")
    if used > len(shape):
        raise IndexError(f"{used} indices are too many for {len(shape)} positional axes")
    items: list[Item] = []
    axis = 0
    for given in key:
        found = [WHOLE] * (len(shape) - used) if given is ... else [_read_item(given)]
        for item in found:
            if isinstance(item, int) and not -shape[axis] <= item < shape[axis]:
                raise IndexError(f"index {item} is out of bounds for axis {axis}, of extent {shape[axis]}")
            items.append(item)
            axis += item is not None
    return items


def _read_item(item: Any) -> Item:
    if item is None or isinstance(item, slice):
        return item
    if isinstance(item, Dim):
        return (item,)
    if isinstance(item, (tuple, list)) and any(isinstance(part, Dim) for part in item):
        if not all(isinstance(part, Dim) for part in item):
            raise TypeError(f"an axis is split into dims only, not into {item!r:.100}")
        return tuple(item)
    if isinstance(item, np.ndarray):
        item = as_array(item)  # even one that has no axes may have a mask
    if (integer := as_integer(item)) is not None:
        return integer
    indices = item if isinstance(item, Labelled) else Labelled(as_array(item), (), EXPOSED)
    if isinstance(item, (tuple, list)) and not indices.array.size:
        return Labelled(indices.array.astype(np.intp))
    if indices.dtype.kind not in "iu":
        raise TypeError(f"an index array must hold integers, not {indices.dtype}; to mask, use np.where")
    # NumPy would wrap a huge unsigned index round to a negative one.
    if indices.dtype.kind == "u" and indices.array.max(initial=0) > np.iinfo(np.intp).max:
        raise IndexError(f"index {indices.array.max()} is out of bounds")
    return indices


def as_indices(item: Any) -> Labelled | None:
    """The integers that an index gives, or None if it is of another kind."""
    found = None if item is ... else _read_item(item)
    if isinstance(found, int):
        return Labelled(np.asarray(found))
    return found if isinstance(found, Labelled) else None


def _known_extents(view: Labelled, splits: Splits) -> dict[Dim, int]:
    extents = join_dims([view])
    for parts in splits.values():
        for dim in parts:
            if dim not in extents and isinstance(size := dim.max_size, int):
                extents[dim] = size
    return extents


def _infer_extents(shape: tuple[int, ...], splits: Splits, given: dict[Dim, int]) -> dict[Dim, int]:
    """Check every split, and return the extents that `given` lacks."""
    extents = dict(given)
    waiting = dict(splits)
    while waiting:
        # One axis may give the size that the split of another needs.
        axis = min(waiting, key=lambda axis: sum(dim not in extents for dim in waiting[axis]))
        parts = waiting.pop(axis)
        unknown = [dim for dim in parts if dim not in extents]
        known = prod([extents[dim] for dim in parts if dim in extents])
        if len(unknown) == 1 and known > 0 and shape[axis] % known == 0:
            extents[unknown[0]] = shape[axis] // known
        elif unknown or known != shape[axis] or min(extents[dim] for dim in parts) < 0:
            raise _binding_error(parts, extents, shape[axis])
    return {dim: extent for dim, extent in extents.items() if dim not in given}


def _binding_error(parts: tuple[Dim, ...], extents: dict[Dim, int], extent: int) -> ShapeError:
    if len(parts) == 1:
        return ShapeError(
            f"cannot bind dim {parts[0].name!r}, of size {extents[parts[0]]}, to an axis of extent {extent}"
        )
    sizes = ", ".join(str(extents.get(dim, "unknown")) for dim in parts)
    return ShapeError(
        f"cannot split an axis of extent {extent} into the dims {show(parts)}, of sizes ({sizes})"
    )


def _bind(view: Labelled, splits: Splits, extents: dict[Dim, int]) -> Labelled:
    """Splitting an axis and taking a diagonal never copy."""
    labels: list[Dim | None] = list(view.dims)
    shape = list(view.extents[: len(labels)])
    for axis, extent in enumerate(positional_shape(view)):
        labels += splits.get(axis, [None])
        shape += [extents[dim] for dim in splits[axis]] if axis in splits else [extent]
    array = view.array.reshape(shape)
    dims = tuple(dict.fromkeys(label for label in labels if label is not None))
    for dim in dims:
        while labels.count(dim) > 1:
            first = labels.index(dim)
            second = labels.index(dim, first + 1)
            array = array.diagonal(0, first, second)
            labels = [label for at, label in enumerate(labels) if at not in (first, second)] + [dim]
    positional = [at for at, label in enumerate(labels) if label is None]
    return view.view(array.transpose([*map(labels.index, dims), *positional]), dims)


def _gather(value: Labelled, items: list[int | slice | Labelled | None]) -> Labelled | Gather:
    """NumPy's advanced indexing. The ints and slices among `items` have been applied already."""
    indices = [item for item in items if isinstance(item, Labelled)]
    extents = join_dims([value, *indices])
    looped = tuple(join_dims(indices))
    rank = len(broadcast("indexing", [positional_shape(item) for item in indices]))
    on_axes = [item for item in items if not isinstance(item, int)]
    count = len(value.dims)

    # A dim that an index also has is gathered by its own positions, so that the two advance together.
    keys = {
        axis: Labelled(np.arange(extents[dim]), (dim,))
        for axis, dim in enumerate(value.dims)
        if dim in looped
    }
    keys |= {count + axis: item for axis, item in enumerate(on_axes) if isinstance(item, Labelled)}
    others = [axis for axis in range(value.array.ndim) if axis not in keys]
    source = value.array.transpose([*keys, *others])

    # The indices' positional axes replace the gathered ones if those are adjacent, and otherwise come first.
    advanced = [at for at, item in enumerate(items) if isinstance(item, (int, Labelled))]
    before = advanced[0] if advanced[-1] - advanced[0] == len(advanced) - 1 else 0
    kept = tuple(dim for dim in value.dims if dim not in looped)
    gathered = [*looped, *[None] * rank, *kept]  # NumPy's leading axes; the other positional ones follow
    axis_of = {dim: axis for axis, dim in enumerate(gathered)}
    positional = list(range(len(gathered), len(looped) + rank + len(others)))
    positional[before:before] = range(len(looped), len(looped) + rank)
    dims = tuple(extents)
    arrays = [align(key, looped, rank) for key in keys.values()]
    return settle(Gather(source, arrays, [*[axis_of[dim] for dim in dims], *positional], dims), value.memory)


def order(value: Labelled, items: Sequence[Any], operation: str = "order") -> Labelled:
    """Make each item a leading positional axis. A tuple's parts merge into one, the first outermost."""
    if len(items) == len(value.dims) and all(map(operator.is_, items, value.dims)):
        return Labelled(value.array, (), value.memory)
    groups = [item if isinstance(item, (tuple, list)) else (item,) for item in items]
    axes = find_axes(operation, value, [part for group in groups for part in group])
    count = len(value.dims)
    kept = [axis for axis in range(count) if axis not in axes]
    trailing = [axis for axis in range(count, len(value.extents)) if axis not in axes]
    array = value.array.transpose(kept + axes + trailing)
    if len(axes) != len(groups) or not all(groups):
        extents = iter(array.shape)
        widths = [1] * len(kept) + [len(group) for group in groups] + [1] * len(trailing)
        array = array.reshape([prod([next(extents) for _ in range(width)]) for width in widths])
    dims = tuple([value.dims[axis] for axis in kept])
    return value.view(array, dims) if np.may_share_memory(array, value.array) else Labelled(array, dims)
