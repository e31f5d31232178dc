"""Arrays of other libraries, which take over NumPy's functions."""

from unittest import mock

import numpy as np
import pint
import pytest
from astropy import units
from numpy.testing import assert_array_equal

import shapetools as st
from tests.random_einsums import assert_same, random_case, whole_numbers


class Foreign:
    """Answers each NumPy function with the call that it got."""

    def __array_function__(self, function, types, arguments, keywords):
        return function, arguments, keywords

    def __array__(self, *arguments, **keywords):
        raise AssertionError("converted")


class ForeignSubclass(np.ndarray):
    __array_function__ = Foreign.__array_function__


@pytest.mark.parametrize("foreign", [Foreign(), np.ones(2).view(ForeignSubclass)])
def test_other_arrays_are_dispatched_as_numpy_does(foreign):
    plain = [1, 2]
    function, (_, first, second), options = st.einsum("i,i", np.ones(2), foreign)
    assert (function, first.tolist(), options) == (np.einsum, [1, 1], {"optimize": True})
    assert second is foreign
    assert st.einsum(foreign, [0], order="k".upper()) == (np.einsum, (foreign, [0]), {})
    assert st.einsum("i", plain, out=foreign) == (np.einsum, ("i", plain), {"out": foreign})
    options = {"dtype": np.dtype("f8"), "order": "C", "casting": "no"}
    assert st.einsum("i", foreign, **options) == (np.einsum, ("i", foreign), options)
    assert st.tensordot(plain, foreign, 1) == (np.tensordot, (plain, foreign, 1), {})
    assert st.transpose(foreign)[0] is np.transpose
    for call in [
        lambda: st.einsum("i", foreign, alpha=2),
        lambda: st.einsum_vjp("i", foreign),
        lambda: st.einsum_backward("i", foreign, plain),
        lambda: st.einsum_backward("i", plain, plain, out=[foreign]),
        lambda: st.einsum_plan("i", (2,))(foreign),
        lambda: st.einsum_plan("i", (2,))(plain, out=foreign),
    ]:
        with pytest.raises(TypeError, match="NumPy array"):
            call()


class Wrapped:
    """Its einsum takes `out` and `optimize`, and notes how many operands each call had."""

    def __init__(self, array, calls):
        self.array, self.calls, self.shape, self.dtype = array, calls, array.shape, array.dtype

    def astype(self, dtype):
        return type(self)(self.array.astype(dtype), self.calls)

    def einsum(self, subscripts, *arrays, **options):
        return np.einsum(subscripts, *arrays, **options)

    def __array_function__(self, function, types, arguments, keywords):
        assert function is np.einsum
        result = self.einsum(*(getattr(x, "array", x) for x in arguments), **keywords)
        self.calls.append(len(arguments) - 1)
        return type(self)(np.asarray(result), self.calls)


class WithoutOptions(Wrapped):
    def einsum(self, subscripts, *arrays):
        return np.einsum(subscripts, *arrays)


@pytest.mark.parametrize("kind", [Wrapped, WithoutOptions])
def test_random_calls_go_two_operands_at_a_time(kind, rng):
    for _ in range(200):
        case, calls = random_case(rng, 500, operand_counts=(2, 3, 5)), []
        got = st.einsum(case.subscripts, *(kind(np.asarray(x), calls) for x in case.operands))
        dtype = np.result_type(*case.operands)
        assert got.dtype == dtype, case
        assert_same(got.array, case.exact(dtype), dtype, case)
        assert max(calls) <= 2, case


def test_an_array_of_unknown_extents_gets_the_whole_call():
    x = WithoutOptions(np.eye(2), calls := [])
    x.shape = (None, 2)
    assert_array_equal(st.einsum("ij,jk,kl", x, x, x).array, np.eye(2))
    assert calls == [3]


def test_the_dtype_is_fixed_before_any_step():
    small, halves = Wrapped(np.full(3, 100, "int8"), []), Wrapped(np.full(3, 256, "float16"), [])
    assert st.einsum("i,i,j", small, small, [1.0]).array.tolist() == [30000]
    assert st.einsum("i,i", small, small, dtype="int32").array == 30000
    path = ["einsum_path", (0, 1), (0, 1)]
    for arguments, out, expected in [
        (("i,i,", small, small, np.int8(1)), np.zeros((), "int32"), 30000),
        (("i,i,", halves, halves, np.float16(2**-8)), np.zeros((), "float16"), 768),
    ]:
        st.einsum(*arguments, out=out, optimize=path)
        assert out == expected
    with pytest.raises(TypeError):
        st.einsum("i,i", halves, halves, dtype="int8")


def test_products_of_objects_keep_their_order():
    class Word(str):
        def __mul__(self, other):
            return Word(f"{self}{other}")

        def __radd__(self, zero):
            return self

    words = [Wrapped(np.array([Word(letter)], object), []) for letter in "abc"]
    assert st.einsum("i,i,i->i", *words).array.tolist() == ["abc"]


@pytest.mark.parametrize("metre", [pint.Unit("m"), units.m], ids=["pint", "astropy"])
def test_quantities_are_multiplied_by_blas_and_keep_their_units(metre, rng):
    a, b, c = whole_numbers(rng, (3, 150, 150), "float64")
    with mock.patch("shapetools._einsum.foreign.numpy_einsum", wraps=np.einsum) as spy:
        got = st.einsum("ij,jk,kl->il", a * metre, b * metre, c * metre)
    assert [(len(call.args), call.kwargs) for call in spy.call_args_list] == [(3, {"optimize": True})] * 2
    assert (got == a @ b @ c * metre**3).all()
    assert (st.einsum(a, [0, 1], b * metre, [1, 2], c, [2, 99]) == a @ b @ c * metre).all()
