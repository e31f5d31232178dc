"""A differentiable einsum for PyTorch's CPU tensors, which reads their memory in place.

Importing this module registers `torch.ops.shapetools.einsum` and `torch.ops.shapetools.einsum_backward`.
"""

from collections.abc import Sequence
from types import EllipsisType
from typing import Any

from torch import Tensor
from torch.overrides import is_tensor_like

from shapetools._torch import autograd, labels, transforms  # noqa: F401

__all__ = ["einsum"]


def einsum(*arguments: str | Tensor | Sequence[Tensor] | Sequence[int | EllipsisType]) -> Tensor:
    """Evaluate an Einstein summation of CPU tensors, as `torch.einsum` does.

    Parameters
    ----------
    *arguments
        Subscripts and then the operands, or a list of them. Or each operand followed by a list of integer
        labels, and optionally the labels of the result.

    Returns
    -------
    Tensor
        A new contiguous tensor, never a view. Operands of different dtypes are promoted as in NumPy.

    Examples
    --------
    >>> import torch
    >>> from shapetools.interop.torch import einsum
    >>> x = torch.tensor([1.0, 2.0], requires_grad=True)
    >>> einsum("i,i->", x, x).backward()
    >>> x.grad
    tensor([2., 4.])
    """
    operands: Any
    if arguments and isinstance(arguments[0], (str, bytes)):
        text, operands = arguments[0], arguments[1:]
        if type(text) is not str:
            text = text.decode("latin-1") if isinstance(text, bytes) else str.__str__(text)
        if len(operands) == 1 and isinstance(operands[0], (list, tuple)):
            operands = operands[0]
    else:
        operands = arguments[:-1:2]
        text = labels.spell(arguments[1::2], *arguments[2 * len(operands) :])
    for index, operand in enumerate(operands):
        if not isinstance(operand, Tensor) and not is_tensor_like(operand):
            raise TypeError(f"operand {index} must be a Tensor, not {type(operand).__name__}")
    return autograd.einsum(text, operands)
