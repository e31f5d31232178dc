"""The public names of shape inference and first-class dims, which load on first use."""

from shapetools._bound.array import BoundArray, bind
from shapetools._inference.assumptions import Assumption, Assumptions, assumptions
from shapetools._inference.axes import (
    expand_dims_shape,
    pad_shape,
    split_shapes,
    squeeze_shape,
    stack_shape,
    tile_shape,
    transpose_shape,
)
from shapetools._inference.dim import Dim, dims
from shapetools._inference.indexing import index_shape
from shapetools._inference.integer_rules import broadcast_shapes, einsum_shape
from shapetools._inference.matching import match_shapes
from shapetools._inference.named_einsum import contract
from shapetools._inference.named_rules import elementwise_shape, independent_axes
from shapetools._inference.named_shape import NamedShape
from shapetools._inference.reshape import reshape_shape
from shapetools._inference.rules import concat_shape, matmul_shape, reduce_shape, tensordot_shape
from shapetools._inference.shape_text import Broadcastable, Variadic, parse_symbolic
from shapetools._inference.size import Size
from shapetools._inference.stand_in import eval_shape
from shapetools._inference.windows import conv_shape, conv_transpose_shape, pool_shape

__all__ = [
    "Assumption",
    "Assumptions",
    "BoundArray",
    "Broadcastable",
    "Dim",
    "NamedShape",
    "Size",
    "Variadic",
    "assumptions",
    "bind",
    "broadcast_shapes",
    "concat_shape",
    "contract",
    "conv_shape",
    "conv_transpose_shape",
    "dims",
    "einsum_shape",
    "elementwise_shape",
    "eval_shape",
    "expand_dims_shape",
    "independent_axes",
    "index_shape",
    "match_shapes",
    "matmul_shape",
    "pad_shape",
    "parse_symbolic",
    "pool_shape",
    "reduce_shape",
    "reshape_shape",
    "split_shapes",
    "squeeze_shape",
    "stack_shape",
    "tensordot_shape",
    "tile_shape",
    "transpose_shape",
]
