"""The Python and C entry points, their arguments, the cache of plans, and reports."""

from shapetools._einsum.functions import einsum, tensordot

__all__ = ["einsum", "tensordot"]
