"""Sliced runs agree exactly with whole ones, and stay within the memory that they were given."""

import functools
import math
import pickle
import re
import resource

import numpy as np
import pytest
from numpy import ones
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import shapetools as st
from tests.differential import exact_gradient
from tests.processes import isolated
from tests.random_einsums import (
    COMPLEXES,
    DTYPES,
    LAYOUTS,
    REALS,
    assert_same,
    lattice,
    pick,
    random_array,
    random_case,
    random_network,
)
from tests.test_resources import MIB, linux_only, memory, spare_memory


def least_in(error):
    return int(re.search(r"least that one can is (\d+) bytes", str(error))[1])


def within(limit, function):
    """The limit, raised to the least that can be met, and what the function gives under it."""
    try:
        return limit, function(memory_limit=limit)
    except ValueError as error:
        assert least_in(error) > limit  # noqa: PT017
        return least_in(error), function(memory_limit=least_in(error))


def draw_case(rng, dtypes):
    if rng.random() < 0.5:
        return random_case(rng, 50_000, dtypes, operand_counts=(2, 3, 3, 4, 6))
    return random_network(rng, pick(rng, dtypes))


def random_path(rng, count):
    path = []
    while count > 1:
        path.append(tuple(rng.choice(count, min(pick(rng, [2, 2, 2, 3]), count), replace=False)))
        count -= len(path[-1]) - 1
    return path


@pytest.mark.parametrize("threads", [1, 3])
def test_sliced_plans(threads, rng):
    st.set_num_threads(threads)
    sliced = 0
    for _ in range(250):
        case = draw_case(rng, DTYPES)
        dtype = np.result_type(*case.operands)
        optimize = random_path(rng, len(case.terms)) if rng.random() < 0.3 else True
        whole = st.einsum_plan(case.subscripts, *case.operands, optimize=optimize, memory_limit=math.inf)
        limit, plan = within(
            int(whole.peak_bytes * rng.random() ** 2),
            functools.partial(st.einsum_plan, case.subscripts, *case.operands, optimize=optimize),
        )
        assert plan.peak_bytes <= limit, case
        assert_same(plan(*case.operands), case.exact(dtype), dtype, case)
        sliced += plan.slices > 1
    assert sliced > 80


def test_slices_with_out_alpha_and_beta(rng):
    for _ in range(200):
        case = draw_case(rng, [*REALS, *COMPLEXES, "int16", "float16"])
        dtype = np.result_type(*case.operands)
        exact = case.exact(dtype)
        out = random_array(rng, exact.shape, dtype, pick(rng, ["C", "permuted", "stepped", "swapped"]))
        alpha, beta = pick(rng, [(1, 0), (1, 1), (2, 0), (3, 2)])
        exact = np.asarray(alpha * exact + beta * out.astype(exact.dtype))
        size_limit = int(rng.integers(1, 200))
        st.einsum(
            case.subscripts, *case.operands, out=out, alpha=alpha, beta=beta, optimize=("greedy", size_limit)
        )
        assert_same(out, exact, dtype, case)


@pytest.mark.parametrize("threads", [1, 3])
def test_sliced_gradients(threads, rng):
    st.set_num_threads(threads)
    for _ in range(150):
        case = draw_case(rng, ["float64", "complex128"])
        dtype = np.result_type(*case.operands)
        upstream = random_array(rng, case.exact(dtype).shape, dtype, pick(rng, LAYOUTS))
        needs = [bool(rng.random() < 0.8) for _ in case.operands]
        limit = int(10 ** rng.uniform(3, 5))
        for _ in range(3):  # the forward and the backward pass each have a least limit
            try:
                result, pullback = st.einsum_vjp(case.subscripts, *case.operands, memory_limit=limit)
                gradients = pullback(upstream, needs=needs)
                break
            except ValueError as error:
                limit = max(least_in(error), limit) * 2
        assert pullback.nbytes <= limit
        assert_same(result, case.exact(dtype), dtype, case)
        for index, (operand, gradient) in enumerate(zip(case.operands, gradients, strict=True)):
            if needs[index]:
                assert_same(gradient, exact_gradient(case, index, upstream), operand.dtype, case)


def test_sliced_objects(rng):
    for _ in range(30):
        case = random_case(rng, 1000, ["int64"], ["C"], (3, 4))
        objects = [x.astype(object) for x in case.operands]
        assert_array_equal(st.einsum(case.subscripts, *objects, optimize=("greedy", 4)), case.exact("i8"))


def test_the_least_limit_is_met_and_no_lower_one(rng):
    arguments = "ij,jk,kl,li->", *random_array(rng, (4, 12, 12), "float64")
    for function in st.einsum, st.einsum_path, st.einsum_plan:
        with pytest.raises(ValueError, match="no plan meets memory_limit=1;") as refusal:
            function(*arguments, memory_limit=1)
        least = least_in(refusal.value)
        assert st.einsum(*arguments, memory_limit=least) == np.einsum(*arguments)
        with pytest.raises(ValueError, match=f"is {least} bytes"):
            function(*arguments, memory_limit=least - 1)


def test_what_does_not_depend_on_a_slice_is_computed_once():
    shapes = (300, 300), (300, 300), (20_000, 300), (20_000, 300)
    path = ["einsum_path", (0, 1), (0, 2), (0, 1)]
    whole, sliced = (
        st.einsum_plan("ij,jk,bk,bi->b", *shapes, optimize=path, memory_limit=limit)
        for limit in (math.inf, MIB)
    )
    assert sliced.slices > 40
    assert sliced.flops == whole.flops


def test_a_size_limit_is_met_by_slices_and_not_by_one_loop():
    plan = st.einsum_plan(*lattice(12, 2), optimize=("greedy", 2**9))
    assert plan.slices > 1
    assert plan.flops < 1e10  # one loop would take 2**264
    assert plan(*lattice(12, 2)[:-1:2]) == 2.0**264


def test_a_size_limit_is_met_by_a_better_order():
    plan = st.einsum_plan(*lattice(20, 2), optimize=("greedy", 2**24), effort=0.2)
    assert plan.flops < 1e11


def test_a_sliced_plan_is_pickled_with_its_limit():
    plan = st.einsum_plan(*lattice(6, 4), memory_limit=20_000)
    loaded = pickle.loads(pickle.dumps(plan))
    assert (loaded.path, loaded.slices, loaded.peak_bytes) == (plan.path, plan.slices, plan.peak_bytes)
    assert plan.slices > 1


@linux_only
@pytest.mark.unsanitized
@pytest.mark.parametrize("name", ["forms", "windows", "gradient", "limited"])
@isolated
def test_working_memory_stays_small(name):
    st.set_num_threads(2)
    rows, forms = ones((100_000, 100)), ones((20, 100, 100))
    windows, square = sliding_window_view(ones(100_000), 12_000), ones((100, 100))
    before, allowed = memory("VmRSS"), 256 * MIB
    if name == "forms":
        assert (st.einsum("ab,cbe,ae->ac", rows, forms, rows) == 10_000).all()
    elif name == "windows":
        assert (st.einsum("wk,wk,wk,wk->w", *[windows] * 4) == 12_000).all()
    elif name == "gradient":
        result, pullback = st.einsum_vjp("ab,cbe,ae->ac", rows, forms, rows, copy=False)
        assert (pullback(ones(result.shape), needs=[False, True, False])[1] == 100_000).all()
    else:
        allowed = 12 * MIB  # a hypercube's intermediates have four labels, and would take 800 MB
        assert st.einsum("ab,ac,ad,bc,bd,cd->", *[square] * 6, memory_limit=4 * MIB) == 100**4
    assert memory("VmHWM") - before < allowed


@linux_only
@pytest.mark.unsanitized
@isolated
def test_the_default_follows_a_limit_that_is_set_later():
    square = ones((280, 280))
    arguments = "ab,ac,ad,bc,bd,cd->", *[square] * 6
    path = ["einsum_path", (0, 1), (0, 4), (0, 3), (0, 2), (0, 1)]
    vector = ones(5000)
    assert st.einsum(*arguments) == 280**4
    with spare_memory(60 * MIB):
        assert st.einsum(*arguments) == 280**4
        room = resource.getrlimit(resource.RLIMIT_AS)[0] - memory("VmSize")  # more, if a workspace was freed
        assert st.einsum_plan(*arguments, optimize=path).peak_bytes <= room / 2
        assert st.einsum_vjp("i,j,i,j->", *[vector] * 4, optimize=[(0, 1), (0, 1), (0, 1)])[0] == 5000**2
