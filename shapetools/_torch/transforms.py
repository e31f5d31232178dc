"""The operators' rules for `vmap` and for autocast."""

from collections import Counter
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch._C._functorch import is_legacy_batchedtensor

from shapetools._planner.subscripts import expand_subscripts
from shapetools._torch.labels import is_one, read_labels, spell
from shapetools._torch.operators import EINSUM, EINSUM_BACKWARD, LIBRARY


class _Mapped(NamedTuple):
    """A tensor as it is stored, and where it has the axis that is mapped over, if it has one."""

    tensor: Tensor
    axis: int | None

    def batch_first(self, size: int) -> "_Mapped":
        tensor, axis = self
        return _Mapped(tensor.expand(size, *tensor.shape) if axis is None else tensor.movedim(axis, 0), 0)


def _with_batch_label(text: str, operands: Sequence[_Mapped]) -> tuple[str, list[Tensor]]:
    """The subscripts get one more label, for the mapped axes and for the first axis of the result."""
    terms, output, labels = expand_subscripts(text, [x.ndim - (axis is not None) for x, axis in operands])
    batch = len(labels)
    batched_terms = [
        term if axis is None else (*term[:axis], batch, *term[axis:])
        for term, (_, axis) in zip(terms, operands, strict=True)
    ]
    return spell(batched_terms, (batch, *output)), [operand.tensor for operand in operands]


def _batched_gradients(
    size: int, text: str, grad_out: _Mapped, operands: Sequence[_Mapped], needs: Sequence[bool]
) -> Any:
    # Without the batch label, an operand's gradient would be summed over the batch.
    operands = [x.batch_first(size) if needed else x for x, needed in zip(operands, needs, strict=True)]
    text, tensors = _with_batch_label(text, operands)
    return EINSUM_BACKWARD(text, grad_out.batch_first(size).tensor, tensors, needs)


def _vmap_einsum(info: Any, axes: Any, text: str, operands: Sequence[Tensor]) -> tuple[Tensor, int]:
    return EINSUM(*_with_batch_label(text, list(map(_Mapped, operands, axes[1])))), 0


def _vmap_backward(
    info: Any, axes: Any, text: str, grad_out: Tensor, operands: Sequence[Tensor], needs: Sequence[bool]
) -> tuple[list[Tensor], int]:
    mapped = list(map(_Mapped, operands, axes[2]))
    return _batched_gradients(info.batch_size, text, _Mapped(grad_out, axes[1]), mapped, needs), 0


def _unwrap_legacy(tensors: Sequence[Tensor]) -> tuple[int, int, list[_Mapped]]:
    """The level and size of one batch, and the tensors without it, under PyTorch's older `vmap`.

    `is_grads_batched` and `vectorize` still use that. It does not tell a tensor's levels, but a tensor that
    lacks one is expanded to the size that is asked for: here 0, which it never maps over.
    """
    batched = next(filter(is_legacy_batchedtensor, tensors))
    level = next(level for level in count() if len(torch._remove_batch_dim(batched, level, 0, 0)))
    stored = [torch._remove_batch_dim(tensor, level, 0, 0) for tensor in tensors]
    mapped = [_Mapped(x, 0) if len(x) else _Mapped(old, None) for x, old in zip(stored, tensors, strict=True)]
    return level, max(map(len, stored)), mapped


def _legacy_vmap_einsum(text: str, operands: Sequence[Tensor]) -> Tensor:
    level, _, mapped = _unwrap_legacy(operands)
    return torch._add_batch_dim(EINSUM(*_with_batch_label(text, mapped)), 0, level)


def _legacy_vmap_backward(
    text: str, grad_out: Tensor, operands: Sequence[Tensor], needs: Sequence[bool]
) -> list[Tensor]:
    level, size, mapped = _unwrap_legacy([grad_out, *operands])
    gradients = _batched_gradients(size, text, mapped[0], mapped[1:], needs)
    return [torch._add_batch_dim(gradient, 0, level) for gradient in gradients]


def _autocast_einsum(text: str, operands: Sequence[Tensor]) -> Any:
    """Autocast reaches `torch.einsum` only through `bmm`: where a label is summed between two operands."""
    terms, output = read_labels(text, operands)
    summed = [
        {label for label, extent in zip(term, operand.shape, strict=True) if not is_one(extent)} - set(output)
        for term, operand in zip(terms, operands, strict=True)
    ]
    holders = Counter(label for labels in summed for label in labels)
    cast = [
        operand.to(torch.get_autocast_dtype("cpu"))
        if operand.is_floating_point()
        and operand.dtype is not torch.float64
        and any(holders[label] > 1 for label in labels)
        else operand
        for operand, labels in zip(operands, summed, strict=True)
    ]
    with torch._C._ExcludeDispatchKeyGuard(DispatchKeySet(DispatchKey.AutocastCPU)):
        return EINSUM(text, cast)


torch.library.register_vmap(EINSUM, _vmap_einsum, lib=LIBRARY)
torch.library.register_vmap(EINSUM_BACKWARD, _vmap_backward, lib=LIBRARY)
LIBRARY.impl("einsum", _legacy_vmap_einsum, "Batched")
LIBRARY.impl("einsum_backward", _legacy_vmap_backward, "Batched")
LIBRARY.impl("einsum", _autocast_einsum, "AutocastCPU")
