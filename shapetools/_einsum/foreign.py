"""Calls on the arrays of other libraries, which are handed on as NumPy would and never converted.

A library may ignore `optimize`, or refuse it. So the order of contraction is chosen here, and the library
gets one einsum for each step.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np
from numpy import einsum as numpy_einsum  # bound now, since ours may be patched over it

from shapetools._einsum.explanation import (
    Explanation,
    Term,
    follow_path,
    stand_in,
    step_subscripts,
    working_dtype,
)
from shapetools._planner.subscripts import split_arguments

_DEFAULTS = {"dtype": None, "order": "K", "casting": "safe"}


def _hand_over(arguments: Sequence[Any], optimize: Any, **options: Any) -> Any:
    """Even for one step, `optimize` is what makes NumPy use BLAS."""
    if optimize:
        # Libraries refuse an option in various ways. A fault of the call itself is raised again below.
        with suppress(TypeError, ValueError, NotImplementedError):
            return numpy_einsum(*arguments, optimize=optimize, **options)
    return numpy_einsum(*arguments, **options)


def _can_be_planned(array: Any) -> bool:
    """Whether it has known extents, a dtype that we can reason about, and a way to be cast."""
    shape, dtype = getattr(array, "shape", None), getattr(array, "dtype", None)
    has_extents = isinstance(shape, tuple) and all(isinstance(extent, Integral) for extent in shape)
    return has_extents and isinstance(dtype, np.dtype) and dtype.kind in "biufcO" and hasattr(array, "astype")


def _contract_by_steps(explanation: Explanation, arrays: Sequence[Any], last_options: dict[str, Any]) -> Any:
    # Left to itself, each step would compute in its own operands' dtype, and small integers would wrap.
    working, steps_left = working_dtype(explanation), len(explanation["path"])

    def contract(members: Sequence[Any], terms: Sequence[Term], result: Term) -> Any:
        nonlocal steps_left
        steps_left -= 1
        # NumPy's `optimize` may swap the factors, and the products of objects need not commute.
        optimize = len(members) > 1 and working.kind != "O"
        options = {} if steps_left else last_options
        return _hand_over([step_subscripts(terms, result), *members], optimize, **options)

    return follow_path(
        explanation, [x if x.dtype == working else x.astype(working) for x in arrays], contract
    )


def foreign_einsum(
    explain: Callable[..., Explanation],
    arguments: tuple[Any, ...],
    foreign_types: set[type],
    out: Any,
    alpha: Any,
    beta: Any,
    optimize: Any,
    **options: Any,
) -> Any:
    """`einsum`, where an operand or `out` is of one of these types, which implement `__array_function__`."""
    if alpha != 1 or beta != 0:
        raise TypeError("alpha and beta work on NumPy arrays only")
    if all(kind.__module__.startswith("dask.array.") for kind in foreign_types):
        from shapetools.interop.dask import einsum

        if out is not None:
            raise TypeError("an einsum of Dask arrays is lazy, so it takes no out")
        del options["order"]  # a Dask array has no layout
        return einsum(*arguments, optimize=optimize, **options)
    # Another library may not know every option, so it gets only those that were changed.
    changed = {name: value for name, value in options.items() if str(value) != str(_DEFAULTS[name])}
    if out is not None:
        changed["out"] = out
    text, operands, names = split_arguments(arguments)
    arrays = [x if type(x) in foreign_types else np.asanyarray(x) for x in operands]
    everything = arrays if out is None else [*arrays, out]
    if len(arrays) < 2 or not all(map(_can_be_planned, everything)):
        return _hand_over(arguments, len(arrays) > 1 and (optimize or True), **changed)
    dtype = changed.pop("dtype", np.result_type(*{x.dtype for x in everything}))
    models = [stand_in(x.shape, x.dtype) for x in arrays]
    explanation = explain(text, names, models, optimize, dtype, options["casting"], math.inf)
    if explanation["dtype"] == working_dtype(explanation):
        return _contract_by_steps(explanation, arrays, changed)
    result = _contract_by_steps(explanation, arrays, {}).astype(dtype)
    return numpy_einsum("...->...", result, **changed) if changed else result
