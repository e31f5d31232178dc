from libc.stdint cimport int64_t

from shapetools cimport ST_OK, st_shape, st_status
from shapetools._shape.extents cimport product


cdef object product_error(const st_shape *shape, Py_ssize_t start, Py_ssize_t stop, st_status status)
cdef int64_t product_between(const st_shape *shape, start, stop) except -1
cdef int flatten_2d(st_shape *flat, const st_shape *shape) except -1
cdef int flatten_3d(st_shape *flat, const st_shape *shape, first, last) except -1
cdef int row_major_strides(st_shape *strides, const st_shape *shape, itemsize) except -1
cdef int merge_extents(st_shape *merged, const st_shape *left, const st_shape *right) except -1


cdef inline int64_t checked_product(const st_shape *shape, Py_ssize_t start, Py_ssize_t stop) except -1:
    """For 0 <= start <= stop <= ndim."""
    cdef int64_t total = 0
    cdef st_status status = product(shape, start, stop, &total)
    if status != ST_OK:
        raise product_error(shape, start, stop, status)
    return total
