"""What the subscripts say about a call: its labels, and the shape and dtype of its result."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shapetools._planner.subscripts import as_text, expand_subscripts, split_arguments

Term = tuple[int, ...]

_NAMES = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
_NAMES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMPY_DTYPES: dict[torch.dtype, np.dtype[Any]] = {getattr(torch, name): np.dtype(name) for name in _NAMES}


def spell(terms: Sequence[Any], *output: Any) -> str:
    """Subscripts for lists of labels: one for each operand, and optionally one for the result."""
    return as_text(split_arguments((*(entry for term in terms for entry in (None, term)), *output))[0])


# This is `torch.compiler.assume_constant_result`, which would take seconds to import the compiler.
spell._dynamo_marked_constant = True  # type: ignore[attr-defined]


def read_labels(text: str, operands: Sequence[Tensor]) -> tuple[Sequence[Term], Term]:
    """A number for each axis of the operands, and of the result."""
    return expand_subscripts(text, [operand.ndim for operand in operands])[:2]


def is_one(extent: int | torch.SymInt) -> bool:
    """An extent that depends on data is taken not to be broadcast, as PyTorch takes it."""
    if isinstance(extent, torch.SymInt):
        return torch.fx.experimental.symbolic_shapes.guard_or_false(extent == 1)
    return bool(extent == 1)  # under `torch.jit.trace`, an extent is a tensor


def label_extents(terms: Sequence[Term], shapes: Sequence[Sequence[int]]) -> dict[int, int]:
    """Extents may be symbolic. They are not checked against each other."""
    extents: dict[int, int] = {}
    for term, shape in zip(terms, shapes, strict=True):
        for label, extent in zip(term, shape, strict=True):
            if is_one(extents.get(label, 1)):
                extents[label] = extent
    return extents


def _common_dtype(dtypes: Sequence[torch.dtype]) -> torch.dtype:
    """As NumPy promotes. bfloat16 ranks beside float16, and the two together give float32."""
    ranked = [torch.float16 if dtype is torch.bfloat16 else dtype for dtype in dtypes]
    for index, dtype in enumerate(ranked):
        if dtype not in NUMPY_DTYPES:
            raise TypeError(f"shapetools cannot compute in {dtype}, the dtype of operand {index}")
    common: torch.dtype = getattr(torch, np.result_type(*{NUMPY_DTYPES[dtype] for dtype in ranked}).name)
    if common is torch.float16 and torch.bfloat16 in dtypes:
        return torch.float32 if torch.float16 in dtypes else torch.bfloat16
    return common


def describe_result(
    text: str, shapes: Sequence[Sequence[int]], dtypes: Sequence[torch.dtype]
) -> tuple[tuple[int, ...], torch.dtype]:
    terms, output, _ = expand_subscripts(text, [len(shape) for shape in shapes])
    extents, dtype = label_extents(terms, shapes), _common_dtype(dtypes)
    if not (dtype.is_floating_point or dtype.is_complex or dtype is torch.uint64):
        # `torch.einsum` gives a label of a single operand to `torch.sum`, so "ij->i" counts a mask.
        holders = Counter(label for term in terms for label in set(term))
        if any(count == 1 and label not in output for label, count in holders.items()):
            dtype = torch.int64
    return tuple(extents[label] for label in output), dtype
