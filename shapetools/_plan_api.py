"""Compiled extensions fetch the table of plan functions from a module of this name."""

from shapetools._einsum.functions import _C_API

__all__ = ["_C_API"]
