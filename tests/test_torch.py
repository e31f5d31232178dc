"""`shapetools.interop.torch`, against PyTorch's own einsum and its numerical checks."""

from functools import partial
from unittest import mock

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import shapetools as st
from shapetools.interop.torch import einsum
from tests.test_gradients import CASES


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def leaves(*shapes, dtype=torch.float64):
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize(("subscripts", "shapes"), CASES)
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_first_and_second_derivatives(subscripts, shapes, dtype):
    operands, function = leaves(*shapes, dtype=dtype), partial(einsum, subscripts)
    assert_close(function(*operands), torch.einsum(subscripts, *operands))
    is_large = sum(operand.numel() for operand in operands) > 100
    assert gradcheck(function, operands, fast_mode=is_large)
    assert gradgradcheck(function, operands, fast_mode=is_large)


def test_real_and_complex_operands_of_which_one_is_constant():
    (real,), (complex_,), constant = leaves((2, 3)), leaves((3, 3), dtype=torch.complex128), torch.arange(3)
    function = lambda a, b: einsum("ij,jk,k->ik", a, b.conj(), constant)  # noqa: E731
    assert gradcheck(function, (real, complex_))
    assert gradgradcheck(function, (real, complex_))


def test_third_derivatives_of_a_repeated_operand():
    (x,), weights = leaves((3, 3)), torch.randn(3, 3, dtype=torch.float64)

    def third(function):
        value = function("ij,jk,kl,li->", x, x, x, x)
        for _ in range(3):
            (gradient,) = torch.autograd.grad(value, x, create_graph=True)
            value = (gradient * weights).sum()
        return gradient

    assert_close(third(einsum), third(torch.einsum))


def test_calling_forms():
    a, b = leaves((2, 3), (3, 4))
    for arguments in [("ij,jk", [a, b]), (a, [0, 1], b, [1, 2]), (a, [..., 1], b, [1, 2], [..., 2])]:
        assert_close(einsum(*arguments), a @ b)
    with torch.inference_mode():
        assert not einsum("ij,jk", a, b).requires_grad
    for dtype in torch.float16, torch.int32:
        assert_close(einsum("i,i", *[torch.arange(4, dtype=dtype)] * 2), torch.tensor(14, dtype=dtype))


def test_operands_are_not_copied():
    a, b = leaves((6, 4), (3, 4))
    with mock.patch.object(st, "einsum_vjp", wraps=st.einsum_vjp) as spy:
        einsum("ij,jk", a[::2], b.T)
    assert [array.ctypes.data for array in spy.call_args.args[1:]] == [a.data_ptr(), b.data_ptr()]


def test_backward_through_a_sum_and_a_retained_graph():
    operands = leaves((20, 30), (30, 40), (40, 5))
    expected = torch.autograd.grad(torch.einsum("ij,jk,kl", *operands).sum(), operands)
    loss = einsum("ij,jk,kl", *operands).sum()
    for retain_graph in True, False:
        assert_close(torch.autograd.grad(loss, operands, retain_graph=retain_graph), expected)


def test_writes_in_place_are_safe():
    x = leaves((3, 3))[0] * 1
    before = x.clone()
    einsum("ii->i", x).zero_()
    assert_close(x, before)
    result = einsum("ij,ij", x, x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.backward()


def test_refusals():
    vector = torch.ones(2)
    with pytest.raises(ValueError, match="CPU only, but operand 1 is on meta"):
        einsum("i,i", vector, vector.to("meta"))
    with pytest.raises(TypeError, match="operand 1 must be a Tensor"):
        einsum("i,i", vector, vector.numpy())
    with pytest.raises(TypeError, match="BFloat16"):
        einsum("i,i", vector, vector.bfloat16())
    with pytest.raises(st.ShapeError, match="label 'i'"):
        einsum("i,i", vector, torch.ones(3))
