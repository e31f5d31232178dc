"""Calls on the arrays of other libraries, which are handed on as NumPy would and never converted."""

from typing import Any

from numpy import einsum as numpy_einsum  # bound now, since ours may be patched over it

_DEFAULTS = {"dtype": None, "order": "K", "casting": "safe", "optimize": True}


def foreign_einsum(
    arguments: tuple[Any, ...], foreign_types: set[type], out: Any, alpha: Any, beta: Any, **options: Any
) -> Any:
    """`einsum`, where an operand or `out` is of one of these types, which implement `__array_function__`."""
    if alpha != 1 or beta != 0:
        raise TypeError("alpha and beta work on NumPy arrays only")
    if all(kind.__module__.startswith("dask.array.") for kind in foreign_types):
        from shapetools.interop.dask import einsum

        if out is not None:
            raise TypeError("an einsum of Dask arrays is lazy, so it takes no out")
        del options["order"]  # a Dask array has no layout
        return einsum(*arguments, **options)
    # Another library may not know every option, so it gets only those that were changed.
    changed = {name: value for name, value in options.items() if str(value) != str(_DEFAULTS[name])}
    if out is not None:
        changed["out"] = out
    return numpy_einsum(*arguments, **changed)
