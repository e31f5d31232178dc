cimport cython
from libc.stdint cimport int64_t

from shapetools cimport st_shape


@cython.final
cdef class Shape:
    cdef st_shape extents  # never changed once Python has seen the object
    cdef Py_hash_t cached_hash  # 0 until it is asked for


cdef Shape new_shape(Py_ssize_t capacity)  # empty, with room to `push` that many extents
cdef Shape shape_from_values(const int64_t *extents, Py_ssize_t ndim)
cdef Shape as_shape(source)  # `Shape(source)`, without a copy if it is one
