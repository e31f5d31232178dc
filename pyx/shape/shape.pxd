from libc.stdint cimport int64_t


cdef object shape_from_values(const int64_t *extents, Py_ssize_t ndim)  # a new Shape
