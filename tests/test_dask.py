"""Einsums of Dask arrays: lazy, right for any blocks, and on our kernels in the workers."""

import math
import tracemalloc
from functools import partial

import numpy as np
import pytest

pytest.importorskip("distributed")

import dask
import dask.array as da
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

import shapetools as st
from shapetools._einsum import functions
from tests.processes import output_of
from tests.random_einsums import assert_same, random_case, whole_numbers


@pytest.fixture(autouse=True)
def local_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


def in_random_blocks(rng, array):
    return da.from_array(array, [max(1, -(-extent // rng.integers(1, 4))) for extent in array.shape])


@pytest.mark.parametrize("chunk_size", ["128 MiB", "64 B"])
def test_random_calls(chunk_size, rng):
    for _ in range(120):
        case = random_case(rng, 500, layouts=["C", "F"])
        first, *others = case.operands
        operands = [in_random_blocks(rng, x) if rng.random() < 0.8 else x for x in others]
        with dask.config.set({"array.chunk-size": chunk_size}):
            lazy = st.einsum(case.subscripts, in_random_blocks(rng, first), *operands)
        dtype = np.result_type(*case.operands)
        exact = case.exact(dtype)
        assert (type(lazy), lazy.shape, lazy.dtype) == (da.Array, exact.shape, dtype), case
        assert_same(lazy.compute(), exact, dtype, case)


@pytest.mark.filterwarnings("ignore:Increasing number of chunks")
def test_nothing_is_computed():
    def fail(block):
        raise AssertionError("computed")

    x = da.ones((10**6, 10**6), chunks=10**5).map_blocks(fail, meta=np.empty((0, 0)))
    assert st.einsum("αβ,βγ,γ->α", x, x, x[0]).shape == (10**6,)
    assert st.einsum(x, [0, 99], x, [99, 2], []).shape == ()
    assert st.tensordot(x, st.transpose(x), 1).shape == x.shape
    assert st.einsum_path("ij,jk,k", x, x, x[0])[0] == ["einsum_path", (1, 2), (0, 1)]


def test_the_dtype_is_fixed_before_any_block_is_summed():
    halves = da.full(6000, 1, chunks=1001, dtype="float16")
    assert st.einsum("i,i,", 256 * halves, halves, np.float16(2**-8)).compute() == 6000
    small = da.full(3, 100, chunks=1, dtype="int8")
    assert st.einsum("i,i,j", small, small, np.ones(2)).compute().tolist() == [30000, 30000]
    assert st.einsum("i,i", small, small, dtype="int32").compute() == 30000
    objects = da.from_array(np.array([2**70, 1, 1]), 2)
    assert st.einsum("i,i", objects, small).compute() == 100 * 2**70 + 200


def test_calls_that_differ_only_in_subscripts_do_not_share_tasks():
    values = np.arange(16).reshape(4, 4)
    x, forms = da.from_array(values, 2), ["ij,jk->ik", "ij,kj->ik", "ij,jk->ki", "ij,ij->ij", "ij,ji->ij"]
    for form, got in zip(forms, dask.compute(*(st.einsum(form, x, x) for form in forms)), strict=True):
        assert_array_equal(got, np.einsum(form, values, values))


def test_masked_entries_are_left_out():
    values = np.ma.masked_array(np.arange(8).reshape(2, 4), [[1, 1, 0, 0], [1, 1, 1, 1]])
    x = da.from_array(values, (1, 2))
    assert st.einsum("ij,j->i", x, np.ones(4)).compute().tolist() == [5, None]
    assert st.einsum("ij,ij->", x, x).compute() == 13


@pytest.mark.parametrize(
    ("subscripts", "shape", "chunks"),
    [
        ("ij,kj->ik", (100_000, 1000), (100_000, 100)),
        ("ij,kj->ik", (100_000, 1000), (100_000, 1000)),
        ("i,j->ij", (100_000,), (50_000,)),
        ("bi,bj->bij", (8, 50_000), (4, 50_000)),
    ],
)
@pytest.mark.parametrize("mebibytes", [32, 128])
def test_result_blocks_stay_near_the_configured_size(subscripts, shape, chunks, mebibytes):
    x = da.ones(shape, chunks=chunks)
    with dask.config.set({"array.chunk-size": f"{mebibytes} MiB"}):
        lazy = st.einsum(subscripts, x, x)
    assert mebibytes / 4 <= math.prod(lazy.chunksize) * lazy.itemsize / 2**20 <= mebibytes


def test_blocks_that_do_not_grow_are_not_split():
    x = da.ones((20_000, 20_000), chunks=10_000)
    assert st.einsum("ij,jk->ik", x, x).chunks == x.chunks


@pytest.mark.unsanitized
@pytest.mark.filterwarnings("ignore:Increasing number of chunks")
@pytest.mark.parametrize(
    ("subscripts", "shape", "chunks"),
    [("ij,kj->ik", (1000, 1600), (1000, 150)), ("ji,jk->ik", (6000, 400), (400, 400))],
)
def test_a_chunked_sum_takes_no_more_memory_than_dasks(subscripts, shape, chunks):
    def peak(lazy):
        tracemalloc.start()
        try:
            lazy.max().compute(scheduler="synchronous")  # with threads, the peak depends on their timing
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    x = da.random.default_rng(0).random(shape, chunks=chunks)
    assert peak(st.einsum(subscripts, x, x)) <= peak(da.einsum(subscripts, x, x, optimize=True))


def test_refusals():
    x = da.ones(4, chunks=2)
    with pytest.raises(st.ShapeError, match="extent 3 in operand 1, but 4"):
        st.einsum("i,i", x, np.ones(3))
    with pytest.raises(st.ShapeError, match="compute_chunk_sizes"):
        st.einsum("i->", x[x > 0])
    for options in {"out": np.ones(())}, {"alpha": 2}, {"dtype": "f4"}:
        with pytest.raises(TypeError):
            st.einsum("i,i", x, x, **options)
    for function in st.einsum_vjp, st.einsum_plan:
        with pytest.raises(TypeError, match="takes NumPy arrays, not dask"):
            function("i,i", x, x)


def test_a_cluster_of_two_processes(rng, tmp_path):
    a, b = whole_numbers(rng, (2, 8, 200, 200), "float64")
    lazy = st.einsum("bij,bjk->ik", da.from_array(a, (1, 100, 200)), da.from_array(b, (2, 100, 100)))
    settings = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    # The scheduler serves its health checks over HTTP even without a dashboard.
    settings["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster, Client(cluster) as client:
        assert_array_equal(client.compute(lazy).result(), (a @ b).sum(0))
        assert list(client.run(st.get_num_threads).values()) == [1, 1]
        assert all(client.run(functions.cache_misses).values())
    assert da.core.einsum_lookup.dispatch(np.ndarray) is np.einsum


def test_the_process_scheduler_limits_threads_only_if_asked(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    default = int(output_of("-c", "import shapetools; print(shapetools.get_num_threads())"))
    threads = partial(dask.delayed(st.get_num_threads)().compute, scheduler="processes", num_workers=1)
    assert threads() == default
    assert threads(initializer=partial(st.set_num_threads, 1)) == 1
