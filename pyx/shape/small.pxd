# The small-buffer list of int64 behind every shape, stride list and label list.

from libc.stdint cimport int64_t

# Other modules take the struct from here, with its helpers.
from shapetools cimport ST_SHAPE_INLINE_RANK, st_shape  # no-cython-lint


cdef inline int64_t *values(const st_shape *shape) noexcept nogil:
    return shape.heap if shape.capacity else <int64_t *>shape.local


cdef inline void push(st_shape *shape, int64_t value) noexcept nogil:
    """Append to a list that has room."""
    values(shape)[shape.ndim] = value
    shape.ndim += 1


cdef inline int find(const st_shape *shape, int64_t value) noexcept nogil:
    """The first position of `value`, or -1."""
    cdef const int64_t *entries = values(shape)
    cdef int at
    for at in range(shape.ndim):
        if entries[at] == value:
            return at
    return -1


cdef inline tuple as_tuple(const st_shape *shape):
    return tuple([values(shape)[at] for at in range(shape.ndim)])
