"""The drop-in functions that need no kernels: `einsum_path` and `transpose`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import transpose as numpy_transpose  # bound now, since ours may be patched over it

from shapetools._einsum.functions import explain_einsum
from shapetools._einsum.reports import path_text
from shapetools._planner.subscripts import split_arguments


def einsum_path(*operands: Any, optimize: Any = "greedy") -> tuple[list[Any], str]:
    """The order in which `einsum` would contract, and a report on it, as `numpy.einsum_path` gives."""
    text, arrays, names = split_arguments(operands)
    if optimize is False or optimize is None:
        optimize = ["einsum_path", tuple(range(len(arrays)))]
    # The path is made from shapes alone, so a lazy array is not computed for it.
    explanation = explain_einsum(text, names, map(np.shape, arrays), [np.float64] * len(arrays), optimize)
    return ["einsum_path", *explanation["path"]], path_text(explanation)


def transpose(a: Any, axes: Sequence[int] | None = None) -> Any:
    """A view with its axes permuted, as `numpy.transpose` gives."""
    return numpy_transpose(a, axes)
