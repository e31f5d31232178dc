"""The kernels of the other semirings, and each way to join their partial sums."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shapetools as st
from tests.jobs import compiled, each_way
from tests.processes import every_isa, isolated
from tests.semirings import SUMS, ZEROS, assert_right, scores

PRODUCTS = {
    "direct GEMM": [("ij,jk->ik", (13, 19), (19, 37)), ("bij,bjk->bik", (3, 1, 9), (3, 9, 43))],
    "packed GEMM": [("ij,kj->ik", (31, 45), (71, 45))],
}
DTYPES = {"direct GEMM": "fd", "packed GEMM": "efd", "shifted GEMM": "efd", "strided loop": "efdg"}
SHIFTED = {"shifted GEMM": [x for cases in PRODUCTS.values() for x in cases if x[1][1] > 1]}
LOOPS = [
    ("ij,ij->i", (19, 301), (19, 301)),
    ("ij,ji->i", (19, 41), (41, 19)),
    ("ijk->j", (5, 33, 9)),
    ("ji,j->i", (3, 77), (3,)),
    ("ij,j,ij->j", (70, 21), (21,), (70, 21)),
    ("i,j->ij", (9,), (21,)),
]


@every_isa
@isolated
def test_every_strategy_with_infinities_and_nans(isa):
    rng = np.random.default_rng(0)
    for semiring, zero in ZEROS.items():
        families = {"strided loop": LOOPS} | (SHIFTED if semiring == "log" else PRODUCTS)
        for family, subscripts, shapes in [(x, y, z) for x in families for y, *z in families[x]]:
            options = {"semiring": semiring, "optimize": ["einsum_path", tuple(range(len(shapes)))]}
            for dtype in DTYPES[family]:
                for specials, share in [((), 0), ([zero], 0.8), ([zero, -zero, np.nan], 0.004)]:
                    operands = [scores(rng, shape, dtype, 3, specials, share) - 12 for shape in shapes]
                    for result, _ in each_way(family, subscripts, *operands, **options):
                        assert_right(result, semiring, subscripts, *operands)


@every_isa
@isolated
def test_exponentials_and_logarithms_are_accurate(isa):
    for dtype in ("f4", "f8", "g"):
        gaps = np.linspace(-120, 120, 20_001).astype(dtype)
        result = st.einsum("ij->j", np.stack([gaps, np.zeros_like(gaps)]), semiring="log")
        eps = np.finfo(dtype).eps
        assert_allclose(result, np.logaddexp(gaps.astype("g"), 0), rtol=eps, atol=1.5 * eps)


@every_isa
@isolated
def test_a_shifted_product_is_right_however_far_apart_its_values_are(isa):
    rng = np.random.default_rng(0)
    for dtype, depth in [("f4", 60), ("f8", 660)]:
        # A's large values meet B's small ones, so a result lies about a gap below its shifts.
        for gap in [*np.linspace(0.5 * depth, 2.5 * depth, 9).round(), 1e4, 1e12, 1e30]:
            for terms in (24, 1100):
                a, b = scores(rng, (7, terms), dtype), scores(rng, (terms, 37), dtype)
                a[:5, : terms // 2] += gap
                b[: terms // 2, 3:] -= 3 * gap
                a[3, terms // 3 :], b[: terms // 3, 20] = -np.inf, -np.inf
                for result, _ in each_way("shifted GEMM", "ij,jk->ik", a, b, semiring="log"):
                    assert_right(result, "log", "ij,jk->ik", a, b, size=depth / 4)


@pytest.mark.parametrize("limit", [None, 40_000])
def test_a_large_log_product_is_shifted_within_its_memory(rng, limit):
    st.set_num_threads(3)
    a, b = scores(rng, (50, 700), "f8"), scores(rng, (700, 45), "f8")
    result, [way] = compiled(lambda: st.einsum("ij,jk->ik", a, b, semiring="log", memory_limit=limit))
    assert way["family"] == "shifted GEMM"
    assert 0 < way["scratch_bytes"] <= (limit or np.inf)
    assert_right(result, "log", "ij,jk->ik", a, b)


@pytest.mark.parametrize("dtype", ["f4", "f8", "g"])
def test_log_sums_of_values_at_the_ends_of_the_range(dtype):
    top = np.finfo(dtype).max
    values = np.array([[top, top, -top], [-top, -top, -np.inf], [-top, 0, -top]], dtype).repeat(40, 0)
    assert_array_equal(st.einsum("ij->i", values, semiring="log"), values.max(1))


@pytest.mark.parametrize("semiring", SUMS)
@pytest.mark.parametrize("threads", [1, 7])
def test_cascades_and_split_sums(rng, semiring, threads):
    st.set_num_threads(threads)
    sign = np.sign(ZEROS[semiring])  # so that a stray 0 would win
    a, b = scores(rng, (2, 140_003, 3), "f4") + np.float32(30 * sign)
    a[77_777, 1] = np.nan
    result, [way] = compiled(lambda: st.einsum("ki,kj->ij", a, b, semiring=semiring))
    assert way["split_k"] > 1 if threads > 1 else way["block"][np.argmax(way["extents"])] * 64 < len(a)
    assert_right(result, semiring, "ki,kj->ij", a, b)


def test_a_cascade_of_several_levels():
    st.set_num_threads(1)
    for count in (64 * 64 * 256 + 1, 65 * 64 * 256, 70_000_003):
        values = np.broadcast_to(np.float32(-50), count)
        assert_allclose(st.einsum("i->", values, semiring="log"), np.log(count) - 50, rtol=1e-6)
        assert_allclose(st.einsum("i->", values), -50.0 * count, rtol=1e-6)
