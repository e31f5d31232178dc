"""Kinds of fault that other einsums have had. Those of gradients are in test_gradients.py."""

import numpy as np
import pytest
from numpy import ones
from numpy.testing import assert_allclose, assert_array_equal

import shapetools as st
from tests.random_einsums import DTYPES, INTEGERS, whole_numbers

pytestmark = pytest.mark.parametrize("optimize", [True, False])


def test_out_may_be_an_operand(optimize):
    view = np.arange(12).reshape(1, 4, 3)[:, 1:, :]
    st.einsum("j,ijk->ijk", [1, 2, 3], view, out=view, optimize=optimize)
    assert view.tolist() == [[[3, 4, 5], [12, 14, 16], [27, 30, 33]]]


@pytest.mark.parametrize("length", [2, 100_000])
def test_out_may_have_no_axes(optimize, length):
    out = np.zeros(())
    assert st.einsum("i,i->", ones(length), np.full(length, 3.0), out=out, optimize=optimize) is out
    assert out == 3 * length


@pytest.mark.parametrize("dtype", ["float64", "int8", "bool", "complex64", "object"])
def test_an_empty_sum_still_writes_out(optimize, dtype):
    out = np.full((2, 4), 9, dtype)
    assert st.einsum("ij,jk->ik", ones((2, 0), dtype), ones((0, 4), dtype), out=out, optimize=optimize) is out
    assert not out.any()


def test_one_operand_keeps_order_and_dtype(optimize):
    assert st.einsum("ij->ij", ones((2, 3)), order="F", optimize=optimize).flags.f_contiguous
    assert st.einsum("ij->ji", ones((2, 3)), order="C", optimize=optimize).flags.c_contiguous
    assert st.einsum("ij->ji", ones((2, 3), "f4"), dtype="f8", optimize=optimize).dtype == "f8"


@pytest.mark.parametrize("dtype", ["float64", "object"])
def test_order_a_follows_the_operands(optimize, dtype):
    a, b = ones((2, 5, 10), dtype, order="F"), ones((8, 5), dtype, order="F")
    assert st.einsum("...ft,mf->...mt", a, b, order="A", optimize=optimize).flags.f_contiguous
    assert st.einsum("...ft,mf->...mt", a, b.copy("C"), order="A", optimize=optimize).flags.c_contiguous


def test_casting_is_honoured(optimize):
    with pytest.raises(TypeError, match=r"operand 0 from .*float64.* to .*float32.* 'safe'"):
        st.einsum("ij,jk", np.eye(2), np.eye(2), dtype="f4", optimize=optimize)
    assert st.einsum("ij,jk", np.eye(2), np.eye(2), dtype="f4", casting="same_kind").dtype == "f4"


@pytest.mark.parametrize("length", [3, 3000])
def test_the_dtype_is_fixed_before_any_pair(optimize, length):
    small, wide = np.full(length, 100, np.int8), ones(2)
    for subscripts, operands in [("i,i,j->j", (small, small, wide)), ("j,i,i->j", (wide, small, small))]:
        got = st.einsum(subscripts, *operands, optimize=optimize)
        assert_array_equal(got, np.full(2, 10_000.0 * length), strict=True)
    got = st.einsum("i,i,j", np.arange(3), np.arange(3), np.arange(2, dtype=np.int16), optimize=optimize)
    assert_array_equal(got, np.array([0, 5]), strict=True)


def test_the_dtype_is_fixed_before_any_partial_sum(optimize):
    a, b = ones((200, 2), np.uint8), ones(2, np.uint8)
    assert st.einsum("ij,k->k", a, b, dtype=np.int64, optimize=optimize).tolist() == [400, 400]
    assert st.einsum("ij,k->k", a, b, out=np.empty(2, np.int64), optimize=optimize).tolist() == [400, 400]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_as_numpys_do(optimize, dtype, rng):
    limits = np.iinfo(dtype)
    a, b, c = rng.integers(limits.min, limits.max, (3, 37, 37), dtype, endpoint=True)
    got = st.einsum("ij,jk,kl->il", a, b, c, optimize=optimize)
    assert_array_equal(got, a @ b @ c, strict=True)


def test_float16_is_added_as_numbers(optimize):
    assert st.einsum("i,ji->", ones(2, "f2"), np.eye(2, dtype="f2"), optimize=optimize) == 2
    values = np.array([1.764, 0.4001], "f2")
    assert_allclose(st.einsum("i,i->", values, values, optimize=optimize), 3.271, rtol=1e-3)


def test_float16_is_summed_in_float32(optimize):
    tall = ones((3000, 2), "f2")
    assert_array_equal(st.einsum("ij,jk->ik", tall.T, tall, optimize=optimize), np.full((2, 2), 3000))
    assert_array_equal(st.einsum("ij->j", tall, optimize=optimize), np.full(2, 3000, "f2"), strict=True)
    # The intermediate, 3000 * 256 * 256, is far past the largest float16.
    got = st.einsum("ij,ij,k->k", 256 * tall, 256 * tall, np.full(500, 2**-14, "f2"), optimize=optimize)
    assert_array_equal(got, np.full(500, 24000, "f2"), strict=True)


@pytest.mark.parametrize("length", [3, 256, 512])
def test_booleans_are_summed_by_or(optimize, length):
    true = ones((3, length), bool)
    for got in st.einsum("ij->i", true, optimize=optimize), st.einsum("ij,kj->ik", true, true):
        assert got.dtype == bool
        assert (got.view(np.uint8) == 1).all()


@pytest.mark.parametrize("subscripts", ["ij,jk->ik", "ij,jk->ij"])
def test_dtypes_mix_freely(optimize, subscripts, rng):
    for left in sorted(set(DTYPES)):
        for right in sorted(set(DTYPES)):
            a, b = whole_numbers(rng, (9, 9), left), whole_numbers(rng, (9, 9), right)
            got = st.einsum(subscripts, a, b, optimize=optimize)
            assert_array_equal(got, np.einsum(subscripts, a, b), f"{left}, {right}", strict=True)


@pytest.mark.parametrize(
    ("subscripts", "shapes", "expected"),
    [
        ("i...->i", [(3, 3, 3)], np.full(3, 9.0)),
        ("i...->i", [(3,)], ones(3)),
        ("t...i,ti->t...", [(10, 2), (1, 2)], np.full(10, 2.0)),
        ("ab,bc,ad->acd", [(1, 2), (2, 2), (3, 4)], np.full((3, 2, 4), 2.0)),
        ("i...k,k...j->i...j", [(2, 1, 3), (3, 2)], np.full((2, 1, 2), 3.0)),
        ("ijij->", [(10, 10, 10, 10)], 100.0),
        ("...,...->...", [(), (2, 3)], ones((2, 3))),
        ("ij,j", [(0, 3), (3,)], ones(0)),
        ("i,i", [(0,), (1,)], 0.0),
        ("->", [()], 1.0),
        ("ij- >i", [(2, 3)], np.full(2, 3.0)),
        (",".join("i" * 64) + "->", [(2,)] * 64, 2.0),
    ],
)
def test_broadcasts_ellipses_and_empty_terms(optimize, subscripts, shapes, expected):
    assert_array_equal(st.einsum(subscripts, *map(ones, shapes), optimize=optimize), expected, strict=True)


@pytest.mark.parametrize("size", [2, 5, 37])
def test_infinities_make_no_needless_nans(optimize, size):
    matrix = np.where(np.eye(size), 2.0, np.inf)
    assert_array_equal(st.einsum("ii,i->i", matrix, ones(size), optimize=optimize), np.full(size, 2.0))
    assert st.einsum("ii", matrix, optimize=optimize) == 2 * size
    # Nor may the padding of a vector or a tile be multiplied into a result.
    assert np.isposinf(st.einsum("ij,jk->ik", matrix, matrix, optimize=optimize)).all()
    assert np.isposinf(st.einsum("ij,ij->i", matrix, matrix, optimize=optimize)).all()


def test_a_chain_with_more_labels_than_letters(optimize):
    swap = np.array([[0, 1], [1, 0]])
    arguments = [entry for k in range(61) for entry in (swap, [k, k + 1])]
    assert_array_equal(st.einsum(*arguments, optimize=optimize), swap)


def test_the_order_is_pairwise_even_if_intermediates_outgrow_the_operands(optimize, rng):
    # The naive loop has 10**14 iterations.
    subscripts = "abc,cde,efg,gha,bij,djk,fkl,hlmn->im"
    operands = [whole_numbers(rng, [10] * len(term), "int64") for term in subscripts[:-4].split(",")]
    expected = np.einsum(subscripts, *operands, optimize=("greedy", 10**7))
    assert_array_equal(st.einsum(subscripts, *operands, optimize=optimize), expected)
