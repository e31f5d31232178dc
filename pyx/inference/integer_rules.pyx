"""The two shape rules that libraries call for every operation, compiled for when each extent is a known int.

Anything else, mismatches included, is passed to the general rules in `shapetools._inference`, so every
conversion and every message is written once, there.
"""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport int64_t

from shapetools._runtime.arena cimport Arena, allocate, new_list
from shapetools._shape.shape cimport shape_from_values
from shapetools._shape.small cimport push, st_shape, values
from shapetools._planner.subscripts cimport Equation, parse, resolve_extents

from shapetools._errors import ShapeError
from shapetools._inference import rules

cdef enum:
    MAX_RANK = 64  # NumPy's; anything higher is not a hot path


def broadcast_shapes(*shapes):
    """The shape that NumPy broadcasts these to.

    Parameters
    ----------
    *shapes : shape
        Each is a sequence of known, unknown or symbolic extents, or its text.

    Returns
    -------
    Shape or tuple
        A tuple if an extent is symbolic. An unknown extent is -1.

    Examples
    --------
    >>> st.broadcast_shapes((8, 1, None), (3, 1))
    Shape(8, 3, -1)
    """
    result = _broadcast(shapes)
    return rules.broadcast_shapes(shapes) if result is None else result


def einsum_shape(*arguments):
    """The shape of `einsum`'s result.

    Parameters
    ----------
    *arguments
        Either of `einsum`'s forms, with shapes for the arrays.

    Returns
    -------
    Shape or tuple

    Examples
    --------
    >>> st.einsum_shape("bij,bjk->bik", "n, 3, 4", (1, 4, 5))
    (Size('n'), 3, 5)
    """
    result = _einsum(arguments)
    return rules.einsum_shape(arguments) if result is None else result


cdef inline Py_ssize_t _read(shape, int64_t *extents) noexcept:
    """Copy out a tuple of known extents and return its rank, or else return -1."""
    cdef Py_ssize_t axis
    cdef int overflow
    if not isinstance(shape, tuple) or len(<tuple>shape) > MAX_RANK:
        return -1
    for axis in range(len(<tuple>shape)):
        item = (<tuple>shape)[axis]
        if type(item) is not int:
            return -1
        extents[axis] = PyLong_AsLongLongAndOverflow(item, &overflow)  # -1 on overflow
        if extents[axis] < 0:
            return -1
    return len(<tuple>shape)


cdef object _broadcast(tuple shapes):
    cdef int64_t extents[MAX_RANK]
    cdef int64_t from_right[MAX_RANK]
    cdef int64_t extent
    cdef Py_ssize_t at, ndim, rank = 0
    for shape in shapes:
        ndim = _read(shape, extents)
        if ndim < 0:
            return None
        for at in range(ndim):
            extent = extents[ndim - 1 - at]
            if at >= rank or from_right[at] == 1:
                from_right[at] = extent
            elif extent != 1 and extent != from_right[at]:
                return None
        rank = max(rank, ndim)
    for at in range(rank):
        extents[at] = from_right[rank - 1 - at]
    return shape_from_values(extents, rank)


cdef object _einsum(tuple arguments):
    if not arguments or type(arguments[0]) is not str:
        return None
    cdef Arena arena = Arena.__new__(Arena)
    cdef int64_t extents[MAX_RANK]
    cdef Py_ssize_t at, operand, ndim, count = len(arguments) - 1
    cdef st_shape *shapes = <st_shape *>allocate(arena, count * sizeof(st_shape))
    for operand in range(count):
        ndim = _read(arguments[operand + 1], extents)
        if ndim < 0:
            return None
        new_list(arena, &shapes[operand], ndim)
        for at in range(ndim):
            push(&shapes[operand], extents[at])
    cdef Equation equation
    try:
        parse(arena, &equation, arguments[0], shapes, count, None)
        resolve_extents(arena, &equation, shapes, None)
    except ShapeError:
        return None
    if equation.output.ndim > MAX_RANK:
        return None
    for at in range(equation.output.ndim):
        extents[at] = values(&equation.extents)[values(&equation.output)[at]]
    return shape_from_values(extents, equation.output.ndim)
