"""Lazy einsums of Dask arrays. `shapetools.einsum` comes here when it is given one.

Each step of the path is a blockwise product followed by a sum over blocks. A task names our function
itself, so the workers need shapetools installed and nothing registered.
"""

import math
import operator
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.core import flatten
from dask.utils import parse_bytes

from shapetools._einsum import functions
from shapetools._einsum.explanation import Term, follow_path, stand_in, step_subscripts, working_dtype
from shapetools._errors import ShapeError
from shapetools._planner.subscripts import split_arguments

__all__ = ["einsum"]

Chunks = dict[int, tuple[int, ...]]  # for each label, the extents of its blocks

# Splitting a block below this would cost more in tasks than it saves in memory.
_SMALLEST_SPLIT_BYTES = 1 << 20


def _contract_blocks(subscripts: str, summed: int, dtype: Any, *blocks: Any) -> Any:
    """One partial sum, with a leading axis of extent 1 for each summed label."""
    partial_sum = functions.einsum(subscripts, *blocks, dtype=dtype)
    return np.expand_dims(partial_sum, tuple(range(summed))).astype(dtype, copy=False)


def _add_partial_sums(blocks: Any, axis: tuple[int, ...], keepdims: bool) -> Any:
    """Of one block, or of nested lists of them. Dask's own sum would first copy them into one array."""
    terms = list(flatten([blocks]))
    if any(map(np.ma.isMaskedArray, terms)):
        total = np.ma.stack(terms).sum(0, dtype=terms[0].dtype)  # `+` would mask what any term masks
    else:
        total = reduce(operator.add, terms)
    return total if keepdims else total[(0,) * len(axis)]


def _largest_block(chunks: Chunks, labels: Term) -> tuple[int, ...]:
    return tuple(max(chunks[label]) for label in labels)


def _split(sizes: Sequence[int], limit: int) -> tuple[int, ...]:
    """Each chunk in equal pieces. No piece spans two chunks, so it is a slice of one block."""
    counts = [max(1, -(-size // limit)) for size in sizes]
    return tuple(
        (size + at) // count for size, count in zip(sizes, counts, strict=True) for at in range(count)
    )


def _bound_result_blocks(chunks: Chunks, terms: Sequence[Term], result: Term, itemsize: int) -> Chunks:
    """Finer chunks, if the result's blocks would outgrow both the operands' and Dask's configured size."""
    operand_size = max(math.prod(_largest_block(chunks, term)) for term in terms)
    limit = parse_bytes(dask.config.get("array.chunk-size")) // itemsize
    if any(len(sizes) > 1 for label, sizes in chunks.items() if label not in result):
        # Many partial sums wait at once, so each should take no more memory than a block that it came from.
        limit = min(limit, max(operand_size, _SMALLEST_SPLIT_BYTES // itemsize))
    block = _largest_block(chunks, result)
    if math.prod(block) <= max(limit, operand_size):
        return chunks
    pieces = da.core.normalize_chunks("auto", block, limit=limit, dtype=np.uint8)
    return chunks | {
        label: _split(chunks[label], max(sizes)) for label, sizes in zip(result, pieces, strict=True)
    }


def _pairs(arrays: Sequence[Any], terms: Sequence[Term]) -> list[Any]:
    return [entry for pair in zip(arrays, terms, strict=True) for entry in pair]


def _contract(dtype: np.dtype[Any], arrays: Sequence[Any], terms: Sequence[Term], result: Term) -> Any:
    chunks, arrays = da.unify_chunks(*_pairs(arrays, terms), warn=False)
    chunks = _bound_result_blocks(chunks, terms, result, dtype.itemsize)
    arrays = [x.rechunk([chunks[label] for label in term]) for x, term in zip(arrays, terms, strict=True)]
    summed = sorted(chunks.keys() - set(result))
    partial_sums = da.blockwise(
        partial(_contract_blocks, step_subscripts(terms, result), len(summed), dtype),
        (*summed, *result),
        *_pairs(arrays, terms),
        adjust_chunks=dict.fromkeys(summed, 1),
        align_arrays=False,
        meta=da.utils.meta_from_array(arrays[0], len(summed) + len(result), dtype),
        token="einsum",
    )
    if not summed:
        return partial_sums
    return da.reduction(
        partial_sums,
        _add_partial_sums,
        _add_partial_sums,
        axis=tuple(range(len(summed))),
        dtype=dtype,
        name="einsum-sum",
        split_every=2,  # so that few partial sums wait in memory
        concatenate=False,
        meta=da.utils.meta_from_array(arrays[0], len(result), dtype),
    )


def einsum(*arguments: Any, dtype: Any = None, casting: Any = "safe", optimize: Any = True) -> Any:
    """Evaluate an Einstein summation lazily, block by block.

    Parameters
    ----------
    *arguments
        Either of `shapetools.einsum`'s forms. An operand that is not a Dask array becomes one.
    dtype, casting, optimize
        As for `shapetools.einsum`.

    Returns
    -------
    dask.array.Array

    Examples
    --------
    >>> import dask.array as da
    >>> from shapetools.interop.dask import einsum
    >>> einsum("ij->i", da.ones((2, 4), chunks=2)).compute()
    array([4., 4.])
    """
    text, operands, names = split_arguments(arguments)
    arrays = [da.asarray(operand) for operand in operands]
    for index, array in enumerate(arrays):
        if any(map(math.isnan, array.shape)):
            raise ShapeError(f"operand {index} has unknown extents; call its compute_chunk_sizes() first")
    models = [stand_in(array.shape, array.dtype) for array in arrays]
    explanation = functions.explain_einsum(text, names, models, optimize, dtype, casting, math.inf)
    if len(set(explanation["output"])) < len(explanation["output"]):
        raise ShapeError("an einsum of Dask arrays cannot repeat a label in its output")
    dtype = explanation["dtype"]
    # An axis that is broadcast is removed, so that each label has one extent for Dask to divide into blocks.
    for index, (array, term) in enumerate(zip(arrays, explanation["terms"], strict=True)):
        stays = [
            extent == explanation["extents"][label] for extent, label in zip(array.shape, term, strict=True)
        ]
        arrays[index] = array[tuple(slice(None) if stay else 0 for stay in stays)]
        if not np.can_cast(array.dtype, dtype):  # the kernels make a safe cast as they read
            arrays[index] = arrays[index].astype(dtype)
        explanation["terms"][index] = tuple(label for label, stay in zip(term, stays, strict=True) if stay)
    return follow_path(explanation, arrays, partial(_contract, working_dtype(explanation))).astype(dtype)
