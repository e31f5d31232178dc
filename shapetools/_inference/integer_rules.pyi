from typing import Any, overload

from shapetools._inference.extents import Result, ShapeLike
from shapetools._shape.shape import Shape

@overload
def broadcast_shapes(*shapes: Shape | tuple[int | None, ...]) -> Shape: ...
@overload
def broadcast_shapes(*shapes: ShapeLike) -> Result: ...
def einsum_shape(*arguments: Any) -> Result: ...
