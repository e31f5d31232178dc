# What can be done with an st_shape without the GIL. `Shape` and the C API are both made of these.
#
# The functions that grow or clear a shape take its spill to be from malloc. A list whose spill belongs to
# an arena may be given only to those that take it as const.

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memmove

from shapetools cimport (
    ST_BAD_AXIS,
    ST_BAD_RANK,
    ST_MAX_RANK,
    ST_NO_MEMORY,
    ST_NOT_KNOWN,
    ST_OK,
    ST_OVERFLOW,
    ST_SHAPE_INLINE_RANK,
    st_shape,
    st_status,
)
from shapetools._shape.small cimport push, values


cdef extern from * nogil:
    bint multiply_overflows "__builtin_mul_overflow"(int64_t left, int64_t right, int64_t *result)


cdef inline int room(const st_shape *shape) noexcept nogil:
    return shape.capacity if shape.capacity else <int>ST_SHAPE_INLINE_RANK


cdef inline void clear(st_shape *shape) noexcept nogil:
    """Free any spill and leave the empty shape."""
    if shape.capacity:
        free(shape.heap)
    shape.ndim = shape.capacity = 0


cdef inline st_status reserve(st_shape *shape, Py_ssize_t ndim) noexcept nogil:
    """Make room for `ndim` extents, keeping those that are there."""
    return ST_OK if 0 <= ndim <= room(shape) else _spill(shape, ndim)


cdef inline st_status _spill(st_shape *shape, Py_ssize_t ndim) noexcept nogil:
    if not 0 <= ndim <= ST_MAX_RANK:
        return ST_BAD_RANK
    # Doubling keeps a run of appends linear.
    cdef Py_ssize_t capacity = min(max(ndim, 2 * shape.ndim), <Py_ssize_t>ST_MAX_RANK)
    cdef int64_t *heap = <int64_t *>malloc(capacity * sizeof(int64_t))
    if not heap:
        return ST_NO_MEMORY
    memcpy(heap, values(shape), shape.ndim * sizeof(int64_t))
    if shape.capacity:
        free(shape.heap)
    shape.heap = heap
    shape.capacity = <int32_t>capacity
    return ST_OK


cdef inline st_status append(st_shape *shape, int64_t extent) noexcept nogil:
    cdef st_status status = reserve(shape, shape.ndim + 1)
    if status == ST_OK:
        push(shape, extent)
    return status


cdef inline st_status assign(st_shape *shape, const int64_t *extents, Py_ssize_t ndim) noexcept nogil:
    """`extents` may be a part of the shape's own."""
    cdef st_status status = reserve(shape, ndim)
    if status == ST_OK:
        if ndim:
            memmove(values(shape), extents, ndim * sizeof(int64_t))
        shape.ndim = <int32_t>ndim
    return status


cdef inline int compare(const st_shape *left, const st_shape *right) noexcept nogil:
    """-1, 0 or 1, in the order of tuples."""
    cdef const int64_t *ours = values(left)
    cdef const int64_t *theirs = values(right)
    cdef int axis
    for axis in range(min(left.ndim, right.ndim)):
        if ours[axis] != theirs[axis]:
            return -1 if ours[axis] < theirs[axis] else 1
    return (left.ndim > right.ndim) - (left.ndim < right.ndim)


cdef inline int first_negative(const st_shape *shape, Py_ssize_t start) noexcept nogil:
    """The first axis from `start` on whose extent is not known, or -1."""
    cdef Py_ssize_t axis
    for axis in range(start, shape.ndim):
        if values(shape)[axis] < 0:
            return <int>axis
    return -1


cdef inline st_status product(const st_shape *shape, Py_ssize_t start, Py_ssize_t stop,
                              int64_t *result) noexcept nogil:
    """Of the extents in [start, stop). With a zero among them it is 0, however large the others."""
    if not 0 <= start <= stop <= shape.ndim:
        return ST_BAD_AXIS
    cdef const int64_t *extents = values(shape)
    cdef int64_t total = 1, least = 1
    cdef bint overflowed = False
    cdef Py_ssize_t axis
    for axis in range(start, stop):
        least = min(least, extents[axis])
        overflowed |= multiply_overflows(total, extents[axis], &total)
    if least < 0:
        return ST_NOT_KNOWN
    if overflowed and least > 0:
        return ST_OVERFLOW
    result[0] = total
    return ST_OK


cdef inline uint64_t stable_hash(const st_shape *shape) noexcept nogil:
    """MXNet's `std::hash<TShape>`. Users store these values, so they can never change."""
    cdef uint64_t state = shape.ndim
    cdef int axis
    for axis in range(shape.ndim):
        state ^= <uint64_t>values(shape)[axis] + 0x9E3779B9U + (state << 6) + (state >> 2)
    return state
