"""The pool among other threads, forks, signals and the interpreter's exit."""

import ctypes.util
import importlib.util
import os
import platform
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shapetools as st
from shapetools._kernels import machine
from shapetools._runtime import pool
from tests.processes import isolated, output_of
from tests.random_einsums import random_case, whole_numbers

linux_only = pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="needs Linux")
rounds = pytest.mark.parametrize("rounds", [1, pytest.param(20, marks=pytest.mark.soak)])
# BLAS has a lock of its own, and only the baseline uses it.
first_and_last_isa = pytest.mark.parametrize("isa", sorted({"baseline", machine.isa}))


def threaded_product():
    """A check of a product that is large enough for the pool."""
    a, b = whole_numbers(np.random.default_rng(0), (2, 300, 300), "float64")
    expected = np.einsum("ij,jk", a, b)
    return lambda: assert_array_equal(st.einsum("ij,jk", a, b), expected)


def keep_calling(function):
    def loop():
        while True:
            function()

    threading.Thread(target=loop, daemon=True).start()


def test_the_thread_count():
    st.set_num_threads(np.int64(3))
    for count, error in [(0, ValueError), (-1, ValueError), (1.5, TypeError), (None, TypeError)]:
        with pytest.raises(error):
            st.set_num_threads(count)
    assert st.get_num_threads() == 3


@linux_only
@pytest.mark.parametrize(("variable", "limit"), [("1", 1), ("1,4", 1), ("999", 999), ("x", 999), (None, 999)])
def test_the_default_respects_omp_num_threads(variable, limit):
    output = output_of("-c", "import shapetools as st; print(st.get_num_threads())", OMP_NUM_THREADS=variable)
    assert int(output) == min(limit, len(os.sched_getaffinity(0)), 256)


@linux_only
def test_the_default_respects_affinity():
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert output_of("-c", f"{pin}; import shapetools as st; print(st.get_num_threads())") == "1\n"


@linux_only
@isolated
def test_workers_start_only_when_a_call_needs_them():
    before = len(os.listdir("/proc/self/task"))
    st.set_num_threads(3)
    st.einsum("ij,jk", np.ones((9, 9)), np.ones((9, 9)))
    assert len(os.listdir("/proc/self/task")) == before
    st.einsum("ij,jk", np.ones((600, 600), int), np.ones((600, 600), int))
    assert len(os.listdir("/proc/self/task")) == before + 2


@rounds
@isolated
def test_many_callers_while_the_thread_count_changes(rounds):
    def call(seed):
        rng = np.random.default_rng(seed)
        case = random_case(rng, 1_000_000, ["float64", "int64"])
        expected = case.exact("f8")
        _, pullback = st.einsum_vjp(case.subscripts, *case.operands)
        gradients = pullback(expected % 3)
        for _ in range(3):
            st.set_num_threads(rng.integers(1, 9))
            assert_array_equal(st.einsum(case.subscripts, *case.operands), expected)
            for again, gradient in zip(pullback(expected % 3), gradients, strict=True):
                assert_array_equal(again, gradient)
            product()

    product = threaded_product()
    with ThreadPoolExecutor(8) as executor:
        list(executor.map(call, range(200 * rounds)))


@isolated
def test_a_result_does_not_depend_on_which_thread_ran_what():
    st.set_num_threads(4)
    x = np.random.default_rng(0).standard_normal((500_000, 4), np.float32)
    with ThreadPoolExecutor(3) as executor:
        results = list(executor.map(lambda _: st.einsum("bi,bj,bj->ij", x, x, x).tobytes(), range(60)))
    assert len(set(results)) == 1


@rounds
@first_and_last_isa
@isolated
def test_fork_during_a_call(isa, rounds):
    a = np.ones((300, 300), "float64" if isa == "baseline" else "int64")
    st.set_num_threads(max(os.cpu_count(), 3))
    product = threaded_product()
    keep_calling(lambda: st.einsum("ij,jk", a, a))
    for _ in range(25 * rounds):
        signal.alarm(60)  # ends a hang
        child = os.fork()
        if child == 0:
            status = 1
            try:
                signal.alarm(60)
                product()
                status = 0
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0
        product()


@rounds
@first_and_last_isa
def test_exit_during_a_call(isa, rounds):
    code = """
from tests.test_threads import *
st.set_num_threads(max(os.cpu_count(), 3))
for size in (20, 300, 1500):
    keep_calling(lambda a=np.ones((size, size)): st.einsum("ij,jk,kl", a, a, a))
time.sleep(0.1)
signal.alarm(60)  # ends a hang
"""
    for _ in range(3 * rounds):
        output_of("-c", code, SHAPETOOLS_ISA=isa)


def endless_calls():
    """Each would take many minutes, and none needs much memory."""
    values = np.ones(3_000_000)

    def windows(*shape):
        return np.lib.stride_tricks.as_strided(values, shape, [8] * len(shape))

    million = 1_000_000
    square, batch = windows(million, million), windows(100_000, million, 3, 3)
    yield lambda: st.einsum("ijk->", windows(million, million, million))
    yield lambda: st.einsum("ijk,ijk->i", *[windows(2, 2 * million, million)] * 2)
    yield lambda: st.einsum("ijk,jkl->il", windows(99, million, million), windows(million, million, 99))
    yield lambda: st.einsum("abij,abjk,abkl->il", batch, batch, batch)
    yield lambda: st.einsum_plan("ij,ij,ij->", square, square, square)(square, square, square)
    yield lambda: st.einsum_backward("ij,ij,j->", 1, square, square, square[0], needs=[False, False, True])


@pytest.mark.parametrize("threads", [1, 3])
@isolated
def test_ctrl_c_stops_a_call(threads):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
    st.set_num_threads(threads)
    product = threaded_product()
    for call in endless_calls():
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            call()
        product()


@isolated
def test_a_signal_handler_may_call_einsum_and_return():
    product, handled = threaded_product(), []

    def handle(*_):
        handled.append(product())
        signal.setitimer(signal.ITIMER_REAL, 0.01)

    signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    a = np.ones((1500, 1500), np.int64)
    while len(handled) < 10:
        assert (st.einsum("ij,jk", a, a) == 1500).all()
    signal.signal(signal.SIGALRM, signal.SIG_IGN)


@isolated
def test_a_long_call_releases_the_gil():
    started = threading.Event()
    keep_calling(lambda: (started.set(), next(endless_calls())()))
    started.wait()
    time.sleep(0.2)  # which could not return while the other thread held the GIL
    assert threading.active_count() == 2


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not ctypes.util.find_library("m"), reason="x86's constants"
)
@isolated
def test_workers_take_the_callers_rounding_mode():
    st.set_num_threads(2)
    x = np.full(4_000_000, 1 / 3)
    nearest = st.einsum("i,i->i", x, x)
    for mode in 0x400, 0x800, 0:  # down, up, to nearest
        ctypes.CDLL(ctypes.util.find_library("m")).fesetround(mode)
        for _ in range(5):
            assert (st.einsum("i,i->i", x, x) == x[0] * x[0]).all()
    assert_array_equal(nearest, x * x)


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
@isolated
def test_workers_flush_denormals_when_the_caller_does():
    torch = importlib.import_module("torch")
    st.set_num_threads(2)
    x = np.full(4_000_000, 1e-20, np.float32)
    for flushes in False, True, False:
        is_flushing = torch.set_flush_denormal(flushes) and flushes
        for _ in range(3):
            assert np.count_nonzero(st.einsum("i,i->i", x, x).view("u4")) == (0 if is_flushing else x.size)


def test_a_limit_on_one_thread_leaves_the_others():
    st.set_num_threads(5)
    with ThreadPoolExecutor(1) as other:
        assert other.submit(pool.limit_this_thread, 2).result() == 0
        assert (other.submit(st.get_num_threads).result(), st.get_num_threads()) == (2, 5)
