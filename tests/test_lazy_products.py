"""Fused sums against multiplying and then summing in NumPy."""

import functools
import itertools
import operator
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shapetools as st
from shapetools import Dim, ShapeError, bind
from shapetools._bound import blocks
from tests.memory import peak_bytes

DTYPES = [*"?bBhHiIlLefdFD", ">i4", ">f8"]


def random_factor(rng, dims, dtypes):
    """(a bound factor, the same laid out on all the dims and two positional axes)"""
    own = rng.sample(dims, rng.randint(1, 3))
    positional = rng.choice([(), (), (1,), (2,), (3, 1)])
    dtype = np.dtype(rng.choice(dtypes))
    shape = (*[dim.size for dim in own], *positional)
    generator = np.random.default_rng(rng.randrange(2**32))
    if dtype.kind in "iu" and rng.random() < 0.5:
        native = dtype.newbyteorder("=")
        array = generator.integers(np.iinfo(native).min, np.iinfo(native).max, shape, native).astype(dtype)
    else:
        array = (generator.integers(0, 4, shape) * (1 + 1j if dtype.kind == "c" else 1)).astype(dtype)
    laid_out = array.transpose(
        [*[own.index(dim) for dim in dims if dim in own], *range(len(own), array.ndim)]
    )
    extents = [dim.size if dim in own else 1 for dim in dims]
    return bind(array)[tuple(own)], laid_out.reshape(*extents, *(1, 1, *positional)[-2:])


@pytest.mark.parametrize("seed", range(4))
def test_fusing_changes_neither_value_nor_dtype(seed, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ELEMENTS", 20)
    rng = random.Random(seed)
    for _ in range(300):
        dims = list(st.dims("a b c d", rng.choices([1, 2, 3, 5], k=4)))
        dtypes = rng.sample(DTYPES, rng.randint(1, 2))
        parts = [random_factor(rng, dims, dtypes) for _ in range(rng.randint(2, 4))]
        scalars = rng.choice([[], [], [3], [0.5], [True], [np.int16(300)]])
        with np.errstate(over="ignore", invalid="ignore"):
            parts[0] = tuple(functools.reduce(operator.mul, scalars, side) for side in parts[0])
            while len(parts) > 1:
                at = rng.randrange(len(parts) - 1)
                parts[at : at + 2] = [tuple(map(operator.mul, parts[at], parts[at + 1]))]
        ((lazy, full),) = parts
        assert lazy.dtype == full.dtype
        summed = [
            *rng.sample(lazy.dims, rng.randint(0, len(lazy.dims))),
            *[-1] * rng.randint(0, lazy.ndim > 0),
        ]
        axes = tuple(dims.index(axis) if axis != -1 else axis for axis in summed)
        method = rng.choice(["sum", "sum", "mean"])
        dtype = rng.choice([None, None, None, np.complex128, np.int8 if full.dtype.kind in "biu" else None])
        expected = getattr(full, method)(axes, dtype)
        kept = [dim for dim in dims if dim in lazy.dims and dim not in summed]
        result = getattr(lazy, method)(summed, dtype)
        result = result.order(*kept) if kept else result
        assert result.dtype == expected.dtype
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(result.ravel(), expected.ravel())
        elif np.isfinite(expected).all():
            roughest = max(
                np.finfo(t).eps for t in [*dtypes, full.dtype, expected.dtype] if np.dtype(t).kind in "fc"
            )
            scale = np.abs(full.astype(complex)).sum(axes).max()
            error = np.abs(result.ravel().astype(complex) - expected.ravel())
            assert error.max() <= 8 * max(float(roughest), 1e-7) * scale


def test_small_integers_and_bools():
    i = Dim("i")
    hundreds, flags = bind(np.full(3, 100, np.int8))[i], bind([True, True, False])[i]
    assert (hundreds * flags).sum(i) == 200
    assert (hundreds * hundreds).sum(i) == 3 * 16
    assert (hundreds * hundreds * 1.0).sum(i) == 3 * 16
    assert (1.0 * hundreds * hundreds).sum(i) == 30_000
    assert (flags * flags).sum(i) == 2
    with pytest.raises(OverflowError):
        hundreds * 300


@pytest.mark.parametrize(("dtype", "high"), [(np.float64, 4), (np.int32, 4), (np.int8, 100)])
def test_a_sum_never_holds_the_product(dtype, high):
    i, j, k = st.dims("i j k")
    a = np.random.default_rng(0).integers(high, size=(300, 300)).astype(dtype)
    result, peak = peak_bytes(lambda: (bind(a)[i, k] * bind(a)[k, j]).sum(k).order(i, j))
    np.testing.assert_array_equal(result[7], (a[7, :, None] * a).sum(0), strict=True)
    assert peak < 6 * result.nbytes


def test_a_chain_needs_memory_for_a_few_matrices():
    i, j, k, m = st.dims("i j k m")
    a = np.random.default_rng(0).random((300, 300))
    x = bind(a, copy=False)
    result, peak = peak_bytes(lambda: np.mean(2 * x[i, j] * x[j, k] * x[k, m], (j, k)).order(i, m))
    np.testing.assert_allclose(result, 2 * a @ a @ a / 300**2)
    assert peak < 6 * a.nbytes


def test_looking_computes_nothing():
    i, j = st.dims("i j")
    huge = bind(np.broadcast_to(np.float32(1), (10**6, 5)))
    x = np.multiply(np.ones(5, np.float32), huge[i]) * huge[j] * 2
    assert (x.dims, x.ndim, x.shape, x.dtype, len(x)) == ((i, j), 1, (5,), np.float32, 5)
    assert "i=1000000, j=1000000" in repr(x)
    assert x.sum((i, j))[0] == pytest.approx(2e12, rel=1e-3)


def test_hundreds_of_dims():
    dims = st.dims(["d"] * 301)
    turn = bind([[0.0, 1.0], [-1.0, 0.0]])
    chain = functools.reduce(operator.mul, [turn[pair] for pair in itertools.pairwise(dims)])
    assert chain.sum(dims[1:-1]).order(dims[0], dims[-1]).tolist() == [[1, 0], [0, 1]]


def test_deep_and_shared_trees():
    i = Dim("i")
    deep = shared = bind([1.0, -1.0, 0.0])[i]
    for _ in range(12_001):
        deep = deep * -1
    for _ in range(100):
        shared = shared * shared
    assert (deep.sum(i), shared.sum(i), deep.order(i).tolist()) == (0, 2, [-1, 1, 0])


def test_both_routes_take_the_same_arguments():
    i, absent = st.dims("i absent")
    for is_computed in (False, True):
        x = bind(np.ones((2, 3)))[i] * np.ones((4, 1))
        if is_computed:
            x.order(i)
        assert x.sum(1, keepdims=True).order(i).tolist() == [[[3]] * 4] * 2
        assert x.sum().order(i).tolist() == [12, 12]
        for bad in [{"axis": absent}, {"axis": (i, i)}, {"axis": 2}, {"axis": i, "keepdims": True}]:
            with pytest.raises(ShapeError, match="sum: "):
                x.sum(**bad)


def test_an_empty_sum_is_zero():
    i, k = st.dims("i k")
    assert (bind([np.inf])[i] * bind(np.ones(0))[k]).sum(k).order(i).tolist() == [0]


def test_other_dtypes_multiply_at_once():
    i = Dim("i")
    assert (bind(np.array([2**70, 1], object))[i] * 2).sum(i) == 2**71 + 2
    assert (bind(np.array([1, 2], "m8[s]"))[i] * 2).sum(i) == np.timedelta64(6, "s")


def test_threads_share_a_product():
    i, j = st.dims("i j")
    x = bind(np.ones(200))
    with ThreadPoolExecutor(4) as pool:
        for _ in range(20):
            product = x[i] * x[j] * 2
            uses = [product.sum, product.max] * 2
            assert list(pool.map(lambda use: use((i, j)), uses)) == [80_000, 2] * 2
