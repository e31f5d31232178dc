"""A pullback keeps the values that its operands had, and copies no more than that takes."""

import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import shapetools as st
from shapetools._einsum.functions import snapshot
from tests.random_einsums import DTYPES, LAYOUTS, pick, random_array, random_case, whole_numbers


def bytes_kept_by(call):
    tracemalloc.start()
    try:
        kept = call()  # noqa: F841
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_snapshots_of_any_layout(rng):
    for _ in range(500):
        shape = rng.choice([0, 1, 2, 3, 7, 40, 50], rng.integers(4))
        array = random_array(rng, shape, pick(rng, DTYPES), pick(rng, LAYOUTS))
        if array.ndim and array.shape[0] > 3 and rng.random() < 0.5:
            array = sliding_window_view(array, 3, 0)[:: pick(rng, [1, 2, 4, -1])]
        copy = snapshot(array)
        assert_array_equal(copy, array, strict=True)
        assert not np.may_share_memory(copy, array)


def test_a_pullback_gives_the_gradients_of_its_own_call(rng):
    for _ in range(300):
        case = random_case(rng, 100_000, ["float64"], ["C", "F", "stepped", "reversed"])
        needs = [bool(rng.random() < 0.6) for _ in case.operands]
        result, pullback = st.einsum_vjp(case.subscripts, *case.operands, needs=needs)
        upstream = whole_numbers(rng, result.shape, pick(rng, ["float64", "longdouble"]))
        expected = st.einsum_backward(case.subscripts, upstream, *case.operands, needs=needs)
        for operand in case.operands:
            operand[...] = 99
        for gradient, wanted in zip(pullback(upstream), expected, strict=True):
            assert_array_equal(gradient, wanted)


def test_an_operand_may_be_reshaped_in_place():
    x, y = np.ones((2, 3)), np.ones((2, 3))
    pullbacks = [st.einsum_vjp("ij->", x)[1], st.einsum_vjp("ij,ij", x, y, needs=[True, False])[1]]
    x.resize((3, 2), refcheck=False)
    assert [pullback(1.0)[0].shape for pullback in pullbacks] == [(2, 3), (2, 3)]


def test_a_gradient_that_was_not_asked_for_is_refused():
    _, pullback = st.einsum_vjp("i,i", [1.0], [2.0], needs=[True, False])
    assert pullback(1.0, needs=[False, False]) == (None, None)
    with pytest.raises(ValueError, match="operand 1 is not needed"):
        pullback(1.0, needs=[True, True])


X, ROW = np.ones((400, 400)), np.ones(400)


@pytest.mark.parametrize(
    ("operands", "options", "copied"),
    [
        ((X, X.copy()), {}, 2 * X.nbytes),
        ((X, X.copy()), {"copy": False}, 0),
        ((X, X.copy()), {"needs": [True, False]}, X.nbytes),
        ((X, X.copy()), {"needs": [False, False]}, 0),
        ((X, X), {}, X.nbytes),
        ((X, X.T), {}, X.nbytes),
        ((np.broadcast_to(ROW, X.shape), sliding_window_view(X.ravel()[:799], 400)), {}, 3 * ROW.nbytes),
        ((X, sliding_window_view(np.ones((799, 100))[:, 0], 400)), {}, X.nbytes + 2 * ROW.nbytes),
    ],
)
def test_only_what_is_needed_is_copied(operands, options, copied):
    assert copied <= bytes_kept_by(lambda: st.einsum_vjp("ij,ij", *operands, **options)) < copied + 20_000
