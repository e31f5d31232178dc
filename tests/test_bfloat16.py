"""bfloat16, as ml_dtypes defines it, through each entry point. test_narrow.py has its kernels."""

import pickle
import tracemalloc

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

import shapetools as st
from tests.jobs import compiled
from tests.processes import every_isa, isolated, output_of

CASES = [
    ("ij,jk->ik", (30, 200), (200, 50)),
    ("ij,jk,kl->il", (40, 40), (40, 40), (40, 40)),
    ("bi,bij,bj->b", (9, 30), (9, 30, 20), (9, 20)),
    ("ij->j", (3000, 5)),
    ("i,i->", (5000,), (5000,)),
]


def operands_of(rng, shapes):
    """Whole numbers, whose sums are exact in float32 and far from it in bfloat16."""
    return [rng.integers(-9, 10, shape).astype(bfloat16) for shape in shapes]


def wide(arrays):
    return [x.astype(np.float64) for x in arrays]


def assert_rounded_once(got, exact):
    assert got.dtype == bfloat16
    assert_array_equal(np.asarray(got, np.float32), np.asarray(exact).astype(bfloat16).astype(np.float32))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_einsum_and_its_plans_round_once(rng, case):
    subscripts, operands = case[0], operands_of(rng, case[1:])
    exact = np.einsum(subscripts, *wide(operands))
    plan = st.einsum_plan(subscripts, *operands)
    for function in (lambda *x: st.einsum(subscripts, *x), plan, pickle.loads(pickle.dumps(plan))):
        assert_rounded_once(function(*operands), exact)
    assert_array_equal(st.einsum(subscripts, *operands, dtype=np.float32), exact)


def test_scales_and_slices_come_before_the_rounding(rng):
    a, b, c, out = operands_of(rng, [(90, 90)] * 4)
    exact = np.einsum("ij,jk,kl->il", *wide([a, b, c]), optimize=True)
    assert st.einsum_plan("ij,jk,kl->il", a, b, c, memory_limit=30_000).slices > 1
    assert_rounded_once(st.einsum("ij,jk,kl->il", a, b, c, memory_limit=30_000), exact)
    exact = 3 * exact + 0.5 * out.astype(np.float64)
    assert_rounded_once(st.einsum("ij,jk,kl->il", a, b, c, out=out, alpha=3, beta=bfloat16(0.5)), exact)


@pytest.mark.parametrize("case", CASES[:3], ids=lambda case: case[0])
def test_gradients_round_once(rng, case):
    subscripts, operands = case[0], operands_of(rng, case[1:])
    terms, output = subscripts.split("->")[0].split(","), subscripts.split("->")[1]
    result, pullback = st.einsum_vjp(subscripts, *operands)
    [upstream] = operands_of(rng, [result.shape])
    for gradients in (pullback(upstream), st.einsum_backward(subscripts, upstream, *operands)):
        for at, gradient in enumerate(gradients):
            others = ",".join([output, *terms[:at], *terms[at + 1 :]])
            factors = wide([upstream, *operands[:at], *operands[at + 1 :]])
            assert_rounded_once(gradient, np.einsum(f"{others}->{terms[at]}", *factors))


def test_each_gradient_has_its_operands_dtype(rng):
    a, b, upstream = operands_of(rng, [(30, 200), (200, 50), (30, 50)])
    of_a, of_b = st.einsum_backward("ij,jk->ik", upstream.astype("f4"), a, b.astype("f4"))
    assert_rounded_once(of_a, upstream.astype("f8") @ b.astype("f8").T)
    assert_array_equal(of_b, a.astype("f4").T @ upstream.astype("f4"), strict=True)


def test_dims_sum_a_product_with_the_narrow_kernels(rng):
    a, b = operands_of(rng, [(2, 700), (500, 700)])
    i, j, k = st.dims("i j k")
    product = st.bind(a)[i, k] * st.bind(b)[j, k]
    exact = a.astype("f8") @ b.astype("f8").T
    result, jobs = compiled(lambda: product.sum(k).order(i, j))
    assert "bfloat16" in jobs[-1]["narrow"]
    assert_rounded_once(result, exact)
    assert_rounded_once(product.mean(k).order(i, j), exact / 700)
    assert_array_equal(product.sum(k, dtype=np.float32).order(i, j), exact.astype("f4"), strict=True)


def test_a_matrix_is_not_copied(rng):
    x, w = operands_of(rng, [(1, 2000), (2000, 2000)])
    tracemalloc.start()
    try:
        _, [way] = compiled(lambda: st.einsum("ik,jk->ij", x, w))
        assert tracemalloc.get_traced_memory()[1] + way["scratch_bytes"] < w.nbytes / 10
    finally:
        tracemalloc.stop()


@every_isa
@isolated
def test_casts_round_to_nearest_even(isa):
    every = np.arange(2**16, dtype=np.uint32) << 16
    with np.errstate(invalid="ignore"):
        assert_array_equal(st.einsum("i->i", every.view("f4").astype(bfloat16), dtype="f4"), every.view("f4"))
        for low in (1, 0x7FFF, 0x8000, 0x8001, 0xFFFF):
            values = (every | low).view("f4")
            got = st.einsum("i->i", values, dtype=bfloat16, casting="unsafe")
            assert_array_equal(got.astype("f4"), values.astype(bfloat16).astype("f4"))


def test_ml_dtypes_is_not_imported():
    assert output_of("-c", "import shapetools, sys; print('ml_dtypes' in sys.modules)") == "False\n"
