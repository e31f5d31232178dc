"""The operators' derivatives, in reverse and forward mode, and the short way round the dispatcher.

An einsum is linear in each operand. So the derivatives of it and of its gradients are again einsums and
gradients, with one tensor replaced, and two autograd functions give every order.

They are the operators' Autograd kernels, and like PyTorch's own they serve one level of `torch.func` at a
time. `torch.library.register_autograd` would not do: it has no forward mode, and `torch.func` refuses it.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import compress
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKeySet
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from shapetools._torch.cpu import compute_einsum, compute_gradients, is_plain, may_be_differentiated, spread
from shapetools._torch.operators import EINSUM, EINSUM_BACKWARD, LIBRARY


def einsum(text: str, operands: Sequence[Tensor]) -> Tensor:
    """The operator. The dispatcher takes longer than a small einsum, so a plain call goes round it."""
    result: Tensor
    if is_dynamo_compiling() or not is_plain(operands):
        result = EINSUM(text, list(operands))
    elif may_be_differentiated(operands):
        result = _apply_einsum(compute_einsum, text, *operands)
    else:
        result = compute_einsum(text, operands)
    return result


def _gradients(
    text: str, grad_out: Tensor, operands: Sequence[Tensor], needs: Sequence[bool]
) -> list[Tensor | None]:
    if not any(needs):
        return [None] * len(needs)
    tensors = (grad_out, *operands)
    if is_dynamo_compiling() or not is_plain(tensors):
        gradients = EINSUM_BACKWARD(text, grad_out, list(operands), list(needs))
    elif may_be_differentiated(tensors):
        gradients = _apply_backward(compute_gradients, text, needs, *tensors)
    else:
        gradients = compute_gradients(text, grad_out, operands, needs)
    return spread(gradients, needs)


def _replace(entries: Sequence[Any], index: int, entry: Any) -> list[Any]:
    return [*entries[:index], entry, *entries[index + 1 :]]


def _total(terms: Iterable[Tensor | None]) -> Tensor | None:
    present = [term for term in terms if term is not None]
    return reduce(torch.add, present) if present else None


def _primals(ctx: Any) -> list[Tensor]:
    """The inputs without their tangents, for a `jvp`.

    PyTorch turns forward mode off there, which would make an outer `jvp` of it silently zero. It can be
    turned on again once this level's tangents are gone.
    """
    return [forward_ad.unpack_dual(tensor, level=0).primal for tensor in ctx.saved_tensors]


class Einsum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, compute: Callable[..., Tensor], text: str, *operands: Tensor) -> Tensor:
        ctx.text, needs = text, ctx.needs_input_grad[2:]
        ctx.set_materialize_grads(False)
        ctx.save_for_forward(*operands)
        saved: Sequence[Tensor | None] = operands
        if needs.count(True) == 1:
            # No gradient depends on this operand. As with `torch.einsum`, it may then be freed or changed.
            index = needs.index(True)
            ctx.unsaved = operands[index].shape, operands[index].dtype
            saved = _replace(operands, index, None)
        ctx.save_for_backward(*saved)
        return compute(text, operands)

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad_out is None:
            return (None,) * len(ctx.needs_input_grad)
        operands = [_stand_in(grad_out.device, *ctx.unsaved) if x is None else x for x in ctx.saved_tensors]
        return None, None, *_gradients(ctx.text, grad_out, operands, ctx.needs_input_grad[2:])

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensor | None:
        with forward_ad._set_fwd_grad_enabled(True):
            operands = _primals(ctx)
            return _total(
                einsum(ctx.text, _replace(operands, index, tangent))
                for index, tangent in enumerate(tangents[2:])
                if tangent is not None
            )


def _stand_in(device: torch.device, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """An operand whose values do not matter, in the memory of one element."""
    return torch.ones((), dtype=dtype, device=device).expand(size=shape)


class EinsumGradients(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, compute: Callable[..., list[Tensor]], text: str, needs: Sequence[bool], *tensors: Tensor
    ) -> tuple[Tensor, ...]:
        ctx.text, ctx.needs = text, needs
        ctx.set_materialize_grads(False)
        ctx.save_for_forward(*tensors)
        ctx.save_for_backward(*tensors)
        return tuple(compute(text, tensors[0], tensors[1:], needs))

    @staticmethod
    def backward(ctx: Any, *directions: Tensor | None) -> tuple[Tensor | None, ...]:
        grad_out, *operands = ctx.saved_tensors
        grad_out_is_needed, *needs = ctx.needs_input_grad[3:]
        totals: list[Tensor | None] = [None] * (1 + len(operands))
        for index, direction in enumerate(spread(directions, ctx.needs)):
            if direction is not None:
                replaced = _replace(operands, index, direction)
                of_grad_out = einsum(ctx.text, replaced) if grad_out_is_needed else None
                of_operands = _gradients(ctx.text, grad_out, replaced, _replace(needs, index, False))
                totals = list(map(_total, zip(totals, [of_grad_out, *of_operands], strict=True)))
        return None, None, None, *totals

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor, ...]:
        with forward_ad._set_fwd_grad_enabled(True):
            tensors = _primals(ctx)
            totals: list[Tensor | None] = [None] * len(ctx.needs)
            for index, tangent in enumerate(tangents[3:]):
                if tangent is not None:
                    grad_out, *operands = _replace(tensors, index, tangent)
                    needs = _replace(ctx.needs, index - 1, False) if index else ctx.needs
                    terms = _gradients(ctx.text, grad_out, operands, needs)
                    totals = list(map(_total, zip(totals, terms, strict=True)))
            wanted = compress(zip(totals, tensors[1:], strict=True), ctx.needs)
            return tuple(torch.zeros_like(operand) if total is None else total for total, operand in wanted)


# `Function.apply` would hand the call to `torch.func`, which has already dispatched it to one level.
_apply_einsum: Callable[..., Tensor] = super(torch.autograd.Function, Einsum).apply
_apply_backward: Callable[..., Sequence[Tensor]] = super(torch.autograd.Function, EinsumGradients).apply


def _below_autograd(operator: Any, keys: DispatchKeySet) -> Callable[..., Any]:
    """The rest of the dispatch. A function's `forward` turns off the modes that the outer levels need."""
    reverse_mode, forward_mode = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()

    def compute(*arguments: Any) -> Any:
        with (
            torch.set_grad_enabled(reverse_mode),
            forward_ad._set_fwd_grad_enabled(forward_mode),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            return operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

    return compute


def _einsum_kernel(keys: DispatchKeySet, text: str, operands: Sequence[Tensor]) -> Tensor:
    with enable_single_level_autograd_function():
        return _apply_einsum(_below_autograd(EINSUM, keys), text, *operands)


def _backward_kernel(
    keys: DispatchKeySet, text: str, grad_out: Tensor, operands: Sequence[Tensor], needs: Sequence[bool]
) -> list[Tensor]:
    with enable_single_level_autograd_function():
        return list(_apply_backward(_below_autograd(EINSUM_BACKWARD, keys), text, needs, grad_out, *operands))


LIBRARY.impl("einsum", _einsum_kernel, "Autograd", with_keyset=True)
LIBRARY.impl("einsum_backward", _backward_kernel, "Autograd", with_keyset=True)
