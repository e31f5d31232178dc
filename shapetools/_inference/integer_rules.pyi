from collections.abc import Hashable, Sequence
from typing import overload

from shapetools._inference.extents import PlainShape, Result, ShapeLike
from shapetools._shape import Shape

@overload
def broadcast_shapes(*shapes: PlainShape) -> Shape: ...
@overload
def broadcast_shapes(*shapes: ShapeLike) -> Result: ...
@overload
def einsum_shape(subscripts: str, /, *shapes: PlainShape) -> Shape: ...
@overload
def einsum_shape(*arguments: ShapeLike | Sequence[Hashable]) -> Result: ...
