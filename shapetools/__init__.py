"""A fast CPU einsum with gradients, a small shape tuple, and shape inference."""

import sys
from typing import TYPE_CHECKING

from shapetools import _unbuilt  # noqa: F401

# isort: split
from shapetools._config import show_config
from shapetools._einsum.functions import (
    Plan,
    Pullback,
    einsum,
    einsum_backward,
    einsum_plan,
    einsum_scaled,
    einsum_vjp,
    tensordot,
)
from shapetools._einsum.numpy_like import einsum_path, transpose
from shapetools._errors import ShapeError
from shapetools._include import get_include
from shapetools._runtime.pool import get_num_threads, set_num_threads
from shapetools._shape.shape import Shape
from shapetools._stored_names import alias_moved_modules, name_publicly
from shapetools._version import __version__

if TYPE_CHECKING:
    from shapetools._symbolic import (
        Assumption,
        Assumptions,
        BoundArray,
        Broadcastable,
        Dim,
        NamedShape,
        Size,
        Variadic,
        assumptions,
        bind,
        broadcast_shapes,
        concat_shape,
        contract,
        conv_shape,
        conv_transpose_shape,
        dims,
        einsum_shape,
        elementwise_shape,
        eval_shape,
        expand_dims_shape,
        independent_axes,
        index_shape,
        match_shapes,
        matmul_shape,
        pad_shape,
        parse_symbolic,
        pool_shape,
        reduce_shape,
        reshape_shape,
        split_shapes,
        squeeze_shape,
        stack_shape,
        tensordot_shape,
        tile_shape,
        transpose_shape,
    )
else:

    def __getattr__(name: str) -> object:
        """Load the symbolic layers, which take longer to import than all the rest, or answer autoray."""
        if name not in __all__:
            if "autoray" in sys.modules and not name.startswith("_"):
                from shapetools.interop.autoray import numpy_fallback

                if (found := numpy_fallback(name)) is not None:
                    return found
            raise AttributeError(f"module 'shapetools' has no attribute {name!r}")
        import shapetools._symbolic as symbolic

        globals().update({public: getattr(symbolic, public) for public in symbolic.__all__})
        name_publicly(getattr(symbolic, public) for public in symbolic.__all__)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Assumption",
    "Assumptions",
    "BoundArray",
    "Broadcastable",
    "Dim",
    "NamedShape",
    "Plan",
    "Pullback",
    "Shape",
    "ShapeError",
    "Size",
    "Variadic",
    "__version__",
    "assumptions",
    "bind",
    "broadcast_shapes",
    "concat_shape",
    "contract",
    "conv_shape",
    "conv_transpose_shape",
    "dims",
    "einsum",
    "einsum_backward",
    "einsum_path",
    "einsum_plan",
    "einsum_scaled",
    "einsum_shape",
    "einsum_vjp",
    "elementwise_shape",
    "eval_shape",
    "expand_dims_shape",
    "get_include",
    "get_num_threads",
    "independent_axes",
    "index_shape",
    "match_shapes",
    "matmul_shape",
    "pad_shape",
    "parse_symbolic",
    "pool_shape",
    "reduce_shape",
    "reshape_shape",
    "set_num_threads",
    "show_config",
    "split_shapes",
    "squeeze_shape",
    "stack_shape",
    "tensordot",
    "tensordot_shape",
    "tile_shape",
    "transpose",
    "transpose_shape",
]

name_publicly(map(globals().get, __all__))
alias_moved_modules(sys.modules[__name__])
