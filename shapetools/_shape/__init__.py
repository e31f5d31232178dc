"""The small-buffer list of int64, `Shape`, and their text and stored forms."""

from shapetools._shape.shape import Shape

__all__ = ["Shape"]
