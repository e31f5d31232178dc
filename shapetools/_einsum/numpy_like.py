"""The drop-in functions that need no kernels: `einsum_path` and `transpose`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import transpose as numpy_transpose  # bound now, since ours may be patched over it
from numpy.typing import ArrayLike, NDArray

from shapetools._einsum.explanation import stand_in
from shapetools._einsum.functions import explain_einsum
from shapetools._einsum.reports import path_text
from shapetools._planner.subscripts import split_arguments


def _model(operand: Any) -> NDArray[Any]:
    """What the planner needs of an operand. A lazy array is not computed for it."""
    if isinstance(operand, np.ndarray) or not hasattr(operand, "shape"):
        operand = array = np.asarray(operand)
        if array.dtype.kind not in "SUTmM":
            return array
    dtype = getattr(operand, "dtype", None)
    return stand_in(operand.shape, dtype if isinstance(dtype, np.dtype) and dtype.kind in "biufcO" else float)


def einsum_path(
    *operands: Any, optimize: Any = "greedy", memory_limit: float | None = None, effort: float = 1
) -> tuple[list[Any], str]:
    """Find the order in which `einsum` would contract, as `numpy.einsum_path` does.

    Parameters
    ----------
    *operands, optimize, memory_limit
        As for `einsum`. As in NumPy, ``optimize=False`` gives one step of all operands.
    effort : float
        Multiplies the work of the search.

    Returns
    -------
    path : list
        ``"einsum_path"``, and then the positions of the operands of each step.
    report : str

    Examples
    --------
    >>> st.einsum_path("ij,jk,k->i", np.ones((50, 40)), np.ones((40, 30)), np.ones(30))[0]
    ['einsum_path', (1, 2), (0, 1)]
    """
    subscripts, arrays, names = split_arguments(operands)
    if optimize is False or optimize is None:
        optimize = ["einsum_path", tuple(range(len(arrays)))]
    models = list(map(_model, arrays))
    explanation = explain_einsum(
        subscripts, names, models, optimize, memory_limit=memory_limit, effort=effort
    )
    return ["einsum_path", *explanation["path"]], path_text(explanation)


def transpose(a: ArrayLike, axes: Sequence[int] | None = None) -> NDArray[Any]:
    """Permute an array's axes, as `numpy.transpose` does. It is here for the hosts that ask a backend for it.

    Parameters
    ----------
    a : array_like
    axes : sequence of int, optional
        By default they are reversed.

    Returns
    -------
    ndarray
        A view.

    Examples
    --------
    >>> st.transpose(np.ones((2, 3))).shape
    (3, 2)
    """
    return numpy_transpose(a, axes)
