"""An array times itself, of which only half is computed."""

import math

import numpy as np
import pytest

import shapetools as st
from tests.jobs import compiled
from tests.random_einsums import random_array

CASES = [
    ("ik,jk->ij", (200, 150)),
    ("ki,kj->ji", (300, 145)),
    ("bik,bjk->ibj", (3, 193, 70)),
    ("kil,kjl->ij", (9, 400, 11)),
]


def share_computed(jobs, array, result):
    """Of the whole product's iterations, those that the jobs run."""
    return sum(math.prod(way["extents"]) for way in jobs) / (array.size * result.shape[-1])


@pytest.mark.parametrize(("subscripts", "shape"), CASES)
@pytest.mark.parametrize("dtype", ["float32", "complex128", "int8", "float16", "bool"])
@pytest.mark.parametrize("layout", ["C", "F", "reversed", "swapped"])
def test_equals_the_product_with_a_copy(subscripts, shape, dtype, layout):
    array = random_array(np.random.default_rng(0), shape, dtype, layout)
    wide = array.astype(np.complex128 if dtype == "complex128" else np.float64)
    exact = np.einsum(subscripts, wide, wide, optimize=True)
    expected = (exact.astype(np.int64) if dtype == "int8" else exact).astype(dtype)
    result, jobs = compiled(lambda: st.einsum(subscripts, array, array))
    assert np.array_equal(result, expected)
    assert share_computed(jobs, array, result) < 0.85
    out = np.ones(expected.shape[::-1], dtype).T
    assert np.array_equal(st.einsum(subscripts, array, array, out=out), expected)


def test_the_same_layout_at_another_address_is_not_taken_for_symmetric():
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 200, 200)).astype(float)
    assert np.array_equal(st.einsum("ik,jk->ij", a, a), a @ a.T)
    assert np.array_equal(st.einsum("ik,jk->ij", a, b), a @ b.T)


def test_one_address_is_not_enough():
    a = np.random.default_rng(0).integers(-3, 4, (400, 200)).astype(float)
    top = a[:200]
    assert np.array_equal(st.einsum("ik,kj->ij", top, top), top @ top)
    assert np.array_equal(st.einsum("ik,kj->ij", top, top.T), top @ top.T)
    assert np.array_equal(st.einsum("ik,jk->ij", top, a[::2]), top @ a[::2].T)
    assert np.array_equal(st.einsum("ik,jk->ij", top, a), top @ a.T)
    out = a[200:] @ top
    expected = 2 * top @ top.T + out
    assert np.array_equal(st.einsum("ik,jk->ij", top, top, out=out, alpha=2, beta=1), expected)


@pytest.mark.parametrize("conj", [[0], [1], [0, 1]])
def test_a_product_with_the_conjugate_is_hermitian(rng, conj):
    array = random_array(rng, (200, 150), "complex128", "C")
    left, right = (array.conj() if at in conj else array for at in range(2))
    result, jobs = compiled(lambda: st.einsum("ik,jk->ij", array, array, conj=conj))
    assert np.array_equal(result, left @ right.T)
    assert share_computed(jobs, array, result) < 0.85
