"""Gradients against PyTorch and finite differences, always from a random upstream gradient."""

import gc
import itertools
import re
import weakref

import numpy as np
import pytest
from numpy import ones
from numpy.testing import assert_allclose, assert_array_equal

import shapetools as st
from shapetools import ShapeError
from tests.random_einsums import LAYOUTS, random_case, whole_numbers

# The kinds of call whose gradients other libraries have got wrong.
CASES = [
    ("ii->", [(2, 2)]),
    ("ii->i", [(3, 3)]),
    ("iji->j", [(3, 2, 3)]),
    ("nd,nn->d", [(2, 2), (2, 2)]),
    ("iij,jkk,ll->i", [(9, 9, 8), (8, 7, 7), (5, 5)]),
    ("abcd->bd", [(3, 2, 3, 2)]),
    ("ab,cd->b", [(30, 2), (3, 20)]),
    ("ij->ji", [(2, 3)]),
    ("...ij,...jk->...ik", [(2, 3, 3), (3, 4)]),
    ("...ij,...jk->...ik", [(1, 3, 3), (4, 3, 2)]),
    ("bnij,bnjc->bnic", [(1, 1, 5, 3), (1, 1, 3, 2)]),
    ("i,i->i", [(1,), (3,)]),
    ("i,i->", [(1,), (3,)]),
    ("ab,bc,ad->acd", [(1, 2), (2, 2), (3, 4)]),
    ("i...->i", [(2, 3, 2)]),
    (",", [(), ()]),
    (",ij", [(), (2, 3)]),
    ("ij,jk->ik", [(5, 0), (0, 4)]),
    ("ij,jk->ik", [(0, 2), (2, 4)]),
    ("i,i,jj->", [(0,), (1,), (2, 2)]),
    ("ea,fb,abcd,gc,hd->efgh", [(3, 4), (2, 4), (4, 4, 4, 4), (3, 4), (2, 4)]),
]
every_case = pytest.mark.parametrize(("subscripts", "shapes"), CASES)


def torch_gradients(subscripts, upstream, operands):
    torch = pytest.importorskip("torch")
    dtype = torch.from_numpy(np.zeros(1, np.result_type(*operands))).dtype
    leaves = [
        torch.tensor(x.astype(x.dtype.newbyteorder("="), order="C"), requires_grad=True) for x in operands
    ]
    result = torch.einsum(subscripts, *(leaf.to(dtype) for leaf in leaves))
    return [x.numpy(force=True).copy() for x in torch.autograd.grad(result, leaves, torch.tensor(upstream))]


def problem(rng, subscripts, shapes, dtype="float64"):
    """Operands, an upstream gradient, and the right gradients."""
    operands = [whole_numbers(rng, shape, dtype) for shape in shapes]
    upstream = whole_numbers(rng, st.einsum_shape(subscripts, *shapes), dtype)
    return operands, upstream, torch_gradients(subscripts, upstream, operands)


def both_ways(subscripts, operands, **options):
    """A pullback, and `einsum_backward` in the form of one."""
    yield st.einsum_vjp(subscripts, *operands, **options)[1]
    yield lambda upstream, **more: st.einsum_backward(subscripts, upstream, *operands, **options, **more)


def assert_gradients(got, expected):
    assert type(got) is tuple
    for gradient, wanted in zip(got, expected, strict=True):
        if wanted is None:
            assert gradient is None
        else:
            assert_array_equal(gradient, wanted, strict=True)


@every_case
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_against_torch(subscripts, shapes, dtype, rng):
    operands, upstream, expected = problem(rng, subscripts, shapes, dtype)
    for pullback in both_ways(subscripts, operands):
        first, again = pullback(upstream), pullback(upstream)
        assert_gradients(first, expected)
        assert_gradients(again, expected)
        for gradient in first:
            assert type(gradient) is np.ndarray
            assert gradient.flags.owndata
            assert gradient.flags.writeable


@pytest.mark.filterwarnings("ignore:Casting complex values to real")
def test_random_calls_against_torch(rng):
    for _ in range(500):
        case = random_case(rng, 20_000, ["float64", "complex128"], LAYOUTS)
        result, pullback = st.einsum_vjp(case.subscripts, *case.operands)
        upstream = whole_numbers(rng, result.shape, result.dtype.newbyteorder("="))
        assert_gradients(pullback(upstream), torch_gradients(case.subscripts, upstream, case.operands))


@every_case
@pytest.mark.parametrize("unit", [0, 1j])
def test_against_finite_differences(subscripts, shapes, unit, rng):
    def draw(shape):
        return np.asarray(rng.standard_normal(shape) + unit * rng.standard_normal(shape))

    operands, upstream = [draw(shape) for shape in shapes], draw(st.einsum_shape(subscripts, *shapes))
    for index, gradient in enumerate(st.einsum_backward(subscripts, upstream, *operands)):
        step = 1e-4 * draw(shapes[index])
        losses = []
        for moved in operands[index] + step, operands[index] - step:
            result = np.einsum(subscripts, *operands[:index], moved, *operands[index + 1 :], optimize=True)
            losses.append(np.vdot(upstream, result).real)
        assert_allclose(np.vdot(gradient, step).real, (losses[0] - losses[1]) / 2, rtol=1e-6, atol=1e-10)


def test_the_complex_convention():
    assert_gradients(
        st.einsum_backward("i,i", 1, [1 + 2j], [3 + 4j]), [np.array([3 - 4j]), np.array([1 - 2j])]
    )


@every_case
def test_buffers_are_overwritten_or_added_to(subscripts, shapes, rng):
    operands, upstream, expected = problem(rng, subscripts, shapes)
    for pullback in both_ways(subscripts, operands):
        buffers = [np.full(shape, np.nan) for shape in shapes]
        got = pullback(upstream, out=buffers)
        assert all(gradient is buffer for gradient, buffer in zip(got, buffers, strict=True))
        assert_gradients(got, expected)
        for buffer in buffers:
            buffer += 5
        assert_gradients(pullback(upstream, out=buffers, accumulate=True), [2 * x + 5 for x in expected])


@every_case
def test_needs_skips_gradients(subscripts, shapes, rng):
    operands, upstream, expected = problem(rng, subscripts, shapes)
    for pullback in both_ways(subscripts, operands):
        for needs in [*np.eye(len(shapes), dtype=bool), [False] * len(shapes)]:
            buffers = [
                None if need else np.full(x.shape, 7.0) for need, x in zip(needs, operands, strict=True)
            ]
            wanted = [x if need else None for need, x in zip(needs, expected, strict=True)]
            assert_gradients(pullback(upstream, needs=needs, out=buffers), wanted)
            assert all((buffer == 7).all() for buffer in buffers if buffer is not None)


def test_needs_skips_the_work_too():
    # The gradient of the long operand would take 8 TB.
    long, short = np.broadcast_to(1.0, (10**12, 1)), ones(3)
    assert st.einsum_backward("ij,k->", 1, long[:5], short, needs=[False, True])[1].tolist() == [5, 5, 5]
    upstream = np.broadcast_to(1.0, (10**12, 3))
    assert st.einsum_backward("ij,k->ik", upstream, long, short, needs=[False, False]) == (None, None)


@every_case
@pytest.mark.parametrize("accumulate", [False, True])
def test_buffers_may_be_the_operands(subscripts, shapes, accumulate, rng):
    for way, *reused in itertools.product(range(2), repeat=1 + len(shapes)):
        operands, upstream, expected = problem(rng, subscripts, shapes)
        buffers = [x if reuse else None for x, reuse in zip(operands, reused, strict=True)]
        for gradient, buffer in zip(expected, buffers, strict=True):
            if accumulate and buffer is not None:
                gradient += buffer
        pullback = list(both_ways(subscripts, operands))[way]
        assert_gradients(pullback(upstream, out=buffers, accumulate=accumulate), expected)


@pytest.mark.parametrize("size", [3, 70])
@pytest.mark.parametrize("subscripts", ["ij,jk,kl->il", "ii,jk,kl->jl", "ij,ij,ij->ji"])
def test_a_buffer_may_be_the_upstream_gradient(subscripts, size, rng):
    operands, upstream, expected = problem(rng, subscripts, [(size, size)] * 3)
    for pullback in both_ways(subscripts, operands):
        for index in range(3):
            shared = upstream.copy()
            assert_gradients(
                pullback(shared, out=[shared if at == index else None for at in range(3)]), expected
            )


def test_one_array_passed_twice(rng):
    x, upstream = whole_numbers(rng, (2, 40, 40), "float64")
    expected = [upstream @ x.T, x.T @ upstream]
    assert_gradients(st.einsum_backward("ij,jk", upstream, x, x), expected)
    total = np.zeros_like(x)
    st.einsum_backward("ij,jk", upstream, x, x, out=(total, total), accumulate=True)
    assert_array_equal(total, sum(expected))
    with pytest.raises(ValueError, match="needs accumulate=True"):
        st.einsum_backward("ij,jk", upstream, x, x, out=(total, total))
    interleaved = np.empty((40, 40, 2))
    buffers = interleaved[..., 0], interleaved[..., 1]
    assert_gradients(st.einsum_backward("ij,jk", upstream, x, x, out=buffers), expected)


def test_sublists_lists_paths_and_a_broadcast_upstream(rng):
    subscripts = "ij,jk,kl->il"
    (a, b, c), _, _ = problem(rng, subscripts, [(20, 30), (30, 40), (40, 5)])
    upstream = np.broadcast_to(np.arange(5.0), (20, 5))
    expected = torch_gradients(subscripts, upstream, [a, b, c])
    sublists = a, [0, 100], b.tolist(), [100, 2], c, [2, 3], [0, 3]
    assert_gradients(st.einsum_vjp(*sublists)[1](upstream), expected)
    assert_gradients(st.einsum_backward(upstream.tolist(), *sublists), expected)
    for optimize in ["einsum_path", (0, 2), (0, 1)], ["einsum_path", (0, 1, 2), (0,)], ("greedy", 0):
        for pullback in both_ways(subscripts, [a, b, c], optimize=optimize):
            assert_gradients(pullback(upstream), expected)


def test_dtypes_of_gradients():
    operands = [ones(3, dtype) for dtype in ["float16", ">f4", "complex64", "int32", "bool"]]
    gradients = st.einsum_backward("i,i,i,i,i->i", np.full(3, 2 + 1j), *operands)
    assert [x.dtype for x in gradients] == ["float16", "float32", "complex64", "complex128", "complex128"]
    assert [x[0] for x in gradients] == [2, 2, 2 + 1j, 2 + 1j, 2 + 1j]
    assert_gradients(st.einsum_backward("i,i", 2, [1, 2], [3, 4]), [np.array([6, 8]), np.array([2, 4])])


def chain(rng, length, size, dtype="float64"):
    matrices = [np.eye(size, dtype=dtype)[rng.permutation(size)] for _ in range(length)]
    return matrices, [entry for k, matrix in enumerate(matrices) for entry in (matrix, [k, k + 1])]


def test_a_pullback_outlives_changes_round_it(rng):
    matrices, arguments = chain(rng, 4, 200, "float32")
    upstream = whole_numbers(rng, (200, 200), "float32")
    expected = torch_gradients("ab,bc,cd,de", upstream, matrices)
    _, pullback = st.einsum_vjp(*arguments)
    st.einsum_vjp(*chain(rng, 4, 200, "float32")[1])
    assert_gradients(pullback(upstream), expected)
    assert_gradients(pullback(upstream.astype("float64")), expected)
    st.set_num_threads(st.get_num_threads() + 1)
    assert_gradients(pullback(upstream), expected)


def test_a_long_chain_shares_its_intermediates(rng):
    # One einsum per operand would be a million products.
    matrices, arguments = chain(rng, 1000, 16)
    upstream = whole_numbers(rng, (16, 16), "float64")
    _, pullback = st.einsum_vjp(*arguments)
    assert pullback.nbytes <= 998 * upstream.nbytes
    before, after = np.linalg.multi_dot(matrices[:3]), np.eye(16)
    for matrix in matrices[4:]:
        after = after @ matrix
    assert_array_equal(pullback(upstream)[3], before.T @ upstream @ after.T)


def test_a_pullback_holds_only_what_it_needs():
    a = ones((64, 64))
    assert st.einsum_vjp("ij,jk", a, a)[1].nbytes == 0
    result, pullback = st.einsum_vjp("ij,jk,kl", a, a, a, copy=False)
    assert pullback.nbytes == a.nbytes
    result, a = weakref.ref(result), weakref.ref(a)
    assert result() is None
    assert a() is not None
    gc.disable()
    try:
        del pullback
        assert a() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"upstream": ones((4, 2))}, ShapeError, "grad_out has shape (4, 2), but must have shape (2, 4)"),
        ({"upstream": 1.0}, ShapeError, "grad_out has shape ()"),
        ({"upstream": ones((2, 4), object)}, TypeError, "numeric dtypes"),
        ({"second": ones((4, 3))}, ShapeError, "out[1] has shape (4, 3), but must have shape (3, 4)"),
        ({"second": ones((3, 4), int)}, TypeError, "out[1]"),
        ({"second": ones((3, 4), complex)}, TypeError, "is real"),
        ({"second": ones((3, 4), object)}, TypeError, "numeric dtypes"),
        ({"second": np.broadcast_to(1.0, (3, 4))}, ValueError, "out[1] is read-only"),
        ({"second": False}, TypeError, "out[1] must be a NumPy array"),
        ({"needs": [True]}, ValueError, "needs has 1 entries"),
        ({"needs": True}, TypeError, "needs must be"),
        ({"needs": [0, 2]}, TypeError, "one bool per operand"),
        ({"out": ones((2, 3))}, TypeError, "out must be"),
        ({"out": None, "accumulate": True}, ValueError, "needs an out"),
    ],
)
def test_a_refusal_writes_no_buffer(options, error, message):
    for pullback in both_ways("ij,jk", [ones((2, 3)), ones((3, 4))]):
        first, keywords = np.zeros((2, 3)), dict(options)
        upstream, second = keywords.pop("upstream", ones((2, 4))), keywords.pop("second", None)
        with pytest.raises(error, match=re.escape(message)):
            pullback(upstream, **{"out": (first, second)} | keywords)
        assert not first.any()


def test_a_dtype_from_outside_numpy_is_refused():
    # It can be cast to float64, which the forward pass does, but the kernels cannot read or write it.
    rational = pytest.importorskip("numpy._core._rational_tests").rational
    matrix, foreign = ones((30, 30)), ones((30, 30), int).astype(rational)
    assert st.einsum("ij,jk,kl", matrix, matrix, foreign, dtype=float)[0, 0] == 900
    with pytest.raises(TypeError, match="numeric dtypes"):
        st.einsum_vjp("ij,jk,kl", matrix, matrix, foreign)
    with pytest.raises(TypeError, match="numeric dtypes"):
        st.einsum_backward("ij,jk", matrix, matrix, matrix, out=[foreign, None])
