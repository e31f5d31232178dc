from shapetools cimport st_parse_error, st_shape, st_status


cdef st_status parse(st_shape *shape, const char *text, size_t length, st_parse_error *error) noexcept nogil
cdef bint read_shape(st_shape *shape, text, bint optional) except -1
cdef int check_text(text) except -1
