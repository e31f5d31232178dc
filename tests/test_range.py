"""A result that fits its dtype survives an order that overflows or underflows, and one that does not fit
can be had with an exponent."""

import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shapetools as st
from tests.differential import exact_gradient
from tests.random_einsums import Case, lattice, pick, random_array, random_case, random_network, whole_numbers

INEXACT = ["float32", "float64", "longdouble", "complex64", "complex128"]


def times_power_of_two(array, exponent):
    array = np.asarray(array)
    if array.dtype.kind == "c":
        return times_power_of_two(array.real, exponent) + 1j * times_power_of_two(array.imag, exponent)
    return np.asarray(np.ldexp(array, exponent))


def draw_extreme_case(rng, dtype):
    """A case, and its operands scaled by large powers of two whose product is 1."""
    case = random_network(rng, dtype)
    if rng.random() < 0.5:
        case = random_case(rng, 5_000, [dtype], ["C", "F"], (3, 4, 6))
    step = int(0.7 * np.finfo(dtype).maxexp)
    exponents = rng.permutation(
        np.resize([step, -step], len(case.terms) // 2 * 2).tolist() + [0] * (len(case.terms) % 2)
    )
    return case, [times_power_of_two(x, int(n)) for x, n in zip(case.operands, exponents, strict=True)]


@pytest.mark.parametrize(("scale", "value", "expected"), [(1e-30, 1e20, 1.47e12), (1e30, 1e-25, 1.47e-18)])
def test_a_scaled_sum_of_squares(scale, value, expected):
    x = np.full((21, 7), value, np.float32)
    assert_allclose(st.einsum(",ij,ij->", np.float32(scale), x, x), expected, rtol=1e-5)
    assert_allclose(st.einsum("i,i,->", x[0], x[0], np.float32(scale)), expected / 21, rtol=1e-5)


@pytest.mark.parametrize("dtype", INEXACT)
def test_extreme_operands_give_the_exact_result(dtype, rng):
    for _ in range(120):
        st.set_num_threads(pick(rng, [1, 3]))
        case, operands = draw_extreme_case(rng, dtype)
        exact, optimize = case.exact(dtype).astype(dtype), pick(rng, [True, True, ("greedy", 20)])
        assert_array_equal(st.einsum(case.subscripts, *operands, optimize=optimize), exact, str(case))
        out = random_array(rng, exact.shape, dtype)
        expected = 2 * exact - out
        st.einsum(case.subscripts, *operands, optimize=optimize, out=out, alpha=2, beta=-1)
        assert_array_equal(out, expected, str(case))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_extreme_gradients(dtype, rng):
    for _ in range(100):
        case, operands = draw_extreme_case(rng, dtype)
        result, pullback = st.einsum_vjp(case.subscripts, *operands)
        upstream = whole_numbers(rng, result.shape, dtype)
        buffers = [np.zeros_like(x) for x in operands]
        pullback(upstream, out=buffers, accumulate=True)
        for index, (gradient, operand) in enumerate(zip(pullback(upstream), operands, strict=True)):
            if operand.any():
                exponent = np.frexp(abs(operand).max())[1] - np.frexp(abs(case.operands[index]).max())[1]
                exact = exact_gradient(case, index, upstream)
                assert_array_equal(times_power_of_two(gradient, int(exponent)), exact, str(case))
                assert_array_equal(buffers[index], gradient)


def test_an_overflow_on_a_worker_is_noticed():
    st.set_num_threads(2)
    x, y = np.ones((2, 600, 600), np.float32)
    x[-1], y[:, -1] = 2.0**80, 2.0**80
    path = ["einsum_path", (0, 1), (0, 1)]
    for _ in range(10):
        assert st.einsum("ij,jk,->ik", x, y, np.float32(2.0**-100), optimize=path)[-1, -1] == 600 * 2.0**60


def test_a_sum_within_one_operand():
    huge = np.full((50, 40), 2.0**1020)
    assert st.einsum("ij,k->", huge, np.full(3, 2.0**-1020)) == 6000


def test_what_does_not_fit_is_still_infinite_and_nan_stays():
    x = np.full((30, 30), 1e200)
    assert np.isposinf(st.einsum("ij,jk,kl", x, x, x)).all()
    y = 1 / x
    y[0, 0] = np.nan
    assert_array_equal(np.isnan(st.einsum("ij,jk,kl,l->il", x, x, y, y[1]))[0], np.arange(30) == 0)


def test_constants_that_leave_the_range():
    x = np.full((30, 30), 2.0**600)
    plan = st.einsum_plan("ij,jk,kl,l->il", x, x, (30, 30), (30,), constants=[0, 1])
    assert (plan(1 / x, 1 / x[0]) == 900).all()


@pytest.mark.parametrize("dtype", INEXACT)
def test_a_mantissa_and_an_exponent(dtype, rng):
    for _ in range(100):
        case = random_network(rng, dtype) if rng.random() < 0.5 else random_case(rng, 5_000, [dtype], ["C"])
        shift = int(pick(rng, [0.9, -0.9]) * np.finfo(dtype).maxexp)
        operands = [times_power_of_two(x, shift) for x in case.operands]
        optimize = pick(rng, [True, ("greedy", 10)])
        mantissa, exponent = st.einsum_scaled(case.subscripts, *operands, optimize=optimize)
        exact = case.exact(dtype)
        assert (mantissa.dtype, type(exponent)) == (dtype, int)
        if exact.any():
            assert 0.5 <= np.abs([mantissa.real, mantissa.imag]).max() < 1
            assert_array_equal(
                times_power_of_two(mantissa, exponent - shift * len(operands)), exact, str(case)
            )
        else:
            assert (mantissa.any(), exponent) == (False, 0)


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8", "bool"])
def test_a_partition_function_that_fits_no_float(dtype):
    arguments = [np.asarray(x, dtype) if at % 2 == 0 else x for at, x in enumerate(lattice(3, 2, 250)[:-1])]
    mantissa, exponent = st.einsum_scaled(*arguments, [])
    assert (mantissa, exponent) == (0.5, 3 * 249 + 2 * 250 + 1)
    assert mantissa.dtype == (dtype if "float" in dtype else "float64")


def test_slices_with_very_different_exponents():
    x = np.ldexp(1.0, np.array([-900, 0, 900, 899, -1000] * 8))
    mantissa, exponent = st.einsum_scaled("i,i,i->", x, x, x, optimize=("greedy", 1))
    assert (mantissa, exponent) == (0.5625, 2704)


def test_a_mantissa_needs_floats():
    for options in {"dtype": int}, {"dtype": object}:
        with pytest.raises(TypeError, match="mantissa"):
            st.einsum_scaled("i->", [1], **options)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_stated_error_bound(dtype, rng):
    """The error is at most (operands + the summed extents) * eps * the sum of the terms' magnitudes."""
    for _ in range(150):
        case = random_case(rng, 1500, [dtype], ["C", "F"])
        operands = [
            (rng.standard_normal(x.shape) * 10 ** rng.uniform(-3, 3, x.shape)).astype(dtype)
            for x in case.operands
        ]
        fractions = [np.vectorize(lambda x: Fraction(float(x)), [object])(x) for x in operands]
        exact = np.einsum(case.subscripts, *fractions, dtype=object)
        magnitudes = Case(case.terms, case.output, [abs(x) for x in operands]).exact("f8")
        extents = {
            x: n
            for term, y in zip(case.terms, operands, strict=True)
            for x, n in zip(term, y.shape, strict=True)
            if n > 1
        }
        roundings = len(operands) + math.prod(n for x, n in extents.items() if x not in case.output)
        got = st.einsum(case.subscripts, *operands, optimize=pick(rng, [True, ("greedy", 5)]))
        errors = abs(np.vectorize(lambda x: Fraction(float(x)), [object])(got) - exact)
        assert np.all(np.asarray(errors, float) <= roundings * np.finfo(dtype).eps * magnitudes), case
