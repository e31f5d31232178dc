"""`shapetools.interop.torch`, against PyTorch's own einsum and its numerical checks."""

import weakref
from functools import partial
from itertools import product
from unittest import mock

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.autograd.graph import allow_mutation_on_saved_tensors, saved_tensors_hooks
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import shapetools as st
from shapetools._runtime.pool import limit_this_thread
from shapetools._torch import autograd, cpu
from shapetools.interop.torch import einsum
from tests.processes import output_of
from tests.random_einsums import random_case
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
    sizes = [operand.numel() for operand in operands]
    options = {"fast_mode": sum(sizes) > 20, "check_batched_grad": all(sizes)}
    assert gradcheck(function, operands, check_forward_ad=True, **options)
    assert gradgradcheck(function, operands, check_fwd_over_rev=True, **options)


def test_random_calls_with_some_gradients(rng):
    for _ in range(150):
        case = random_case(rng, 500, [rng.choice(["float64", "complex128"])], layouts=["C", "F"])
        operands = [torch.tensor(x, requires_grad=bool(rng.integers(2))) for x in case.operands]
        wanted = [operand for operand in operands if operand.requires_grad]
        got, expected = (function(case.subscripts, *operands) for function in (einsum, torch.einsum))
        assert_close(got, expected, msg=str(case))
        if wanted:
            upstream = torch.randn_like(expected)
            assert_close(*(torch.autograd.grad(y, wanted, upstream) for y in (got, expected)), msg=str(case))


def test_real_and_complex_operands_of_which_one_is_constant():
    (real,), (complex_,), constant = leaves((2, 3)), leaves((3, 3), dtype=torch.complex128), torch.arange(3)
    function = lambda a, b: einsum("ij,jk,k->ik", a, b.conj(), constant)  # noqa: E731
    assert gradcheck(function, (real, complex_), check_forward_ad=True)
    assert gradgradcheck(function, (real, complex_), check_fwd_over_rev=True)


def test_lazily_conjugated_negated_and_zero_tensors():
    (z,) = leaves((3, 3), dtype=torch.complex128)
    for x in z.conj(), z.conj().imag, torch._efficientzerotensor((3, 3), dtype=z.dtype):
        assert x.is_conj() or x.is_neg() or x._is_zerotensor()
        assert_close(einsum("ij,jk", x, x.T), x @ x.T)
    upstream = z.detach().conj()
    assert_close(*(torch.autograd.grad(y, z, upstream) for y in (einsum("ij,jk", z, z), z @ z)))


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
    for subscripts in b"ij,jk", np.str_("ij,jk"):
        assert_close(einsum(subscripts, a, b), a @ b)
    with torch.inference_mode():
        assert not einsum("ij,jk", a, b).requires_grad
    for dtype in torch.float16, torch.int32:
        assert_close(einsum("i,i", *[torch.arange(4, dtype=dtype)] * 2), torch.tensor(14, dtype=dtype))


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int32])
def test_integer_sums_widen_where_torchs_do(dtype):
    x = torch.full((3, 300), 100).to(dtype)
    for subscripts in "ij->i", "ij->", "ij->ji", "ij,ij->ij", "ij,kl->ik":
        operands = [x] * (subscripts.count(",") + 1)
        assert_close(einsum(subscripts, *operands), torch.einsum(subscripts, *operands))


def test_mixed_dtypes_are_promoted_as_in_numpy():
    names = ["bool", "uint8", "int8", "int64", "float16", "float32", "complex64"]
    for pair in product(names, repeat=2):
        got = einsum("i,i", *(torch.ones(2, dtype=getattr(torch, name)) for name in pair))
        assert_close(got, torch.tensor(np.einsum("i,i", *(np.ones(2, name) for name in pair))))
    for other, common in [("int8", "bfloat16"), ("float16", "float32"), ("float64", "float64")]:
        got = einsum("i,i", torch.ones(2).bfloat16(), torch.ones(2, dtype=getattr(torch, other)))
        assert_close(got, torch.tensor(2, dtype=getattr(torch, common)))


def test_bfloat16_is_rounded_once():
    # Whole numbers, so that the sums are exact in float32 and far from it in bfloat16.
    exact = [torch.randint(-9, 10, (40, 40)).double().requires_grad_() for _ in range(3)]
    narrow = [x.detach().bfloat16().requires_grad_() for x in exact]
    got, expected = einsum("ij,jk,kl", *narrow), torch.einsum("ij,jk,kl", *exact)
    assert_close(got, expected.bfloat16(), rtol=0, atol=0)
    (got.sum() + expected.sum()).backward()
    assert_close([x.grad for x in narrow], [x.grad.bfloat16() for x in exact], rtol=0, atol=0)


@pytest.mark.parametrize("other", ["bool", "uint8", "int16", "int64", "float16", "float32", "complex64"])
def test_bfloat16_has_gradients_beside_another_dtype(other):
    x, y = torch.arange(6.0).bfloat16().requires_grad_(), torch.tensor([1, 0, 1]).to(getattr(torch, other))
    result = einsum("i,j->", x, y)
    assert result.item() == 30
    result.real.backward()
    assert_close(x.grad, torch.full_like(x, 2))


def test_bfloat16_under_autocast_needs_no_ml_dtypes():
    code = """
import sys
sys.modules["ml_dtypes"] = None
import torch
from shapetools._contraction import job
from shapetools.interop.torch import einsum
x, w = torch.ones(1, 600), torch.ones(500, 600, requires_grad=True)
with job.watch() as jobs, torch.autocast("cpu", torch.bfloat16):
    result = einsum("ik,jk->ij", x, w)
result.sum().backward()
print(result.dtype, result.unique().item(), w.grad.unique().item(), "bfloat16" in jobs[0]["narrow"])
"""
    assert output_of("-c", code) == "torch.bfloat16 600.0 1.0 True\n"


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_a_plain_call_copies_nothing_and_goes_round_the_dispatcher(dtype):
    a, b = (x.detach().to(dtype).requires_grad_() for x in leaves((6, 4), (3, 4)))
    with (
        mock.patch.multiple(autograd, EINSUM=None, EINSUM_BACKWARD=None),
        mock.patch.object(cpu, "einsum", wraps=st.einsum) as forward,
        mock.patch.object(cpu, "einsum_backward", wraps=st.einsum_backward) as backward,
    ):
        result = einsum("ij,jk", a[::2], b.T)
        result.sum().backward()
    for call in forward.call_args, backward.call_args:
        assert [array.ctypes.data for array in call.args[-2:]] == [a.data_ptr(), b.data_ptr()]
    assert forward.call_args.kwargs["out"].ctypes.data == result.data_ptr()


def test_torchs_thread_limit_holds_during_a_call_only():
    (x,), limits, threads = leaves((3,)), [], torch.get_num_threads()

    def note_the_limit(*arguments, **options):
        limits.append(limit_this_thread(0))

    try:
        with mock.patch.multiple(cpu, einsum=note_the_limit, einsum_backward=note_the_limit):
            for count in 1, 3:
                torch.set_num_threads(count)
                einsum("i,i", x, x).backward()
    finally:
        torch.set_num_threads(threads)
    assert limits == [1, 1, 3, 3]
    with pytest.raises(st.ShapeError):
        einsum("i,i", x, x[:2])
    assert limit_this_thread(0) == 0


def test_one_backward_call_serves_every_operand():
    operands = leaves(*[(2, 2)] * 60)
    arguments = [entry for at, operand in enumerate(operands) for entry in (operand, [at, at + 1])]
    with mock.patch.object(cpu, "einsum_backward", wraps=st.einsum_backward) as backward:
        gradients = torch.autograd.grad(einsum(*arguments, []), operands)
    assert backward.call_count == 1
    assert_close(gradients, torch.autograd.grad(torch.linalg.multi_dot(operands).sum(), operands))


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


def test_an_operand_that_no_gradient_reads_may_change():
    (x,), weights = leaves((3,)), torch.arange(3.0, dtype=torch.float64)
    hidden = x * 1
    result = einsum("i,i", hidden, weights)
    hidden.relu_()
    assert_close(torch.autograd.grad(result, x)[0], weights)


def test_an_operand_whose_memory_moves_before_the_backward_pass():
    (w,), x = leaves((100_000,)), torch.randn(100_000, dtype=torch.float64)
    result, address = einsum("i,i->", w, x), x.data_ptr()
    assert x.share_memory_().data_ptr() != address
    _reuses_the_old_memory = torch.zeros_like(x)
    result.backward()
    assert_close(w.grad, x)


@pytest.mark.parametrize(
    "keeping_copies", [allow_mutation_on_saved_tensors, lambda: saved_tensors_hooks(torch.clone, lambda x: x)]
)
def test_the_backward_pass_reads_what_the_hooks_saved(keeping_copies):
    w, v = leaves((3,), (3,))
    x = torch.tensor([1.0, 2, 3], dtype=torch.float64)
    expected = x * v, x * w
    with keeping_copies():
        result = einsum("i,i,i->", w, x, v)
        x.mul_(0)
        assert_close(torch.autograd.grad(result, (w, v)), expected)


def test_every_storage_stays_resizable():
    x, w = torch.ones(3), torch.ones(3, requires_grad=True)
    plain, tracked, upstream = einsum("i,i->i", x, x), einsum("i,i->i", x, w), torch.ones(3)
    tracked.backward(upstream)
    for tensor in x, w, plain, tracked, upstream, w.grad:
        assert tensor.untyped_storage().resizable()
    assert x.resize_(6).shape == (6,)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointing_keeps_no_activations(use_reentrant):
    x, w = leaves((5, 4), (4, 4))
    storages = []

    def layers(function, x, w):
        for _ in range(10):
            x = function("bi,ij,jk->bk", x, w, w) / 4
            storages.append(weakref.ref(x.untyped_storage()))
        return x.sum()

    loss = checkpoint(partial(layers, einsum), x, w, use_reentrant=use_reentrant)
    assert [storage() for storage in storages] == [None] * 10
    loss.backward()
    assert_close((x.grad, w.grad), torch.autograd.grad(layers(torch.einsum, x, w), (x, w)))


def test_subclasses_meta_tensors_and_another_default_device():
    class Tagged(torch.Tensor):
        pass

    x = torch.randn(2, 3)
    assert type(einsum("ij,kj", x.as_subclass(Tagged), x)) is Tagged
    with torch.device("meta"):
        assert_close(einsum("ij,kj", x, x), x @ x.T)
        ghost = torch.ones(2, 3, requires_grad=True)
    einsum("ij,kj", ghost, ghost).sum().backward()
    assert (ghost.grad.shape, ghost.grad.is_meta) == (x.shape, True)


def test_refusals():
    vector = torch.ones(2)
    with pytest.raises(ValueError, match="CPU only, but operand 1 is on meta"):
        einsum("i,i", vector, vector.to("meta"))
    with pytest.raises(TypeError, match="operand 1 must be a Tensor"):
        einsum("i,i", vector, vector.numpy())
    with pytest.raises(TypeError, match="operand 1 must be a dense tensor"):
        einsum("i,i", vector, vector.to_sparse())
    with pytest.raises(TypeError, match="float8_e5m2, the dtype of operand 1"):
        einsum("i,i", vector, vector.to(torch.float8_e5m2))
    for device in "cpu", "meta":
        for subscripts, shapes in [
            ("i,i", [2, 3]),
            ("ii", [(1, 3)]),
            ("ii", [(3, 1)]),
            ("ij", [2]),
            ("i", []),
        ]:
            with pytest.raises(st.ShapeError):
                einsum(subscripts, *(torch.ones(shape, device=device) for shape in shapes))
    with pytest.raises(st.ShapeError, match="65 axes"):
        einsum("...->", torch.ones([1] * 65))
    for arguments in [(), (vector,)]:
        with pytest.raises(st.ShapeError, match="needs subscripts"):
            einsum(*arguments)
    tail = torch.ones(3)[1:]
    tail.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="freed"):
        einsum("i,i", tail, tail)
