"""The exceptions that shapetools raises."""


class ShapeError(ValueError):
    """Text or bytes that are not a shape or subscripts, or extents that do not fit together."""

    __module__ = "shapetools"
