"""Compiled extensions fetch the table of shape functions from a module of this name."""

from shapetools._shape.shape import _C_API

__all__ = ["_C_API"]
