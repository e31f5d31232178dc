"""Each kernel family and each way to walk the blocks, on real values, with each instruction set."""

import platform

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shapetools as st
from shapetools._kernels import machine
from tests.jobs import assert_within_rounding, chosen, compiled, each_way, real_values
from tests.processes import every_isa, isolated
from tests.random_einsums import COMPLEXES, REALS, random_array, whole_numbers

CASES = {
    "direct GEMM": [("ij,jk->ik", (13, 19), (19, 37)), ("ij,j->i", (50, 70), (70,))],
    "packed GEMM": [("ij,kj->ik", (31, 45), (71, 45)), ("aib,cbjd->daicj", (3, 9, 5), (2, 5, 12, 3))],
    "dot products": [("ij,kj->ik", (7, 203), (5, 203)), ("iaj,kaj->ki", (6, 3, 21), (9, 3, 21))],
    "batched GEMM": [("ijn,jkn->ikn", (4, 3, 45), (3, 5, 45)), ("nij,njk->nik", (45, 2, 3), (45, 3, 2))],
    "strided loop": [("ij,ji->i", (19, 41), (41, 19)), ("ijk->j", (5, 33, 9))],
    "small blocks": [("nij,nkj->nik", (75, 2, 3), (75, 5, 3)), ("nij,ji->n", (130, 3, 3), (3, 3))],
    "transposition": [("ijk->kji", (37, 3, 21)), ("ijk->jik", (19, 23, 2))],
}


@every_isa
@isolated
def test_every_strategy_of_every_family_is_within_rounding(isa):
    rng = np.random.default_rng(0)
    for family, cases in CASES.items():
        for subscripts, *shapes in cases:
            for dtype in REALS + COMPLEXES:
                operands = [real_values(rng, shape, dtype) for shape in shapes]
                out = np.empty(np.einsum(subscripts, *operands).shape, dtype)
                for result, _ in each_way(family, subscripts, *operands, out=out):
                    assert_within_rounding(result, subscripts, *operands)


@pytest.mark.parametrize("threads", [1, 2, 8])
@pytest.mark.parametrize("scales", [{}, {"alpha": 2, "beta": 3}])
def test_a_large_product_takes_the_order_of_blis_and_shares_its_panels(rng, threads, scales):
    st.set_num_threads(threads)
    a, b, out = (whole_numbers(rng, shape, "f8") for shape in [(1100, 1301), (1100, 1203), (1301, 1203)])
    expected = scales.get("alpha", 1) * (a.T @ b) + scales.get("beta", 0) * out
    for result, way in each_way("packed GEMM", "ki,kj->ij", a, b, out=out, **scales):
        assert_array_equal(result, expected)
        if way["k_outermost"] and way["shared"] and way["held"] not in (0, *way["shared"]):
            return
    pytest.fail("no strategy had the sum outermost, one input held and the other shared")


@every_isa
@isolated
def test_software_prefetch(isa):
    rng = np.random.default_rng(0)
    prices = machine.configuration["prices"]
    free = prices | {"events": prices["events"] | {"prefetch": 0}}
    for subscripts, dtype, *shapes in [
        ("ij,jk->ik", "f8", (7, 150), (150, 9001)),
        ("ij,ij->i", "f8", (2001, 333), (2001, 333)),
        ("nij,nj->in", "i8", (90_001, 3, 4), (90_001, 4)),
    ]:
        operands = [random_array(rng, shape, dtype, "reversed") for shape in shapes]
        with machine.assume(prices=free, prefetches_streams=True):
            result, [way] = compiled(lambda: st.einsum(subscripts, *operands))  # noqa: B023
        assert way["prefetched"]
        assert_array_equal(result, np.einsum(subscripts, *operands))


@every_isa
@isolated
def test_a_copy_is_streamed_in_runs_of_any_length_and_alignment(isa):
    rng = np.random.default_rng(0)
    st.set_num_threads(2)
    ways = set()
    for subscripts, shape, dtype in [
        ("ij->ji", (1031, 523), "f4"),
        ("ijk->kji", (151, 29, 131), "f8"),
        ("ijk->jik", (23, 29, 1301), "i1"),
        ("ijk->jik", (97, 131, 64), "f4"),
    ]:
        x = rng.integers(-128, 128, shape).astype(dtype)
        expected = np.einsum(subscripts, x)
        for start in (0, 1, 24, 60):
            memory = np.zeros(x.nbytes + 128, np.uint8)
            out = memory[start : start + x.nbytes].view(dtype).reshape(expected.shape)
            with machine.assume(streams_from=0):
                for result, way in each_way("transposition", subscripts, x, out=out):
                    assert_array_equal(result, expected)
                    assert way["streams_output"] == (platform.machine() == "x86_64")
                    ways.add(0 in way["packed"])
            assert not memory[:start].any()
            assert not memory[start + x.nbytes :].any()
    assert ways == {False, True}


def test_only_a_copy_past_the_last_cache_is_streamed():
    assert not chosen("ij->ji", (1000, 1000), order="C")["streams_output"]
    assert chosen("ij->ji", (5001, 5003), order="C")["streams_output"] == (platform.machine() == "x86_64")


@pytest.mark.parametrize("threads", [2, 7, 64])
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_split_k(rng, threads, dtype):
    st.set_num_threads(threads)
    a, b = real_values(rng, (2, 40_003, 7), dtype)
    result, [way] = compiled(lambda: st.einsum("ki,kj->ij", a, b))
    assert way["split_k"] > 1
    assert_within_rounding(result, "ki,kj->ij", a, b)
    assert st.einsum("ki,kj->ij", a, b).tobytes() == result.tobytes()


def test_a_split_sum_is_joined_in_slices_and_scaled_once(rng):
    st.set_num_threads(64)
    a, b, out = (whole_numbers(rng, shape, "f8") for shape in [(30_000, 61), (30_000, 59), (61, 59)])
    expected = 2 * (a.T @ b) + 3 * out
    _, [way] = compiled(lambda: st.einsum("ki,kj->ij", a, b, out=out, alpha=2, beta=3))
    assert way["split_k"] >= 8
    assert_array_equal(out, expected)


def test_rows_are_interleaved_in_a_matrix_beyond_the_cache(rng):
    a, x = whole_numbers(rng, (20_003, 50), "f8"), whole_numbers(rng, 50, "f8")
    ways = []
    for result, way in each_way("strided loop", "ij,j->i", a, x):
        assert_array_equal(result, a @ x)
        ways.append(way["interleaves_rows"])
    assert any(ways)


@every_isa
@isolated
def test_short_sums_go_by_runs_of_vectors_of_any_length(isa):
    rng = np.random.default_rng(0)
    for subscripts in ["ab,ab->ab", "ab,a->ab", "a,ab,b->ab", "ab,ab->b", "ab->b"]:
        for dtype in ["?", "i4", "i8", "f4", "f8", "c8", "c16"]:
            run = 16 * 64 // np.dtype(dtype).itemsize  # a multiple of a run's length, with any vectors
            for length in (run - 1, run, run + 1, 2 * run + 13):
                terms = subscripts.split("->")[0].split(",")
                shapes = [[{"a": 2, "b": length}[label] for label in term] for term in terms]
                operands = [random_array(rng, shape, dtype, "C") for shape in shapes]
                expected = np.einsum(subscripts, operands[0].conj().astype(dtype), *operands[1:])
                memory = np.zeros(expected.size + 64, dtype)
                out = memory[: expected.size].reshape(expected.shape)
                lanes = []
                for result, way in each_way("strided loop", subscripts, *operands, conj=[0], out=out):
                    assert_array_equal(result, expected)
                    lanes += [way["extents"][axis] for axis in way["lanes"]]
                assert max(lanes) >= length
                assert not memory[expected.size :].any()


def test_an_elementwise_product_needs_no_table_entry_for_each_vector():
    st.set_num_threads(1)
    assert chosen("a,a->a", (12_000,), (12_000,))["is_one_call"]


def test_an_elementwise_pass_beyond_the_cache_is_interleaved(rng):
    a, b = whole_numbers(rng, (2, 1_000_003), "f8")
    result, [way] = compiled(lambda: st.einsum("a,a->a", a, b))
    assert way["interleaves_rows"]
    assert_array_equal(result, a * b)


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("i,ij->j", [(5000,), (5000, 5001)]),
        ("ij->j", [(5000, 5001)]),
        ("kb,kbn->bn", [(5000, 30), (5000, 30, 150)]),
    ],
)
def test_a_sum_down_many_far_rows_reads_few_at_a_time_or_prefetches_them(subscripts, shapes):
    way = chosen(subscripts, *shapes)
    rows = way["block"][way["extents"].index(5000)]
    assert rows <= 2 * machine.configuration["hardware_streams"] or len(shapes) in way["prefetched"]


def test_a_diagonal_that_fits_the_cache_is_not_taken_for_its_whole_array():
    assert chosen("jiik->jk", (20, 80, 80, 20))["workload"]["counts"]["memory_line"] == 0


@pytest.mark.parametrize("limit", [0, 20_000, 300_000])
@pytest.mark.parametrize(
    ("dtype", "layout"), [("f8", "F"), ("f2", "C"), ("c8", "swapped"), ("i1", "stepped")]
)
def test_scratch_stays_under_its_limit(rng, limit, dtype, layout):
    st.set_num_threads(8)
    a, b = random_array(rng, (150, 3, 700), dtype, layout), random_array(rng, (700, 3, 130), dtype, layout)
    result, [way] = compiled(lambda: st.einsum("iak,kaj->ij", a, b, memory_limit=limit + 16_000))
    assert way["scratch_bytes"] <= max(way["scratch_limit"], 8192) <= limit + 16_000
    assert_array_equal(result, np.einsum("iak,kaj->ij", a, b))


def test_a_small_product_is_one_call_of_a_vector_kernel_found_without_a_search():
    _, [way] = compiled(lambda: st.einsum("ij,jk->ik", np.ones((8, 7)), np.ones((7, 8))))
    assert (way["family"], way["is_one_call"], way["scratch_bytes"]) == ("direct GEMM", True, 0)
    assert way["weighings"] <= 2


@pytest.mark.parametrize(("real", "complex_"), [("f4", "c8"), ("f8", "c16"), ("f8", ">c8"), ("i2", "c16")])
@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,jk->ik", [(61, 47), (47, 53)]),
        ("ij,j->i", [(301, 211), (211,)]),
        ("ji,akj->kia", [(70, 90), (3, 21, 70)]),
    ],
)
def test_real_times_complex_is_a_product_of_reals(rng, subscripts, shapes, real, complex_):
    a, z = real_values(rng, shapes[0], real), real_values(rng, shapes[1], complex_)
    result, [way] = compiled(lambda: st.einsum(subscripts, a, z))
    assert way["accumulator"] == result.real.dtype.name
    assert_within_rounding(result, subscripts, a, z)
    assert_within_rounding(st.einsum(subscripts, a, z, conj=[1]), subscripts, a, z.conj())


@pytest.mark.parametrize("scales", [{}, {"beta": 1}, {"alpha": 2j, "beta": 1 - 1j}])
@pytest.mark.parametrize("layout", ["C", "F", "reversed", "stepped", "swapped"])
def test_every_way_to_multiply_real_by_complex(rng, scales, layout):
    a, z = random_array(rng, (23, 3, 19), "f4", layout), random_array(rng, (19, 3, 17), "c16", layout)
    out = random_array(rng, (17, 23), "c16", layout)
    expected = scales.get("alpha", 1) * np.einsum("iaj,jak->ki", a, z) + scales.get("beta", 0) * out
    for result, _ in each_way("packed GEMM", "iaj,jak->ki", a, z, out=out, **scales):
        assert_array_equal(result, expected)
