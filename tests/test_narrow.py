"""Products of inputs that are narrower than their sums: each arithmetic, with each instruction set."""

from itertools import product

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

import shapetools as st
from shapetools._kernels import machine
from shapetools._runtime import cpu
from tests.jobs import assert_within_rounding, compiled, each_way
from tests.processes import every_isa, isolated
from tests.random_einsums import any_integers, whole_numbers

INTEGERS = ["int8", "uint8", "int16", "uint16"]
# The sums end within a group, a word and a vector, and the sides leave a tile of every size.
PRODUCTS = [
    ("ik,jk->ij", (15, 203), (23, 203)),
    ("ik,kj->ij", (9, 136), (136, 119)),
    ("ki,kj->ij", (70, 21), (70, 83)),
    ("ik,kj->ij", (3, 37), (37, 150)),
    ("bikl,bjlk->bji", (2, 7, 3, 5), (2, 19, 5, 3)),
]


def narrow_ways(subscripts, *operands, **options):
    for family in ("narrow dot products", "narrow GEMM"):
        yield from each_way(family, subscripts, *operands, **options)


def arithmetics(*words):
    return {name for name in machine.narrow_arithmetics if any(word in name for word in words)}


@every_isa
@isolated
def test_integers_are_exact_for_every_mix_of_signs(isa):
    rng, ran = np.random.default_rng(0), set()
    for (subscripts, *shapes), dtypes in product(PRODUCTS, product(INTEGERS, repeat=2)):
        operands = [any_integers(rng, shape, dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]
        exact = np.einsum(subscripts, *operands, dtype=np.int64)
        # A uint16 passes for an int16 only where the result wraps at 16 bits.
        dtype = np.int16 if "uint16" in dtypes else np.int32
        assert_array_equal(st.einsum(subscripts, *operands, dtype=np.int32), exact.astype(np.int32))
        for result, way in narrow_ways(subscripts, *operands, dtype=dtype, casting="unsafe"):
            assert_array_equal(result, exact.astype(dtype), f"{subscripts} {dtypes} {way}")
            ran.add(way["narrow"])
    assert ran == arithmetics("int")


@every_isa
@isolated
def test_the_extremes_wrap_and_do_not_saturate(isa):
    for left, right in product(map(np.iinfo, INTEGERS[:3]), repeat=2):
        for x, y in product((left.min, left.max), (right.min, right.max)):
            a, b = np.full((2, 70_001), x, left.dtype), np.full((5, 70_001), y, right.dtype)
            for result, _ in narrow_ways("ik,jk->ij", a, b, dtype=np.int32):
                assert_array_equal(result, np.full((2, 5), x * y * 70_001).astype(np.int32))


def test_a_cast_that_loses_bits_comes_before_the_product(rng):
    a, b = any_integers(rng, (9, 100), "int16"), any_integers(rng, (20, 100), "int32")
    out = np.empty((9, 20), np.int64)
    for result, _ in narrow_ways("ik,jk->ij", a, b, dtype=np.int8, out=out, casting="unsafe"):
        assert_array_equal(result, a.astype(np.int8) @ b.astype(np.int8).T)


@every_isa
@isolated
def test_bfloat16_is_summed_in_float32(isa):
    rng, ran = np.random.default_rng(0), set()
    for subscripts, *shapes in PRODUCTS:
        operands = [rng.standard_normal(shape).astype(bfloat16) for shape in shapes]
        for rank in range(24):
            result, [way] = compiled(lambda: st.einsum(subscripts, *operands, dtype="f4"), rank)  # noqa: B023
            assert_within_rounding(result, subscripts, *(x.astype("f4") for x in operands))
            ran.add(way["narrow"])
    assert ran - {None} == arithmetics("bfloat16")


@every_isa
@isolated
def test_bfloat16_keeps_values_at_the_ends_of_its_range(isa):
    """The instruction would flush the first three. Each pair lies at each corner of the inputs in turn."""
    pairs = [(2.0**-130, 2.0**100), (2.0**100, 2.0**-133), (2.0**-70, 2.0**-70), (2.0**100, 2.0**27)]
    pairs += [(2.0**100, 2.0**100), (np.inf, 2.0), (1.0, np.nan), (-1.5, 3.0)]
    ran = set()
    for (x, y), corner, order in product(pairs, product((0, -1), repeat=3), ("CC", "FF", "CF")):
        a, b = np.zeros((7, 77), bfloat16, order[0]), np.zeros((83, 77), bfloat16, order[1])
        a[corner[0], corner[2]], b[corner[1], corner[2]] = x, y
        with np.errstate(all="ignore"):
            expected = np.einsum("ik,jk->ij", a.astype("f8"), b.astype("f8")).astype("f4")
        for rank in range(12):
            result, [way] = compiled(lambda: st.einsum("ik,jk->ij", a, b, dtype="f4"), rank)  # noqa: B023
            assert_array_equal(result, expected, f"{x} {y} {corner} {way}")
            ran.add(way["narrow"])
    assert ran >= arithmetics("bfloat16")


@every_isa
@isolated
def test_a_bfloat16_intermediate_may_leave_the_range(isa):
    for scale in (2.0**70, 2.0**-80):
        a, c = np.full((64, 64), scale, bfloat16), np.full((64, 64), scale**-1.5, bfloat16)
        result = st.einsum("ij,kj,kl->il", a, a, c, optimize=["einsum_path", (0, 1), (0, 1)])
        assert_array_equal(result.astype("f8"), 64 * 64 * scale**0.5)


@pytest.mark.parametrize("subscripts", ["ik,jk->ij", "ik,kj->ij"])
@pytest.mark.parametrize(
    ("few", "many", "dtype"),
    [*((*pair, "i4") for pair in ["bb", "Bb", "bB", "hh"]), [bfloat16] * 3, ("f4", bfloat16, "f4")],
)
def test_few_rows_read_the_matrix_in_place(rng, subscripts, few, many, dtype):
    a, b = whole_numbers(rng, (1, 700), few), whole_numbers(rng, (700, 700), many)
    result, [way] = compiled(lambda: st.einsum(subscripts, a, b, dtype=dtype))
    assert way["narrow"]
    assert 2 not in way["packed"]
    assert_array_equal(result, np.einsum(subscripts, a.astype("f8"), b.astype("f8")).astype(dtype))


@every_isa
@isolated
def test_large_products_in_blocks(isa):
    rng = np.random.default_rng(0)
    a, b = any_integers(rng, (301, 4503), "int8"), any_integers(rng, (4503, 275), "int8")
    out = any_integers(rng, (301, 275), "int32")
    expected = (3 * (a.astype("f8") @ b.astype("f8")).astype("i8") + 2 * out).astype("i4")
    for left, right, threads in [("C", "C", 1), ("C", "F", 2), ("F", "C", 5)]:
        st.set_num_threads(threads)
        operands = np.asarray(a, order=left), np.asarray(b, order=right)
        result, [way] = compiled(lambda: st.einsum("ik,kj", *operands, out=out.copy(), alpha=3, beta=2))  # noqa: B023
        assert way["narrow"]
        assert way["block"] != way["extents"]
        assert_array_equal(result, expected)


@every_isa
@isolated
def test_a_cpu_without_the_dot_product_instructions_is_not_given_them(isa):
    optional = {"int8 dot": {"avx512_vnni", "asimddp"}, "uint8 dot": {"avx512_vnni", "asimddp"}}
    optional |= {"int16 VNNI": {"avx512_vnni"}, "bfloat16 dot": {"avx512_bf16"}}
    assert all(optional[name] & cpu.features() for name in optional.keys() & machine.narrow_arithmetics)
    assert not optional.keys() & machine.use_features([])
    a = any_integers(np.random.default_rng(0), (50, 300), "int8")
    for result, way in narrow_ways("ik,jk->ij", a, a[1:], dtype=np.int32):
        assert way["narrow"] not in optional
        assert_array_equal(result, a.astype("i4") @ a[1:].T)


@every_isa
@isolated
def test_rows_of_narrow_elements_are_interleaved(isa):
    rng = np.random.default_rng(0)
    for (dtype, rows), width in product([("i1", 2), ("i1", 4), ("i2", 2)], [16, 17, 47, 200]):
        a = any_integers(rng, (3, 5, rows, width), dtype)[:, ::-2]
        out = np.empty((3, 3, width, rows), dtype)
        for result, _ in each_way("transposition", "abij->abji", a, out=out):
            assert_array_equal(result, a.swapaxes(2, 3))
