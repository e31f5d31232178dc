"""Summing a lazy product without ever holding all of it.

One einsum does it when computing everything in the sum's dtype gives what NumPy's own steps would. That is so
for bools, for floats up to rounding, for integers of the sum's own type (which wrap alike in any order), and
for narrower integers whose values are too small to wrap. Otherwise the product is computed as written, one
block at a time.
"""

from __future__ import annotations

from itertools import product as cartesian_product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from shapetools._bound import padding
from shapetools._bound.expression import Node, Product, flatten, fold, map_factors
from shapetools._bound.labelled import (
    WHOLE,
    Labelled,
    align,
    find_axes,
    join_dims,
    positional_shape,
    reduced_dims,
    take,
)
from shapetools._einsum.functions import einsum

MAX_FUSED_FACTORS = 10_000  # the einsum's limit on operands
BLOCK_ELEMENTS = 1 << 17  # a megabyte of int64, so that a block stays in cache between its steps
_FIRST_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_MANY_LETTERS = 0x20000  # the start of a run of more letters than the einsum takes labels

Dtype = np.dtype[Any]
Interval = tuple[int, int]


def reduce(
    product: Product,
    is_mean: bool,
    axis: object,
    masks: list[Labelled],
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
) -> Labelled | None:
    """The sum or the mean, or None if it should be taken from the computed product."""
    operation = "mean" if is_mean else "sum"
    if isinstance(product.root.state, Labelled):
        return None
    if masks:
        product = _without_padding(product, masks)
    axes = find_axes(operation, product, axis)
    dims = reduced_dims(operation, product, axes, keepdims)
    result_type = _default_type(product.dtype, is_mean) if dtype is None else np.dtype(dtype)
    kinds = "fc" if is_mean else "biufc"
    if result_type.kind not in kinds:
        return None
    # float16 would overflow in a partial sum that the unfused route never forms.
    sum_type = np.dtype(np.float32) if result_type.type is np.float16 else result_type
    total = _fused_sum(product, axes, sum_type)
    if total is None:
        total = _sum_in_blocks(product, axes, sum_type)
    if masks and np.isnan(total).any():
        return None  # it may be only zeroed padding times an infinite factor
    if is_mean and masks:
        counts = align(_count_data(product, axes, masks), dims, total.ndim - len(dims))
        if not counts.all():
            return None  # whether to warn depends on whether those results are padding themselves
        total /= counts
    elif is_mean:
        total /= np.float64(prod([product.extents[axis] for axis in axes]))
    if keepdims:
        total = np.expand_dims(total, axes)
    return Labelled(total if sum_type is result_type else total.astype(result_type), dims)


def _without_padding(product: Product, masks: list[Labelled]) -> Product:
    """Zero wherever it was padding."""
    factors, _ = flatten(product.root)
    cleared = product.with_root(map_factors(product.root, lambda factor: padding.fill(factor, masks)))
    for mask in masks:
        if not any(set(mask.dims) <= set(factor.dims) for factor in factors):
            cleared = Product(cleared, mask)
    return cleared


def _count_data(product: Product, axes: list[int], masks: list[Labelled]) -> Labelled:
    """How many terms each sum has."""
    along = {product.dims[axis] for axis in axes if axis < len(product.dims)}
    masks = [mask for mask in masks if along.intersection(mask.dims)]
    extents = join_dims(masks)
    label = {dim: at for at, dim in enumerate(extents)}
    kept = tuple([dim for dim in extents if dim not in along])
    operands = [part for mask in masks for part in (mask.array, [label[dim] for dim in mask.dims])]
    counts = einsum(*operands, [label[dim] for dim in kept], dtype=np.float64)
    unmasked = [axis for axis in axes if axis >= len(product.dims) or product.dims[axis] not in extents]
    return Labelled(np.asarray(counts * float(prod([product.extents[axis] for axis in unmasked]))), kept)


def _default_type(dtype: Dtype, is_mean: bool) -> Dtype:
    """As in NumPy, only bools and integers are widened."""
    if dtype.kind in "fc":
        return dtype
    if is_mean:
        return np.dtype(np.float64)
    return np.promote_types(dtype, np.uintp if dtype.kind == "u" else np.intp)


def _fused_sum(product: Product, axes: list[int], dtype: Dtype) -> NDArray[Any] | None:
    if product.root.count > MAX_FUSED_FACTORS or 0 in product.extents:
        return None  # an empty sum is 0 even where a factor outside it is infinite
    factors, step_types = flatten(product.root)
    if step_types.count(dtype) < len(step_types) and not _is_exact_in(product, step_types, dtype):
        return None
    arrays = [factor.array for factor in factors]
    return np.asarray(einsum(_subscripts(product, factors, axes), *arrays, dtype=dtype))


def _subscripts(product: Product, factors: list[Labelled], axes: list[int]) -> str:
    """Each axis of the product has a letter. Positional axes align from the right."""
    rank = len(product.extents)
    output = letters = _letters(rank)
    letter_of = {dim: letters[axis] for axis, dim in enumerate(product.dims)}
    terms = []
    for factor in factors:
        term = ""
        for dim in factor.dims:
            term += letter_of[dim]
        terms.append(term + letters[rank - len(factor.extents) + len(term) :])
    for axis in axes:
        output = output.replace(letters[axis], "")
    return f"{','.join(terms)}->{output}"


def _letters(count: int) -> str:
    if count <= len(_FIRST_LETTERS):
        return _FIRST_LETTERS[:count]
    return "".join(map(chr, range(_MANY_LETTERS, _MANY_LETTERS + count)))


def _is_exact_in(product: Product, step_types: list[Dtype], dtype: Dtype) -> bool:
    if not np.can_cast(product.dtype, dtype):
        return False
    if all(step.kind not in "iu" or step == dtype for step in step_types):
        return True
    wraps = False

    def of_factor(factor: Labelled) -> Interval | None:
        return (int(factor.array.min()), int(factor.array.max())) if factor.dtype.kind in "biu" else None

    def of_node(node: Node, left: Interval | None, right: Interval | None) -> Interval | None:
        nonlocal wraps
        if wraps or left is None or right is None or node.dtype.kind not in "biu" or node.dtype == dtype:
            return None
        corners = [one * other for one in left for other in right]
        if node.dtype.kind != "b":
            wraps = min(corners) < np.iinfo(node.dtype).min or max(corners) > np.iinfo(node.dtype).max
        return min(corners), max(corners)

    fold(product.root, of_factor, of_node)
    return not wraps


def _sum_in_blocks(product: Product, axes: list[int], dtype: Dtype) -> NDArray[Any]:
    kept = [axis for axis in range(len(product.extents)) if axis not in axes]
    total = np.zeros([product.extents[axis] for axis in kept], dtype)
    if 0 in product.extents:
        return total
    cuts = [
        [slice(start, start + width) for start in range(0, extent, width)]
        for extent, width in zip(product.extents, _block_extents(product.extents), strict=True)
    ]
    for block in cartesian_product(*cuts):
        part = take(total, [block[axis] for axis in kept])
        part += _compute_block(product, block).sum(tuple(axes), dtype)
    return total


def _block_extents(extents: tuple[int, ...]) -> list[int]:
    """Halve the longest side until it fits, which keeps the factors' parts small beside the block."""
    block = list(extents)
    while prod(block) > BLOCK_ELEMENTS:
        longest = block.index(max(block))
        block[longest] = -(-block[longest] // 2)
    return block


def _compute_block(product: Product, block: tuple[slice, ...]) -> NDArray[Any]:
    cut_of = dict(zip(product.dims, block, strict=False))

    def of_factor(factor: Labelled) -> Labelled:
        shape = positional_shape(factor)
        cuts = zip(shape, block[len(block) - len(shape) :], strict=True)
        key = [cut_of[dim] for dim in factor.dims]
        key += [WHOLE if extent == 1 else cut for extent, cut in cuts]
        return Labelled(take(factor.array, key), factor.dims)

    return product.with_root(map_factors(product.root, of_factor)).compute().array
