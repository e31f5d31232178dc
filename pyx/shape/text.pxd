from shapetools cimport st_shape


cdef bint read_text(st_shape *shape, text, bint optional) except -1
cdef str format_shape(const st_shape *shape, str spec)
cdef str join_extents(const st_shape *shape, str separator)
cdef int read_json(st_shape *shape, text) except -1
