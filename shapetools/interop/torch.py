"""A differentiable einsum for PyTorch's CPU tensors, which shares their memory.

An einsum is linear in each operand. So the derivatives of its gradients are again einsums and gradients,
with one operand replaced, and two autograd functions give derivatives of every order.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

import shapetools
from shapetools._planner.subscripts import split_arguments

Gradients = tuple[Tensor | None, ...]


def _arrays(tensors: Iterable[Tensor]) -> list[Any]:
    # `force` detaches, and copies only a tensor that is lazily conjugated or negated.
    return [tensor.numpy(force=True) for tensor in tensors]


def _tensor(result: Any) -> Tensor:
    array = np.asarray(result)
    # Autograd would not know that a view shares its operand's memory, and would miss writes through it.
    return torch.from_numpy(array if array.flags.owndata else array.copy())


class _Einsum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, text: str, *operands: Tensor) -> Tensor:
        result, ctx.pullback = shapetools.einsum_vjp(text, *_arrays(operands))
        ctx.text = text
        ctx.save_for_backward(*operands)
        return _tensor(result)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Gradients:
        # The intermediates are freed by their first use, as PyTorch's are. A retained graph recomputes them.
        pullback, ctx.pullback = ctx.pullback, None
        return None, *_gradients(ctx.text, ctx.needs_input_grad[1:], upstream, ctx.saved_tensors, pullback)


class _EinsumGradients(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        text: str,
        needs: Sequence[bool],
        pullback: shapetools.Pullback | None,
        upstream: Tensor,
        *operands: Tensor,
    ) -> Gradients:
        ctx.text = text
        ctx.save_for_backward(upstream, *operands)
        ctx.set_materialize_grads(False)
        if pullback is None:
            arrays = shapetools.einsum_backward(text, *_arrays([upstream, *operands]), needs=needs)
        else:
            arrays = pullback(*_arrays([upstream]), needs=needs)
        return tuple(None if array is None else _tensor(array) for array in arrays)

    @staticmethod
    def backward(ctx: Any, *directions: Tensor | None) -> Gradients:
        upstream, *operands = ctx.saved_tensors
        upstream_is_needed, *needs = ctx.needs_input_grad[3:]
        totals: dict[int, Tensor] = {}
        for index, direction in enumerate(directions):
            if direction is None:
                continue
            replaced = [*operands[:index], direction, *operands[index + 1 :]]
            others = [*needs[:index], False, *needs[index + 1 :]]
            of_upstream = einsum(ctx.text, *replaced) if upstream_is_needed else None
            for at, term in enumerate([of_upstream, *_gradients(ctx.text, others, upstream, replaced)]):
                if term is not None:
                    totals[at] = totals[at] + term if at in totals else term
        return None, None, None, *map(totals.get, range(1 + len(operands)))


def _gradients(
    text: str,
    needs: Sequence[bool],
    upstream: Tensor,
    operands: Sequence[Tensor],
    pullback: shapetools.Pullback | None = None,
) -> Gradients:
    return tuple(_EinsumGradients.apply(text, needs, pullback, upstream, *operands))  # type: ignore[no-untyped-call]


def einsum(*arguments: Any) -> Tensor:
    """`torch.einsum` on our kernels: `einsum("ij,jk->ik", a, b)`, or the same with sublists."""
    text, operands, _ = split_arguments(arguments)
    if len(operands) == 1 and isinstance(operands[0], (list, tuple)):
        operands = tuple(operands[0])
    for index, operand in enumerate(operands):
        if not isinstance(operand, Tensor):
            raise TypeError(f"operand {index} must be a Tensor, not {type(operand).__name__}")
        if operand.device.type != "cpu":
            raise ValueError(f"shapetools runs on the CPU only, but operand {index} is on {operand.device}")
    if not (torch.is_grad_enabled() and any(operand.requires_grad for operand in operands)):
        return _tensor(shapetools.einsum(text, *_arrays(operands)))
    result: Tensor = _Einsum.apply(text, *operands)  # type: ignore[no-untyped-call]
    return result
