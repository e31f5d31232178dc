"""A fast CPU einsum with gradients, a small shape tuple, and shape inference."""

from shapetools import _unbuilt  # noqa: F401

# isort: split
from shapetools._bound.array import BoundArray, bind
from shapetools._config import show_config
from shapetools._einsum import einsum, tensordot
from shapetools._errors import ShapeError
from shapetools._gradients import Pullback, einsum_backward, einsum_vjp
from shapetools._include import get_include
from shapetools._inference.dim import Dim, dims
from shapetools._inference.matching import match_shapes
from shapetools._inference.named_rules import elementwise_shape, independent_axes
from shapetools._inference.named_shape import NamedShape
from shapetools._inference.reshape import reshape_shape
from shapetools._inference.rules import concat_shape, matmul_shape, reduce_shape
from shapetools._inference.shape_text import Broadcastable, Variadic, parse_symbolic
from shapetools._inference.size import Size
from shapetools._inference.windows import conv_shape, pool_shape
from shapetools._integer_rules import broadcast_shapes, einsum_shape
from shapetools._numpy_like import einsum_path, transpose
from shapetools._plan import Plan, einsum_plan
from shapetools._pool import get_num_threads, set_num_threads
from shapetools._shape import Shape
from shapetools._version import __version__

__all__ = [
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
    "bind",
    "broadcast_shapes",
    "concat_shape",
    "conv_shape",
    "dims",
    "einsum",
    "einsum_backward",
    "einsum_path",
    "einsum_plan",
    "einsum_shape",
    "einsum_vjp",
    "elementwise_shape",
    "get_include",
    "get_num_threads",
    "independent_axes",
    "match_shapes",
    "matmul_shape",
    "parse_symbolic",
    "pool_shape",
    "reduce_shape",
    "reshape_shape",
    "set_num_threads",
    "show_config",
    "tensordot",
    "transpose",
]
