"""Reach a kernel family or another path of the contraction layer, and see that it was taken."""

import numpy as np

import shapetools as st
from shapetools._contraction import job
from shapetools._einsum import functions

RANKS = 40


def compiled(call, rank=-1):
    """The result of a call, and what each job that it compiled says of itself."""
    functions.clear_cache()
    try:
        with job.watch(rank) as jobs:
            return call(), jobs
    finally:
        functions.clear_cache()


def chosen(subscripts, *shapes, **options):
    """The job for a one-step einsum, which is not run."""
    return compiled(lambda: st.einsum_plan(subscripts, *shapes, **options))[1][-1]


def every_way(subscripts, *operands, **options):
    """The result and the first job for each strategy of each family."""
    seen = []
    old = options["out"].copy() if "out" in options else None
    for rank in range(1, RANKS):  # rank 0 asks only some families; counting round comes back to the best
        if old is not None:
            options["out"][...] = old
        result, [way, *_] = compiled(lambda: st.einsum(subscripts, *operands, **options), rank)
        if way in seen:
            break
        seen.append(way)
        yield result, way


def each_way(family, subscripts, *operands, **options):
    """The result and the job for each of the family's strategies, of which there must be one."""
    seen = set()
    for result, way in every_way(subscripts, *operands, **options):
        seen.add(way["family"])
        if way["family"] == family:
            yield result, way
    assert family in seen, subscripts


def real_values(rng, shape, dtype):
    values = rng.standard_normal(shape)
    return (values + 1j * rng.standard_normal(shape) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def assert_within_rounding(result, subscripts, *operands):
    """Each element's error is within a few roundings of the sum of its terms' magnitudes."""
    wide = [x.astype(np.clongdouble if x.dtype.kind == "c" else np.longdouble) for x in operands]
    exact, size = np.einsum(subscripts, *wide), np.einsum(subscripts, *map(np.abs, wide))
    assert result.shape == exact.shape
    assert np.all(np.abs(result - exact) <= 8 * np.finfo(result.dtype).eps * size)
