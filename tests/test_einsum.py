"""`einsum` as its callers see it: calling forms, views, layouts, `out`, scaling and refusals."""

import datetime

import numpy as np
import pytest
from numpy import ones
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import shapetools as st
from shapetools import ShapeError
from tests.random_einsums import LAYOUTS, random_array, random_case, whole_numbers

A, B, C = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(3, 4), np.arange(20.0).reshape(4, 5)


@pytest.mark.parametrize(
    "arguments",
    [
        ("ij,jk", A, B),
        ("ba,aB", A, B),  # an implicit output is sorted, capitals first
        (" i j , j k -> k i ", A, B),
        (b"ij,jk->ik", A, B),
        (np.str_("ij,jk->ik"), A, B),
        ("...j,jk", A, B),
        ("i...,...->...i", A, A[0]),
        ("ij,ij->j", A, A[:1]),
        (",ij", 2, A),
        (",", 2, 1.5),
        ("", 3),
        ("i,i", [1, 2], (3, 4)),
        ("i,i", range(3), memoryview(b"abc")),
        ("ij,jk", A.view(np.matrix), B.view(np.recarray)),
        (",i", np.float32(2), ones(2, "f4")),
        (",i", 2.0, ones(2, "f4")),
        (A, [0, 1], B, [1, 2]),
        (A, (26, 1), B, np.array([1, 0])),
        (A, [..., 1], B, [1, 2], [2, ...]),
        (A, [0, 1], []),
        (2, [], A, range(2)),
    ],
)
def test_numpys_calling_forms(arguments):
    got, expected = st.einsum(*arguments), np.einsum(*arguments)
    assert type(got) is type(expected)
    assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize(
    "arguments",
    [
        ("αβ,βγ", A, B),
        ("行中,中列→行列", A, B),
        ("…j,jk→…k", A, B),
        ("\U00020000é,éß->\U00020000ß", A, B),
        (A, [-5, 10**30], B, [10**30, 52]),
        (A, [1000, 7], B, [7, -1], [1000, -1]),
    ],
)
def test_any_letter_or_integer_is_a_label(arguments):
    assert_array_equal(st.einsum(*arguments), A @ B)


def test_sixty_four_axes():
    array = np.arange(4).reshape([2, *[1] * 62, 2])
    got = st.einsum(array, range(64), array, range(63, 127), [0, *range(64, 127)])
    assert_array_equal(got, (array.squeeze() @ array.squeeze()).reshape(array.shape))
    with pytest.raises(ShapeError, match="65 axes"):
        st.einsum(array, range(64), ones(2), [64])


@pytest.mark.parametrize(
    "optimize",
    [
        *(True, False, None, np.True_, "greedy", "optimal", ("greedy", 0), ("optimal", 1e9), ["greedy", 9]),
        ["einsum_path", (0, 1), (0, 1)],
        ["einsum_path", [2, 0], [1, 0]],
        ("einsum_path", (0, 1, 2)),
        ["einsum_path", (1,), (0, 2), (0, 1), (0,)],
    ],
)
@pytest.mark.parametrize("dtype", ["float64", "object"])
def test_every_optimize(optimize, dtype):
    assert_array_equal(st.einsum("ij,jk,kl->li", A.astype(dtype), B, C, optimize=optimize), (A @ B @ C).T)


@pytest.mark.parametrize("dtype", ["float64", "object"])
def test_a_path_without_steps_still_sums(dtype):
    assert_array_equal(st.einsum("ij->j", A.astype(dtype), optimize=["einsum_path"]), A.sum(0))


@pytest.mark.parametrize("operand", [ones((2, 2)), ones((2, 2), object), ones((0, 0))])
@pytest.mark.parametrize(
    ("steps", "error"),
    [
        ([(0, 1)], RuntimeError),
        ([], RuntimeError),
        ([(0, 3), (0, 1)], ValueError),
        ([(0, 0), (0, 1)], ValueError),
        ([(-1, 0), (0, 1)], ValueError),
        ([(), (0, 1, 2)], ValueError),
        ([(0, 1.0), (0, 1)], TypeError),
    ],
)
def test_a_bad_path_is_refused_on_every_route(operand, steps, error):
    with pytest.raises(error):
        st.einsum("ij,ij,ij->ij", operand, operand, operand, optimize=["einsum_path", *steps])


@pytest.mark.parametrize("layout", sorted(set(LAYOUTS)))
@pytest.mark.parametrize("subscripts", ["ijk", "kji", "iij->ji", "...k->k...", "iii->i"])
def test_one_operand_without_a_sum_is_numpys_view(subscripts, layout, rng):
    array = random_array(rng, (3, 3, 3), "int32", layout)
    assert (
        st.einsum(subscripts, array).__array_interface__ == np.einsum(subscripts, array).__array_interface__
    )


def test_a_view_can_be_written_and_keeps_its_base_alive():
    diagonal = st.einsum("ii->i", np.zeros((3, 3)))
    diagonal += 1
    assert_array_equal(diagonal.base, np.eye(3))


@pytest.mark.parametrize("options", [{"dtype": "f8"}, {"order": "F"}, {"alpha": 1.0}, {"casting": "no"}])
def test_options_that_the_view_meets_leave_it_a_view(options):
    assert np.shares_memory(st.einsum("ij->ji", A, **options), A)


@pytest.mark.parametrize("options", [{"dtype": "c16"}, {"order": "C"}, {"alpha": 2}, {"out": ones((3, 2))}])
def test_other_options_make_a_copy(options):
    got = st.einsum("ij->ji", A, **options)
    assert not np.shares_memory(got, A)
    assert_array_equal(got, options.get("alpha", 1) * A.T)


def test_views_of_other_dtypes_are_not_confused():
    long = np.array([[b"abcd"] * 2] * 2)
    assert st.einsum("ij->ij", long, order="C").base is long
    short = as_strided(long.view("S2"), long.shape, long.strides)
    with pytest.raises(TypeError):
        st.einsum("ij->ij", short, order="C")


def long_strides(array):
    return [stride for stride, extent in zip(array.strides, array.shape, strict=True) if extent > 1]


def test_the_results_layout(rng):
    for _ in range(3000):
        case = random_case(rng, 20_000, ["float32"], ["C", "F", "permuted", "reversed"], (1, 2, 2, 3))
        got, numpys = st.einsum(case.subscripts, *case.operands), np.einsum(case.subscripts, *case.operands)
        if got.size == 0 or got.ndim == 0:
            continue
        if numpys.size < 1024 or numpys.flags.forc or numpys.base is not None:
            assert long_strides(got) == long_strides(numpys), case
        else:
            assert got.flags.owndata
            assert got.transpose(np.argsort(got.strides)).flags.f_contiguous, case
        for order in "CF":
            ordered = st.einsum(case.subscripts, *case.operands, order=order)
            assert ordered.flags[order], case
            assert_array_equal(ordered, got)


@pytest.mark.parametrize("size", [3, 40, 300])
@pytest.mark.parametrize("subscripts", ["ij,jk->ik", "ij,ji->ij", "ij->ji", "ii,jk->kj", "ij,jk,kl->li"])
@pytest.mark.parametrize(("alpha", "beta"), [(1, 0), (1, 1), (2, -3)])
def test_out_may_overlap_an_operand(subscripts, size, alpha, beta, rng):
    count = subscripts.count(",") + 1
    for place in [np.s_[:-1, :-1], np.s_[1:, 1:], np.s_[:0:-1, :-1]]:
        memory = whole_numbers(rng, (size + 1, size + 1), "float64")
        operands, expected = [memory[:-1, :-1]] * count, memory.copy()
        expected[place] = alpha * np.einsum(subscripts, *operands, optimize=True) + beta * memory[place]
        st.einsum(subscripts, *operands, out=memory[place], alpha=alpha, beta=beta)
        assert_array_equal(memory, expected)


def test_a_cached_call_notices_a_new_overlap():
    a = A[:, :2].copy()
    expected = st.einsum("ij,jk", a, a, out=np.empty((2, 2)))
    assert_array_equal(st.einsum("ij,jk", a, a, out=a), expected)


@pytest.mark.parametrize("size", [2, 70])
@pytest.mark.parametrize("dtype", ["float16", "float32", "complex128", "longdouble", "object"])
@pytest.mark.parametrize("depth", [0, 1, 300])
def test_alpha_and_beta(size, depth, dtype, rng):
    a, b, old = (whole_numbers(rng, shape, dtype) for shape in [(size, depth), (depth, size), (size, size)])
    product = np.einsum("ij,jk", a, b)
    for alpha, beta in [(0.5, 0), (1, 0.25), (0, 2), (-1, 1), *[(1j, 2 - 1j)] * (dtype == "complex128")]:
        out = old.copy() if beta else np.full_like(old, np.nan)  # which must not be read
        st.einsum("ij,jk", a, b, out=out, alpha=alpha, beta=beta)
        assert_array_equal(out, alpha * product + beta * old)
    assert_array_equal(st.einsum("ij,jk", a, b, alpha=-2), -2 * product, strict=True)


@pytest.mark.parametrize(
    ("dtype", "scale", "error"),
    [
        ("int64", 0.5, TypeError),
        ("float64", 1j, TypeError),
        ("bool", 2, TypeError),
        ("int8", 128, OverflowError),
        ("uint8", -1, OverflowError),
        ("float64", "2", TypeError),
        ("float64", None, TypeError),
        ("float64", [2], TypeError),
    ],
)
@pytest.mark.parametrize("name", ["alpha", "beta"])
def test_a_scale_must_fit_the_dtype(dtype, scale, error, name):
    out = ones(2, dtype)
    with pytest.raises(error):
        st.einsum("i,i->i", np.zeros(2, dtype), np.zeros(2, dtype), out=out, **{name: scale})
    assert out.all()


def test_out_of_another_dtype():
    narrow = np.empty((2, 4), np.int16)
    assert_array_equal(st.einsum("ij,jk", A / 4, B, out=narrow, casting="unsafe"), np.trunc(A @ B / 4))
    assert_array_equal(st.einsum("ij,jk", A, B, out=np.empty((2, 4), ">c16")), A @ B)
    # The result is rounded or wrapped to `dtype` on its way to a wider `out`.
    bytes_ = np.full(3, 100, np.int8)
    assert st.einsum("i,i", bytes_, bytes_, dtype=np.int8, out=np.empty((), np.int64)) == 48


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("ij,jk", A, C), "label 'j' has extent 4 in operand 1, but 3 in operand 0"),
        ((A, [7, 99], C, [99, 8]), "label 99 has extent 4 in operand 1, but 3 in operand 0"),
        (("...,...", A, B), "axis -2 of the ellipsis has extent 3 in operand 1, but 2 in operand 0"),
        (("ii", A), "operand 0 has no diagonal for label 'i': its extents are 2 and 3"),
        (("ii", A[:1]), "its extents are 1 and 3"),
        (("i,i", ones(0), ones(2)), "extent 2 in operand 1, but 0"),
        (("ij,j", A, B), "operand 1 has 2 axes, but 1 labels"),
        (("ij,jk", A), r"for 2 operand\(s\), but 1"),
        (("ij",), r"for 1 operand\(s\), but 0"),
        (("ij->k", A), "label 'k' is in no operand"),
        (("ij->i->j", A), "more than one output"),
        (("ij->i,j", A), "more than one output"),
        (("i1", A), "'1' is not a letter.* position 1"),
        (("i\0j", A), "not a letter"),
        (("i..j", A), "not part of an ellipsis"),
        (("...i...", A), "more than one ellipsis"),
        (("ij-", A), "not part of '->'"),
        ((), "needs subscripts"),
    ],
)
def test_bad_subscripts_and_extents(arguments, message):
    with pytest.raises(ShapeError, match=message):
        st.einsum(*arguments)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"out": ones((4, 2))}, ShapeError, r"out has shape \(4, 2\), but must have shape \(2, 4\)"),
        ({"out": ones((1, 2, 4))}, ShapeError, "out has shape"),
        ({"out": ones((2, 4), "f4")}, TypeError, "cannot cast the result to out"),
        ({"out": ones((2, 4), "c16"), "dtype": "f8", "beta": 1}, TypeError, "old values of out"),
        ({"out": np.broadcast_to(ones((2, 4)), (2, 4))}, ValueError, "read-only"),
        ({"out": as_strided(ones(4), (2, 4), (0, 8))}, ValueError, "share memory"),
        ({"out": [[1] * 4] * 2}, TypeError, "NumPy array"),
        ({"out": None, "beta": 1}, ValueError, "needs an out"),
        ({"dtype": "U3"}, TypeError, "cannot compute in"),
        ({"dtype": "c16", "casting": "no"}, TypeError, "operand 0"),
        ({"order": "Z"}, ValueError, "order"),
        ({"casting": "any"}, ValueError, "casting"),
        ({"optimize": "best"}, ValueError, "optimize"),
        ({"optimize": [0, 1, 2]}, TypeError, "optimize"),
        ({"memory_limit": -1}, ValueError, "memory_limit"),
        ({"memory_limit": np.nan}, ValueError, "memory_limit"),
        ({"memory_limit": "1GB"}, TypeError, "memory_limit"),
        ({"progress": True}, TypeError, "progress"),
        ({"conj": [2]}, ValueError, "there are 2 operands"),
        ({"conj": [True, False]}, TypeError, "positions"),
    ],
)
def test_a_refused_call_leaves_out_untouched(options, error, message):
    options = {"out": ones((2, 4))} | options
    with pytest.raises(error, match=message):
        st.einsum("ij,jk", A, B, **options)
    assert options["out"] is None or np.all(np.equal(options["out"], 1))


@pytest.mark.parametrize("dtype", ["U2", "M8[s]", "m8[s]", "i4,i4", np.dtypes.StringDType()])
def test_arrays_that_are_not_numbers(dtype):
    with pytest.raises(TypeError):
        st.einsum("i,i", np.zeros(2, dtype), np.zeros(2, dtype))


def test_tensordot(rng):
    for _ in range(300):
        summed, rest_a, rest_b = (list(rng.integers(0, 4, rng.integers(3))) for _ in range(3))
        a = whole_numbers(rng, rest_a + summed, rng.choice(["int8", "bool", "float32", "object"]))
        b = whole_numbers(rng, summed + rest_b, rng.choice(["bool", "int64", "complex64"]))
        order_a, order_b = rng.permutation(a.ndim), rng.permutation(b.ndim)
        axes = np.argsort(order_a)[len(rest_a) :] - a.ndim, np.argsort(order_b)[: len(summed)]
        for arguments in [(a, b, len(summed)), (a.transpose(order_a), b.transpose(order_b), axes)]:
            got = st.tensordot(*arguments)
            assert type(got) is np.ndarray
            assert got.flags.c_contiguous
            if a.dtype != object or a.size:  # NumPy's empty sum of objects is None
                assert_array_equal(got, np.tensordot(*arguments), strict=True)
    assert_array_equal(st.tensordot(A.tolist(), B, axes=(1, 0)), A @ B)
    assert st.tensordot(A, A) == 55


@pytest.mark.parametrize(
    ("axes", "error"),
    [
        (3, ShapeError),
        ((0, 0), ShapeError),
        (([1, -1], [0, 0]), ShapeError),
        (([1], []), ShapeError),
        ((2, 0), np.exceptions.AxisError),
        (1.0, TypeError),
    ],
)
def test_tensordot_refuses(axes, error):
    with pytest.raises(error):
        st.tensordot(A, B, axes)


@pytest.mark.parametrize(
    "elements", [["a", "b"], [datetime.timedelta(1), datetime.timedelta(2)], [(1,), (2, 3)]], ids=repr
)
def test_tensordot_of_objects_that_cannot_be_added_to_zero(elements):
    array = np.empty(2, object)
    array[:] = elements
    assert st.tensordot(array, [2, 3], 1)[()] == elements[0] * 2 + elements[1] * 3


@pytest.mark.parametrize("dtype", ["m8[s]", "bfloat16", "float8_e5m2"])
def test_tensordot_of_other_dtypes(dtype):
    pytest.importorskip("ml_dtypes")
    a, b = np.arange(4).reshape(2, 2).astype(dtype), np.eye(2, dtype=int).astype(dtype)
    assert_array_equal(st.tensordot(a, b, 1), np.tensordot(a, b, 1), strict=True)


def test_tensordot_does_not_broadcast():
    with pytest.raises(ShapeError, match="of extent 1, with axis 0 of b, of extent 3"):
        st.tensordot(A[:, :1], B, 1)


def test_transpose():
    cube = np.arange(24).reshape(2, 3, 4)
    for axes in [None, (1, 2, 0), [-1, 0, 1]]:
        assert st.transpose(cube, axes).__array_interface__ == cube.transpose(axes).__array_interface__


def test_numpy_can_follow_our_paths(rng):
    for _ in range(300):
        case = random_case(rng, 3_000, ["float64"], ["C"])
        path, report = st.einsum_path(case.subscripts, *case.operands)
        assert case.subscripts in report
        for einsum in st.einsum, np.einsum:
            assert_array_equal(einsum(case.subscripts, *case.operands, optimize=path), case.exact("f8"))


def test_a_path_takes_the_cheap_order():
    arguments = "ij,jk,kl->il", ones((500, 500)), ones((500, 500)), ones((500, 2))
    path, report = st.einsum_path(*arguments)
    assert path == ["einsum_path", (1, 2), (0, 1)]
    assert "Optimized FLOP count:  2,000,000" in report
    assert st.einsum_path(*arguments, optimize=("greedy", 999))[0] == path
    assert st.einsum_path(*arguments, optimize=False)[0] == ["einsum_path", (0, 1, 2)]


def test_a_path_needs_no_memory_for_the_arrays():
    huge = np.broadcast_to(0.0, (10**9, 10**9))
    assert st.einsum_path("ij,jk,k->i", huge, huge, huge[0])[0] == ["einsum_path", (1, 2), (0, 1)]
    assert "about 1e36" in st.einsum_path("ij,jk,kl", huge, huge, huge, optimize=False)[1]
