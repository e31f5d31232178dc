"""Lazy einsums of Dask arrays. `shapetools.einsum` comes here when it is given one.

Each step of the path is a blockwise product followed by a sum over blocks. A task names our function
itself, so the workers need shapetools installed and nothing registered.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from shapetools._einsum import functions
from shapetools._einsum.explanation import Term, follow_path
from shapetools._errors import ShapeError
from shapetools._planner.subscripts import split_arguments


def _contract_blocks(terms: Sequence[Term], result: Term, summed: int, dtype: Any, *blocks: Any) -> Any:
    """One block's share of the sum, with an axis of extent 1 for each summed label."""
    # Numbered from 0, the labels also suit blocks of another library, which get NumPy's dispatch.
    numbers = {label: at for at, label in enumerate(sorted({label for term in terms for label in term}))}
    sublists = [[numbers[label] for label in term] for term in [*terms, result]]
    arguments = [entry for pair in zip(blocks, sublists, strict=False) for entry in pair]
    share = functions.einsum(*arguments, sublists[-1], dtype=dtype)
    return np.expand_dims(share, tuple(range(-summed, 0))).astype(dtype, copy=False)


def _contract(dtype: Any, arrays: Sequence[Any], terms: Sequence[Term], result: Term) -> Any:
    summed = sorted({label for term in terms for label in term} - set(result))
    shares = da.blockwise(
        partial(_contract_blocks, terms, result, len(summed), dtype),
        (*result, *summed),
        *(entry for pair in zip(arrays, terms, strict=True) for entry in pair),
        adjust_chunks=dict.fromkeys(summed, 1),
        meta=da.utils.meta_from_array(arrays[0], len(result) + len(summed), dtype),
        token="einsum",
    )
    return shares.sum(tuple(range(len(result), shares.ndim)), dtype=dtype) if summed else shares


def einsum(*arguments: Any, dtype: Any = None, casting: Any = "safe", optimize: Any = True) -> Any:
    """`shapetools.einsum`, as a Dask array. Nothing is computed yet."""
    text, operands, names = split_arguments(arguments)
    arrays = [da.asarray(operand) for operand in operands]
    for index, array in enumerate(arrays):
        if any(map(math.isnan, array.shape)):
            raise ShapeError(f"operand {index} has unknown extents; call its compute_chunk_sizes() first")
    shapes, dtypes = [array.shape for array in arrays], [array.dtype for array in arrays]
    explanation = functions.explain_einsum(text, names, shapes, dtypes, optimize, dtype, casting)
    dtype = explanation["dtype"]
    # An axis that is broadcast is removed, so that each label has one extent for Dask to divide into blocks.
    for index, (array, term) in enumerate(zip(arrays, explanation["terms"], strict=True)):
        stays = [
            extent == explanation["extents"][label] for extent, label in zip(array.shape, term, strict=True)
        ]
        arrays[index] = array[tuple(slice(None) if stay else 0 for stay in stays)].astype(dtype)
        explanation["terms"][index] = tuple(label for label, stay in zip(term, stays, strict=True) if stay)
    working = np.dtype(np.float32) if dtype == np.float16 else dtype
    return follow_path(explanation, arrays, partial(_contract, working)).astype(dtype)
