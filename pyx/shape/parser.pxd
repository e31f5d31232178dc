from shapetools cimport st_parse_error, st_shape, st_status


cdef st_status parse(st_shape *shape, const char *text, size_t length, st_parse_error *error) noexcept nogil
