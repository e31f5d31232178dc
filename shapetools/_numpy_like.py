"""The drop-in functions that need no kernels: `einsum_path` and `transpose`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shapetools._einsum import explain_einsum
from shapetools._reports import path_text
from shapetools._subscripts import split_arguments


def _without_data(operand: Any) -> np.ndarray[Any, Any]:
    """A path depends on shapes alone, so a lazy array is not computed for it."""
    return np.broadcast_to(np.empty(()), np.shape(operand))


def einsum_path(*operands: Any, optimize: Any = "greedy") -> tuple[list[Any], str]:
    """The order in which `einsum` would contract, and a report on it, as `numpy.einsum_path` gives."""
    text, arrays, names = split_arguments(operands)
    if optimize is False or optimize is None:
        optimize = ["einsum_path", tuple(range(len(arrays)))]
    explanation = explain_einsum(text, names, tuple(map(_without_data, arrays)), optimize)
    return ["einsum_path", *explanation["path"]], path_text(explanation)


def transpose(a: Any, axes: Sequence[int] | None = None) -> Any:
    """A view with its axes permuted, as `numpy.transpose` gives."""
    return np.transpose(a, axes)
