# The small-buffer list of int64 behind every shape, stride list and label list.

from libc.stdint cimport int32_t, int64_t


cdef extern from "shapetools.h" nogil:
    enum: ST_SHAPE_INLINE_RANK

    ctypedef struct st_shape:
        int32_t ndim
        int32_t capacity
        int64_t local[8]
        int64_t *heap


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
