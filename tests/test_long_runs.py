"""Progress, and slices on executors."""

import functools
import multiprocessing
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shapetools as st
from shapetools._einsum import executors
from tests.random_einsums import DTYPES, assert_same, lattice, pick, random_network, whole_numbers
from tests.test_slices import within


class Enough(Exception):
    pass


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("subscripts", ["ij,jk,kl,li->", "ijk,ijk->"])
def test_progress_rises_on_the_calling_thread_and_can_stop_a_run(subscripts, threads):
    def progress(done, total):
        calls.append((done, total, threading.get_ident()))
        if len({done for done, _, _ in calls}) == 3:
            raise Enough

    st.set_num_threads(threads)
    calls, terms = [], subscripts[:-2].split(",")
    side = 12_000 if len(terms) == 4 else 8_000
    operands = [
        np.lib.stride_tricks.as_strided(np.ones(3 * side), [side] * len(x), [8] * len(x)) for x in terms
    ]
    with ThreadPoolExecutor(1) as other, pytest.raises(Enough):
        other.submit(st.einsum, subscripts, *operands, progress=progress, memory_limit=2**26).result()
    assert calls == sorted(calls)
    assert all(
        done < total and thread == calls[0][2] != threading.get_ident() for done, total, thread in calls
    )


@pytest.mark.parametrize("dtype", ["float64", "object"])
@pytest.mark.parametrize("subscripts", ["ij->ji", "ij,jk", "ij,jk,kl"])
def test_the_last_report_is_the_total(subscripts, dtype):
    operands = [np.ones((9, 9), dtype)] * (subscripts.count(",") + 1)
    plan = st.einsum_plan(subscripts, *operands)
    for call in (
        lambda **options: st.einsum(subscripts, *operands, **options),
        lambda **options: plan(*operands, **options),
    ):
        calls = []
        call(progress=lambda *report: calls.append(report))  # noqa: B023
        assert [done == total for done, total in calls] == [False] * (len(calls) - 1) + [True]


def test_random_plans_on_threads(rng):
    with ThreadPoolExecutor(3) as executor:
        for _ in range(60):
            case = random_network(rng, pick(rng, DTYPES))
            dtype = np.result_type(*case.operands)
            _, plan = within(
                int(10 ** rng.uniform(3.3, 4.5)),
                functools.partial(st.einsum_plan, case.subscripts, *case.operands),
            )
            assert_same(plan(*case.operands, executor=executor), case.exact(dtype), dtype, case)
    assert not executors._held


def sliced_problem(rng):
    arguments = lattice(6, 4)
    arguments[:-1:2] = [rng.standard_normal(x.shape) for x in arguments[:-1:2]]
    plan = st.einsum_plan(*arguments, memory_limit=30_000)
    assert plan.slices >= 16
    return plan, arguments[:-1:2]


class Watched:
    """Counts what passes through an executor."""

    def __init__(self, executor):
        self.executor, self.sizes, self.futures, self.most_pending = executor, [], [], 0

    def submit(self, *arguments):
        self.sizes.append(len(pickle.dumps(arguments)))
        self.futures.append(self.executor.submit(*arguments))
        self.most_pending = max(self.most_pending, sum(not future.done() for future in self.futures))
        return self.futures[-1]


def test_a_process_pool(rng):
    plan, operands = sliced_problem(rng)
    reports = []
    with (
        ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool,
        ThreadPoolExecutor(3) as threads,
    ):
        watched = Watched(pool)
        result = plan(*operands, executor=watched, progress=lambda *report: reports.append(report))
        assert result == plan(*operands, executor=threads)  # to the bit, since the order of sums is fixed
    assert result == pytest.approx(plan(*operands), rel=1e-9)
    assert reports[-1][0] == reports[-1][1]
    with_operands = sum(size > sum(x.nbytes for x in operands) / 2 for size in watched.sizes)
    assert 1 <= with_operands <= 8 < 16 <= len(watched.sizes)
    assert watched.most_pending <= 3


def test_a_dask_cluster(rng):
    distributed = pytest.importorskip("distributed")
    plan, operands = sliced_problem(rng)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        assert plan(*operands, executor=client.get_executor()) == pytest.approx(plan(*operands), rel=1e-9)


def test_out_constants_and_a_diagonal_on_an_executor(rng):
    a, b, c = whole_numbers(rng, (3, 60, 60), "complex128")
    plan = st.einsum_plan("ij,jk,ki->ii", a, b, c, constants=[1], conj=[0], optimize=("greedy", 300))
    assert plan.slices > 1
    expected = np.diag(np.diag(a.conj() @ b @ c))
    with ThreadPoolExecutor(2) as executor:
        assert plan(a, c, executor=executor, out=a) is a
    assert_array_equal(a, expected)


def test_a_workers_error_reaches_the_caller():
    plan = st.einsum_plan("i,i,i->", *[(9,)] * 3, dtype=object)
    with ThreadPoolExecutor(2) as executor, pytest.raises(TypeError, match="NoneType"):
        plan(*[np.full(9, None)] * 3, executor=executor)
