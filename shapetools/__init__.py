"""A fast CPU einsum with gradients, a small shape tuple, and shape inference."""

from shapetools import _unbuilt  # noqa: F401

# isort: split
from shapetools._errors import ShapeError
from shapetools._include import get_include
from shapetools._shape import Shape
from shapetools._version import __version__

__all__ = [
    "Shape",
    "ShapeError",
    "__version__",
    "get_include",
]
