"""The two operators: their schemas, their CPU kernels, and the shape-only kernels that tracing runs."""

from collections.abc import Sequence

import torch
from torch import Tensor

from shapetools._errors import ShapeError
from shapetools._torch.cpu import compute_einsum, compute_gradients, empty_gradients
from shapetools._torch.labels import describe_result, is_one, label_extents, read_labels

LIBRARY = torch.library.Library("shapetools", "DEF")
_TAGS = [torch.Tag.pt2_compliant_tag]
LIBRARY.define("einsum(str subscripts, Tensor[] operands) -> Tensor", tags=_TAGS)
# It returns only the gradients that are needed, since a list of results cannot hold None.
LIBRARY.define(
    "einsum_backward(str subscripts, Tensor grad_out, Tensor[] operands, bool[] needs) -> Tensor[]",
    tags=_TAGS,
)
EINSUM = torch.ops.shapetools.einsum.default
EINSUM_BACKWARD = torch.ops.shapetools.einsum_backward.default


def _check_tensors(operands: Sequence[Tensor], device: str = "cpu") -> None:
    for index, operand in enumerate(operands):
        if operand.device.type != device:
            raise ValueError(f"shapetools runs on the CPU only, but operand {index} is on {operand.device}")
        if operand.layout is not torch.strided:
            raise TypeError(f"operand {index} must be a dense tensor, not {operand.layout}")


def _einsum_kernel(text: str, operands: Sequence[Tensor]) -> Tensor:
    _check_tensors(operands)
    return compute_einsum(text, operands)


def _backward_kernel(
    text: str, grad_out: Tensor, operands: Sequence[Tensor], needs: Sequence[bool]
) -> list[Tensor]:
    _check_tensors([*operands, grad_out])
    return compute_gradients(text, grad_out, operands, needs)


def _fake_einsum(text: str, operands: Sequence[Tensor]) -> Tensor:
    _check_tensors(operands, "meta" if all(operand.is_meta for operand in operands) else "cpu")
    terms, shapes = read_labels(text, operands)[0], [operand.shape for operand in operands]
    extents = label_extents(terms, shapes)
    for index, (term, shape) in enumerate(zip(terms, shapes, strict=True)):
        message = f"the extents of operand {index} do not fit the subscripts {text!r}"
        for label, extent in zip(term, shape, strict=True):
            # An extent of 1 stretches across operands, but not along a diagonal.
            known = 1 if is_one(shape[term.index(label)]) else extents[label]
            torch._check_with(ShapeError, extent == known, message.__str__)
    result_shape, dtype = describe_result(text, shapes, [operand.dtype for operand in operands])
    return operands[0].new_empty(result_shape, dtype=dtype)


def _fake_backward(
    text: str, grad_out: Tensor, operands: Sequence[Tensor], needs: Sequence[bool]
) -> list[Tensor]:
    return empty_gradients(operands, needs)


# For every device, so that the kernel can say why it refuses one.
torch.library.register_kernel(EINSUM, None, _einsum_kernel, lib=LIBRARY)
torch.library.register_kernel(EINSUM_BACKWARD, None, _backward_kernel, lib=LIBRARY)
torch.library.register_fake(EINSUM, _fake_einsum, lib=LIBRARY)
torch.library.register_fake(EINSUM_BACKWARD, _fake_backward, lib=LIBRARY)
