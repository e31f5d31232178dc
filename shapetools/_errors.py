"""The exceptions that shapetools raises."""


class ShapeError(ValueError):
    """Text or bytes that are not a shape or subscripts, or extents that do not fit together.

    Examples
    --------
    >>> st.einsum("i,i", [1, 2], [1, 2, 3])
    Traceback (most recent call last):
    shapetools.ShapeError: label 'i' has extent 3 in operand 1, but 2 in operand 0...
    """

    __module__ = "shapetools"
