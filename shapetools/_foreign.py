"""Calls on the arrays of other libraries, which are handed on as NumPy would and never converted."""

from typing import Any

import numpy as np


def foreign_einsum(
    arguments: tuple[Any, ...], out: Any, dtype: Any, order: Any, casting: Any, optimize: Any, alpha: Any, beta: Any
) -> Any:
    """`einsum`, where an operand or `out` implements `__array_function__`."""
    if alpha != 1 or beta != 0:
        raise TypeError("alpha and beta work on NumPy arrays only")
    # Another library may not know every option, so it gets only those that were changed.
    options = {"out": out, "dtype": dtype, "order": order, "casting": casting, "optimize": optimize}
    defaults = {"out": None, "dtype": None, "order": "K", "casting": "safe", "optimize": True}
    changed = {name: value for name, value in options.items() if value is not defaults[name]}
    return np.einsum(*arguments, **changed)
