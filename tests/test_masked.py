"""Masked entries are left out of a sum."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shapetools as st
from tests.random_einsums import random_case

A = np.ma.array([1.0, 100, 3], mask=[False, True, False])


def assert_masked_equal(got, expected):
    assert_array_equal(np.ma.getmaskarray(got), np.ma.getmaskarray(expected))
    assert_array_equal(np.ma.filled(got, 0), np.ma.filled(expected, 0))


def term_by_term(case, operands):
    extents = {}
    for term, operand in zip(case.terms, operands, strict=True):
        extents |= {x: n for x, n in zip(term, operand.shape, strict=True) if n != 1 or x not in extents}
    shape = [extents[x] for x in case.output]
    total, mask = np.zeros(shape), np.ones(shape, bool)
    for values in itertools.product(*map(range, extents.values())):
        at = dict(zip(extents, values, strict=True))
        factors = [
            operand[tuple(at[x] % n for x, n in zip(term, operand.shape, strict=True))]
            for term, operand in zip(case.terms, operands, strict=True)
        ]
        if not any(factor is np.ma.masked for factor in factors):
            place = tuple(at[x] for x in case.output)
            total[place], mask[place] = float(total[place]) + math.prod(map(float, factors)), False
    return np.ma.array(total, mask=mask)


@pytest.mark.parametrize("special", [1, np.inf, -np.inf, np.nan])
def test_random_calls(special, rng):
    for _ in range(150):
        case = random_case(rng, 100, ["float64"], ["C"], (1, 2, 2, 3))
        operands = [np.where(rng.random(x.shape) < 0.1, special, x) for x in case.operands]
        operands = [np.ma.array(x, mask=rng.random(x.shape) < 0.3) for x in operands]
        assert_masked_equal(st.einsum(case.subscripts, *operands), term_by_term(case, operands))


def test_as_numpys_masked_dot(rng):
    a, b = (np.ma.masked_less(rng.integers(0, 9, shape), 5) for shape in [(9, 3), (3, 8)])
    for got in st.einsum("ij,jk", a, b), st.einsum(a, [0, 1], b, [1, 2], [0, 2]), st.tensordot(a, b, 1):
        assert_masked_equal(got, np.ma.dot(a, b))
    assert st.einsum("i,i->", A, np.ones(3)) == 4
    assert st.einsum("i,i->", A, np.ones(3), alpha=2) == 8
    assert st.einsum("i,i->", A[1:2], [1]) is np.ma.masked
    assert st.einsum("i,i->", A, [1j, np.inf, 1]) == 3 + 1j


def test_a_view_shares_the_mask():
    matrix = np.ma.masked_equal(np.arange(6).reshape(2, 3), 1)
    st.einsum("ij->ji", matrix)[1, 0] = 7
    assert matrix.tolist() == [[0, 7, 2], [3, 4, 5]]


def test_out():
    out = np.ma.array([5.0, 5, 5], mask=[True, False, False])
    assert st.einsum("i,i->i", A, A, out=out, beta=2).tolist() == [1, 10, 19]
    assert st.einsum("i,i->i", A, A, out=out) is out
    assert out.tolist() == [1, None, 9]
    assert st.einsum("i,i->i", A.data, A.data, out=out).tolist() == [1, 10000, 9]
    plain = np.zeros(3)
    with pytest.raises(TypeError, match="out must be a masked array"):
        st.einsum("i,i->i", A, A, out=plain)
    assert not plain.any()


def test_gradients_and_plans_refuse_masked_entries():
    x, plan = np.ones(3), st.einsum_plan("i,i->i", (3,), (3,))
    calls = [
        lambda: st.einsum_vjp("i,i", A, x),
        lambda: st.einsum_vjp("i,i->i", x, x)[1](A),
        lambda: st.einsum_backward("i,i", 1, A, x),
        lambda: st.einsum_backward("i,i", 1, x, x, out=[A.copy(), None]),
        lambda: plan(A, x),
        lambda: plan(x, x, out=A.copy()),
    ]
    for call in calls:
        with pytest.raises(TypeError, match="masked entries"):
            call()
    assert plan(np.ma.array(x), x).tolist() == [1, 1, 1]
