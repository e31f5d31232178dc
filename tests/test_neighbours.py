"""The pool beside BLAS and OpenMP, in containers and sandboxes, and on machines with many cores."""

import ctypes
import ctypes.util
import itertools
import math
import os
import platform
import re
import signal
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shapetools as st
from shapetools._runtime import cores, pool
from tests.processes import HANG_SECONDS, isolated, output_of
from tests.random_einsums import lattice, whole_numbers
from tests.test_cgroups import lay_out
from tests.test_threads import keep_calling, linux_only, threaded_product

several_cores = pytest.mark.skipif(len(cores.usable()) < 2, reason="needs two cores")
with_openblas = pytest.mark.skipif(pool.runs_on_openblas() is None, reason="needs OpenBLAS's own threads")
many_cores = pytest.mark.parametrize("count", [16, 64, 192])
MILLISECOND = 3e6  # cycles


def threads_of_the_process():
    return {int(name) for name in os.listdir("/proc/self/task")}


def alternate_with_blas(runs):
    """Until that many more sets of our tasks have run on its workers."""
    product, matrix = threaded_product(), np.random.default_rng(0).random((300, 300))
    goal, deadline = pool.runs_on_openblas() + runs, time.monotonic() + HANG_SECONDS / 10
    expected = matrix @ matrix
    while pool.runs_on_openblas() < goal:
        assert time.monotonic() < deadline
        assert_array_equal(matrix @ matrix, expected)
        product()


@several_cores
@with_openblas
@isolated
def test_spinning_blas_workers_are_borrowed_and_then_left_to_sleep():
    alternate_with_blas(20)
    product, deadline = threaded_product(), time.monotonic() + HANG_SECONDS / 10
    quiet_since, runs = time.monotonic(), pool.runs_on_openblas()
    while time.monotonic() < quiet_since + 0.3:
        assert time.monotonic() < deadline
        product()
        if pool.runs_on_openblas() > runs:
            quiet_since, runs = time.monotonic(), pool.runs_on_openblas()


@several_cores
@with_openblas
@isolated
def test_borrowed_workers_among_other_callers_and_forks():
    st.set_num_threads(3)
    keep_calling(threaded_product())
    for _ in range(4):
        alternate_with_blas(10)
        signal.alarm(60)  # ends a hang
        child = os.fork()
        if child == 0:
            status = 1
            try:
                signal.alarm(60)
                alternate_with_blas(3)
                status = 0
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0


@several_cores
@with_openblas
@pytest.mark.skipif(platform.machine() != "x86_64", reason="x86's constants")
@isolated
def test_borrowed_workers_keep_their_own_floating_point_mode():
    libm, x = ctypes.CDLL(ctypes.util.find_library("m")), np.full(1_000_000, 1 / 3)
    matrix = np.random.default_rng(0).random((300, 300))
    expected = matrix @ matrix
    alternate_with_blas(5)
    before = pool.runs_on_openblas()
    while pool.runs_on_openblas() < before + 5:
        libm.fesetround(0x800)  # upwards
        assert (st.einsum("i,i->i", x, x) == x[0] * x[0]).all()
        libm.fesetround(0)
        assert_array_equal(matrix @ matrix, expected)


@linux_only
@several_cores
@pytest.mark.skipif(not ctypes.util.find_library("gomp"), reason="needs GCC's OpenMP")
@pytest.mark.parametrize("ours_is_first", [True, False])
def test_we_keep_our_cores_when_openmp_pins_the_main_thread(ours_is_first):
    code = f"""
import ctypes, os, numpy
{"import shapetools" if ours_is_first else ""}
ctypes.CDLL({ctypes.util.find_library("gomp")!r})
from tests.test_neighbours import *
before = threads_of_the_process()
st.einsum("ij,jk", *np.ones((2, 600, 600), int))
workers = threads_of_the_process() - before
print(len(os.sched_getaffinity(0)), st.get_num_threads(), min(len(os.sched_getaffinity(x)) for x in workers))
"""
    count = len(cores.usable())
    output = output_of("-c", code, OMP_PROC_BIND="true", OMP_PLACES="threads", OMP_NUM_THREADS=None)
    assert output.split() == ["1", str(cores.default_thread_count(count, {})), str(count)]


@pytest.mark.parametrize(
    ("quota", "environment", "expected"),
    [
        ("max 100000", {}, 64),
        ("250000 100000", {}, 3),
        ("10000 100000", {}, 1),
        ("800000 100000", {"PYTHON_CPU_COUNT": "4"}, 4),
        ("max 100000", {"PYTHON_CPU_COUNT": "default", "OMP_NUM_THREADS": "6,2"}, 6),
    ],
)
def test_the_default_thread_count(quota, environment, expected, tmp_path):
    process = lay_out(tmp_path, "0::/\n", "30 25 0:26 / {}/g rw - cgroup2 cgroup2 rw\n", {"g/cpu.max": quota})
    assert cores.default_thread_count(64, environment, process) == expected


@linux_only
@pytest.mark.skipif(platform.machine() != "x86_64", reason="x86's system calls")
@pytest.mark.unsanitized
@isolated
def test_a_sandbox_that_forbids_affinity():
    # Load the call's number; if it is 203, which is sched_setaffinity, end the process.
    rules = [(0x20, 0, 0, 0), (0x15, 0, 1, 203), (6, 0, 0, 0x80000000), (6, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(38, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0  # no new privileges
    assert prctl(22, ctypes.c_ulong(2), struct.pack("HP", len(rules), ctypes.addressof(code))) == 0
    st.set_num_threads(3)
    product = threaded_product()
    for _ in range(10):
        product()
        time.sleep(0.002)  # for the workers to fall asleep


@linux_only
@pytest.mark.unsanitized
@isolated
def test_workers_have_small_stacks_and_take_their_own_faults():
    def status(path):
        return dict(re.findall(r"(\w+):\s*(\w+)", Path(path).read_text()))

    st.set_num_threads(33)
    operands = np.ones((2, 1000, 1000), int)
    before, mapped = threads_of_the_process(), int(status("/proc/self/status")["VmSize"])
    st.einsum("ij,jk", *operands)
    workers = threads_of_the_process() - before
    assert len(workers) > 16
    assert int(status("/proc/self/status")["VmSize"]) - mapped < 4096 * len(workers)  # in KiB
    time.sleep(0.1)  # a new thread starts with everything blocked
    blocked = int(status(f"/proc/self/task/{min(workers)}/status")["SigBlk"], 16)
    signals = [signal.SIGINT, signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT]
    assert [blocked >> (number - 1) & 1 for number in signals] == [1, 0, 0, 0, 0, 0]


@linux_only
@isolated
def test_no_more_threads_than_cores():
    pool.assume_cores(2)
    st.set_num_threads(64)
    before = threads_of_the_process()
    st.einsum("ij,jk,kl", *np.ones((3, 600, 600), int))
    assert len(threads_of_the_process() - before) == 1


@many_cores
def test_sleepers_are_woken_by_the_whole_work(count):
    woken = [pool.sleepers_to_wake(ms * MILLISECOND, count - 1, 0, False) for ms in (0.05, 0.5, 6, 100)]
    assert woken == [0, 4, min(59, count - 1), count - 1]
    assert pool.sleepers_to_wake(100 * MILLISECOND, count - 1, 10, False) == count - 11
    assert pool.sleepers_to_wake(0.05 * MILLISECOND, count - 1, 0, True) == count - 1


@many_cores
def test_workers_wake_each_other(count):
    owed, just_woken, rounds = count - 1, 1, 0
    while owed:
        shares = []
        for _ in range(just_woken):
            shares.append(pool.wakes_by_one_thread(owed))
            owed -= shares[-1]
        assert max(shares) <= 4
        just_woken, rounds = sum(shares), rounds + 1
    assert rounds <= math.log(count, 4) + 1


@linux_only
@isolated
def test_a_second_caller_gets_workers_too():
    def call(limit):
        pool.limit_this_thread(limit)
        started.wait()
        while not finished.is_set():
            assert (st.einsum("ij,jk", *operands) == 800).all()

    st.set_num_threads(16)
    operands, started, finished = np.ones((2, 800, 800), int), threading.Barrier(3), threading.Event()
    with ThreadPoolExecutor(2) as executor:
        callers = [executor.submit(call, 4) for _ in range(2)]
        before, deadline = threads_of_the_process(), time.monotonic() + HANG_SECONDS / 10
        started.wait()
        while len(threads_of_the_process() - before) < 6 and time.monotonic() < deadline:
            time.sleep(0.01)
        finished.set()
        assert [caller.result() for caller in callers] == [None, None]
        assert len(threads_of_the_process() - before) == 6


@pytest.mark.parametrize("count", [2, 16, 64, 192])
def test_small_independent_steps_run_side_by_side(count, rng):
    pool.assume_cores(count)
    st.set_num_threads(count)
    matrices = np.eye(24)[rng.permuted(np.tile(np.arange(24), (512, 1)), axis=1)]
    path = [(0, 1)] * 511  # pairs of neighbours, then pairs of those
    arguments = [entry for k, matrix in enumerate(matrices) for entry in (matrix, [k, k + 1])]
    plan = st.einsum_plan(*arguments, optimize=path)
    assert int(re.search(r"(\d+) branches", str(plan))[1]) >= min(count, 64)
    products = list(itertools.accumulate(matrices, np.matmul))
    assert_array_equal(plan(*matrices), products[-1])
    upstream = whole_numbers(rng, (24, 24), "float64")
    gradients = st.einsum_vjp(*arguments, optimize=path)[1](upstream)
    for k in range(1, 512, 17):
        assert_array_equal(gradients[k], products[k - 1].T @ upstream @ products[-1].T @ products[k])


def test_a_network_gives_the_same_with_and_without_branches(rng):
    arguments = lattice(4, 3, 200)
    arguments[:-1:2] = [rng.integers(-9, 9, x.shape) for x in arguments[:-1:2]]
    st.set_num_threads(1)
    expected = st.einsum(*arguments)
    st.set_num_threads(4)
    assert "branches" in str(st.einsum_plan(*arguments))
    assert st.einsum(*arguments) == expected
