from shapetools cimport st_shape


cdef bytes encode(const st_shape *shape, dtype)
cdef int decode(st_shape *shape, data, dtype) except -1
cdef int write_record(const st_shape *shape, file, dtype) except -1
cdef int read_record(st_shape *shape, file, dtype) except -1
